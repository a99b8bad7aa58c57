"""The distribution of y when f is Gaussian, by quadrature."""

from typing import Any

import numpy as np

from gpframe.distributions.marginals import IntegratedMarginals
from gpframe.distributions.transforms import AXES
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.quadrature import Integrals, average, integrate


class Observed(IntegratedMarginals):
    """∫ p(y | f) N(f | mean, variance) df, at each point."""

    def __init__(
        self, likelihood: Any, mean: Array, variance: Array, known: dict[str, Array]
    ) -> None:
        self.likelihood, self.latent, self.known = likelihood, (mean, variance), known
        self.discrete = likelihood.support == "counts"
        self.axis = AXES.get(likelihood.support, self.axis)

    def find_moments(self) -> tuple[Array, Array]:
        return self.likelihood.predictive_moments(*self.latent, **self.known)

    def rough_location(self) -> tuple[Array, Array]:
        return self.likelihood.rough_location(*self.latent, **self.known)

    def log_density(self, values: Array) -> Array:
        possible = self.likelihood.is_possible(values, **self.known)
        y = np.where(possible, values, 0.0 if self.discrete else 0.5)
        return np.where(possible, self.likelihood.tilted(y, *self.latent, **self.known)[0], -np.inf)

    def cdf(self, values: Array) -> Array:
        if not self.discrete:
            return self.cdf_and_density(values)[0]
        counts = np.floor(np.maximum(values, 0))
        whole = Integrals(self.likelihood, counts, *self.latent, self.known)
        return np.minimum(integrate(_average_cdf, whole, False)[0], 1) * (values >= 0)

    def cdf_and_density(self, values: Array) -> tuple[Array, Array]:
        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            density = average(np.exp(part.log_density(nodes)), log_weights)
            return [*_average_cdf(part, nodes, log_weights), density]

        whole = Integrals(self.likelihood, self.axis.inside(values), *self.latent, self.known)
        cdf, density = np.where(self.axis.contains(values), integrate(compute, whole, False), 0.0)
        return np.clip(cdf + (values >= self.axis.bounds[1]), 0, 1), density


def _average_cdf(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
    return [average(part.likelihood.cdf(part.y, nodes, **part.known), log_weights)]
