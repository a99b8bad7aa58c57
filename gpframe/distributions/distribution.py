"""What predictions are: distributions over a set of points, computed only when asked."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpframe.data import as_count, read_numbers
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array, Seed, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.progress import tracked

Sample = Callable[[int, np.random.Generator], Array]


class Distribution:
    """The distribution of f, or of new observations, at m points.

    `marginals(rows)` gives the points' own distributions, for at most `most_rows` at once.
    `mean` is a shortcut for when nothing else is wanted. Without `sample`, points are independent.
    """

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
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95: got {level!r}.")
        lower, upper = self.quantile([(1 - level) / 2, (1 + level) / 2])
        return lower, upper

    def log_density(self, values: Any) -> Array:
        """(m,): each point's log density (or log probability) at its own value."""
        numbers = read_numbers(self._encode(values), "values", self._size)
        return self._each(lambda m, rows: [m.log_density(numbers[rows])])[0]

    def cdf(self, values: Any) -> Array:
        """(m,): each point's probability of being at most its own value, a number and no label."""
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

    def _require_numbers(self) -> None:
        """Raise an error if the values have no order."""

    @cached_property
    def _moments(self) -> Array:
        return self._each(lambda m, _: [m.mean, m.variance], 2)

    def _each(self, compute: Callable[[Any, slice], Any], count: int = 1) -> Array:
        """`count` results for every point, a chunk at a time. A lone chunk is kept."""
        results = np.empty((count, self._size))
        for rows in tracked(self._chunks, "predicting", "batches", len(self._chunks)):
            marginals = self._held or self._marginals(rows)
            if len(self._chunks) == 1:
                self._held = marginals
            results[:, rows] = compute(marginals, rows)
        return results


class LatentDistribution(Distribution):
    """The distribution of f, which also has a covariance matrix."""

    def __init__(self, *arguments: Any, covariance: Callable[[], Array], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._covariance = covariance

    @cached_property
    def covariance(self) -> Array:
        """(m, m)."""
        return self._covariance() if self._size else np.zeros((0, 0))
