"""What predictions are: distributions over a set of points, computed only when asked."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gpframe.data import as_count, read_numbers
from gpframe.distributions.held_out import HeldOut
from gpframe.distributions.marginals import Marginals
from gpframe.distributions.sums import averages
from gpframe.foundation.linalg import Array, Seed, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.progress import tracked

Sample = Callable[[int, np.random.Generator], Array]

BAND_DRAWS = 10_000  # which fix a 95% band's probability to within 0.2%
MOST_DRAWN = 2**25  # numbers at once, for a band


def central(level: float) -> list[float]:
    """The probabilities at the ends of a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95: got {level!r}.")
    return [(1 - level) / 2, (1 + level) / 2]


class Distribution:
    """The distribution of f, or of new observations, at m points.

    `marginals(rows)` gives the points' own distributions, for at most `most_rows` at once.
    `mean` is a shortcut for when nothing else is wanted. Without `sample`, points are independent.
    """

    rows: Array | None = None  # which training rows it predicts, if each was held out
    held_out: HeldOut | None = None

    def __init__(
        self,
        size: int,
        marginals: Callable[[slice], Marginals],
        sample: Sample | None = None,
        *,
        mean: Callable[[], Array] | None = None,
        most_rows: int | None = None,
        encode: Callable[[Any], Any] = lambda values: values,
    ) -> None:
        self._size, self._marginals, self._sample, self._mean = size, marginals, sample, mean
        self._chunks = chunks(size, most_rows or size)
        self._encode = encode
        self._held: Marginals | None = None

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<distribution at {self._size:,} points: mean, sd, interval(), sample(), …>"

    @cached_property
    def mean(self) -> Array:
        """(m,). For a binary outcome it is Pr(y = 1)."""
        self._require_numbers()
        if self._mean and self._size and self._held is None:
            return self._mean()
        if len(self._chunks) > 1:  # chunks are not kept, so their variances are taken now
            return self._moments[0]
        return self._each(lambda m, _: [m.mean])[0]

    @cached_property
    def variance(self) -> Array:
        """(m,)."""
        self._require_numbers()
        return self._moments[1]

    @property
    def sd(self) -> Array:
        """(m,)."""
        return np.sqrt(self.variance)

    def quantile(self, q: Any) -> Array:
        """(m,) for one probability, and (k, m) for a list of k."""
        self._require_numbers()
        levels = np.asarray(q, dtype=float)
        if levels.ndim > 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(f"q must lie strictly between 0 and 1: got {q!r}.")
        found = self._each(lambda m, _: m.quantiles(levels.ravel()), levels.size)
        return found if levels.ndim else found[0]

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """(lower, upper): the central interval of each point that has this probability."""
        lower, upper = self.quantile(central(level))
        return lower, upper

    def band(self, level: float = 0.95, rng: Seed = 0) -> tuple[Array, Array]:
        """(lower, upper), which hold at all the points at once with this probability.

        The band interpolates between the pointwise intervals and Bonferroni's, by the least
        fraction at which it holds `level` of joint draws. For a normal it is the mean ± c sd of
        Ruppert, Wand and Carroll (2003, section 6.5).
        """
        self._require_numbers()
        size, generator = self._size, np.random.default_rng(rng)
        if size < 2 or not self._sample:  # the points are independent
            central(level)
            return self.interval(level ** (1 / max(size, 1)))
        levels = np.array([*central(level), *central(1 - (1 - level) / size)])
        found = self._each(lambda m, _: np.broadcast_arrays(*m.quantiles(levels), m.discrete), 5)
        inner, outer, is_discrete = found[:2], found[2:4], found[4].all()
        # Where a value is certain, the draws still differ from it by rounding error.
        room = np.maximum(np.abs(outer - inner), 1e-13 * np.abs(inner) + 1e-100)
        needed = []
        for some in chunks(max(BAND_DRAWS, round(100 / (1 - level))), MOST_DRAWN // size):
            draws = Distribution.sample(self, some.stop - some.start, generator)
            below = ((inner[0] - draws) / room[0]).max(axis=1)
            needed.append(np.maximum(below, ((draws - inner[1]) / room[1]).max(axis=1)))
        share = np.clip(np.quantile(np.concatenate(needed), level, method="higher"), 0, 1)
        lower, upper = inner + share * (outer - inner)
        return (np.ceil(lower - 1e-9), np.floor(upper + 1e-9)) if is_discrete else (lower, upper)

    def log_density(self, values: Any) -> Array:
        """(m,): each point's log density (or log probability) at its own value."""
        numbers = read_numbers(self._encode(values), "values", self._size)
        return self._each(lambda m, rows: [m.log_density(numbers[rows])])[0]

    def cdf(self, values: Any) -> Array:
        """(m,): each point's probability of being at most its own value, which must be a number."""
        self._require_numbers()
        numbers = read_numbers(values, "values", self._size)
        return self._each(lambda m, rows: [m.cdf(numbers[rows])])[0]

    def sample(self, count: int = 1, rng: Seed = None) -> Array:
        """(count, m) joint draws."""
        count, generator = as_count(count, "count", 0), np.random.default_rng(rng)
        what = f"{count:,} draws at {self._size:,} points"
        require_memory(3 * count * self._size, what, "Ask for fewer at a time.")
        if not count or not self._size:
            return np.zeros((count, self._size))
        if self._sample:
            return self._sample(count, generator)
        levels = generator.random((count, self._size))
        return self._each(lambda m, rows: m.quantiles(levels[:, rows]), count)

    def pieces(self) -> Iterator[tuple[slice, Marginals]]:
        """Each chunk of the points, with its marginals. A lone chunk is kept."""
        for rows in tracked(self._chunks, "predicting", "batches", len(self._chunks)):
            marginals = self._held or self._marginals(rows)
            if len(self._chunks) == 1:
                self._held = marginals
            yield rows, marginals

    def _require_numbers(self) -> None:
        """Raise an error if the values have no order."""

    @cached_property
    def _moments(self) -> Array:
        return self._each(lambda m, _: [m.mean, m.variance], 2)

    def _each(self, compute: Callable[[Any, slice], Any], count: int = 1) -> Array:
        """`count` results for every point, a chunk at a time."""
        results = np.empty((count, self._size))
        for rows, marginals in self.pieces():
            results[:, rows] = compute(marginals, rows)
        return results


class LatentDistribution(Distribution):
    """The distribution of f, which also has a covariance matrix."""

    groups: Array | None = None  # the labels of the points, if they are averages of groups

    def __init__(
        self,
        *arguments: Any,
        covariance: Callable[[], Array],
        sums: Callable[[Any], "LatentDistribution"],
        **options: Any,
    ) -> None:
        """`sums(weights)` gives the distribution of a sparse matrix times these points."""
        super().__init__(*arguments, **options)
        self._covariance, self.sums = covariance, sums

    def average(self, by: Any = None, *, weights: Any = None) -> "LatentDistribution":
        """The distribution of the mean over the points, or over each group of labels in `by`.

        Groups come in sorted order, and the result lists them as `groups`. `weights` are each
        point's share, such as its area or its population.
        """
        matrix, labels = averages(self._size, by, weights)
        result = self.sums(matrix)
        result.groups = labels
        return result

    @cached_property
    def covariance(self) -> Array:
        """(m, m)."""
        return self._covariance() if self._size else np.zeros((0, 0))
