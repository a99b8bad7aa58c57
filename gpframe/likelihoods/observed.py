"""The distribution of y when f is Gaussian."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpframe.likelihoods.quadrature import Integrals, average, integrate
from gpframe.linalg import Array
from gpframe.marginals import Marginals

if TYPE_CHECKING:
    from gpframe.likelihoods.base import Likelihood


class Observed(Marginals):
    """∫ p(y | f) N(f | mean, variance) df, at each point."""

    def __init__(
        self, likelihood: "Likelihood", mean: Array, variance: Array, known: dict[str, Array]
    ) -> None:
        self.likelihood, self.latent, self.known = likelihood, (mean, variance), known
        self.discrete = likelihood.support == "counts"

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return self.likelihood.predictive_moments(*self.latent, **self.known)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def variance(self) -> Array:
        return self._moments[1]

    def rough_location(self) -> tuple[Array, Array]:
        return self.likelihood.rough_location(*self.latent, **self.known)

    def log_density(self, values: Array) -> Array:
        possible = self.likelihood.is_possible(values, **self.known)
        y = np.where(possible, values, 0.0 if self.discrete else 1.0)
        return np.where(possible, self.likelihood.tilted(y, *self.latent, **self.known)[0], -np.inf)

    def cdf(self, values: Array) -> Array:
        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            return [average(part.likelihood.cdf(part.y, nodes, **part.known), log_weights)]

        y = np.floor(np.maximum(values, 0)) if self.discrete else values
        cdf = integrate(compute, Integrals(self.likelihood, y, *self.latent, self.known), False)[0]
        return np.clip(cdf, 0, 1) * (values >= 0 if self.discrete else 1)
