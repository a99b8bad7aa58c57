"""The posterior of the mixture's density, from which its credible bands come."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gpframe.distributions import Distribution
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import LOG_2PI, Array
from gpframe.mixtures.components import Clusters, Distances

MOST_POINTS = 2048  # at which all the draws are held at once


def density_distribution(clusters: Clusters, X: Array, rng: np.random.Generator) -> Distribution:
    densities = cache(lambda: RandomDensities(clusters, rng))

    def sample(count: int, generator: np.random.Generator) -> Array:
        bounds = np.append(np.flatnonzero(clusters.is_base), len(clusters.draw))
        picks = generator.integers(len(bounds) - 1, size=count)
        rows = np.concatenate([np.arange(bounds[pick], bounds[pick + 1]) for pick in picks])
        draw = np.repeat(np.arange(count), np.diff(bounds)[picks])
        return RandomDensities(replace(clusters.take(rows), draw=draw), generator).at(X)

    def marginals(rows: slice) -> Marginals:
        return _Values(clusters, X[rows], densities)

    def mean() -> Array:
        return marginals(slice(None)).mean

    return Distribution(len(X), marginals, sample, mean=mean, most_rows=MOST_POINTS)


class RandomDensities:
    """A draw of the mixture's density itself for each partition.

    Given a partition, the weights of its clusters and of all the rest are Dirichlet(sizes, α), and
    the rest is again a Dirichlet process, drawn by breaking a stick. It is broken until a
    thousandth of it is expected to be left, or 50 times; the last piece is spread as the base is.
    """

    def __init__(self, clusters: Clusters, rng: np.random.Generator) -> None:
        self.bases = clusters.take(clusters.is_base)
        alpha = self.bases.seats
        pieces = np.minimum(np.ceil(7 / np.log1p(1 / alpha)), 50).astype(int)
        weights = rng.gamma(clusters.seats)
        weights /= np.bincount(clusters.draw, weights)[clusters.draw]
        left = np.cumprod(rng.beta(alpha[:, None], 1, (len(alpha), pieces.max())), axis=1)
        broken = -np.diff(left, prepend=1, axis=1)[np.arange(pieces.max()) < pieces[:, None]]
        self.unbroken = weights[clusters.is_base] * left[np.arange(len(alpha)), pieces - 1]
        copies = np.where(clusters.is_base, pieces[clusters.draw], 1)
        atoms = clusters.take(np.repeat(np.arange(len(copies)), copies))
        weights = weights.repeat(copies)
        weights[clusters.is_base.repeat(copies)] *= broken
        self.starts = np.flatnonzero(atoms.is_base)
        self.distances = Distances(atoms.mean, *atoms.gaussians(rng))
        self.atoms = replace(atoms, counts=rng.gamma(atoms.counts) + 1e-300)  # Dirichlet draws
        self.heights = np.log(weights + 1e-300) + self.distances.log_det
        self.heights -= atoms.mean.shape[1] * LOG_2PI / 2

    def at(self, X: Array) -> Array:
        """(draws, m)."""

        def values(points: Array) -> Array:
            terms = self.heights[:, None] - self.distances.to(points) / 2
            self.atoms.add_levels(terms, points)
            rest = self.unbroken[:, None] * np.exp(self.bases.log_terms(points))
            return (np.add.reduceat(np.exp(terms), self.starts) + rest).T

        return self.distances.in_chunks(values, X).T


class _Values(Marginals):
    """The density's value at each point. Its mean is the predictive density, without more draws."""

    def __init__(
        self, clusters: Clusters, X: Array, densities: Callable[[], RandomDensities]
    ) -> None:
        self.clusters, self.X, self.densities = clusters, X, densities

    @lazy
    def draws(self) -> Array:
        return self.densities().at(self.X)

    @property
    def mean(self) -> Array:
        return np.exp(self.clusters.log_density(self.X))

    @property
    def variance(self) -> Array:
        return self.draws.var(axis=0)

    def quantile(self, q: Any) -> Array:
        return np.quantile(self.draws, q, axis=0)

    def cdf(self, values: Array) -> Array:
        return np.mean(self.draws <= values, axis=0)

    def log_density(self, values: Array) -> Array:
        raise TypeError(
            "This is the posterior of the density's value, which is known only by draws. "
            "For the log density of new rows, use the fit's own log_density(X)."
        )
