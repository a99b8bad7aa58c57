"""Ways to write a function of some columns as a weighted sum of its values at a few nodes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels.pairs import Columns


class Axis(ABC):
    columns: Columns
    nodes: Array  # (count, columns)

    @abstractmethod
    def weights(self, X: Array) -> tuple[Array, Array]:
        """For each training row, some nodes in ascending order, and their weights."""


class LevelAxis(Axis):
    """A node for each distinct value, or combination of values. It is exact for any function."""

    def __init__(self, X: Array, columns: Columns) -> None:
        self.columns = columns
        self.keys, first, self.codes = np.unique(self._keys(X), True, True)
        self.nodes = X[first][:, columns]

    def _keys(self, X: Array) -> Array:
        if len(self.columns) == 1:
            return X[:, self.columns[0]]
        own = np.ascontiguousarray(X[:, self.columns] + 0.0)  # adding 0 turns −0 into 0
        return own.view(f"V{8 * len(self.columns)}")[:, 0]

    def find(self, X: Array) -> Array:
        """Each row's node, or −1 if it has none."""
        places = np.searchsorted(self.keys, keys := self._keys(X)).clip(0, len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def weights(self, X: Array) -> tuple[Array, Array]:
        return self.codes[:, None], np.ones((len(X), 1))


class LinearAxis(Axis):
    """Exact for a linear function: a node at a base, and one a step from it along each column.

    A function that is 0 at a known `origin` takes that for its base, and needs no node there.
    """

    def __init__(self, X: Array, columns: Columns, origin: Array | None) -> None:
        own, self.columns, self.has_base = X[:, columns], columns, origin is None
        self.base = own.min(axis=0) if origin is None else origin
        reach = np.abs(own - self.base).max(axis=0)
        self.steps = np.where(reach > 0, reach, np.abs(self.base) + 1)
        nodes = np.vstack([self.base, self.base + np.diag(self.steps)])
        self.nodes = nodes if self.has_base else nodes[1:]

    def weights(self, X: Array) -> tuple[Array, Array]:
        shares = (X[:, self.columns] - self.base) / self.steps
        if self.has_base:
            shares = np.column_stack([1 - shares.sum(axis=1), shares])
        return np.broadcast_to(np.arange(len(self.nodes)), shares.shape), shares


@dataclass(frozen=True)
class Lattice(Axis):
    """Evenly spaced nodes, with a cubic through the nearest four.

    The `cells` fill the range of a column. With a `period` that is an arc, or the whole circle.
    """

    columns: Columns
    start: float
    span: float
    cells: int
    period: float | None

    @classmethod
    def over(cls, X: Array, column: int, cells: int, period: float | None, most: float) -> Self:
        """With a period, it is the whole circle if the rows cover over the share `most` of it."""
        x = X[:, column]
        if period is None:
            return cls((column,), x.min(), np.ptp(x), cells, None)
        phases = np.unique(x % period)
        gaps = np.diff(phases, prepend=phases[-1] - period)
        span = period - gaps.max() if gaps.max() > (1 - most) * period else period
        return cls((column,), phases[gaps.argmax()], span * (len(phases) > 1), cells, period)

    @property
    def spacing(self) -> float:
        return self.span / self.cells

    @property
    def wraps(self) -> bool:
        return self.span == self.period

    @property
    def count(self) -> int:
        return self.cells if self.wraps else self.cells + 3

    @property
    def nodes(self) -> Array:  # type: ignore[override]
        return self.start + self.spacing * np.arange(-1.0, self.count - 1)[:, None]

    def locate(self, X: Array) -> tuple[Array, Array]:
        """Each row's cell, or the nearest one, and how far along it the row lies."""
        x = X[:, self.columns[0]] - self.start
        if self.period:
            x -= self.period * np.round((x - self.span / 2) / self.period)
        x /= self.spacing
        cell = x.clip(0, self.cells - 1).astype(np.int64)
        return cell, x - cell

    def weights(self, X: Array) -> tuple[Array, Array]:
        cell, t = self.locate(X)
        index, value = cell[:, None] + np.arange(4), cubic(t)
        if self.wraps:
            order = np.argsort(index := index % self.count)
            return np.take_along_axis(index, order, 1), np.take_along_axis(value, order, 1)
        return index, value


def cubic(t: Array) -> Array:
    """Lagrange's weights at t, for nodes at −1, 0, 1 and 2."""
    inner, outer = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    return np.stack([inner * (2 - t), outer * (t - 1), -outer * t, inner * (t + 1)], axis=-1)


def compact(keys: Array, size: int) -> tuple[Array, Array]:
    """The distinct keys, all below `size`, and each key's place among them."""
    if size > 8 * keys.size:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, dtype=bool)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[keys]
