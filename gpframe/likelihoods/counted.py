"""The distribution of a large count when f is Gaussian."""

from typing import Any

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array, chunks
from gpframe.likelihoods.observed import Observed
from gpframe.likelihoods.quadrature import Integrals, average

NEARLY_NORMAL = 0.32  # the most width and skew of a threshold that is so: a count of 10 has both
NODES = np.linspace(-8.25, 8.25, 23)  # in a threshold's standard deviations


class Counted(Observed):
    """Counts whose likelihood gives `log_threshold`, with which large ones are cheap.

    For a large y, Pr(Y ≤ y | f) falls like a wall in f, which would take hundreds of nodes. Read
    it as Pr(T > f), for a threshold T that is narrow and nearly normal. Then Pr(Y ≤ y) is the
    mean over T of Φ((T − mean) / sd), which is smooth. T's density is −∂ Pr(Y ≤ y | f) / ∂f, and
    `log_threshold(y, f)` is its log, up to a term that is constant in f.
    """

    def _count_cdf(self, column: Integrals) -> Array:
        with np.errstate(all="ignore"):  # far counts overflow, and are then no walls
            edge = column.likelihood.landmark(column.y, **column.known)[0]
            _first, second, third = column.derivatives(edge)
            width, skew = (-second) ** -0.5, np.abs(third / second) / np.sqrt(-second)
        steep = ((np.maximum(width, skew) < NEARLY_NORMAL) & (width**2 < column.variance)).ravel()
        cdf, walls = np.empty(len(steep)), np.flatnonzero(steep)
        for piece in chunks(len(walls), 2**11):
            rows = walls[piece]
            cdf[rows] = _over_threshold(column.take(rows), edge[rows] + width[rows] * NODES)
        if not steep.all():
            cdf[~steep] = super()._count_cdf(column.take(~steep))
        return cdf


def _over_threshold(part: Integrals, nodes: Array) -> Array:
    likelihood: Any = part.likelihood
    log_weights = likelihood.log_threshold(part.y, nodes, **part.known)
    below = special.ndtr((nodes - part.mean) / np.sqrt(part.variance))
    return average(below, log_weights - log_weights.max(axis=1, keepdims=True))
