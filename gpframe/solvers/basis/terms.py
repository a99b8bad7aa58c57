"""One term of a sum, as columns of the design: its values at the product of some axes' nodes."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import (
    Geographic,
    Interaction,
    Kernel,
    Linear,
    Periodic,
    Product,
    RandomEffect,
    Stationary,
    White,
)
from gpframe.kernels.pairs import Columns
from gpframe.solvers.basis.axes import Axis, Lattice, LevelAxis, LinearAxis, compact

FEWEST_CELLS = (16, 8, 4)  # along each of one, two and three lattices
DEPTHS = {1: (16,), 2: (4, 5, 7, 10)}  # of a Markov stencil on a line and on a plane, in nodes
POLAR = 80  # degrees of latitude
RING_SIDE = 20  # nodes to each side, which stand for a whole ring when its depth is chosen
# The least share of a node's variance that is its own. It bounds the prior's precision, so that
# adding the data's to it loses nothing that matters.
NUGGET = 1e-10
DENSE_NODES = 400  # up to which a lattice has a dense prior; it triples at the greatest depth


class Roles:
    """What a resolved term does with each of its columns.

    It is independent between the values of `groups`, linear in each of `planes`, and has a table
    over each of `levels`. The `curves` need a lattice, which wraps at any period given here.
    """

    def __init__(self, kernel: Kernel) -> None:
        leaves: list[Any] = [leaf for leaf, _ in kernel.leaves()]
        readers, factors = defaultdict[int, list[Any]](list), list(_factors(kernel))
        for leaf in leaves:
            for column in leaf.active:
                readers[column].append(leaf)
        self.groups: Columns = ()
        self.planes: list[tuple[Columns, Array | None]] = []
        for leaf in leaves:
            if any(len(readers[column]) > 1 for column in leaf.active):
                continue
            is_factor = any(leaf.label == getattr(factor, "label", None) for factor in factors)
            if type(leaf) in (White, RandomEffect) and is_factor:
                self.groups += leaf.groups
            if type(leaf) is RandomEffect and leaf.sloped:
                self.planes.append((leaf.sloped, None))
            if type(leaf) is Linear:
                self.planes.append((leaf.active, leaf.centre if is_factor else None))
        done = {*self.groups, *(column for columns, _ in self.planes for column in columns)}
        rest = {column: own for column, own in sorted(readers.items()) if column not in done}
        self.levels = [c for c, own in rest.items() if any(leaf.takes_categories for leaf in own)]
        self.curves = {c: _period(c, own) for c, own in rest.items() if c not in self.levels}
        stationary = all(isinstance(factor, Stationary) for factor in factors)
        self.may_be_markov = stationary and len(readers) <= 2
        # A lattice that is too coarse still shows a rough field's broad features, but no cycle.
        self.may_be_coarse = all(isinstance(k, Stationary) for c in self.curves for k in rest[c])
        # On the globe, a kernel is the same at every longitude, but not at every latitude.
        self.latitudes = {leaf.active[1] for leaf in leaves if isinstance(leaf, Geographic)}


def _factors(kernel: Kernel) -> Iterator[Kernel]:
    if isinstance(kernel, Product) and not isinstance(kernel, Interaction):
        for part in kernel.parts:
            yield from _factors(part)
    else:
        yield kernel


def _period(column: int, readers: Sequence[Any]) -> float | None:
    if all(isinstance(leaf, Geographic) and leaf.active[0] == column for leaf in readers):
        return 360.0
    if any(type(leaf) is not Periodic or "period" in leaf.free for leaf in readers):
        return None
    periods = {np.full(len(k.active), k.period)[k.active.index(column)] for k in readers}
    return float(periods.pop()) if len(periods) == 1 else None


class Term:
    """The coefficients of a term are its values at the `nodes`, once for each of `count` groups."""

    depth, nugget = 0, NUGGET  # of a Markov prior, once `spacing` has chosen them

    def __init__(self, kernel: Kernel, X: Array) -> None:
        self.X, self.roles = X, (roles := Roles(kernel))
        self.groups = LevelAxis(X, roles.groups) if roles.groups else None
        self.count = len(self.groups.nodes) if self.groups else 1
        self.exact: list[Axis] = [LevelAxis(X, (column,)) for column in roles.levels]
        self.exact += [LinearAxis(X, *plane) for plane in roles.planes]
        cells = FEWEST_CELLS[min(len(roles.curves), 3) - 1]
        # The ends of a long arc are nearer across its gap than along it, above all at a pole.
        most = 0.25 if any(np.abs(X[:, c]).max() > POLAR for c in roles.latitudes) else 0.5
        lattices = (Lattice.over(X, c, cells, period, most) for c, period in roles.curves.items())
        self.lattices = [lattice for lattice in lattices if lattice.span > 0]
        self.wraps = any(lattice.wraps for lattice in self.lattices)
        # One ring alone has none before it to be regressed on.
        self.may_be_markov = roles.may_be_markov and len(self.lattices) > self.wraps

    def _but(self, **changes: Any) -> "Term":
        if all(getattr(self, name) == value for name, value in changes.items()):
            return self
        other = copy.copy(self)
        vars(other).update(changes)
        for name in ("nodes", "_used"):
            vars(other).pop(name, None)
        return other

    def with_cells(self, cells: Sequence[int]) -> "Term":
        lattices = [replace(one, cells=n) for one, n in zip(self.lattices, cells, strict=True)]
        if lattices == self.lattices:
            return self
        return self._but(lattices=lattices, depth=0, nugget=NUGGET)

    def with_stencil(self, depth: int, nugget: float) -> "Term":
        return self._but(depth=depth, nugget=nugget)

    def offsets(self, depth: int) -> Array:
        """From a node to itself and then to ever earlier ones, up to `depth` rows above it."""
        wanted = RING_SIDE if self.wraps else depth + 3
        side = min(wanted, (self.shape[-1] - 1) // 2) if len(self.shape) > 1 else 0
        every = np.indices((depth + 1, 2 * side + 1)).reshape(2, -1).T - [0, side]
        return -every[side:]

    def around(self, place: Array, offsets: Array) -> Array:
        """As encoded rows, the nodes at these offsets from one, even beyond the lattice's edge."""
        rows = np.tile(self.X[0], (len(offsets), 1))
        for axis, middle, steps in zip(self.axes, place, offsets.T, strict=False):
            rows[:, axis.columns[0]] = axis.start + axis.spacing * (middle + steps - 1)
        return rows

    @property
    def reach(self) -> int:
        """How far the band of its precision extends from the diagonal."""
        if not self.is_markov:
            return self.width
        depth = self.depth or DEPTHS[len(self.shape)][0]
        if self.wraps:
            return (depth + 1) * self.shape[1] - 1
        return int(-self.offsets(depth)[-1] @ [math.prod(self.shape[1:]), 1])

    @property
    def cells(self) -> list[int]:
        return [lattice.cells for lattice in self.lattices]

    @property
    def shape(self) -> list[int]:
        """The nodes along each of `axes`."""
        return [axis.count if isinstance(axis, Lattice) else len(axis.nodes) for axis in self.axes]

    @property
    def axes(self) -> list[Any]:
        """The last varies fastest: a ring, else a latitude, else the shortest, for a thin band."""

        def rank(axis: Lattice) -> tuple[bool, bool, int]:
            return axis.wraps, axis.columns[0] in self.roles.latitudes, -axis.count

        return self.exact + sorted(self.lattices, key=rank)

    @property
    def is_markov(self) -> bool:
        most = DENSE_NODES * (3 if self.depth == DEPTHS[2][-1] else 1)
        if not self.may_be_markov or math.prod(self.shape) <= most:
            return False
        # A stray value stretches a lattice, but leaves most of its nodes unused.
        return len(self.lattices) > 1 or len(self._used[0]) > DENSE_NODES

    @property
    def width(self) -> int:
        """The coefficients of one group."""
        return math.prod(self.shape) if self.is_markov else len(self._used[0])

    @property
    def size(self) -> int:
        return self.count * self.width

    @property
    def stencil(self) -> int:
        """The coefficients that one row depends on."""
        planes = [len(axis.nodes) for axis in self.exact if isinstance(axis, LinearAxis)]
        return math.prod(planes) * 4 ** len(self.lattices)

    @lazy
    def nodes(self) -> Array:
        """As encoded rows, all in the first row's group."""
        places = np.arange(self.width) if self.is_markov else self._used[0]
        nodes = np.tile(self.X[0], (len(places), 1))
        for axis, own in zip(self.axes, np.unravel_index(places, self.shape or 1), strict=False):
            nodes[:, axis.columns] = axis.nodes[own]
        return nodes

    @lazy
    def _used(self) -> tuple[Array, Array]:
        """The nodes that some row gives a weight, and each node's place among those."""
        index = self._on_every_node()[0]
        used = compact(index, math.prod(self.shape))[0]
        places = np.zeros(used[-1] + 1, dtype=np.int32)
        places[used] = np.arange(len(used))
        return used, places

    def _on_every_node(self) -> tuple[Array, Array]:
        index, value = np.zeros((len(self.X), 1), dtype=np.int64), np.ones((len(self.X), 1))
        for axis, count in zip(self.axes, self.shape, strict=True):
            own, weights = axis.weights(self.X)
            index = (index[:, :, None] * count + own[:, None, :]).reshape(len(index), -1)
            value = (value[:, :, None] * weights[:, None, :]).reshape(len(index), -1)
        return index, value

    def design(self) -> tuple[Array, Array]:
        """The coefficients that each row depends on, in ascending order, and their weights."""
        index, value = self._on_every_node()
        if not self.is_markov:
            index = self._used[1][index]
        return index + self.width * self.groups.codes[:, None] if self.groups else index, value
