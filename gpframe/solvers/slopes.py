"""The dense solver, for rows that observe slopes of f too (Rasmussen and Williams, 9.4)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpframe.distributions.sums import Sums, sparse_rows
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.kernels import Kernel
from gpframe.kernels.functional import VALUE, Functional, difference_step
from gpframe.kernels.pairs import Grid
from gpframe.parameters.layout import Layout
from gpframe.solvers.cholesky import Kept
from gpframe.solvers.dense import Dense, DensePlan

STEP = 1e-4  # of the central differences in the kernel's parameters, as a share of their units
# While those are unknown, the diagonal is raised by this share. Below it, rounding error would
# outweigh their differences.
RESOLUTION = 1e-11


class SlopePlan(DensePlan):
    """It observes f at the `points`, and then its slope at points[rows[i]] along columns[i]."""

    def __init__(self, points: Array, rows: Array, columns: Array, layout: Layout) -> None:
        size, self.arguments = len(points) + len(rows), (points, rows, columns, layout)
        what = f"A dense GP on {len(points):,} values and {len(rows):,} slopes"
        sloped, row_places = np.unique(rows, return_inverse=True)
        along, column_places = np.unique(columns, return_inverse=True)
        cure = "Give fewer slopes, with NaN for the rest."
        require_memory(5 * size**2 + 5 * (len(sloped) * len(along)) ** 2, what, cure)
        super().__init__(Dense(), np.vstack([points, points[rows]]), keeps_pairs=False)
        self.points, self.layout, self.sloped, self.along = points, layout, points[sloped], along
        self.chosen = column_places * len(sloped) + row_places  # among all of those slopes
        shape = (len(along), len(along), len(sloped), len(sloped))
        pairs = (*np.ix_(column_places, column_places), *np.ix_(row_places, row_places))
        self.among = np.ravel_multi_index(pairs, shape)  # the places of their pairs, likewise
        self.differences = _differences(points, rows, columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.arguments

    def observed(self, function: Callable[[Array], Array]) -> Array:
        return self.differences.apply(function(self.differences.X))

    def fill(self, kernel: Kernel, kept: Kept | None = None) -> Array:
        count, K = len(self.points), np.zeros((len(self.X), len(self.X)))
        with_values, among_slopes = self._blocks(kernel)
        K[:count], K[count:, count:] = with_values.T, among_slopes.take(self.among)
        if kernel.free_slots():
            K.flat[:: len(K) + 1] *= 1 + RESOLUTION
        return np.triu(K)

    def _blocks(self, kernel: Kernel) -> tuple[Array, Array]:
        curvatures = kernel.curvatures(Grid(self.sloped, self.sloped), self.along, self.along)
        return self.cross(kernel, self.points, VALUE), curvatures

    def cross(self, kernel: Kernel, X: Array, of: Functional) -> Array:
        slopes = of.with_slopes(kernel, Grid(self.sloped, X), self.along)
        values = of.cross_covariance(kernel, self.points, X)
        return np.vstack([values, slopes.reshape(-1, len(X))[self.chosen]])

    def pull_back(self, kernel: Kernel, G: Array, size: int, kept: Kept | None) -> Array:
        """By central differences, since the kernel's third derivatives are not written out."""
        layout, gradient = self.layout, np.zeros(size)
        vector = layout.vector(kernel.with_own_values(layout.start_values))
        steps = np.diag(STEP * layout.units_at(vector))
        count, among = len(self.points), np.zeros((len(self.along) * len(self.sloped)) ** 2)
        among[self.among], with_values = G[count:, count:], G[:count].T.copy()
        for index in layout.positions(kernel.free_slots()):
            moved = layout.values(vector + np.outer([1, -1], steps[index]))
            above, below = (self._blocks(kernel.bind(one)) for one in moved)
            change = sum(map(np.vdot, (with_values, among), map(np.subtract, above, below)))
            gradient[layout.free[index]] = change / (2 * steps[index, index])
        return gradient


def _differences(points: Array, rows: Array, columns: Array) -> Sums:
    """The same observations by central differences, for functions that have no formula for them."""
    count, slopes = len(points), np.arange(len(rows))
    above, below = points[rows], points[rows]
    steps = np.array([difference_step(column) for column in points.T])[columns]
    above[slopes, columns] += steps
    below[slopes, columns] -= steps
    rate = 1 / (above - below)[slopes, columns]
    observations = np.concatenate([np.arange(count), count + slopes, count + slopes])
    entries = np.concatenate([np.ones(count), rate, -rate])
    weights = sparse_rows(observations, np.arange(len(entries)), entries)
    return Sums(np.vstack([points, above, below]), weights)
