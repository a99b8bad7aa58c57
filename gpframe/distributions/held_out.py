"""Predictions of training rows, each made without that row."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array


class HeldOut(NamedTuple):
    """What a held-out distribution is scored on."""

    y: Array  # as the likelihood encodes it
    censored: Array
    support: str
    groups: Array | None = None  # each row's group, if whole groups were left out

    @property
    def is_discrete(self) -> bool:
        return self.support in ("counts", "classes")


class JoinedMarginals(Marginals):
    """The marginals of several sets of rows, put back in order. Each piece is (rows, marginals)."""

    def __init__(self, pieces: Sequence[tuple[Array, Marginals]]) -> None:
        self.pieces, self.discrete = pieces, pieces[0][1].discrete
        self.order = np.argsort(np.concatenate([rows for rows, _ in pieces]))

    def _joined(self, compute: Callable[[Any, Array], Array]) -> Array:
        return np.concatenate([compute(m, rows) for rows, m in self.pieces], -1)[..., self.order]

    @property
    def mean(self) -> Array:
        return self._joined(lambda m, _: m.mean)

    @property
    def variance(self) -> Array:
        return self._joined(lambda m, _: m.variance)

    @property
    def probabilities(self) -> Array:
        return self._joined(lambda m, _: m.probabilities)

    def log_density(self, values: Array) -> Array:
        return self._joined(lambda m, rows: m.log_density(values[rows]))

    def cdf(self, values: Array) -> Array:
        return self._joined(lambda m, rows: m.cdf(values[rows]))

    def quantile(self, q: Any) -> Array:
        return self._joined(lambda m, rows: m.quantile(q[rows] if np.ndim(q) else q))
