"""Predictions from inducing points: what they carry, plus the prior's variance that they leave."""

import numpy as np

from gpframe.kernels import Kernel
from gpframe.kernels.derivative import Derivative
from gpframe.kernels.pairs import Grid
from gpframe.linalg import Array, chunks, mirror, pivoted_root
from gpframe.solvers.base import Process, require_joint_memory
from gpframe.solvers.inducing.basis import Basis, cpu, squares

JOINT_POINTS = 4000  # the most whose covariance is formed for drawing
ANCHORS = 1000


class InducingProcess(Process):
    """The mean is K(X, Z) weights, and the covariance is K − Vᵀ V + Vᵀ B⁻¹ V, where Rᵀ R = B."""

    def __init__(self, basis: Basis, R: Array, weights: Array) -> None:
        self.kernel, self.basis, self.R, self.weights = basis.kernel, basis, R, weights

    def mean(self, X: Array, part: Kernel | None = None) -> Array:
        return self.basis.expand(X, self.weights, part)

    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        return self.mean(X, part), self.basis.variances(X, self.R, part).sum(axis=0)

    def covariance(self, X: Array, part: Kernel | None = None) -> Array:
        require_joint_memory(len(X), 2, len(self.R))
        V, covariance = self.basis.features(X, part), (part or self.kernel).matrix(X)
        covariance -= cpu.gram(V)
        covariance += cpu.gram(cpu.whiten(self.R, V))
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        return mirror(covariance)

    def sample(
        self, X: Array, count: int, rng: np.random.Generator, part: Kernel | None = None
    ) -> Array:
        """Exact up to JOINT_POINTS. Beyond, it is linear in the points, and variances stay exact.

        There the inducing values are drawn, then what they leave at ANCHORS further points, chosen
        by greatest remaining variance. The little that remains is independent from point to point.
        """
        if len(X) <= JOINT_POINTS:
            return super().sample(X, count, rng, part)
        kernel = part or self.kernel
        points, places = np.unique(X, axis=0, return_inverse=True)
        anchors, known, U = self._anchors(rng.permutation(points)[:JOINT_POINTS], kernel)
        inducing, anchored = (rng.standard_normal((count, len(M))) for M in (self.R, U))
        draws = rng.standard_normal((count, len(points)))
        for block in chunks(len(points), 1024):
            V = self.basis.features(points[block], kernel)
            W = _between(kernel, anchors, points[block]) - known.T @ V
            W = cpu.whiten(U, W) if len(U) else W
            remains = kernel.variance(points[block]) - squares(V) - squares(W)
            draws[:, block] *= np.sqrt(np.maximum(remains, 0.0))
            draws[:, block] += inducing @ cpu.whiten(self.R, V) + anchored @ W
        draws += self.mean(points, part)
        return draws.take(places.ravel(), axis=1)

    def _anchors(self, pool: Array, kernel: Kernel) -> tuple[Array, Array, Array]:
        """Points of the pool, their features, and the factor of K − Q at them."""
        V = self.basis.features(pool, kernel)
        # Pivots stop well above rounding error, which solving for other points would magnify.
        root, rows = pivoted_root(kernel.matrix(pool) - V.T @ V, 1e4 * kernel.variance(pool).max())
        rows = rows[:ANCHORS]
        return pool[rows], V[:, rows], root[rows, : len(rows)].T.copy()


def _between(part: Kernel | Derivative, X: Array, Z: Array) -> Array:
    """The prior covariance of a part with itself. A derivative's `matrix` has f on the left."""
    if isinstance(part, Derivative):
        return part.kernel.curvature(Grid(X, Z), part.index)
    return part.matrix(X, Z)
