"""Which rows a prediction is conditioned on."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import cKDTree

from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.solvers.vecchia.ordering import Ordering, query_threads

NEAR, FAR = 4, 2  # rows taken from all, and from each sparser level, in multiples of `neighbors`
WHOLE = 20  # the multiple up to which there is one cell, with all the rows
THINNING = 4  # from one level to the next
SNUG = 0.5  # the most that a cell's radius may be of the distance to its furthest near row
GAP = 0.2  # a centre is in a gap if its nearest row is over this share of that distance away
FINEST = 45  # halvings of each side of a cell


class Cells:
    """A division of space, made from the training rows alone, with a set of rows for each cell.

    The nearest rows to a point in a gap all lie on one shore. So a cell also takes the nearest of
    each ever shorter start of the max-min order, which surround it at every scale.
    """

    def __init__(self, ordering: Ordering, neighbors: int) -> None:
        self.rows, size = ordering.rows, len(ordering.rows)
        self.near, self.far = NEAR * neighbors, FAR * neighbors
        self.whole = size <= WHOLE * neighbors
        self.trees = [cKDTree(ordering.points)]
        while size >= THINNING * self.far:
            size = size // THINNING
            self.trees.append(cKDTree(ordering.points[:size]))

    @lazy
    def widest(self) -> float:
        """A cell's side, such that some ten halvings make it snug where the rows are sparsest."""
        remote = self.trees[0].data[:16]
        between = (remote[1:] + remote[:-1]) / 2
        reach, width = self._reach(np.vstack([remote, between])).max(), remote.shape[1]
        return 2 ** (10 / width) * 2 * SNUG * reach / width**0.5 or 1.0

    def rows_for(self, centres: Array) -> list[Array]:
        """The training rows of the cells with these centres."""
        if self.whole:
            return [np.arange(len(self.rows))]
        threads = query_threads(centres)
        distances, near = self.trees[0].query(centres, self.near, workers=threads)
        levels = [tree.query(centres, self.far, workers=threads)[1] for tree in self.trees[1:]]
        # Amid the rows, the near ones screen off the rest, and half as many far ones do as well.
        counts = np.where(distances[:, 0] > GAP * distances[:, -1], self.far, self.far // 2)
        return [
            self.rows[np.union1d(own, far[:, :count])]
            for own, far, count in zip(near, np.stack(levels, axis=1), counts, strict=True)
        ]

    def divide(self, points: Array) -> Iterator[tuple[Array, Array]]:
        """The centre of each cell that holds some of the points, and which of them it holds.

        The cells of a lattice are halved, half of the sides at a time, until each is snug.
        """
        if self.whole:
            yield points[0], np.arange(len(points))
            return
        width = points.shape[1]
        sides = np.full(width, self.widest)
        corners = np.floor(points / sides)
        lattice = Repeats.of(corners)
        centres, cell = (corners[lattice.first] + 0.5) * sides, lattice.group
        waiting = np.arange(len(points))
        for depth in range(2 * FINEST + 1):
            snug = np.linalg.norm(sides) / 2 <= SNUG * self._reach(centres)
            snug |= depth == 2 * FINEST
            if snug.any():
                done = snug[cell]
                grouped = waiting[done][np.argsort(cell[done], kind="stable")]
                ends = np.bincount(cell, minlength=len(snug))[snug].cumsum()
                yield from zip(centres[snug], np.split(grouped, ends[:-1]), strict=True)
                waiting, cell = waiting[~done], cell[~done]
            if not len(waiting):
                return
            for axis in range(depth % min(width, 2), width, 2):
                sides[axis] /= 2
                half = 2 * cell + (points[waiting, axis] >= centres[cell, axis])
                held = np.bincount(half) > 0
                halves, cell = np.flatnonzero(held), (held.cumsum() - 1)[half]
                centres = centres[halves // 2]
                centres[:, axis] += (halves % 2 - 0.5) * sides[axis]

    def _reach(self, centres: Array) -> Array:
        """The distance from each to its furthest near row."""
        return self.trees[0].query(centres, [self.near], workers=query_threads(centres))[0][:, 0]
