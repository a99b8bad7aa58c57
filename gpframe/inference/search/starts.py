"""Where the search begins: a spread of starting points, and the rows to try them on."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpframe.foundation.linalg import Array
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


def candidates(layout: Layout, count: int) -> Array:
    """The default start, then points that fill the sensible ranges evenly. No chance is involved.

    The entries of one parameter move mostly together: in many columns, a short lengthscale in any
    one would otherwise make nearly every point white noise.
    """
    low, high = start_ranges(layout)
    names = list(dict.fromkeys(entry.parameter for entry in layout.learned))
    owner = [names.index(entry.parameter) for entry in layout.learned]
    design = _even_points(count, len(names) + len(owner))
    shared, own = design[:, owner], design[:, len(names) :]
    several = np.bincount(owner)[owner] > 1
    shares = np.clip(shared + several * 0.5 * (own - 0.5), 0, 1)
    points = low + shares * (high - low)
    for index, entry in enumerate(layout.learned):
        if entry.default.guesses and not entry.has_start:
            guesses = np.log(np.clip((*entry.default.guesses, *entry.anchors), *entry.bounds))
            points[:, index] = guesses[(len(guesses) * own[:, index] ** 2).astype(int)]
    points = np.vstack([layout.start, points])
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]


def screening_subsets(X: Array, counts: Sequence[int]) -> Iterator[Array]:
    """For each count, a mask of rows that show every scale: half scattered, half in clusters."""
    if not counts:
        return
    spread = X.std(axis=0)
    scaled = (X - X[0]) / np.where(spread > 0, spread, 1)
    order = np.argsort(_even_points(len(X), 1)[:, 0])
    centres = order[: 4 if X.shape[1] <= FEW_COLUMNS else 0]
    distances = [np.square(scaled - scaled[centre]).sum(axis=1) for centre in centres]
    for count in counts:
        chosen = np.zeros(len(X), dtype=bool)
        for distance in distances:
            chosen[np.argpartition(distance, count // 8)[: count // 8]] = True
        scattered = order[:count]
        chosen[scattered[~chosen[scattered]][: count - chosen.sum()]] = True
        yield chosen


def _even_points(count: int, dimensions: int) -> Array:
    """A Kronecker sequence in the unit cube, stepping by the square roots of the primes."""
    primes = (p for p in itertools.count(2) if all(p % q for q in range(2, math.isqrt(p) + 1)))
    steps = np.sqrt(list(itertools.islice(primes, dimensions)))
    return (np.arange(1, count + 1)[:, None] * steps) % 1
