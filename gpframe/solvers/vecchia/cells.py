"""Which rows a prediction is conditioned on."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import Array
from gpframe.solvers.vecchia.ordering import THINNING, Ordering, query_threads

SNUG = 0.5  # the most that a cell's radius may be of the distance to its furthest near row
OVERLAP = 0.4  # the share by which a cell is widened, summed over its sides
GAP = 5.0  # a centre is in a gap if about this many rows would fit before its nearest, in a plane
SAMPLED = 8  # rows of a thinned set, whose distance stands for that of the near rows
FINEST = 40  # halvings of each side of a cell


class Cover(NamedTuple):
    """Each pair of a point and a cell that holds it, in the order of the cells."""

    centres: Array  # (cells, width)
    cell: Array
    point: Array
    weight: Array  # continuous in the point, and adding up to 1 for each

    def heaviest(self) -> "Cover":
        """With each point in one cell alone."""
        order = np.lexsort([-self.weight, self.point])
        kept = np.sort(order[np.append(True, np.diff(self.point[order]) > 0)])
        used, cell = np.unique(self.cell[kept], return_inverse=True)
        return Cover(self.centres[used], cell, self.point[kept], np.ones(len(kept)))


class Cells:
    """Overlapping boxes for local kriging, each with the training rows that it conditions on.

    A cell uses the `near` rows nearest its centre. In a gap in the data these all lie on one side,
    so it also uses the nearest rows of each level, which is a coarser subset: the first rows of the
    max-min ordering. A cell in a gap uses at least `in_gaps` near rows, and half as many from each
    level. The boxes depend only on the training rows, and not on the points to predict.
    """

    def __init__(self, ordering: Ordering, near: int, in_gaps: int) -> None:
        self.rows, self.near, self.in_gaps = ordering.rows, near, in_gaps
        self.trees = ordering.levels[:1] + [t for t in ordering.levels[1:] if t.n >= in_gaps // 2]
        step = max(near // SAMPLED, 1)
        self.thinned, self.sampled = cKDTree(ordering.points[ordering.tour[::step]]), near // step
        # The first side is such that some ten halvings make it snug where the rows are sparsest.
        remote, width = ordering.points[:16], ordering.points.shape[1]
        reach = self._reach(np.vstack([remote, (remote[1:] + remote[:-1]) / 2])).max()
        self.widest = 2 ** (10 / width) * 2 * SNUG * reach / width**0.5 or 1.0

    def rows_for(self, centres: Array) -> list[Array]:
        """The training rows of the cells with these centres."""
        nearest = self.trees[0].query(centres, workers=query_threads(centres))[0]
        in_gap = nearest**2 * min(self.near, self.in_gaps) > GAP * self._reach(centres) ** 2
        amid = iter(self._nearest(centres[~in_gap], self.near, self.near // THINNING))
        near, far = max(self.near, self.in_gaps), max(self.near // THINNING, self.in_gaps // 2)
        apart = iter(self._nearest(centres[in_gap], near, far))
        return [next(apart if one else amid) for one in in_gap]

    def _nearest(self, centres: Array, near: int, far: int) -> list[Array]:
        counts, threads = [near] + [max(far, 1)] * (len(self.trees) - 1), query_threads(centres)
        each = (
            tree.query(centres, range(1, min(count, tree.n) + 1), workers=threads)[1]
            for tree, count in zip(self.trees, counts, strict=True)
        )
        ranks = np.sort(np.hstack(list(each)))
        distinct = np.diff(ranks, prepend=-1) > 0
        rows, ends = self.rows[ranks[distinct]], distinct.sum(axis=1).cumsum().tolist()
        return [rows[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def cover(self, points: Array) -> Cover:
        """The cells of a lattice are halved, half of the sides at a time, until each is snug."""
        width = points.shape[1]
        sides, margin = np.full(width, 2 * self.widest), OVERLAP / width
        points = np.clip(points, -1e9 * self.widest, 1e9 * self.widest)
        # The lattice is offset by a third, so that the least value of a column is on no boundary.
        corners = np.round(points / self.widest - 1 / 3)
        lattice = Repeats.of(corners)
        centres, cell = (corners[lattice.first] + 1 / 3) * self.widest, lattice.group
        point, done, count = np.arange(len(points)), [], 0
        for depth in range(2 * FINEST + 1):
            for axis in range(depth % min(width, 2), width, 2) if depth else range(width):
                sides[axis] /= 2
                offsets = (points[point, axis] - centres[cell, axis]) / sides[axis]
                lower, upper = offsets < margin / 2, offsets > -margin / 2
                point = np.append(point[lower], point[upper])
                half = np.append(2 * cell[lower], 2 * cell[upper] + 1)
                offsets = np.append(offsets[lower], offsets[upper])
                inside = np.abs(offsets) < 1 + margin / 2
                point, half = point[inside], half[inside]
                held = np.bincount(half) > 0
                halves, cell = np.flatnonzero(held), (held.cumsum() - 1)[half]
                centres = centres[halves // 2]
                centres[:, axis] += (halves % 2 - 0.5) * sides[axis]
            snug = np.linalg.norm(sides) / 2 <= SNUG * self._reach(centres)
            if (snug := snug | (depth == 2 * FINEST)).any():
                own = snug[cell]
                out = np.abs(points[point[own]] - centres[cell[own]]) / sides - 0.5
                ramps = np.clip(0.5 - out / margin, 1e-9, 1)
                weight = np.prod(ramps**2 * (3 - 2 * ramps), axis=1)
                numbers = count + snug.cumsum()[cell[own]] - 1
                done.append((centres[snug], numbers, point[own], weight))
                point, cell, count = point[~own], cell[~own], count + snug.sum()
            if not len(point):
                break
        centres, cell, point, weight = map(np.concatenate, zip(*done, strict=True))
        order, weight = np.lexsort([point, cell]), weight / np.bincount(point, weight)[point]
        return Cover(centres, cell[order], point[order], weight[order])

    def _reach(self, centres: Array) -> Array:
        """About the distance from each to its furthest near row."""
        return self.thinned.query(centres, [self.sampled], workers=query_threads(centres))[0][:, 0]
