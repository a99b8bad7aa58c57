"""Rows with equal inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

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

    @property
    def any(self) -> bool:
        return len(self.first) < len(self.group)

    def total(self, values: Array) -> Array:
        """The sum over each group."""
        return np.bincount(self.group, values, len(self.first)) if self.any else values
