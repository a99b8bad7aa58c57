"""Gaussian noise."""

from typing import Any

import numpy as np

from gpframe.data import require_all
from gpframe.distributions.marginals import NormalMarginals
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.noise import AdditiveNoise
from gpframe.parameters import as_setting


class Gaussian(AdditiveNoise):
    """y = f + noise, of variance noise_sd² + error_sd².

    `noise_sd` may be 0. `error_sd` is known for each row, and is a keyword of `fit` and
    `predictive`. With `by`, each level of that column has its own `noise_sd`. A model of several
    outputs has that by default, unless `by=False`. `levels` gives their order.
    """

    takes = ("error_sd",)
    log_concave = True
    noise = "noise_sd"

    def __init__(self, noise_sd: Any = None, *, by: Any = None, levels: Any = None) -> None:
        self.noise_sd = as_setting(noise_sd, "noise_sd", zero=True)
        self.set_by(by, levels)

    def variance(self, error_sd: Any = 0.0) -> Any:
        return self.noise_sd**2 + error_sd**2

    def log_density(self, y: Array, f: Array, **known: Array) -> Array:
        return NormalMarginals(f, self.variance(**known)).log_density(y)

    def derivatives(self, y: Array, f: Array, **known: Array) -> tuple[Array, ...]:
        variance, zeros = self.variance(**known), np.zeros(np.broadcast(y, f).shape)
        return (y - f) / variance, zeros - 1 / variance, zeros

    def draw(self, f: Array, rng: np.random.Generator, **known: Array) -> Array:
        return rng.normal(f, np.sqrt(self.variance(**known)))

    def predict(self, mean: Array, variance: Array, **known: Array) -> NormalMarginals:
        return NormalMarginals(mean, variance + self.variance(**known))

    def tilted(self, y: Array, mean: Array, variance: Array, **known: Any) -> tuple[Array, ...]:
        predicted = self.predict(mean, variance, **known)
        gain = variance / predicted.variance
        return predicted.log_density(y), mean + gain * (y - mean), gain * self.variance(**known)

    def check_known(self, name: str, values: Array) -> None:
        require_all(values >= 0, values, name, "0 or more")
