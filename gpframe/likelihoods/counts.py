"""Counts whose mean is exposure · exp(f)."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gpframe.data import require_all
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.counted import Counted
from gpframe.likelihoods.links import Logit
from gpframe.parameters import Default

NORMAL_FROM = 1e15  # NumPy draws no larger counts; at this size a normal is the same to rounding


class _Counts(Likelihood):
    takes = ("exposure",)
    log_concave = True
    support = "counts"
    link = "log"
    dispersion: Any = 0.0

    def rough_latent(self, y: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return np.log((y + 0.5) / exposure)

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        width = 0.7 * np.sqrt(np.minimum(1 / (y + 1) + self.dispersion, 1))
        return self.rough_latent(y, **known), width

    def predict(self, mean: Array, variance: Array, **known: Any) -> Marginals:
        return Counted(self, mean, variance, known)

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        return self.predictive_moments(f, 0 * f, **known)

    def predictive_moments(
        self, mean: Array, variance: Array, exposure: Any = 1.0, **_: Any
    ) -> tuple[Array, Array]:
        with np.errstate(over="ignore"):  # under a vague latent they do exceed any float
            rate, excess = exposure * np.exp(mean + variance / 2), np.expm1(variance)
            return rate, rate + rate**2 * (excess * (1 + self.dispersion) + self.dispersion)

    def check_known(self, name: str, values: Array) -> None:
        require_all(values > 0, values, name, "positive")


class Poisson(_Counts):
    """y ~ Poisson(exposure · exp(f)). `exposure` is a keyword of `fit` and `predictive`."""

    def log_density(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return y * f - exposure * np.exp(f) + (y * np.log(exposure) - special.gammaln(y + 1))

    def derivatives(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> tuple[Array, ...]:
        rate = exposure * np.exp(f)
        return y - rate, -rate, -rate

    def cdf(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return special.gammaincc(y + 1, exposure * np.exp(f))

    def log_threshold(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        gap = f + np.log(exposure / (y + 1))
        return (y + 1) * (gap - np.expm1(gap))  # log p(y + 1 | f), but for a huge constant

    def draw(self, f: Array, rng: np.random.Generator, exposure: Any = 1.0, **_: Any) -> Array:
        return _draw_counts(exposure * np.exp(f), rng)


class NegativeBinomial(_Counts):
    """Counts of mean μ = exposure · exp(f) and variance μ + dispersion · μ².

    As the dispersion falls to 0 it becomes Poisson. Stan's φ is 1 / dispersion.
    """

    shapes: ClassVar = {"dispersion": Default.around(0.2, (1e-5, 1e3), reach=5, sigma=2)}

    def __init__(self, dispersion: Any = None) -> None:
        super().__init__(dispersion=dispersion)

    def _log_odds(self, f: Array, exposure: Any) -> Array:
        return f + np.log(exposure * self.dispersion)

    def log_density(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        size, odds = 1 / self.dispersion, self._log_odds(f, exposure)
        ways = -special.betaln(y + 1, size) - np.log(y + size)
        return ways + y * Logit.log_probability(odds) + size * Logit.log_probability(-odds)

    def derivatives(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> tuple[Array, ...]:
        first, second, third = Logit.derivatives(-self._log_odds(f, exposure))
        total = y + 1 / self.dispersion
        return y - total * first, total * second, -total * third

    def cdf(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return special.betainc(1 / self.dispersion, y + 1, Logit.slope(self._log_odds(f, exposure)))

    def log_threshold(self, y: Array, f: Array, **known: Any) -> Array:
        return self.log_density(y + 1, f, **known)

    def draw(self, f: Array, rng: np.random.Generator, exposure: Any = 1.0, **_: Any) -> Array:
        scale = exposure * np.exp(f) * self.dispersion
        return _draw_counts(rng.gamma(1 / self.dispersion, scale), rng)


def _draw_counts(rate: Array, rng: np.random.Generator) -> Array:
    counts = rng.poisson(np.minimum(rate, NORMAL_FROM))
    return np.where(
        rate < NORMAL_FROM, counts, rate * (1 + rng.normal(size=rate.shape) / np.sqrt(rate + 1))
    )
