"""Predictions: dense conditioning within each cell, and a second Vecchia factor between cells."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve_triangular

from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks, mirror
from gpframe.foundation.parallel import share
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.solvers.base import Solution, require_joint_memory
from gpframe.solvers.cpu import Cpu
from gpframe.solvers.dense import Dense, DensePlan, DenseSolution
from gpframe.solvers.vecchia.blocks import ListedPairs
from gpframe.solvers.vecchia.loops import upper_pairs
from gpframe.solvers.vecchia.neighbourhoods import Neighbourhoods
from gpframe.solvers.vecchia.ordering import Ordering

TASK, BATCH = 100, 5000  # cells sent to a worker at once, and held at once
DENSE_DRAWS = 1000  # points, up to which draws come from the covariance matrix
JITTER = 1e-11  # of the prior variance: well above the rounding error in a posterior covariance


class LocalPredictions:
    """A point's mean and variance are exact given its cell's rows, whatever else is asked for."""

    def __init__(self, plan: Neighbourhoods, kernel: Kernel, noise: Array, targets: Array) -> None:
        self.plan, self.kernel, self.noise, self.targets = plan, kernel, noise, targets

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        means, variance = np.empty((len(self.targets), len(X))), np.empty(len(X))
        for own, found in self._by_cell(X, DenseSolution.moments, lambda own: (X[own], of)):
            means[:, own], variance[own] = found
        return means, variance

    def covariance(self, X: Array, of: Functional) -> Array:
        if len(list(self.plan.cells.divide(self.plan.metric(X)))) == 1:
            return next(self._by_cell(X, DenseSolution.covariance, lambda _: (X, of)))[1]
        require_joint_memory(len(X), 4)
        variance, root, place = self._joint(X, of)
        R = root(np.eye(len(variance)))
        R *= np.sqrt(variance / np.maximum(np.einsum("ij,ij->i", R, R), 1e-300))[:, None]
        return mirror(Cpu().gram(R[place].T))

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        variance, root, place = self._joint(X, of)
        return root(rng.standard_normal((len(variance), count)))[place].T

    def _joint(self, X: Array, of: Functional) -> tuple[Array, Callable[[Array], Array], Array]:
        """For the distinct points, in max-min order: their variances, and the product with a square
        root of their covariance. Last comes each row's place among them.

        Each is regressed on its nearest earlier ones, under its own cell's posterior.
        """
        repeats = Repeats.of(X)
        ordering = Ordering(self.plan.metric(X[repeats.first]))
        X = X[repeats.first[ordering.rows]]
        blocks = ordering.earlier_neighbors(min(self.plan.neighbors, len(X) - 1))
        tour = ordering.tour  # along it, points share most of their neighbours

        def arguments(places: Array) -> tuple[Any, ...]:
            own = tour[places]
            points, members = np.unique(blocks[own], return_inverse=True)
            members = members.reshape(len(own), -1)
            return X[points], np.where(blocks[own] < 0, -1, members), of

        variance, weights = np.empty(len(X)), np.empty(blocks.shape)
        for places, found in self._by_cell(X[tour], _regress, arguments):
            variance[tour[places]], weights[tour[places]] = found
        sd, real = weights[:, -1:].copy(), blocks >= 0
        weights[:, -1] = -1
        starts = np.append(0, real.sum(axis=1).cumsum()).astype(np.int32)
        A = csr_array((-weights[real], blocks[real], starts), shape=(len(X), len(X)))

        def root(white: Array) -> Array:
            white *= sd
            return spsolve_triangular(A, white, overwrite_b=True, unit_diagonal=True)

        return variance, root, np.argsort(ordering.rows)[repeats.group]

    def _by_cell(
        self, X: Array, function: Callable[..., Any], arguments: Callable[[Array], tuple[Any, ...]]
    ) -> Iterator[tuple[Array, Any]]:
        """Each cell's points, with function(its dense solution, *arguments(those points))."""
        cells = list(self.plan.cells.divide(self.plan.metric(X)))
        for batch in chunks(len(cells), BATCH):
            centres, members = zip(*cells[batch], strict=True)
            given = self.plan.cells.rows_for(np.array(centres))
            work = [
                (self.plan.X[rows], self.noise[rows], self.targets[:, rows], arguments(own))
                for own, rows in zip(members, given, strict=True)
            ]
            tasks = [(self.kernel, function, work[some]) for some in chunks(len(work), TASK)]
            results = (result for task in share(_in_cells, tasks) for result in task)
            yield from zip(members, results, strict=True)


class _CellPlan(DensePlan):
    @lazy
    def triangle(self) -> ListedPairs:
        """A cell is factored once, so the differences of its rows are not worth keeping."""
        return ListedPairs(self.X, *upper_pairs(len(self.X)))


def _in_cells(kernel: Kernel, function: Callable[..., Any], cells: list[Any]) -> list[Any]:
    return [
        function(_CellPlan(Dense(), X).solve(kernel, noise, targets), *arguments)
        for X, noise, targets, arguments in cells
    ]


def _regress(solution: Solution, X: Array, blocks: Array, of: Functional) -> tuple[Any, Array]:
    """For each block's last point: its variance, and its weights on the rest followed by its sd."""
    weights, variance, size = np.empty(blocks.shape), np.empty(len(blocks)), blocks.shape[1]
    for some in chunks(len(blocks), 64):
        points, members = np.unique(blocks[some], return_inverse=True)
        members, real = members.reshape(-1, size), blocks[some] >= 0
        C = solution.covariance(X[points], of)[members[:, :, None], members[:, None, :]]
        C *= real[:, :, None] & real[:, None, :]
        least = JITTER * of.variance(solution.kernel, X[points]).max() + 1e-300
        slopes = np.linalg.solve(C[:, :-1, :-1] + least * np.eye(size - 1), C[:, :-1, -1:])[..., 0]
        variance[some] = C[:, -1, -1]
        left = variance[some] - np.einsum("ij,ij->i", slopes, C[:, -1, :-1])
        weights[some] = np.column_stack([slopes, np.sqrt(np.maximum(left, 0.0))])
    return variance, weights
