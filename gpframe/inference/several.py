"""Distributions that need several latent functions at once, or the likelihood's mean."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from gpframe.data import take_known
from gpframe.distributions import Distribution, LatentDistribution
from gpframe.distributions.marginals import Marginals, NormalMarginals
from gpframe.distributions.sums import Asked, Sums
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.sequences import halton
from gpframe.inference.weighted import MOST_MOMENTS, WeightedGPs
from gpframe.kernels.functional import Functional

DRAWS = 4096  # quasi-random ones, from which the distribution of E[y | f] is read


def combination(gps: WeightedGPs, shares: Array, X: Asked, of: Functional) -> LatentDistribution:
    """The distribution of Σⱼ shares[j] fⱼ. Within a component, the functions are independent."""

    def marginals(rows: slice) -> Marginals:
        means, variances = gps.joint_moments(X[rows], of)
        moments = np.tensordot(shares, means, 1), np.tensordot(shares**2, variances, 1)
        return gps.mixed(NormalMarginals, *moments)

    def sample(count: int, rng: np.random.Generator) -> Array:
        return np.tensordot(shares, gps.joint_sample(gps.choose(count, rng), X, of, rng), 1)

    def covariance() -> Array:
        means = gps.joint_moments(X, of)[0]
        within = (
            share**2 * (function.covariance(X, of) - gps.between(own))
            for share, function, own in zip(shares, gps.functions, means, strict=True)
        )
        return sum(within, gps.between(np.tensordot(shares, means, 1)))

    def sums(weights: Any) -> LatentDistribution:
        return combination(gps, shares, Sums.of(X, weights), of)

    return LatentDistribution(
        len(X), marginals, sample, covariance=covariance, sums=sums, most_rows=gps.most_rows
    )


def expected(
    gps: WeightedGPs, X: Array, known: dict[str, Array], code: float | None, of: Functional
) -> Distribution:
    """The distribution of E[y | f], or with a class's `code` that of Pr(y is that class | f)."""

    def given(components: Array, f: Array, rows: slice) -> Array:
        values = gps.values if len(gps.values) == 1 else gps.values[components]
        likelihood, own = gps.likelihood(values).on(X[rows]), take_known(known, rows)
        with np.errstate(over="ignore"):
            if code is None:
                return likelihood.moments(f, **own)[0]
            return np.exp(likelihood.log_density(np.array(code), f, **own))

    def marginals(rows: slice) -> Marginals:
        moments, likelihood = gps.joint_moments(X[rows], of), gps.likelihood(gps.values)
        y = gps.mixed(partial(likelihood.on(X[rows]).predict, **take_known(known, rows)), *moments)
        return _Expected(gps, moments, partial(given, rows=rows), y, code)

    def sample(count: int, rng: np.random.Generator) -> Array:
        components = gps.choose(count, rng)
        return given(components, gps.joint_sample(components, X, of, rng), slice(None))

    most = MOST_MOMENTS // max(DRAWS, len(gps.values)) // len(gps.functions)
    pieces = chunks(len(X), most := max(most, 1))

    def mean() -> Array:  # alone, it needs none of the draws that the variance does
        return np.concatenate([marginals(rows).mean for rows in pieces])

    shortcut = mean if len(pieces) > 1 else None
    return Distribution(len(X), marginals, sample, mean=shortcut, most_rows=most)


class _Expected(Marginals):
    """The distribution of given(components, f), from the moments of f. Its mean is that of y."""

    def __init__(
        self,
        gps: WeightedGPs,
        latent: tuple[Array, Array],
        given: Callable[[Array, Array], Array],
        y: Marginals,
        code: float | None,
    ) -> None:
        self.gps, self.latent, self.given, self.y, self.code = gps, latent, given, y, code

    @lazy
    def draws(self) -> Array:
        (mean, variance), ends = self.latent, np.cumsum(self.gps.weights)[:-1]
        uniform = halton(DRAWS, len(self.gps.functions) + 1).T
        components = np.searchsorted(ends, uniform[-1])
        z = special.ndtri(uniform[:-1]).reshape(*mean.shape[:-2], DRAWS, 1)
        f = mean[..., components, :] + np.sqrt(variance)[..., components, :] * z
        return self.given(components, f)

    @property
    def mean(self) -> Array:
        return self.y.mean if self.code is None else np.exp(self.y.log_density(np.array(self.code)))

    @property
    def variance(self) -> Array:
        return self.draws.var(axis=0)

    def cdf(self, values: Array) -> Array:
        return np.mean(self.draws <= values, axis=0)

    def log_density(self, values: Array) -> Array:
        raise TypeError("expected() has no density. To score values of y, use predictive().")

    def quantile(self, q: Any) -> Array:
        """Exact where it is one rising function of f, whatever the parameters."""
        if len(self.gps.functions) == 1 and self.code is None:
            f = self.gps.mixed(NormalMarginals, *self.latent).quantile(q)
            ends = np.array([0, len(self.gps.values) - 1, 0])
            first, last, higher = self.given(ends, f + np.array([[0.0], [0.0], [1.0]]))
            if np.array_equal(first, last) and np.all(higher >= first):
                return first
        return np.quantile(self.draws, q, axis=0)
