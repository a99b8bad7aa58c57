"""Joint draws under inducing points, in time that is linear in the points."""

import numpy as np

from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import Array, chunks, pivoted_root
from gpframe.foundation.parallel import in_threads
from gpframe.kernels.functional import Functional
from gpframe.solvers.inducing.basis import InducingValues, cpu, squares

JOINT_POINTS = 2000  # the most whose covariance is formed for drawing
ANCHORS = 1000


def anchored_deviations(
    basis: InducingValues, R: Array, X: Array, of: Functional, count: int, rng: np.random.Generator
) -> Array:
    """Draws less their mean, whose variances are exact. Rᵀ R is the inducing values' precision.

    The inducing values are drawn, then what they leave at ANCHORS further points, chosen by
    greatest remaining variance. The little that remains is independent from point to point.
    """
    kernel, repeats = basis.kernel, Repeats.of(X)
    points = X[repeats.first]
    anchors, known, U = _anchors(basis, rng.permutation(points)[:JOINT_POINTS], of)
    inducing, anchored = (rng.standard_normal((count, len(M))) for M in (R, U))
    draws = rng.standard_normal((count, len(points)))

    def fill(block: slice) -> None:
        V = basis.features(points[block], of)
        W = of.covariance(kernel, anchors, points[block]) - known.T @ V
        W = cpu.whiten(U, W) if len(U) else W
        leftover = of.variance(kernel, points[block]) - squares(V)
        draws[:, block] *= np.sqrt(np.maximum(leftover - squares(W), 0.0))
        draws[:, block] += anchored @ W + inducing @ cpu.whiten(R, V)

    in_threads(fill, chunks(len(points), 512))
    return draws.take(repeats.group, axis=1)


def _anchors(basis: InducingValues, pool: Array, of: Functional) -> tuple[Array, Array, Array]:
    """Points of the pool, their features, and the factor of K − Q at them."""
    V = basis.features(pool, of)
    # Pivots stop well above rounding error, which solving for other points would magnify.
    scale = 1e4 * of.variance(basis.kernel, pool).max()
    root, rows = pivoted_root(of.covariance(basis.kernel, pool) - V.T @ V, scale)
    rows = rows[:ANCHORS]
    return pool[rows], V[:, rows], root[rows, : len(rows)].T.copy()
