"""A solution's predictions of weighted sums over rows."""

from itertools import pairwise

import numpy as np

from gpframe.distributions.sums import Sums
from gpframe.foundation.linalg import Array, normal_draws
from gpframe.kernels.functional import Functional
from gpframe.solvers.base import Solution

MOST_JOINT = 1024  # sums, beyond which they are added up from draws of their rows


class Summed:
    """It has the methods by which a `Solution` predicts, with sums in place of rows."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution

    def means(self, sums: Sums, of: Functional) -> Array:
        return sums.apply(self.solution.means(sums.X, of))

    def moments(self, sums: Sums, of: Functional) -> tuple[Array, Array]:
        """Small sums are taken a batch at a time, from the covariance of the batch."""
        sizes = np.maximum(np.diff(sums.weights.indptr), 1)  # a sum that cancels takes room too
        starts = np.unique((np.cumsum(sizes) - sizes) // self.solution.batch, return_index=True)[1]
        batches = (sums[slice(*ends)] for ends in pairwise([*starts, len(sums)]))
        variance = np.concatenate([self.covariance(batch, of).diagonal() for batch in batches])
        return self.means(sums, of), variance

    def covariance(self, sums: Sums, of: Functional) -> Array:
        covariance = self.solution.summed_covariance(sums, of)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        return covariance

    def deviations(self, sums: Sums, of: Functional, count: int, rng: np.random.Generator) -> Array:
        if len(sums) > MOST_JOINT:
            return sums.apply(self.solution.deviations(sums.X, of, count, rng))
        covariance = self.covariance(sums, of)
        return normal_draws(covariance, covariance.diagonal().copy(), count, rng)
