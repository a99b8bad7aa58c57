"""Gaussian variational inference, by natural-gradient steps on the sites (Khan and Lin, 2017)."""

from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.inference.latent.sites import Approximation, FixedPoint
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals, product_rule

OTHER_NODES = 9  # for each latent function after the first
SLACK = 0.5  # nats by which a step may lower the bound, since precisions are kept from below 0


class VariationalLatent(FixedPoint):
    """A site has the mean slope and curvature of its row's log likelihood, under the approximation.

    A curvature of the wrong sign, as at an outlier, counts as 0. The evidence is a lower bound.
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
        pieces = chunks(len(data), 2**12)
        found = [_by_stein(whole.take(rows) if len(pieces) > 1 else whole) for rows in pieces]
        values, slope, curvature = (np.hstack(each) for each in zip(*found, strict=True))
        return values, slope.reshape(shape), curvature.reshape(shape)

    def coupling(self, approximation: Approximation) -> Array:
        """f absorbs a share h of a row's residual, which is its leverage.

        The row then keeps (1 − h)² of what it says of its scatter, as in REML.
        """
        leverage = np.clip(approximation.sites[0, 0] * approximation.variance[0], 0, 0.9)
        return np.array([1 + 0 * leverage, *[(1 - leverage) ** 2] * len(approximation.gps[1:])])

    def site_terms(self, approximation: Approximation) -> float:
        modelled = approximation.variance - approximation.unmodelled
        return 0.5 * float(np.sum(approximation.sites[0] * modelled))

    def is_worse(self, trial: Approximation, current: Approximation) -> bool:
        return not self.log_evidence(trial, None) > self.log_evidence(current, None) - SLACK


def _by_stein(rows: Integrals) -> tuple[Array, Array, Array]:
    """By Stein's identities, E ℓ′ = E[z ℓ] / sd and E ℓ″ = E[(z² − 1) ℓ] / sd²."""
    likelihood: Any = rows.likelihood
    mean, count = rows.mean.T, rows.mean.shape[1]
    sd = np.sqrt(np.maximum(rows.variance.T, np.square(1e-9 * mean) + 1e-200))
    axes, z, weights = product_rule((likelihood.nodes, *[OTHER_NODES] * (count - 1)))
    f: Any = [m + width * own[..., None] for m, width, own in zip(mean, sd, axes, strict=True)]
    values = rows.log_density(f if count > 1 else f[0]).reshape(-1, len(rows.y))
    average = weights @ values
    values = values - average
    return average, (weights * z) @ values / sd, (weights * (z * z - 1)) @ values / sd**2
