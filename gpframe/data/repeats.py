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

    Replicates with equal y would imply that there is no noise. But where y is rounded, true
    replicates agree by chance, so rows count as copies only if far more agree than that explains.
    """
    if not repeats.any:
        return None
    slopes = (np.nan_to_num(values, nan=np.inf) for values in data.slopes.values())
    copies = Repeats.of(np.column_stack([repeats.group, data.y, *data.known.values(), *slopes]))
    dof = len(copies.first) - len(repeats.first)  # of the replicates that differ
    if not copies.any or not dof:
        return copies if copies.any else None
    y, group = data.y[copies.first], repeats.group[copies.first]
    scatter = y - (np.bincount(group, y) / np.bincount(group))[group]
    values, place, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    resolution = np.quantile(np.diff(values), 0.1) if len(values) > 1 else np.inf
    # Two rows agree as often as rounded normal noise does, or as their value is common anyway.
    rounding = resolution / (2 * np.sqrt(np.pi * (scatter @ scatter) / dof) or 1.0)
    chance = np.clip(counts[place[copies.first]] / len(data), min(rounding, 1.0), 1.0)
    expected = np.sum(1 - (1 - chance) ** (np.bincount(repeats.group)[group] - 1))
    found = np.count_nonzero(np.bincount(copies.group) > 1)
    return copies if found > 2 * expected + 3 * expected**0.5 else None
