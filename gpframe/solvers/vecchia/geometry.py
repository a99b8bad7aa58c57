"""Which rows are near which: the kernel's own units, the max-min order, and earlier neighbours."""

import numpy as np
from scipy.spatial import cKDTree

from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.linalg import Array, chunks
from gpframe.parallel import workers_for

STEPS = 64  # at which each column's variogram is read
PROBES = np.linspace(0.1, 0.9, 5)  # the quantiles from which it is read
QUERY = 2**14  # rows whose candidate neighbours are held at once


def column_units(kernel: Kernel, X: Array, neighbors: int) -> Array:
    """For each column, a step along which f changes as much as along each other column's.

    For one stationary kernel these are its lengthscales, up to a common factor. A sum or a user's
    kernel has no one lengthscale, so the steps are read off the variogram, at about the width of a
    neighbourhood. They are rounded, so that parameters which barely differ get the same plan.
    """
    distinct = [np.unique(column) for column in X.T]
    spans = np.array([np.ptp(values) or 1.0 for values in distinct])
    if X.shape[1] == 1:
        return spans
    gaps = [np.median(np.diff(values)) if len(values) > 1 else 1.0 for values in distinct]
    steps = np.geomspace(gaps, spans, STEPS).T
    typical = np.quantile(X, PROBES, axis=0, method="nearest")
    changes = np.array(
        [_variogram(kernel, typical, j, distinct[j], own) for j, own in enumerate(steps)]
    )
    if not 0 < changes.max() < np.inf:
        return spans
    changes = np.log(np.maximum(changes / changes.max(), 1e-14)) + 1e-9 * np.arange(STEPS)
    levels = np.linspace(np.log(0.5), np.log(1e-12), 100)
    # In logs, and as shares of the span. Beyond the steps read, the variogram is taken as a square.
    shares = np.array(
        [
            np.interp(levels, change, own) + (levels - np.clip(levels, *change[[0, -1]])) / 2
            for change, own in zip(changes, np.log(steps / spans[:, None]), strict=True)
        ]
    )
    cells = np.clip(-shares, 0, np.log([[len(values)] for values in distinct])).sum(axis=0)
    share = shares[:, np.argmax(cells >= min(np.log(len(X) / neighbors), cells[-1]))]
    return spans * 2 ** (np.round(3 * (share - share.min()) / np.log(2)) / 3)


def _variogram(kernel: Kernel, typical: Array, column: int, values: Array, steps: Array) -> Array:
    """The greatest variance of f(x + step) − f(x) up to each step, within the column's `values`."""
    span = values[-1] - values[0]
    steps = np.minimum(steps, span)[:, None]
    first = values[0] + PROBES * (span - steps)
    if np.all(values == values.round()):  # they may be categories' codes
        first, steps = np.floor(first), steps.round()
    start, end = np.tile(typical, (2, len(steps), 1))
    start[:, column], end[:, column] = first.ravel(), (first + steps).ravel()
    change = kernel.variance(start) + kernel.variance(end) - 2 * kernel.evaluate(Pairs(start, end))
    return np.maximum.accumulate(change.reshape(first.shape).mean(axis=1))


class Ordering:
    """Points in max-min order: each is the farthest from those before it (Guinness, 2018).

    `rows[rank]` is a point's row, and `points` are by rank. Every start of the order covers the
    region evenly. `tour` lists the ranks so that near points come together.
    """

    def __init__(self, points: Array) -> None:
        from gpframe.solvers.vecchia.loops import farthest_first

        rows = np.lexsort(points.T)  # so that ties do not depend on the order of the rows
        rows = rows[cKDTree(points[rows]).indices]
        points = points[rows]
        central = np.square(points - points.mean(axis=0)).sum(axis=1).argmin()
        order = farthest_first(points, central)
        self.rows, self.points, self.tour = rows[order], points[order], np.argsort(order)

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
                    threads = 1 if workers_for(len(ranks) // 500, np.inf) == 1 else -1
                    near = tree.query(self.points[ranks], min(asked, stop), workers=threads)[1]
                    earlier = near < ranks[:, None]
                    seen = earlier.cumsum(axis=1, dtype=np.int32)
                    done = seen[:, -1] >= count
                    nearest = near[earlier & (seen <= count) & done[:, None]].reshape(-1, count)
                    found[ranks[done], :-1] = np.sort(nearest.astype(np.int32), axis=1)
                    ranks, asked = ranks[~done], 2 * asked
            start = stop
        return found
