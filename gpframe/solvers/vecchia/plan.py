"""C⁻¹ ≈ Wᵀ W, where each row of W has a few entries: which they are, and their values."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, NotPositiveDefinite, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import share
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import Factor, Plan, Process
from gpframe.solvers.dense import JITTERS
from gpframe.solvers.vecchia.blocks import Patch
from gpframe.solvers.vecchia.cells import Cells
from gpframe.solvers.vecchia.loops import LANES
from gpframe.solvers.vecchia.metric import Metric
from gpframe.solvers.vecchia.ordering import Ordering
from gpframe.solvers.vecchia.process import VecchiaProcess
from gpframe.solvers.vecchia.smooth import condition_if_smooth

if TYPE_CHECKING:
    from gpframe.solvers.vecchia.solver import Vecchia

PATCH = 200_000  # entries of the blocks in one patch; its distinct pairs then fit in the cache
MOST_TASKS = 128


class VecchiaPlan(Plan):
    """Everything is made on first use: a search asks for plans that it never factors."""

    solver: "Vecchia"

    def __init__(self, solver: "Vecchia", kernel: Kernel, X: Array) -> None:
        self.solver, self.X = solver, X
        self.size = min(solver.neighbors + 1, len(X))  # of a block
        require_memory(
            len(X) * self.size**2 / (5 if self.size < 60 else 3.5) + 3 * self.footprint,
            f"{solver!r} on {len(X):,} rows",
            "Use fewer neighbors, or InducingPoints.",
        )
        self.metric = Metric(kernel, X, solver.neighbors)

    def __eq__(self, other: object) -> bool:
        """Parameters that differ a little give equal plans, of which one need be built."""
        return (
            isinstance(other, VecchiaPlan)
            and self.solver == other.solver
            and self.metric.units == other.metric.units
            and np.array_equal(self.X, other.X)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in ("solver", "X", "size", "metric")}

    @property
    def footprint(self) -> float:
        return 1.5 * len(self.X) * self.size

    @property
    def seconds(self) -> float:
        return 1e-4 + len(self.X) * self.size**2 * (1e-9 + 1.5e-11 * self.size)

    @lazy
    def ordering(self) -> Ordering:
        return Ordering(self.metric(self.X))

    @lazy
    def cells(self) -> Cells:
        return Cells(self.ordering, self.solver.neighbors)

    @lazy
    def patches(self) -> list[Patch]:
        ordering = self.ordering
        ranks = ordering.earlier_neighbors(self.size - 1)[ordering.tour]
        step = LANES * max(1, 2 * PATCH // self.size**2 // LANES)
        tasks = [(self.X, ordering.rows, ranks[i : i + step]) for i in range(0, len(ranks), step)]
        return list(_each(Patch, tasks))

    @lazy
    def columns(self) -> Array:
        """(n, size): the rows in each block. Padding is some row, and gets a weight of 0."""
        return np.concatenate([patch.columns() for patch in self.patches], dtype=np.int32)

    def split(self, entries: Array) -> list[Array]:
        """Views, one for each patch, of an array with an entry for each of `columns`."""
        ends = np.cumsum([patch.blocks for patch in self.patches])
        return np.split(entries.reshape(-1, self.size), ends[:-1])

    def factor(self, kernel: Kernel, noise: Array) -> "VecchiaFactor":
        return VecchiaFactor(self, kernel, noise)


def _each(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> Iterator[Any]:
    """function(*task) for each patch, a group of them at a time."""
    groups = chunks(len(tasks), -(-len(tasks) // MOST_TASKS))
    for results in share(_run, [(function, tasks[group]) for group in groups]):
        yield from results


def _run(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
    with np.errstate(all="ignore"):  # a worker does not inherit the search's setting
        return [function(*task) for task in tasks]


class Whitener(NamedTuple):
    W: csr_array
    jitter: float
    nugget: Array  # the noise, with the jitter


class VecchiaFactor(Factor):
    """W y is each row's residual given its neighbours, over that residual's sd.

    W is made on first use, since predictions do without it.
    """

    plan: VecchiaPlan

    def __init__(self, plan: VecchiaPlan, kernel: Kernel, noise: Array) -> None:
        self.plan, self.kernel, self.noise = plan, kernel, noise

    @lazy
    def whitener(self) -> Whitener:
        variance = self.kernel.variance(self.plan.X)
        for jitter in JITTERS:
            nugget = self.noise + jitter * variance
            if not np.isfinite(nugget).all():
                break
            with suppress(NotPositiveDefinite):
                return Whitener(self._whiten(nugget), jitter, nugget)
        raise NotPositiveDefinite(
            "The covariance of some neighbouring rows is not positive definite, even with a jitter "
            f"of {jitter:g} of its diagonal, for {self.kernel!r}. Add noise, or check the kernel."
        )

    def _whiten(self, nugget: Array) -> csr_array:
        plan = self.plan
        tasks = [(patch, self.kernel, nugget[patch.rows]) for patch in plan.patches]
        u = np.empty(plan.columns.shape)
        for own, found in zip(plan.split(u), _each(Patch.whiten, tasks), strict=True):
            own[:] = found
        starts = np.arange(0, u.size + 1, plan.size, dtype=np.int32)
        return csr_array((u.ravel(), plan.columns.ravel(), starts), shape=(len(u), len(u)))

    @property
    def jitter(self) -> float:  # type: ignore[override]
        return self.whitener.jitter

    @lazy
    def log_det(self) -> float:  # type: ignore[override]
        own = self.whitener.W.data.reshape(-1, self.plan.size)[:, -1]
        return -2 * float(np.log(own).sum())

    def solve(self, B: Array) -> Array:
        W = self.whitener.W
        return W.T @ (W @ B)

    def quadratic(self, residual: Array) -> float:
        return float(np.square(self.whitener.W @ residual).sum())

    def inverse_diagonal(self) -> Array:
        W = self.whitener.W
        return np.bincount(W.indices, np.square(W.data), len(self.noise))

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        (W, jitter, nugget), plan = self.whitener, self.plan
        sides = np.array([nugget, left, right])
        tasks = [
            (patch, self.kernel, u, sides[:, patch.rows], len(out))
            for patch, u in zip(plan.patches, plan.split(W.data), strict=True)
        ]
        in_noise = np.zeros(len(left))
        for patch, (own, by_row) in zip(plan.patches, _each(Patch.gradient, tasks), strict=True):
            out += own
            in_noise[patch.rows] += by_row
        if jitter:
            self.kernel.differentiate(Pairs(plan.X, plan.X))[1](jitter * in_noise, out)
        return in_noise

    def condition(self, residual: Array) -> Process:
        given = self.plan, self.kernel, self.noise, residual
        return condition_if_smooth(*given) or VecchiaProcess(*given)
