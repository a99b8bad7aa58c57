"""The max-min order of points, and each one's nearest earlier ones."""

import numpy as np
from scipy.spatial import cKDTree

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import thread_count
from gpframe.solvers.vecchia.loops import farthest_first

QUERY = 2**14  # rows whose candidate neighbours are held at once
THINNING = 4  # from one level of the order to the next


class Ordering:
    """Points in max-min order: each is the farthest from those before it (Guinness, 2018).

    `rows[rank]` is a point's row, and `points` are by rank. Every start of the order covers the
    region evenly. `tour` lists the ranks so that near points come together.
    """

    def __init__(self, points: Array, saved: Array | None = None) -> None:
        rows = np.lexsort(points.T)  # so that ties do not depend on the order of the rows
        rows = rows[cKDTree(points[rows]).indices]
        points = points[rows]
        central = np.square(points - points.mean(axis=0)).sum(axis=1).argmin()
        order = farthest_first(points, central) if saved is None else np.argsort(rows)[saved]
        self.rows, self.points, self.tour = rows[order], points[order], np.argsort(order)

    def __getstate__(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if name != "levels"}

    @lazy
    def levels(self) -> list[cKDTree]:
        """Trees of all the points, and of ever shorter starts of the order."""
        sizes = len(self.points) // THINNING ** np.arange(16)
        return [cKDTree(self.points[:size], balanced_tree=False) for size in sizes if size]

    def earlier_neighbors(self, count: int) -> Array:
        """(n, count + 1) ranks: each point's nearest earlier ones, ascending, and then itself.

        The first points have too few, and are padded in front with −1.
        """
        size, visit = len(self.points), np.argsort(self.tour)
        found = np.empty((size, count + 1), dtype=np.int32)
        found[:, -1] = np.arange(size)
        start = min(count + 1, size)
        found[:start] = np.maximum(np.arange(start)[:, None] + np.arange(-count, 1), -1)
        while start < size:
            # Most points in a tree only a little longer than the start are earlier ones.
            stop = min(size, max(int(1.3 * start), start + 32))
            tree = cKDTree(self.points[:stop], balanced_tree=False, compact_nodes=False)
            stage = start + np.argsort(visit[start:stop])
            for part in chunks(len(stage), QUERY):
                ranks, asked = stage[part], int(1.3 * count) + 4
                while len(ranks):
                    points = self.points[ranks]
                    near = tree.query(points, min(asked, stop), workers=query_threads(points))[1]
                    earlier = near < ranks[:, None]
                    seen = earlier.cumsum(axis=1, dtype=np.int32)
                    done = seen[:, -1] >= count
                    nearest = near[earlier & (seen <= count) & done[:, None]].reshape(-1, count)
                    found[ranks[done], :-1] = np.sort(nearest.astype(np.int32), axis=1)
                    ranks, asked = ranks[~done], 2 * asked
            start = stop
        return found


def query_threads(points: Array) -> int:
    return thread_count() if points.size > 1000 else 1
