"""The Vecchia solver: C⁻¹ ≈ Wᵀ W, where each row of W has a few entries."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gpframe.data import as_count
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.linalg import Array, NotPositiveDefinite, chunks
from gpframe.memory import require_memory
from gpframe.parallel import one_thread, workers_for
from gpframe.solvers.base import Factor, Plan, Process, Solver
from gpframe.solvers.dense import JITTERS

if TYPE_CHECKING:
    from gpframe.solvers.vecchia.blocks import Patch
    from gpframe.solvers.vecchia.cells import Cells
    from gpframe.solvers.vecchia.geometry import Ordering

PATCH = 200_000  # entries of the blocks in one patch; its distinct pairs then fit in the cache
TASK = 8  # patches
THREADS_PAY_FROM = 0.02  # seconds of work: joblib looks for results every 0.01


class Vecchia(Solver):
    """Approximate, for any kernel in a few columns: O(n neighbors³) time, O(n neighbors²) memory.

    p(y) ≈ Πᵢ p(yᵢ | the `neighbors` nearest rows before i), with the rows in max-min order and
    distances in lengthscales (Vecchia, 1988; Guinness, 2018). A prediction is conditioned exactly
    on five to fifteen times as many rows: all the nearest, and ever sparser ones further out.

    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern32
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 3, (1000, 2))
    >>> y = np.sin(X[:, 0] * X[:, 1]) + rng.normal(0, 0.1, 1000)
    >>> round(Model(Matern32(), solver=Vecchia()).fit(X, y).parameters["noise_sd"], 2)
    0.1
    """

    approximate: ClassVar = True
    serves: ClassVar = ("Exact", "MCMC")

    def __init__(self, neighbors: int = 30) -> None:
        self.neighbors = as_count(neighbors, "neighbors", 1)

    def __repr__(self) -> str:
        return f"Vecchia(neighbors={self.neighbors})"

    def plan(self, kernel: Kernel, X: Array) -> "VecchiaPlan":
        return VecchiaPlan(self, kernel, X)


class VecchiaPlan(Plan):
    """Everything is made on first use: a search asks for plans that it never factors."""

    solver: Vecchia

    def __init__(self, solver: Vecchia, kernel: Kernel, X: Array) -> None:
        from gpframe.solvers.vecchia.geometry import column_units

        self.solver, self.X = solver, X
        self.size = min(solver.neighbors + 1, len(X))  # of a block
        require_memory(
            len(X) * self.size**2 / (5 if self.size < 60 else 3.5) + 3 * self.footprint,
            f"{solver!r} on {len(X):,} rows",
            "Use fewer neighbors, or InducingPoints.",
        )
        self.units = column_units(kernel, X, solver.neighbors)

    def __eq__(self, other: object) -> bool:
        """Parameters that differ a little give equal plans, of which one need be built."""
        return (
            isinstance(other, VecchiaPlan)
            and self.solver == other.solver
            and np.array_equal(self.units, other.units)
            and np.array_equal(self.X, other.X)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in ("solver", "X", "size", "units")}

    @property
    def footprint(self) -> float:
        return 1.5 * len(self.X) * self.size

    @property
    def seconds(self) -> float:
        return 1e-4 + len(self.X) * self.size**2 * (1e-9 + 1.5e-11 * self.size)

    def scaled(self, X: Array) -> Array:
        """Points in the units in which neighbours are found."""
        return (X - self._corner) / self.units

    @cached_property
    def _corner(self) -> Array:
        return self.X.min(axis=0)

    @cached_property
    def ordering(self) -> "Ordering":
        from gpframe.solvers.vecchia.geometry import Ordering

        return Ordering(self.scaled(self.X))

    @cached_property
    def cells(self) -> "Cells":
        from gpframe.solvers.vecchia.cells import Cells

        return Cells(self.ordering, self.solver.neighbors)

    @cached_property
    def patches(self) -> list["Patch"]:
        from gpframe.solvers.vecchia.blocks import LANES, Patch

        ordering = self.ordering
        ranks = ordering.earlier_neighbors(self.size - 1)[ordering.tour]
        step = LANES * max(1, 2 * PATCH // self.size**2 // LANES)
        tasks = [(self.X, ordering.rows, ranks[i : i + step]) for i in range(0, len(ranks), step)]
        return list(self.each(Patch, tasks))

    @cached_property
    def columns(self) -> Array:
        """(n, size): the rows in each block. Padding is some row, and gets a weight of 0."""
        return np.concatenate([patch.columns() for patch in self.patches], dtype=np.int32)

    def split(self, entries: Array) -> list[Array]:
        """Views, one for each patch, of an array with an entry for each of `columns`."""
        ends = np.cumsum([patch.blocks for patch in self.patches])
        return np.split(entries.reshape(-1, self.size), ends[:-1])

    def each(self, function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> Iterator[Any]:
        """function(*task) for each patch, in threads, or wherever `joblib.parallel_config` says."""
        import joblib

        groups = [tasks[some] for some in chunks(len(tasks), TASK)]
        n_jobs = workers_for(len(groups), np.inf) if self.seconds > THREADS_PAY_FROM else 1
        with one_thread:
            if n_jobs == 1:
                yield from _run(function, tasks)
                return
            pool = joblib.Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
            for results in pool(joblib.delayed(_run)(function, group) for group in groups):
                yield from results

    def factor(self, kernel: Kernel, noise: Array) -> "VecchiaFactor":
        for jitter in JITTERS:
            try:
                return VecchiaFactor(self, kernel, noise, jitter)
            except NotPositiveDefinite:
                if not np.isfinite(kernel.variance(self.X) + noise).all():
                    break
        raise NotPositiveDefinite(
            "The covariance of some neighbouring rows is not positive definite, even with a jitter "
            f"of {jitter:g} of its diagonal, for {kernel!r}. Add noise, or check the kernel."
        )


def _run(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
    with np.errstate(all="ignore"):  # a thread does not inherit the search's setting
        return [function(*task) for task in tasks]


class VecchiaFactor(Factor):
    """W y is each row's residual given its neighbours, over that residual's sd."""

    plan: VecchiaPlan

    def __init__(self, plan: VecchiaPlan, kernel: Kernel, noise: Array, jitter: float) -> None:
        from scipy.sparse import csr_array

        from gpframe.solvers.vecchia.blocks import Patch

        self.plan, self.kernel, self.noise, self.jitter = plan, kernel, noise, jitter
        self.nugget = noise + jitter * kernel.variance(plan.X) if jitter else noise
        tasks = [(patch, kernel, self.nugget[patch.rows]) for patch in plan.patches]
        u = np.empty(plan.columns.shape)
        for own, found in zip(plan.split(u), plan.each(Patch.whiten, tasks), strict=True):
            own[:] = found
        self.log_det = -2 * float(np.log(u[:, -1]).sum())
        starts = np.arange(0, u.size + 1, plan.size, dtype=np.int32)
        self.W = csr_array((u.ravel(), plan.columns.ravel(), starts), shape=(len(u), len(u)))

    def solve(self, B: Array) -> Array:
        return self.W.T @ (self.W @ B)

    def quadratic(self, residual: Array) -> float:
        return float(np.square(self.W @ residual).sum())

    def inverse_diagonal(self) -> Array:
        return np.bincount(self.W.indices, np.square(self.W.data), len(self.noise))

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        from gpframe.solvers.vecchia.blocks import Patch

        plan, sides = self.plan, np.array([self.nugget, left, right])
        tasks = [
            (patch, self.kernel, u, sides[:, patch.rows], len(out))
            for patch, u in zip(plan.patches, plan.split(self.W.data), strict=True)
        ]
        noise_gradient = np.zeros(len(left))
        for patch, (own, by_row) in zip(
            plan.patches, plan.each(Patch.gradient, tasks), strict=True
        ):
            out += own
            noise_gradient[patch.rows] += by_row
        if self.jitter:
            self.kernel.differentiate(Pairs(plan.X, plan.X))[1](self.jitter * noise_gradient, out)
        return noise_gradient

    def condition(self, residual: Array) -> Process:
        from gpframe.solvers.vecchia.process import VecchiaProcess

        return VecchiaProcess(self.plan, self.kernel, self.nugget, residual)
