"""C⁻¹ ≈ Wᵀ W, where each row of W has a few entries."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import Fitted, Solution, Solver, with_least_jitter
from gpframe.solvers.dense import Dense, DensePlan
from gpframe.solvers.vecchia.blocks import Patch
from gpframe.solvers.vecchia.check import enough_near_rows, enough_neighbors
from gpframe.solvers.vecchia.local import LocalPredictions
from gpframe.solvers.vecchia.neighbourhoods import Neighbourhoods, each_patch

SLOW = 0.01  # seconds for one solution, from which a search is worth checking before it begins


class VecchiaPlan(Neighbourhoods):
    def better_solver(self, fitted: Fitted) -> Solver | None:
        """If the neighbours suffice, it also sets how many rows its predictions take."""
        solution = fitted.solution()
        if (enough := enough_neighbors(solution, self)) > self.neighbors:
            return self.solver.replace(neighbors=enough)
        self.near, self.are_too_few = enough_near_rows(solution, self)
        return None

    def require_suited(self, solution: Callable[[], Solution]) -> None:
        if self.seconds > SLOW:
            enough_neighbors(solution(), self)

    def solve(
        self, kernel: Kernel, noise: Array, targets: Array, for_gradient: bool = False
    ) -> "VecchiaSolution":
        return VecchiaSolution(self, kernel, noise, targets)


class VecchiaSolution(Solution):
    """W y is each row's residual given its neighbours, over that residual's sd."""

    plan: VecchiaPlan
    per_target = ("weights", "exact")

    @lazy
    def factored(self) -> tuple[csr_array, float]:
        return with_least_jitter(self._whiten, self.kernel)

    def _nugget(self, jitter: float) -> Array:
        return self.noise + jitter * self.kernel.variance(self.plan.X)

    def _whiten(self, jitter: float) -> csr_array | None:
        plan, nugget = self.plan, self._nugget(jitter)
        if not np.isfinite(nugget).all():
            return None
        tasks = [(patch, self.kernel, nugget[patch.rows]) for patch in plan.patches]
        u = np.empty(plan.columns.shape)
        try:
            for own, found in zip(plan.split(u), each_patch(Patch.whiten, tasks), strict=True):
                own[:] = found
        except NotPositiveDefinite:
            return None
        starts = np.arange(0, u.size + 1, plan.size, dtype=np.int32)
        return csr_array((u.ravel(), plan.columns.ravel(), starts), (len(u),) * 2)

    @property
    def W(self) -> csr_array:
        return self.factored[0]

    @property
    def jitter(self) -> float:
        return self.factored[1]

    @property
    def log_det(self) -> float:
        return -2 * float(np.log(self.W.data.reshape(-1, self.plan.size)[:, -1]).sum())

    @lazy
    def weights(self) -> Array:
        return (self.W.T @ (self.W @ self.targets.T)).T

    @property
    def gram(self) -> Array:
        white = self.W @ self.targets.T
        return white.T @ white

    def inverse_diagonal(self) -> Array:
        return np.bincount(self.W.indices, np.square(self.W.data), len(self.noise))

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        (W, jitter), plan, nugget = self.factored, self.plan, self._nugget(self.jitter)
        mixing, by_row = (left.T @ right + right.T @ left) / 2, np.vstack([nugget, self.targets])
        tasks = [
            (patch, self.kernel, u, by_row[:, patch.rows], mixing, len(out))
            for patch, u in zip(plan.patches, plan.split(W.data), strict=True)
        ]
        in_noise, found = np.zeros(len(nugget)), each_patch(Patch.gradient, tasks)
        for patch, (own, in_rows) in zip(plan.patches, found, strict=True):
            out += own
            in_noise[patch.rows] += in_rows
        if jitter:
            self.kernel.differentiate(Pairs(plan.X, plan.X))[1](jitter * in_noise, out)
        return in_noise

    @lazy
    def exact(self) -> Solution:
        plan = DensePlan(Dense(), self.plan.X, keeps_pairs=False)
        return plan.solve(self.kernel, self.noise, self.targets)

    @property
    def predictions(self) -> Solution | LocalPredictions:
        if (plan := self.plan).takes_all(plan.near):
            return self.exact
        return LocalPredictions(plan, plan.cells(plan.near), self.kernel, self.noise, self.targets)

    def means(self, X: Array, of: Functional) -> Array:
        return self.predictions.means(X, of)

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        return self.predictions.moments(X, of)

    def covariance(self, X: Array, of: Functional) -> Array:
        return self.predictions.covariance(X, of)

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        return self.predictions.deviations(X, of, count, rng)
