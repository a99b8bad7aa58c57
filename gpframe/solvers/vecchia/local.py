"""Predictions by local kriging: exact within each cell, and blended where cells overlap.

Joint draws come from a second Vecchia factor, of the new points (Katzfuss and others, 2020).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve_triangular

from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import EPSILON, ROUNDING, Array, chunks, mirror
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.solvers.base import require_joint_memory, with_least_jitter
from gpframe.solvers.cpu import Cpu
from gpframe.solvers.vecchia import loops
from gpframe.solvers.vecchia.blocks import ListedPairs
from gpframe.solvers.vecchia.cells import Cells, Cover
from gpframe.solvers.vecchia.neighbourhoods import Neighbourhoods, each_patch
from gpframe.solvers.vecchia.ordering import Ordering

MOST_POINTS = 1000  # for which a cell is factored once
TASK = 2**16  # pairs at which the kernel is evaluated at once
BATCH = 5000  # cells that are held at once
JITTER = 1e-11  # of the prior variance: well above the rounding error in a posterior covariance

cpu = Cpu()


class Group(NamedTuple):
    """The rows of some cells, one cell after another, and how many rows and points each has."""

    kernel: Kernel
    X: Array
    noise: Array
    targets: Array
    sizes: Array
    counts: Array

    def factors(self) -> Iterator[tuple[slice, slice, Array]]:
        """Each cell's rows and points, and the U with Uᵀ U = C at those rows."""
        packed = self.kernel.evaluate(ListedPairs(self.X, *loops.upper_pairs(self.sizes)))
        row = point = pair = 0
        for size, count in zip(self.sizes.tolist(), self.counts.tolist(), strict=True):
            rows, K = slice(row, row + size), packed[pair : (pair := pair + size * (size + 1) // 2)]
            U = with_least_jitter(partial(_factor, K, self.noise[rows]), self.kernel)[0]
            yield rows, slice(point, point + count), U
            row, point = row + size, point + count


class Joint(NamedTuple):
    """New points in max-min order, each regressed on some earlier ones.

    Neighbouring cells do not quite agree, and in a smooth field the regressions magnify that. So
    they give the correlations alone, and each point is stretched to its own `sd`.
    """

    blocks: Array  # as `Ordering.earlier_neighbors` gives them
    weights: Array  # on each point's neighbours, and then its sd given them
    sd: Array
    tour: Array
    place: Array  # of each row that was asked for

    def colour(self, white: Array) -> Array:
        """The points' values, from their standard residuals, which are overwritten."""
        real, entries = self.blocks >= 0, -self.weights
        entries[:, -1] = 1.0
        starts = np.append(0, real.sum(axis=1).cumsum()).astype(np.int32)
        A = csr_array((entries[real], self.blocks[real], starts), shape=(len(white),) * 2)
        white *= self.weights[:, -1:]
        return spsolve_triangular(A, white, overwrite_b=True, unit_diagonal=True)

    def stretch(self, variances: Array) -> Array:
        return (self.sd / np.sqrt(np.maximum(variances, 1e-300)))[:, None]


class LocalPredictions:
    """A point's mean and variance are continuous in it, and do not depend on the other points."""

    def __init__(
        self, plan: Neighbourhoods, cells: Cells, kernel: Kernel, noise: Array, targets: Array
    ) -> None:
        self.plan, self.cells = plan, cells
        self.kernel, self.noise, self.targets = kernel, noise, targets

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        cover = self.cells.cover(self.plan.metric(X))
        found = cover.weight * self.in_cells(cover, X, of)[:-1]
        blended = np.array([np.bincount(cover.point, one) for one in found])
        return blended[:-1], blended[-1]

    def means(self, X: Array, of: Functional) -> Array:
        return self.moments(X, of)[0]

    def in_cells(self, cover: Cover, X: Array, of: Functional) -> Array:
        """For each pair of the cover: the means, the variance, and the cell's χ² for each row."""
        return np.hstack(list(self._by_group(cover, _moments, lambda own: (X[own], of))))

    def covariance(self, X: Array, of: Functional) -> Array:
        require_joint_memory(len(X), 4)
        joint = self._joint(X, of)
        R = joint.colour(np.eye(len(joint.sd)))
        R *= joint.stretch(np.einsum("ij,ij->i", R, R))
        return mirror(cpu.gram(R[joint.place].T))

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        joint = self._joint(X, of)
        draws = joint.colour(rng.standard_normal((len(joint.sd), count)))
        draws *= joint.stretch(loops.variances(joint.blocks, joint.weights, joint.sd, joint.tour))
        return draws[joint.place].T

    def _joint(self, X: Array, of: Functional) -> Joint:
        """Each distinct point is regressed on its neighbours under its own cell's posterior."""
        repeats = Repeats.of(X)
        ordering = Ordering(self.plan.metric(X[repeats.first]))
        X = X[repeats.first[ordering.rows]]
        blocks = ordering.earlier_neighbors(min(self.plan.neighbors, len(X) - 1))
        tour = ordering.tour  # along it, points share most of their neighbours

        def arguments(places: Array) -> tuple[Any, ...]:
            own = blocks[tour[places]]
            points, members = np.unique(own, return_inverse=True)
            return X[points], np.where(own < 0, -1, members.reshape(own.shape)), of

        cover, weights = self.cells.cover(ordering.points[tour]).heaviest(), np.empty(blocks.shape)
        weights[tour[cover.point]] = np.vstack(list(self._by_group(cover, _regress, arguments)))
        sd = np.sqrt(self.moments(X, of)[1])
        return Joint(blocks, weights, sd, tour, np.argsort(ordering.rows)[repeats.group])

    def _by_group(
        self, cover: Cover, function: Callable[..., Array], arguments: Callable[[Array], Any]
    ) -> Iterator[Array]:
        """function(a group of cells, *arguments(their points)), in the order of the cover."""
        places = np.arange(len(cover.cell))
        within = places - np.searchsorted(cover.cell, cover.cell)
        starts = np.flatnonzero(within % MOST_POINTS == 0)
        bounds = np.append(starts, len(places))
        for batch in chunks(len(starts), BATCH):
            given = self.cells.rows_for(cover.centres[cover.cell[starts[batch]]])
            ends = bounds[batch.start : batch.stop + 1]
            sizes, counts, tasks = np.array(list(map(len, given))), np.diff(ends), []
            numbers = np.cumsum(sizes * (sizes // 2 + counts)) // TASK
            firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
            for first, last in pairwise([*firsts, len(sizes)]):
                rows, own = np.concatenate(given[first:last]), slice(first, last)
                data = self.plan.X[rows], self.noise[rows], self.targets[:, rows]
                group = Group(self.kernel, *data, sizes[own], counts[own])
                tasks.append((group, *arguments(cover.point[ends[first] : ends[last]])))
            yield from each_patch(function, tasks, fewest=16)


def _factor(packed: Array, noise: Array, jitter: float) -> Array | None:
    U = lapack.dtpttr(len(noise), packed, uplo="L")[0].T
    diagonal = U.reshape(-1)[:: len(U) + 1]
    diagonal[:] = before = diagonal * (1 + jitter) + noise
    return U if cpu.cholesky(U) and (diagonal * diagonal > EPSILON * before).all() else None


def _moments(group: Group, X: Array, of: Functional) -> Array:
    pairs = ListedPairs(np.vstack([group.X, X]), *loops.cross_pairs(group.sizes, group.counts))
    cross, count, pair = of.with_f(group.kernel, pairs), len(group.targets), 0
    found = np.empty((count + 2, len(X)))
    for rows, points, U in group.factors():
        own = cross[pair : (pair := pair + len(U) * (points.stop - points.start))]
        both = np.concatenate([group.targets[:, rows].T, own.reshape(len(U), -1)], axis=1)
        white = cpu.whiten(U, both)
        squares = np.einsum("ij,ij->j", white, white)
        found[:count, points] = white[:, :count].T @ white[:, count:]
        found[-2, points], found[-1, points] = squares[count:], squares[0] / len(U)
    prior = of.variance(group.kernel, X)
    found[-2] = np.maximum(prior - found[-2], ROUNDING * prior)
    return found


def _regress(group: Group, X: Array, blocks: Array, of: Functional) -> Array:
    """For each block's last point: its weights on the rest, followed by its sd given them."""
    kernel, weights, size = group.kernel, np.empty(blocks.shape), blocks.shape[1]
    least = JITTER * of.variance(kernel, X).max() + 1e-300
    for rows, own, U in group.factors():
        for start in range(own.start, own.stop, 64):
            some = slice(start, min(start + 64, own.stop))
            points, members = np.unique(blocks[some], return_inverse=True)
            members, real = members.reshape(-1, size), blocks[some] >= 0
            white = cpu.whiten(U, of.cross_covariance(kernel, group.X[rows], X[points]))
            C = of.covariance(kernel, X[points], X[points]) - white.T @ white
            C = C[members[:, :, None], members[:, None, :]] * (real[:, :, None] & real[:, None, :])
            slopes = np.linalg.solve(C[:, :-1, :-1] + least * np.eye(size - 1), C[:, :-1, -1:])
            left = C[:, -1, -1] - np.einsum("ij,ij->i", slopes[..., 0], C[:, -1, :-1])
            weights[some] = np.column_stack([slopes[..., 0], np.sqrt(np.maximum(left, 0.0))])
    return weights
