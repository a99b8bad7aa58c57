"""Gaussian variational inference, by natural-gradient steps on the sites (Khan and Lin, 2017)."""

from functools import reduce

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.inference.latent.sites import Approximation, FixedPoint
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals
from gpframe.likelihoods.wrappers import hermite

OTHER_NODES = 9  # for each latent function after the first
SLACK = 0.5  # nats by which a step may lower the bound, since precisions are kept from below 0
LEAST_SHARE = 1e-4


class VariationalLatent(FixedPoint):
    """A site has the mean slope and curvature of its row's log likelihood, under the approximation.

    A curvature of the wrong sign, as at an outlier, counts as 0. The evidence is a lower bound.
    """

    def matched(self, approximation: Approximation) -> Array:
        _, slope, curvature = self._averages(approximation, approximation.likelihood)
        precision = np.maximum(-curvature, 0)
        return np.array([precision, slope + precision * approximation.mean])

    def row_terms(self, approximation: Approximation, likelihood: Likelihood) -> float:
        return self._averages(approximation, likelihood)[0]

    def site_terms(self, approximation: Approximation) -> float:
        modelled = approximation.variance - approximation.unmodelled
        return 0.5 * float(np.sum(approximation.sites[0] * modelled))

    def stepped(
        self, current: Approximation, change: Array, share: float
    ) -> tuple[Approximation, float]:
        least = self.log_evidence(current, None) - SLACK
        while True:
            trial, _ = super().stepped(current, change, share)
            if share < LEAST_SHARE or self.log_evidence(trial, None) > least:
                return trial, share
            share /= 3

    def _averages(
        self, approximation: Approximation, likelihood: Likelihood
    ) -> tuple[float, Array, Array]:
        """The total of E log p(y | f), and each row's mean slope and curvature in each function."""
        is_own = likelihood is approximation.likelihood
        if is_own and approximation.averages:
            return approximation.averages
        data, shape = self.problem.data, approximation.mean.shape
        moments = (np.atleast_2d(one).T for one in (approximation.mean, approximation.variance))
        whole = Integrals(likelihood, data.y, *moments, data.known)
        pieces = chunks(len(data), 2**12)
        found = [_by_stein(whole.take(rows) if len(pieces) > 1 else whole) for rows in pieces]
        values, slope, curvature = (np.hstack(each) for each in zip(*found, strict=True))
        averages = float(values.sum()), slope.reshape(shape), curvature.reshape(shape)
        if is_own:
            approximation.averages = averages
        return averages


def _by_stein(rows: Integrals) -> tuple[Array, Array, Array]:
    """Stein's identities need no derivatives: E ℓ′ = E[z ℓ] / sd, and E ℓ″ = E[(z² − 1) ℓ] / sd²."""
    mean, count = rows.mean.T, rows.mean.shape[1]
    sd = np.sqrt(np.maximum(rows.variance.T, np.square(1e-9 * mean) + 1e-200))
    counts = (rows.likelihood.nodes, *[OTHER_NODES] * (count - 1))
    nodes, weights = zip(*map(hermite, counts), strict=True)
    z = np.meshgrid(*nodes, indexing="ij", sparse=True)
    f = [centre + width * own[..., None] for centre, width, own in zip(mean, sd, z, strict=True)]
    values = rows.log_density(f if count > 1 else f[0]).reshape(-1, len(rows.y))
    z, each = np.reshape(np.broadcast_arrays(*z), (count, -1)), reduce(np.outer, weights).ravel()
    average = each @ values
    values = values - average
    return average, (each * z) @ values / sd, (each * (z * z - 1)) @ values / sd**2
