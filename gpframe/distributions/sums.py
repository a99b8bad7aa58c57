"""Weighted sums over rows, such as contrasts and averages."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpframe.data import read_groups, read_numbers, require_all
from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import Array


@dataclass(frozen=True, eq=False)
class Sums:
    """Sum i is Σⱼ weights[i, j] f(X[j]). The weights are a sparse matrix, and the rows distinct.

    It has a length and can be sliced, so that solvers can take it in place of an array of rows.
    """

    X: Array
    weights: Any

    @classmethod
    def of(cls, points: "Array | Sums", weights: Any) -> Self:
        """Sums of rows, or of other sums. Equal rows are merged, so that they cancel exactly."""
        if isinstance(points, Sums):
            return cls(points.X, weights @ points.weights)
        repeats = Repeats.of(points)
        merge = sparse_rows(np.arange(len(points)), repeats.group, np.ones(len(points)))
        return cls(points[repeats.first], weights @ merge)

    def __len__(self) -> int:
        return self.weights.shape[0]

    def __getitem__(self, some: slice) -> "Sums":
        weights = self.weights[some]
        used = np.unique(weights.indices) if weights.nnz else np.arange(1)
        return Sums(self.X[used], weights[:, used])

    def apply(self, values: Array) -> Array:
        """The sums of `values`, whose last axis runs over the rows of X."""
        return (self.weights @ values.T).T


Asked = Array | Sums  # where f is asked for


def sparse_rows(rows: Array, columns: Array, values: Array) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)))


def contrasts(first: int, second: int) -> Any:
    """The weights for A − B, from `first` rows of A above `second` of B. One row is broadcast."""
    if first != second and 1 not in (first, second):
        raise ValueError(
            f"A has {first} rows and B has {second}. Give as many of each, or one row to compare "
            "all the others with."
        )
    if not first or not second:
        raise ValueError("A and B need at least one row each.")
    rows = np.arange(max(first, second))
    columns = np.append(rows % first, first + rows % second)
    return sparse_rows(np.tile(rows, 2), columns, np.repeat([1.0, -1.0], len(rows)))


def averages(count: int, by: Any, weights: Any) -> tuple[Any, Array | None]:
    """The weights that average `count` rows within each group, and the groups' sorted labels."""
    if not count:
        raise ValueError("There are no rows to average over.")
    labels, group = (None, np.zeros(count, int)) if by is None else read_groups(by, "by", count)
    shares = read_numbers(1.0 if weights is None else weights, "weights", count)
    require_all(shares >= 0, shares, "weights", "0 or more")
    if not (totals := np.bincount(group, shares)).all():
        raise ValueError("Each average needs a row whose weight is above 0.")
    return sparse_rows(group, np.arange(count), shares / totals[group]), labels
