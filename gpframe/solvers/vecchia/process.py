"""Predictions: dense conditioning within each cell, and a second Vecchia factor between cells."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve_triangular

from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks, mirror
from gpframe.foundation.parallel import spread
from gpframe.kernels import Kernel
from gpframe.solvers.base import Process, require_joint_memory
from gpframe.solvers.cpu import Cpu
from gpframe.solvers.dense import Dense, DensePlan
from gpframe.solvers.vecchia.blocks import ListedPairs
from gpframe.solvers.vecchia.loops import upper_pairs
from gpframe.solvers.vecchia.ordering import Ordering

if TYPE_CHECKING:
    from gpframe.solvers.vecchia.plan import VecchiaPlan

TASK, BATCH = 100, 5000  # cells sent to a worker at once, and held at once
DENSE_DRAWS = 1000  # points, up to which draws come from the covariance matrix
JITTER = 1e-11  # of the prior variance: well above the rounding error in a posterior covariance


class VecchiaProcess(Process):
    """A point's mean and variance are exact given its cell's rows, whatever else is asked for."""

    _recent: tuple[Array, Array] | None = None

    def __init__(self, plan: "VecchiaPlan", kernel: Kernel, noise: Array, residual: Array) -> None:
        self.plan, self.kernel, self.noise, self.residual = plan, kernel, noise, residual

    def mean(self, X: Array, part: Kernel | None = None) -> Array:
        return self.moments(X, part)[0]

    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        recent = self._recent  # a mean costs as much as its variance, which is often asked for next
        if part is None and recent and np.array_equal(recent[0], X):
            return recent[1][0].copy(), recent[1][1].copy()
        moments = np.empty((2, len(X)))
        for own, found in self._by_cell(X, _moments, lambda own: (X[own], part)):
            moments[:, own] = found
        if part is None:
            self._recent = X.copy(), moments.copy()
        return moments[0], moments[1]

    def covariance(self, X: Array, part: Kernel | None = None) -> Array:
        if len(list(self.plan.cells.divide(self.plan.metric(X)))) == 1:
            return next(self._by_cell(X, _covariance, lambda _: (X, part)))[1]
        require_joint_memory(len(X), 4)
        (_, variance), root, place = self._joint(X, part)
        R = root(np.eye(len(variance)))
        R *= np.sqrt(variance / np.maximum(np.einsum("ij,ij->i", R, R), 1e-300))[:, None]
        return mirror(Cpu().gram(R[place].T))

    def sample(
        self, X: Array, count: int, rng: np.random.Generator, part: Kernel | None = None
    ) -> Array:
        if len(X) <= DENSE_DRAWS:
            return super().sample(X, count, rng, part)
        (mean, _), root, place = self._joint(X, part)
        draws = root(rng.standard_normal((len(mean), count)))
        draws += mean[:, None]
        return draws[place].T

    def _joint(
        self, X: Array, part: Kernel | None
    ) -> tuple[Array, Callable[[Array], Array], Array]:
        """For the distinct points, in max-min order: their moments, and the product with a square
        root of their covariance. Last comes each row's place among them.

        Each is regressed on its nearest earlier ones, under its own cell's posterior.
        """
        repeats = Repeats.of(X)
        ordering = Ordering(self.plan.metric(X[repeats.first]))
        X = X[repeats.first[ordering.rows]]
        blocks = ordering.earlier_neighbors(min(self.plan.solver.neighbors, len(X) - 1))
        tour = ordering.tour  # along it, points share most of their neighbours

        def arguments(places: Array) -> tuple[Any, ...]:
            own = tour[places]
            points, members = np.unique(blocks[own], return_inverse=True)
            members = members.reshape(len(own), -1)
            return X[points], np.where(blocks[own] < 0, -1, members), part

        moments, weights = np.empty((2, len(X))), np.empty(blocks.shape)
        for places, found in self._by_cell(X[tour], _regress, arguments):
            moments[:, tour[places]], weights[tour[places]] = found
        sd, real = weights[:, -1:].copy(), blocks >= 0
        weights[:, -1] = -1
        starts = np.append(0, real.sum(axis=1).cumsum()).astype(np.int32)
        A = csr_array((-weights[real], blocks[real], starts), shape=(len(X), len(X)))

        def root(white: Array) -> Array:
            white *= sd
            return spsolve_triangular(A, white, overwrite_b=True, unit_diagonal=True)

        return moments, root, np.argsort(ordering.rows)[repeats.group]

    def _by_cell(
        self, X: Array, function: Callable[..., Any], arguments: Callable[[Array], tuple[Any, ...]]
    ) -> Iterator[tuple[Array, Any]]:
        """Each cell's points, with function(its dense process, *arguments(those points))."""
        cells = list(self.plan.cells.divide(self.plan.metric(X)))
        for batch in chunks(len(cells), BATCH):
            centres, members = zip(*cells[batch], strict=True)
            given = self.plan.cells.rows_for(np.array(centres))
            work = [
                (self.plan.X[rows], self.noise[rows], self.residual[rows], arguments(own))
                for own, rows in zip(members, given, strict=True)
            ]
            tasks = [(self.kernel, function, work[some]) for some in chunks(len(work), TASK)]
            seconds = len(work[0][0]) ** 2 * (8e-9 * len(cells) + 4e-11 * len(X))
            results = (result for task in spread(_in_cells, tasks, seconds) for result in task)
            yield from zip(members, results, strict=True)


class _CellPlan(DensePlan):
    @lazy
    def triangle(self) -> ListedPairs:
        """A cell is factored once, so the differences of its rows are not worth keeping."""
        return ListedPairs(self.X, *upper_pairs(len(self.X)))


def _in_cells(kernel: Kernel, function: Callable[..., Any], cells: list[Any]) -> list[Any]:
    return [
        function(_CellPlan(Dense(), X).factor(kernel, noise).condition(residual), *arguments)
        for X, noise, residual, arguments in cells
    ]


def _moments(process: Process, X: Array, part: Kernel | None) -> tuple[Array, Array]:
    return process.moments(X, part)


def _covariance(process: Process, X: Array, part: Kernel | None) -> Array:
    return process.covariance(X, part)


def _regress(process: Process, X: Array, blocks: Array, part: Kernel | None) -> tuple[Any, Array]:
    """For each block's last point: its moments, and its weights on the rest followed by its sd."""
    weights, variance, size = np.empty(blocks.shape), np.empty(len(blocks)), blocks.shape[1]
    for some in chunks(len(blocks), 64):
        points, members = np.unique(blocks[some], return_inverse=True)
        members, real = members.reshape(-1, size), blocks[some] >= 0
        C = process.covariance(X[points], part)[members[:, :, None], members[:, None, :]]
        C *= real[:, :, None] & real[:, None, :]
        least = JITTER * (part or process.kernel).variance(X[points]).max() + 1e-300
        slopes = np.linalg.solve(C[:, :-1, :-1] + least * np.eye(size - 1), C[:, :-1, -1:])[..., 0]
        variance[some] = C[:, -1, -1]
        left = variance[some] - np.einsum("ij,ij->i", slopes, C[:, -1, :-1])
        weights[some] = np.column_stack([slopes, np.sqrt(np.maximum(left, 0.0))])
    return (process.mean(X[blocks[:, -1]], part), variance), weights
