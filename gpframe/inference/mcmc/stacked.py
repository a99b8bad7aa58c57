"""The parameters' posterior on few rows, where one density is mostly the cost of Python's calls."""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.objective import Objective
from gpframe.inference.target import Noted, PosteriorTarget
from gpframe.kernels import Matern12, Matern32, Matern52, SquaredExponential
from gpframe.solvers import Dense
from gpframe.solvers.conditioned import Coefficients

MOST_ROWS = 80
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


class StackedTarget(PosteriorTarget):
    """`prepare` finds the densities too, for all its points at once."""

    most_tries = 16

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
        trend, pairs, (count, rows) = (
            latent.problem.trend,
            latent.problem.plan.triangle,
            noise.shape,
        )
        size = rows + 1 + len(trend.solved)
        C = np.zeros((count, size, size))
        C[:, pairs.right, pairs.left] = self._kernel(values, pairs)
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

    def _kernel(self, values: Array, pairs: Any) -> Array:
        """(values, pairs). The usual kernels of many columns are found in one step."""
        kernel: Any = self.objective.problem.kernel
        is_usual = type(kernel) in (Matern12, Matern32, Matern52, SquaredExponential)
        if is_usual and kernel.rotation is None and isinstance(kernel.slots["lengthscale"], slice):
            r2 = values[:, kernel.slots["lengthscale"]] ** -2.0 @ self._squares
            return values[:, kernel.slots["amplitude"], None] ** 2 * kernel.profile(r2)
        return np.reshape([kernel.bind(one).evaluate(pairs) for one in values], (-1, *pairs.shape))

    @lazy
    def _squares(self) -> Array:
        problem: Any = self.objective.problem
        pairs = problem.plan.triangle
        return np.array([pairs.squared_distance((j,), 1.0) for j in problem.kernel.active])
