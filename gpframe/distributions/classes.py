"""Distributions over a few classes."""

from functools import cached_property
from typing import Any

import numpy as np

from gpframe.distributions.distribution import Distribution
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array, Seed


class ClassMarginals(Marginals):
    """`probabilities` has the classes along its first axis. y holds each class as its `code`."""

    discrete = True

    def __init__(self, probabilities: Array, codes: Array) -> None:
        self.probabilities, self.codes = probabilities, codes
        self._codes = codes.reshape(-1, *[1] * (probabilities.ndim - 1))

    @property
    def mean(self) -> Array:
        return (self.probabilities * self._codes).sum(axis=0)

    @property
    def variance(self) -> Array:
        return (self.probabilities * (self._codes - self.mean) ** 2).sum(axis=0)

    def log_density(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log((self.probabilities * (self._codes == values)).sum(axis=0))

    def cdf(self, values: Array) -> Array:
        return np.minimum((self.probabilities * (self._codes <= values)).sum(axis=0), 1.0)

    def quantile(self, q: Any) -> Array:
        return self.codes[(self.probabilities[:-1].cumsum(axis=0) < q).sum(axis=0)]

    def mix(self, weights: Array) -> "ClassMarginals":
        return ClassMarginals((self.probabilities * weights).sum(axis=1), self.codes)


class ClassDistribution(Distribution):
    """The distribution of a class at m points. `log_density` takes labels, and `sample` gives them.

    Ordered classes also have a mean, quantiles and a cdf: of the labels if those are numbers, and
    otherwise of their places, from 0.
    """

    def __init__(
        self, *arguments: Any, classes: tuple[Any, ...], codes: Array, ordered: bool, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        is_text = any(isinstance(label, str) for label in classes)
        self.classes = np.array(classes, dtype=object if is_text else None)
        self._codes, self._ordered = codes, ordered

    def __repr__(self) -> str:
        return f"<distribution at {len(self):,} points: classes, probabilities, mode, sample(), …>"

    @cached_property
    def probabilities(self) -> Array:
        """(m, classes), in the order of `classes`."""
        return self._each(lambda m, _: m.probabilities, len(self.classes)).T

    @property
    def mode(self) -> Array:
        """(m,): the most probable class."""
        return self.classes[self.probabilities.argmax(axis=1)]

    def sample(self, count: int = 1, rng: Seed = None) -> Array:
        """(count, m) joint draws of labels."""
        return self.classes[np.searchsorted(self._codes, super().sample(count, rng))]

    def _require_numbers(self) -> None:
        if not self._ordered:
            raise TypeError(
                "Classes without an order have no mean, sd, quantile or cdf. "
                "Use .probabilities, .mode or .log_density(labels)."
            )
