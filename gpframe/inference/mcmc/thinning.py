"""The draws that predict. Each costs a factorisation, so only as many serve as the error needs."""

import heapq
import math

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.averaging.evaluator import Evaluator
from gpframe.inference.averaging.reduction import divergence
from gpframe.inference.objective import Objective

FEWEST, LEAST_SHARE = 100, 1 / 16  # of the draws
TRIED = 24  # draws, whose predictions show how much the parameters matter


def thinned(objective: Objective, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The places and the weights of a stratified sample of these draws, (draws, entries).

    If the parameters account for a share ρ of the variance of f, then ρ n draws of them predict as
    precisely as n draws of f itself. Here n is half the draws, a usual effective size.
    """
    vectors, count = objective.layout.vector(values), len(values)
    if count > FEWEST:
        found = Evaluator(objective, objective.state)(vectors[:: count // TRIED])
        weights = (possible := np.isfinite(found.log_density)) / max(possible.sum(), 1)
        share = -math.expm1(-2 * divergence(found.means, found.variances, weights))
        count = max(FEWEST, round(count * max(share / 2, LEAST_SHARE)))
    strata = _strata(vectors, count)
    chosen, sizes = np.array(sorted((rng.choice(rows), len(rows)) for rows in strata)).T
    return chosen, sizes / len(values)


def _strata(points: Array, count: int) -> list[Array]:
    """Up to `count` sets of nearby rows, from splitting the most scattered again and again."""
    points = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300)

    def entry(rows: Array) -> tuple[float, int, int, Array]:
        scatter = points[rows].var(axis=0)
        return -len(rows) * scatter.sum() ** 0.5, rows[0], scatter.argmax(), rows

    heap = [entry(np.arange(len(points)))]
    while len(heap) < count and heap[0][0] < -1e-9:  # a set of repeated draws cannot be split
        *_, axis, rows = heapq.heappop(heap)
        below = points[rows, axis] < points[rows, axis].mean()
        heapq.heappush(heap, entry(rows[below]))
        heapq.heappush(heap, entry(rows[~below]))
    return [rows for *_, rows in heap]
