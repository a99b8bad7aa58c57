"""Predictions from inducing points: what they carry, plus the prior's variance that they leave."""

import numpy as np

from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import Array, chunks, mirror, pivoted_root
from gpframe.foundation.parallel import in_threads, one_thread
from gpframe.kernels import Kernel
from gpframe.kernels.derivative import Derivative
from gpframe.kernels.pairs import Grid
from gpframe.solvers.base import Process, require_joint_memory
from gpframe.solvers.inducing.basis import Basis, Features, cpu, squares

JOINT_POINTS = 2000  # the most whose covariance is formed for drawing
ANCHORS = 1000


class InducingProcess(Process):
    """The mean is Vᵀ white, and the covariance is K − Vᵀ V + Vᵀ B⁻¹ V, where Rᵀ R = B.

    Where the diagonal of K − Vᵀ V is below `missed`, f gets independent variance up to that.
    """

    def __init__(self, basis: Basis, R: Array, white: Array, missed: float) -> None:
        self.kernel, self.basis, self.R = basis.kernel, basis, R
        self.white, self.missed = white, missed

    def mean(self, X: Array, part: Kernel | None = None) -> Array:
        return Features(self.basis, X, part or self.kernel).expand(self.white)

    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        features = Features(self.basis, X, part or self.kernel)
        mean, leftover, doubt = features.moments(self.white, self.R)
        return mean, doubt + leftover + self._shortfall(leftover, part)

    def covariance(self, X: Array, part: Kernel | None = None) -> Array:
        require_joint_memory(len(X), 2, len(self.R))
        kernel, group = part or self.kernel, Repeats.of(X).group
        with one_thread:
            V, covariance = self.basis.features(X, kernel), kernel.matrix(X)
        covariance -= cpu.gram(V)
        shortfall = self._shortfall(covariance.diagonal(), part)
        np.add(covariance, shortfall, out=covariance, where=group[:, None] == group)
        covariance += cpu.gram(cpu.whiten(self.R, V))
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
        kernel, repeats = part or self.kernel, Repeats.of(X)
        points = X[repeats.first]
        anchors, known, U = self._anchors(rng.permutation(points)[:JOINT_POINTS], kernel)
        inducing, anchored = (rng.standard_normal((count, len(M))) for M in (self.R, U))
        draws = rng.standard_normal((count, len(points)))

        def fill(block: slice) -> None:
            V = self.basis.features(points[block], kernel)
            W = _between(kernel, anchors, points[block]) - known.T @ V
            W = cpu.whiten(U, W) if len(U) else W
            leftover = kernel.variance(points[block]) - squares(V)
            remains = leftover + self._shortfall(leftover, part) - squares(W)
            draws[:, block] *= np.sqrt(np.maximum(remains, 0.0))
            draws[:, block] += self.white @ V + anchored @ W
            draws[:, block] += inducing @ cpu.whiten(self.R, V)

        in_threads(fill, chunks(len(points), 512))
        return draws.take(repeats.group, axis=1)

    def _shortfall(self, leftover: Array, part: Kernel | None) -> Array:
        """What was missed belongs to no one term, and has no derivative."""
        return np.maximum((self.missed if part is None else 0.0) - leftover, 0.0)

    def _anchors(self, pool: Array, kernel: Kernel) -> tuple[Array, Array, Array]:
        """Points of the pool, their features, and the factor of K − Q at them."""
        with one_thread:
            V = self.basis.features(pool, kernel)
            # Pivots stop well above rounding error, which solving for other points would magnify.
            scale = 1e4 * kernel.variance(pool).max()
            root, rows = pivoted_root(kernel.matrix(pool) - V.T @ V, scale)
        rows = rows[:ANCHORS]
        return pool[rows], V[:, rows], root[rows, : len(rows)].T.copy()


def _between(part: Kernel | Derivative, X: Array, Z: Array) -> Array:
    """The prior covariance of a part with itself. A derivative's `matrix` has f on the left."""
    if isinstance(part, Derivative):
        return part.kernel.curvature(Grid(X, Z), part.index)
    return part.matrix(X, Z)
