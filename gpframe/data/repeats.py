"""Rows with equal inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.data.schema import Data
from gpframe.foundation.linalg import Array


@dataclass(frozen=True)
class Repeats:
    """`group` is each row's group, numbered by first appearance; `first` is each group's row."""

    group: Array
    first: Array

    @classmethod
    def of(cls, X: Array) -> Self:
        rows = np.arange(len(X))
        if np.all(X[1:, 0] > X[:-1, 0]):
            return cls(rows, rows)
        order = np.lexsort(X.T)
        starts = np.append(True, np.any(X[order[1:]] != X[order[:-1]], axis=1))
        leader = np.empty_like(rows)
        leader[order] = order[starts][np.cumsum(starts) - 1]
        leads = leader == rows
        return cls((np.cumsum(leads) - 1)[leader], rows[leads])

    @classmethod
    def numbered(cls, group: Array) -> Self:
        return cls(group, np.unique(group, return_index=True)[1])

    @property
    def any(self) -> bool:
        return len(self.first) < len(self.group)

    def total(self, values: Array) -> Array:
        """The sum over each group."""
        return np.bincount(self.group, values, len(self.first)) if self.any else values


def find_copies(data: Data, repeats: Repeats) -> Repeats | None:
    """The rows that were entered more than once, given those that have equal inputs.

    Noise never repeats exactly, so such rows would prove that there is none. Where y is rounded,
    though, true replicates agree by chance: then some of them differ, and y has ties elsewhere.
    """
    if not repeats.any:
        return None
    copies = Repeats.of(np.column_stack([repeats.group, data.y, *data.known.values()]))
    scatter = len(copies.first) > len(repeats.first)
    rounded = scatter and len(np.unique(data.y)) < len(copies.first)
    return copies if copies.any and not rounded else None
