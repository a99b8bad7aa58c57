"""Which rows each row, and each prediction, is conditioned on."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import share
from gpframe.kernels import Kernel
from gpframe.solvers.base import Plan, Solver
from gpframe.solvers.vecchia.blocks import Patch
from gpframe.solvers.vecchia.cells import Cells
from gpframe.solvers.vecchia.loops import LANES
from gpframe.solvers.vecchia.metric import Metric
from gpframe.solvers.vecchia.ordering import Ordering

PATCH = 200_000  # entries of the blocks in one patch; its distinct pairs then fit in the cache
MOST_TASKS = 128
NEAR = 4  # the nearest rows that a prediction takes, as a multiple of `neighbors`, until a check
WHOLE = 5  # the multiple of those up to which it takes all the rows
WIDE_BANDS = (
    "f is so smooth that distant rows matter, so its bands are wider than the exact ones. "
    "InducingPoints() or Basis() would narrow them."
)


class Neighbourhoods(Plan):
    """Everything is made on first use: a search asks for plans that it never factors."""

    has_cheap_mean = False
    are_too_few = False  # whether the check found that predictions need more rows than they take

    def __init__(self, solver: Solver, neighbors: int, kernel: Kernel, X: Array) -> None:
        self.solver, self.neighbors, self.X = solver, neighbors, X
        self.near = NEAR * neighbors
        self.size = min(neighbors + 1, len(X))  # of a block
        require_memory(
            len(X) * self.size**2 / (5 if self.size < 60 else 3.5) + 3 * self.footprint,
            f"{solver!r} on {len(X):,} rows",
            "Use fewer neighbors, or InducingPoints.",
        )
        self.metric = Metric(kernel, X, neighbors)

    def __eq__(self, other: object) -> bool:
        """Parameters that differ a little give equal plans, of which one need be built."""
        return (
            isinstance(other, Neighbourhoods)
            and self.solver == other.solver
            and (self.metric.units, self.metric.angle) == (other.metric.units, other.metric.angle)
            and np.array_equal(self.X, other.X)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_cells", "patches", "columns")}

    def choices(self) -> dict[str, Array]:
        units = np.array(list(self.metric.units.values()))
        near = np.array([self.near, self.are_too_few])
        angle = np.array(self.metric.angle)
        return {"units": units, "angle": angle, "order": self.ordering.rows, "near": near}

    def restore(self, choices: dict[str, Array]) -> None:
        self.metric.units = dict(zip(self.metric.units, choices["units"], strict=True))
        self.metric.angle = float(choices.get("angle", 0.0))
        if not np.array_equal(np.sort(choices["order"]), np.arange(len(self.X))):
            raise IndexError("its order is not one of its rows")
        self.ordering = Ordering(self.metric(self.X), choices["order"])
        near, are_too_few = choices.get("near", (self.near, False))
        self.near, self.are_too_few = int(near), bool(are_too_few)

    def notes(self, schema: Schema) -> list[str]:
        return [WIDE_BANDS] if self.are_too_few else []

    @property
    def footprint(self) -> float:
        return len(self.X) * (1.5 * self.size + len(self.X) * self.takes_all(self.near))

    @property
    def seconds(self) -> float:
        return 1e-4 + len(self.X) * self.size**2 * (1e-9 + 1.5e-11 * self.size)

    @lazy
    def ordering(self) -> Ordering:
        return Ordering(self.metric(self.X))

    def cells(self, near: int) -> Cells:
        if near not in self._cells:
            self._cells[near] = Cells(self.ordering, near, NEAR * self.neighbors)
        return self._cells[near]

    @lazy
    def _cells(self) -> dict[int, Cells]:
        return {}

    def takes_all(self, near: int) -> bool:
        """Whether predictions that need so many near rows may as well take them all."""
        return len(self.X) <= WHOLE * max(near, NEAR * self.neighbors)

    @lazy
    def patches(self) -> list[Patch]:
        ordering = self.ordering
        ranks = ordering.earlier_neighbors(self.size - 1)[ordering.tour]
        step = LANES * max(1, 2 * PATCH // self.size**2 // LANES)
        tasks = [(self.X, ordering.rows, ranks[i : i + step]) for i in range(0, len(ranks), step)]
        return list(each_patch(Patch, tasks))

    @lazy
    def columns(self) -> Array:
        """(n, size): the rows in each block. Padding is some row, and gets a weight of 0."""
        return np.concatenate([patch.columns() for patch in self.patches], dtype=np.int32)

    def split(self, entries: Array) -> list[Array]:
        """Views, one for each patch, of an array with an entry for each of `columns`."""
        ends = np.cumsum([patch.blocks for patch in self.patches])
        return np.split(entries.reshape(-1, self.size), ends[:-1])


def each_patch(
    function: Callable[..., Any], tasks: list[tuple[Any, ...]], fewest: int = 1
) -> Iterator[Any]:
    """function(*task) for each patch, a group of them at a time."""
    groups = chunks(len(tasks), max(-(-len(tasks) // MOST_TASKS), fewest))
    for results in share(_run, [(function, tasks[group]) for group in groups]):
        yield from results


def _run(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
    with np.errstate(all="ignore"):  # a worker does not inherit the search's setting
        return [function(*task) for task in tasks]
