"""The parameters' posterior on few rows, where one density is mostly the cost of Python's calls."""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.objective import Objective
from gpframe.inference.target import Noted, PosteriorTarget
from gpframe.kernels import Matern12, Matern32, Matern52, SquaredExponential
from gpframe.kernels.base import TILE
from gpframe.solvers import Dense
from gpframe.solvers.conditioned import Coefficients

MOST_ROWS = 120
USUAL = (Matern12, Matern32, Matern52, SquaredExponential)
CORNER = 1e100  # keeps a bordered matrix positive definite, and is not read


def can_stack(objective: Objective) -> bool:
    """Whether the problem is small and dense, and has one noise level, which is learned."""
    latent, plan = objective.latent, objective.problem.plan
    return (
        isinstance(latent, ExactLatent)
        and (
            latent.scales_noise and isinstance(latent.noise_slot, int) and latent.power_slot is None
        )
        and (plan.solver == Dense() and len(plan.X) <= MOST_ROWS)
        and getattr(plan, "triangle", None) is not None
    )


class StackedKernel:
    """A kernel's matrices at many values of the parameters, for a plan that keeps its pairs."""

    def __init__(self, kernel: Any, plan: Any) -> None:
        self.kernel, self.plan = kernel, plan

    def __call__(self, values: Array, size: int) -> Array:
        """(values, size, size): zeros, but for K's lower triangle in the first rows of each."""
        pairs, K = self.plan.triangle, np.zeros((len(values), size * size))
        places = pairs.right * size + pairs.left
        for some in chunks(len(values), TILE // len(places)):
            K[some, places] = self._packed(values[some])
        return K.reshape(-1, size, size)

    def _packed(self, values: Array) -> Array:
        """(values, pairs). The usual kernels are found in one step."""
        kernel, slots = self.kernel, self.kernel.slots
        if type(kernel) not in USUAL or kernel.rotation is not None:
            return np.array([kernel.bind(one).evaluate(self.plan.triangle) for one in values])
        weights = np.empty((len(values), len(self._squares)))
        weights.T[:] = values[:, slots["lengthscale"]].T ** -2.0
        return values[:, slots["amplitude"], None] ** 2 * kernel.profile(weights @ self._squares)

    @lazy
    def _squares(self) -> Array:
        return np.array(
            [self.plan.triangle.squared_distance((j,), 1.0) for j in self.kernel.active]
        )


class StackedTarget(PosteriorTarget):
    """`prepare` finds the densities too, for all its points at once."""

    most_tries, threaded = 12, True

    def prepare(self, points: Array) -> list[Any]:
        """A point that may need jitter is left as a row, to be evaluated alone."""
        latent: Any = self.objective.latent
        rows = self.space.prepare(points)
        noise = rows[:, 1 + latent.noise_slot, None] ** 2 * latent.merged.noise
        plain = np.flatnonzero(np.isfinite(rows[:, 0]) & (noise.min(axis=1) > latent.faint))
        prepared: list[Any] = list(rows)
        try:
            evidences, found = self._evidences(latent, rows[plain, 1:], noise[plain])
        except np.linalg.LinAlgError:
            return prepared
        densities = (rows[plain, 0] + evidences).tolist()
        for index, density, *note in zip(plain, densities, found.mean, found.root, strict=True):
            if density < np.inf:
                prepared[index] = Noted.of(density, note)
        return prepared

    def value_prepared(self, row: Any) -> float:
        return row if isinstance(row, Noted) else super().value_prepared(row)

    def _evidences(self, latent: Any, values: Array, noise: Array) -> tuple[Array, Coefficients]:
        """The Cholesky factor of C, bordered by the targets, ends with those targets whitened."""
        trend, rows = latent.problem.trend, noise.shape[1]
        C = self._kernel(values, rows + 1 + len(trend.solved))
        diagonal = np.einsum("sii->si", C)
        diagonal[:, :rows] += noise
        diagonal[:, rows:] = CORNER
        C[:, rows, :rows] = latent.merged.y - trend(values)
        C[:, rows + 1 :, :rows] = trend.regressors
        L = np.linalg.cholesky(C)
        white = L[:, rows:, :rows]
        found = Coefficients.given(white @ white.mT, trend)
        log_dets = 2 * np.log(L.diagonal(0, 1, 2)[:, :rows]).sum(axis=1) + found.log_det
        return latent.log_evidences(values, found.quadratic, log_dets), found

    @lazy
    def _kernel(self) -> StackedKernel:
        return StackedKernel(self.objective.problem.kernel, self.objective.problem.plan)
