"""Gaussian variational inference, by natural-gradient steps on the sites (Khan and Lin, 2017)."""

from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.inference.latent.sites import Approximation, FixedPoint
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals, hermite_count, product_rule

OTHER_NODES = 9  # for each latent function after the first
# The share of the rows' gaps that is left, since neighbours' residuals are negatively correlated.
# It is 1 − tr H² / (2 tr H) for f's hat matrix H: from 0.58 for Matérn-5/2 to 0.75 for Matérn-1/2.
UNSHARED = 2 / 3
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
        # Independent Gaussians miss the rest of ℓ, such as how a residual depends on f and the
        # noise at once. To second order, the bound falls short by half its variance. That grows
        # with a function's amplitude, so it is added, damped where the expansion fails.
        squares = UNSHARED / 2 * np.square(values - hermite.T @ terms)
        damping = 1 / (1 + 4 * (gap := weights @ squares))
        average += damping * gap
        terms += damping**2 * ((weights * hermite) @ squares)
    return average, terms[:count] / sd, 2**0.5 * terms[count:] / sd**2
