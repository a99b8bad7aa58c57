"""Many values of the parameters at once, on few rows, where one is mostly the cost of calls."""

from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import in_threads
from gpframe.inference.latent.base import Latent
from gpframe.inference.latent.exact import ExactLatent
from gpframe.kernels import Matern12, Matern32, Matern52, SquaredExponential
from gpframe.kernels.base import TILE
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.dense import DensePlan

USUAL = (Matern12, Matern32, Matern52, SquaredExponential)
CORNER = 1e100  # keeps a bordered matrix positive definite, and is not read


class StackedKernel:
    """A kernel's matrix on the rows of X, at many values of the parameters."""

    def __init__(self, kernel: Any, X: Array) -> None:
        self.kernel, self.X = kernel, X

    @lazy
    def pairs(self) -> Pairs:
        return Pairs(self.X, self.X, *np.tril_indices(len(self.X)))

    def __call__(self, values: Array, size: int) -> Array:
        """(values, size, size): zeros, but for K's lower triangle in the first rows of each."""
        K, places = np.zeros((len(values), size * size)), self.pairs.left * size + self.pairs.right
        for some in chunks(len(values), TILE // len(places)):
            K[some, places] = self._packed(values[some])
        return K.reshape(-1, size, size)

    def _packed(self, values: Array) -> Array:
        """(values, pairs). The usual kernels are found in one step."""
        kernel = self.kernel
        if type(kernel) not in USUAL or kernel.rotation is not None:
            return np.array([kernel.bind(one).evaluate(self.pairs) for one in values])
        weights = np.empty((len(values), len(self._squares)))
        weights.T[:] = values[:, kernel.slots["lengthscale"]].T ** -2.0
        amplitudes = values[:, kernel.slots["amplitude"], None]
        return amplitudes**2 * kernel.profile(weights @ self._squares)

    @lazy
    def _squares(self) -> Array:
        return np.array([np.subtract(*self.pairs.column(j)) ** 2 for j in self.kernel.active])


class Solved(NamedTuple):
    """The solutions at some `places` among the values. Each field has a first axis of those."""

    places: Array
    log_dets: Array
    products: Array  # B C⁻¹ Bᵀ, where B is the probes' covariances with the rows, then the targets
    priors: Array  # the variance of f at the probes


class StackedSolver:
    """Factors C under Gaussian noise, for many values of the parameters in one call.

    The Cholesky factor of C, bordered by some rows B, ends with those rows whitened.
    """

    def __init__(self, latent: Any, probes: Array | None = None) -> None:
        self.latent, X = latent, latent.problem.distinct
        self.points = X if probes is None else np.vstack([X, probes])
        self.kernel = StackedKernel(latent.problem.kernel, self.points)
        self.widest = int(np.argmax(latent.problem.kernel.variance(X)))

    @staticmethod
    def serves(latent: Latent) -> bool:
        """Whether the problem is small and dense, and its noise is one number or is known."""
        plan = latent.problem.plan
        return (
            isinstance(latent, ExactLatent)
            and (isinstance(plan, DensePlan) and plan.keeps_pairs)
            and (latent.power_slot is None and isinstance(latent.level, int))
            and (latent.noise_slot is None or latent.scales_noise)
        )

    def __call__(self, values: Array, wanted: Array) -> list[Solved]:
        """In batches, which threads share. A `wanted` row that is left out may need jitter."""
        places = np.flatnonzero(wanted)

        def solved(some: slice) -> Solved | None:
            try:
                found = self._solve(values[places[some]])
            except np.linalg.LinAlgError:
                return None
            is_finite = np.isfinite(found[0] + found[1].sum(axis=(1, 2)))
            return Solved(*(field[is_finite] for field in (places[some], *found)))

        batches = chunks(len(places), 8 * TILE // len(self.points) ** 2)
        return list(filter(None, in_threads(solved, batches)))

    def _solve(self, values: Array) -> tuple[Array, Array, Array]:
        latent, trend = self.latent, self.latent.problem.trend
        rows, points = len(latent.merged.y), len(self.points)
        C = self.kernel(values, points + 1 + len(trend.solved))
        diagonal = np.einsum("sii->si", C)
        priors = diagonal[:, rows:points].copy()
        diagonal[:, :rows] += latent.stacked_noise(values, diagonal[:, self.widest])
        diagonal[:, rows:] = CORNER
        C[:, points, :rows] = latent.merged.y - trend(values)
        C[:, points + 1 :, :rows] = trend.regressors
        L = np.linalg.cholesky(C)
        white = L[:, rows:, :rows]
        return 2 * np.log(L.diagonal(0, 1, 2)[:, :rows]).sum(axis=1), white @ white.mT, priors
