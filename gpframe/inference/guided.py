"""The climb for costly objectives: quasi-Newton, from the curvature on a subset of the rows."""

import numpy as np

from gpframe.inference.objective import Objective, Point
from gpframe.linalg import Array

PROBE = 1e-3  # the step of the differences of the gradient
LONGEST = 1.5  # step in any one entry
MOST_STEPS = 200


def ascend_guided(
    objective: Objective,
    guide: Objective,
    start: Array,
    inside: Array,
    solved: Array,
    tolerance: float,
) -> Point:
    """BFGS within the bounds. `guide` is the same objective on fewer rows.

    Like Fisher scoring, it knows the curvature from the first step, but it needs only gradients.
    An entry beyond the range `inside` starts from its edge, if these rows pull it that way.
    """
    units, bounds = objective.layout.units, objective.layout.bounds
    best = objective.evaluate(start, True, solved)
    edge = np.clip(start, *inside)
    if (pulled := (edge - start) * best.gradient > 0).any() or not np.isfinite(best.value):
        best = objective.evaluate(np.where(pulled | ~pulled.any(), edge, start), True, solved)
    if not np.isfinite(best.value):
        return best
    growth = len(objective.problem.data) / len(guide.problem.data)
    H, gain = growth * _curvature(guide, best.vector, solved), np.inf
    for _ in range(MOST_STEPS):
        slope = best.gradient * units
        free = np.where(slope < 0, best.vector > bounds[0], best.vector < bounds[1])
        step = np.zeros(len(slope))
        step[free] = _damped(H[np.ix_(free, free)], slope[free])
        while True:
            step = (np.clip(best.vector + step * units, *bounds) - best.vector) / units * free
            if slope @ step < (tolerance if gain < 10 * tolerance else tolerance / 100):
                return best
            point = objective.evaluate(best.vector + step * units, True, solved)
            if point.value > best.value:
                break
            step /= 3
        # Powell's damping keeps H positive definite where the objective is not concave.
        change, expected = slope - point.gradient * units, H @ step
        if (ratio := step @ change / (step @ expected)) < 0.2:
            change = expected + 0.8 / (1 - ratio) * (change - expected)
        H += np.outer(change, change) / (step @ change)
        H -= np.outer(expected, expected) / (step @ expected)
        gain, best = point.value - best.value, point
    return best


def _damped(H: Array, slope: Array) -> Array:
    """Newton's step, shortened along each principal direction on its own."""
    sizes, directions = np.linalg.eigh(H)
    along = slope @ directions
    return directions @ (along / np.maximum(sizes, np.abs(along) / LONGEST + 1e-12))


def _curvature(guide: Objective, vector: Array, solved: Array) -> Array:
    """Minus the Hessian, in the layout's units, made positive definite."""
    layout = guide.layout
    centre = guide.evaluate(vector, True, solved)
    H = np.zeros((len(vector), len(vector)))
    for index in np.flatnonzero(layout.positive | ~np.isin(layout.free, solved)):
        moved = centre.vector + PROBE * layout.units * (np.arange(len(vector)) == index)
        change = centre.gradient - guide.evaluate(moved, True, solved).gradient
        H[index] = change * layout.units / PROBE
    sizes, directions = np.linalg.eigh((H + H.T) / 2)
    return directions * np.maximum(np.abs(sizes), 1e-3) @ directions.T
