"""Gaussian variational inference, by natural-gradient steps on the sites (Khan and Lin, 2017)."""

from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.inference.latent.sites import Approximation, FixedPoint
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals, hermite_count, product_rule

OTHER_NODES = 9  # for each latent function after the first
# Neighbours' residuals are negatively correlated, so together they leave less of a gap than one by
# one. The share is 1 − tr H² / (2 tr H) ≈ 0.6, for f's hat matrix H, where the other functions are
# smoother than f. Where they are rougher it is 1.
TOGETHER = 0.75
SLACK = 0.5  # nats by which a step may lower the bound, since precisions are kept from below 0


class VariationalLatent(FixedPoint):
    """A site has the mean slope and curvature of its row's log likelihood, under the approximation.

    A curvature of the wrong sign, as at an outlier, counts as 0. The evidence is a lower bound,
    to which several functions add a term for how they depend on each other.
    """

    def matched(self, approximation: Approximation) -> Array:
        _, slope, curvature = self.integrals(approximation)
        precision = np.maximum(-curvature, 0)
        return np.array([precision, slope + precision * approximation.mean])

    def integrate(self, approximation: Approximation, likelihood: Likelihood) -> tuple[Array, ...]:
        """Each row's mean log likelihood, and its mean slope and curvature in each function."""
        data, shape = self.problem.data, approximation.mean.shape
        mean, variance = (np.atleast_2d(m).T for m in (approximation.mean, approximation.variance))
        whole = Integrals(likelihood, data.y, mean, variance, data.known)
        counts = (likelihood.nodes, *[OTHER_NODES] * (len(approximation.gps) - 1))
        if len(counts) == 1:
            width = approximation.likelihood.landmark(data.y, **data.known)[1]
            needed = hermite_count(np.max(np.sqrt(approximation.variance) / width))
            counts = (int(np.fmin(needed, likelihood.nodes)),)
        pieces = chunks(len(data), 2**12)
        parts = map(whole.take, pieces) if len(pieces) > 1 else [whole]
        found = [_by_stein(part, counts) for part in parts]
        values, slope, curvature = (np.hstack(each) for each in zip(*found, strict=True))
        return values, slope.reshape(shape), curvature.reshape(shape)

    def widened(self, approximation: Approximation) -> Approximation:
        """A row that f fits by itself, with a leverage near 1, says next to nothing of its scatter.

        The bounded term in `_by_stein` takes away just part of such a row's precision in the other
        functions. This takes the rest, and leaves their means as they are.
        """
        if len(approximation.gps) == 1:
            return approximation
        sites = approximation.sites.copy()
        leverage = np.clip(sites[0, 0] * approximation.variance[0], 0, 0.9)
        removed = leverage**2 * sites[0, 1:]
        sites[:, 1:] -= [removed, removed * approximation.mean[1:]]
        others = approximation.with_sites(sites).gps[1:]
        return Approximation(self.problem, [approximation.gp, *others], sites)

    def site_terms(self, approximation: Approximation) -> float:
        modelled = approximation.variance - approximation.unmodelled
        return 0.5 * float(np.sum(approximation.sites[0] * modelled))

    def is_worse(self, trial: Approximation, current: Approximation) -> bool:
        return not self.log_evidence(trial, None) > self.log_evidence(current, None) - SLACK


def _by_stein(rows: Integrals, counts: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """By Stein's identities, E ℓ′ = E[z ℓ] / sd and E ℓ″ = E[(z² − 1) ℓ] / sd²."""
    mean, count = rows.mean.T, len(counts)
    sd = np.sqrt(np.maximum(rows.variance.T, np.square(1e-9 * mean) + 1e-200))
    axes, z, weights = product_rule(counts)
    f: Any = [m + width * own[..., None] for m, width, own in zip(mean, sd, axes, strict=True)]
    values = rows.log_density(f if count > 1 else f[0]).reshape(-1, len(rows.y))
    average = weights @ values
    hermite = np.vstack([z, (z * z - 1) / 2**0.5])  # orthonormal
    values = values - average
    terms = (weights * hermite) @ values
    if count > 1:
        # Independent Gaussians miss the rest of ℓ, such as how f's precision depends on the noise.
        # The bound then falls further short the more a function varies, which would narrow its
        # band. To second order, that gap is half the variance of the rest. It must be bounded, or
        # the evidence would grow with that variance where the expansion fails.
        squares = TOGETHER / 2 * np.square(values - hermite.T @ terms)
        damping = 1 / (1 + 4 * (gap := weights @ squares))
        average += damping * gap
        terms += damping**2 * ((weights * hermite) @ squares)
    return average, terms[:count] / sd, 2**0.5 * terms[count:] / sd**2
