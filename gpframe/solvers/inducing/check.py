"""Whether the inducing points carry f, judged by how the fit misses the rows."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.solvers.base import Solution

MOST_MISFIT = 1.5  # the squared errors, over the variance that the fit gives them
MOST_CORRELATION = 0.5  # between the errors at neighbouring rows
NEGLIGIBLE = 1e-6  # of the variance of y: less noise than this hides nothing of f
SAMPLE, POOL = 300, 10_000  # rows whose neighbours are sought, and rows among which


def fault(solution: Solution, leftover: Array, precision: Array, learned: bool) -> str | None:
    """What shows that the points are too few, where an exact fit would follow the rows closer.

    The bound rewards parameters that shrink the `leftover` variance, so that alone is no guide.
    Either the intervals are too narrow, or noise that was `learned` has taken up a part of f.
    """
    if leftover @ precision < 1:
        return None
    weights = solution.weights[0]
    misfit = weights @ weights / (precision @ (1 + precision * leftover))
    if misfit > MOST_MISFIT + 6 / len(weights) ** 0.5 and np.mean(leftover * precision) > 0.1:
        return f"the fit misses the rows by {misfit**0.5:.2g} times the sd that it claims"
    hides = learned and np.median(precision) * np.var(solution.targets[0]) < 1 / NEGLIGIBLE
    if (
        hides
        and (shared := _correlation(solution, weights / np.sqrt(precision))) > MOST_CORRELATION
    ):
        return f"its errors at neighbouring rows have a correlation of {shared:.2f}"
    return None


def _correlation(solution: Solution, errors: Array) -> float:
    """Of each of some rows with the row that the kernel ties to it most closely."""
    pool = np.random.default_rng(0).permutation(len(errors))[:POOL]
    X, errors = solution.plan.X[pool], errors[pool]
    closeness = 2 * solution.kernel.matrix(X[:SAMPLE], X) - solution.kernel.variance(X)
    np.fill_diagonal(closeness, -np.inf)
    own, other = errors[:SAMPLE], errors[closeness.argmax(axis=1)]
    return float(2 * own @ other / (own @ own + other @ other or 1.0))
