"""Where the search begins: a spread of starting points, and the rows to try them on."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import golden, halton
from gpframe.parameters import spread_of
from gpframe.parameters.layout import Layout

FEW_COLUMNS = 3  # in more, even the nearest rows are far apart


def start_ranges(layout: Layout) -> Array:
    """The lowest and the highest sensible start of each entry, unconstrained, as two rows."""
    ranges = []
    for entry in layout.learned:
        low, high = entry.default.starts
        if entry.anchors:
            low, high = entry.anchors[0], entry.anchors[2]
            if not entry.has_start:  # a prior may be far wider than the data allow, or elsewhere
                low, high = np.clip(entry.default.starts, low, high)
                low, high = min(low, entry.anchors[1]), max(high, entry.anchors[1])
        ranges.append(np.clip([low, high], *entry.bounds))
    return layout.unconstrain(np.transpose(ranges))


def spread_starts(layout: Layout, count: int) -> Array:
    """The default start, then points that fill the sensible ranges evenly. No chance is involved.

    The entries of one parameter move together: in many columns, a short lengthscale in any one
    would otherwise make nearly every point white noise.
    """
    low, high = start_ranges(layout)
    names = list(dict.fromkeys(entry.parameter for entry in layout.learned))
    shares = halton(count, len(names))[:, [names.index(e.parameter) for e in layout.learned]]
    points = np.vstack([layout.start, low + shares * (high - low)])
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]


def screening_subsets(X: Array, counts: Sequence[int]) -> Iterator[Array]:
    """For each count, a mask of rows that show every scale: half scattered, half in clusters."""
    if not counts:
        return
    order = np.lexsort(X.T)[np.argsort(golden(len(X)))]  # so the order of the rows has no effect
    centres = order[: 4 if X.shape[1] <= FEW_COLUMNS else 0]
    scaled = X / [spread_of(column) for column in X[order[:2000]].T]
    distances = [
        np.square(scaled - scaled[centre]).sum(axis=1)[order].astype(np.float32)
        for centre in centres
    ]
    for count in counts:
        chosen = np.zeros(len(X), dtype=bool)
        for distance in distances:
            chosen[order[np.argpartition(distance, count // 8)[: count // 8]]] = True
        scattered = order[:count]
        chosen[scattered[~chosen[scattered]][: count - chosen.sum()]] = True
        yield chosen
