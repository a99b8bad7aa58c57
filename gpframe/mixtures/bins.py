"""Columns that are modelled by a histogram, since Gaussian clusters would form to fit their shape.

One kind has a heap of rows at a single value, such as exact zeros. The other is noise that stops
abruptly, such as a uniform or an exponential column that is unrelated to the rest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.mixtures.columns import MOST_LEVELS, jitter

LEAST_HEAP, HEAP_SHARE = 10, 0.05  # a heap has this many rows, and this share of them
LEAST_NOISE_ROWS = 200  # fewer do not show a column's shape, to these tests or to the mixture


@dataclass(frozen=True)
class Bins:
    """The intervals between `edges`, and after them a bin for each of the `heaps`.

    Two tails follow the bins, for new values below the edges and above them.
    """

    edges: Array
    heaps: Array
    limits: Array  # the least and the greatest value in the intervals

    @classmethod
    def of(cls, values: Array) -> Self:
        heaps = heaps_in(values)
        rest, counts = np.unique(values[~np.isin(values, heaps)], return_counts=True)
        margins = np.diff(np.unique(values)).min() / 2 * (counts[[0, -1]] > 1)  # for rounded values
        cuts = np.r_[rest[0] - margins[0], (rest[:-1] + rest[1:]) / 2, rest[-1] + margins[1]]
        # The outer bins hold fewer rows, so that the histogram can follow a long tail.
        shares = np.sin(np.linspace(0, np.pi / 2, int(2 * counts.sum() ** (1 / 3)))) ** 2
        below = np.append(0, counts.cumsum()) / counts.sum()
        return cls(np.unique(cuts[np.searchsorted(below, shares)]), heaps, rest[[0, -1]])

    def __len__(self) -> int:
        return len(self.edges) - 1 + len(self.heaps)

    def find(self, values: Array) -> Array:
        """Each value's bin or tail."""
        found = np.searchsorted(self.edges[1:-1], values)
        found[values < self.edges[0]], found[values > self.edges[-1]] = len(self), len(self) + 1
        for place, heap in enumerate(self.heaps):
            found[values == heap] = len(self.edges) - 1 + place
        return found

    def levels(self, counts: Array) -> Array:
        """The groups of bins whose chances may differ between clusters, numbered from 0.

        They are each heap and each third of the other rows. Noise is one group. A tail is in the
        group of the interval beside it.
        """
        rest = counts[: len(self.edges) - 1]
        thirds = 3 * (rest.cumsum() - rest / 2) // rest.sum() * bool(len(self.heaps))
        groups = np.r_[thirds, 3 + np.arange(len(self.heaps)), thirds[[0, -1]]]
        return np.unique(groups, return_inverse=True)[1]

    def densities(self, values: Array) -> Array:
        """(m, bins + 2): the density of each value within each bin and each tail."""
        widths, found = np.diff(self.edges), self.find(values)
        heights = np.r_[1 / widths, np.ones(len(self.heaps)), np.full(2, 1 / widths.mean())]
        densities = (found[:, None] == np.arange(len(heights))) * heights
        beyond = np.abs(values - np.clip(values, self.edges[0], self.edges[-1]))
        densities[:, -2:] *= (1 + beyond[:, None] / widths.mean()) ** -2.0
        return densities

    def draw(self, bins: Array, rng: np.random.Generator) -> Array:
        lower, upper = (np.append(ends, self.heaps) for ends in (self.edges[:-1], self.edges[1:]))
        drawn = rng.uniform(lower[bins], upper[bins])
        return np.where(bins < len(self.edges) - 1, drawn.clip(*self.limits), drawn)


def heaps_in(values: Array) -> Array:
    """The one or two values that many rows have, and far more than rounding gives the others."""
    distinct, counts = np.unique(values, return_counts=True)
    third = np.sort(counts)[-3:][0]
    return distinct[counts >= max(LEAST_HEAP, HEAP_SHARE * len(values), 3 * third)]


def needs_bins(X: Array, j: int) -> bool:
    """Whether column j has a heap, or is noise that stops abruptly. X must hold no copies.

    The tests' levels fall as the rows grow in number, since their power then rises.
    """
    values = X[:, j]
    if len(np.unique(values)) <= MOST_LEVELS:
        return False
    if len(heaps_in(values)):
        return True
    # The outermost rows of a Gaussian, or of a mixture, lie several times as sparsely as is usual.
    spread = values + jitter(values, np.random.default_rng(0))
    gaps = np.diff(np.quantile(spread, np.linspace(0, 1, 26)))
    abrupt = len(X) >= LEAST_NOISE_ROWS and min(gaps[0], gaps[-1]) < 2 * np.median(gaps)
    others = (X[:, other] for other in range(X.shape[1]) if other != j)
    unrelated = (_independence(values, other) > 1 / X.size for other in others)
    return abrupt and not _has_valley(values, 1 / len(X)) and all(unrelated)


def hides_groups(values: Array, labels: Array) -> bool:
    """Whether, heaps apart, the values of some cluster fall into groups, which bins cannot find."""
    rest = ~np.isin(values, heaps_in(values))
    level = 1 / len(values)
    return any(_has_valley(values[rest & (labels == k)], level) for k in range(labels.max() + 1))


def _has_valley(values: Array, level: float) -> bool:
    """Whether some run of the sorted values is much sparser than those on both its sides.

    Where the density is flat, the ratio of two runs' mean gaps has an F distribution.
    """
    x, run = np.sort(values + jitter(values, np.random.default_rng(0))), 2
    while 5 * run < len(x):
        middle = (x[run:] - x[:-run])[2 * run : -2 * run]
        sides = (x[2 * run :] - x[: -2 * run]) / 2
        ratio = special.fdtri(2 * run, 4 * run, 1 - level * run / len(x))
        if np.any(middle > ratio * np.maximum(sides[: -3 * run], sides[3 * run :])):
            return True
        run *= 2
    return False


def _independence(one: Array, other: Array) -> float:
    """The p-value of Pearson's test on the table of two columns' quartiles."""
    rows, columns = _quartiles(one), _quartiles(other)
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(one)
    statistic = np.sum((table - expected) ** 2 / expected)
    return float(special.chdtrc(max(rows.max() * columns.max(), 1), statistic))


def _quartiles(values: Array) -> Array:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    quartiles = 4 * (counts.cumsum() - counts / 2) // len(values)
    return np.unique(quartiles, return_inverse=True)[1][places]
