"""The dense solver's factorisation, which solutions for different targets share."""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.kernels.base import PullBack
from gpframe.solvers.base import with_least_jitter

Kept = dict[tuple[int, int], PullBack]  # by the first row and column of each tile of K


class Cholesky:
    """Uᵀ U = C. A gradient turns U into C⁻¹ to save memory, and U is made again if it is needed."""

    K: Array | None = None  # its upper triangle, where several noises share one kernel
    kept: Kept | None = None

    def __init__(self, plan: Any, kernel: Kernel, noise: Array, for_gradient: bool) -> None:
        self.plan, self.kernel, self.noise = plan, kernel, noise
        # A kernel of many terms would keep several arrays for each of them.
        terms = 1 if plan.triangle else len(list(kernel.leaves()))
        if for_gradient and terms * len(noise) ** 2 <= plan.device.packed:
            self.kept = {}

    @lazy
    def U(self) -> Array:
        U, self.jitter = with_least_jitter(self._attempt, self.kernel)
        return U

    @lazy
    def jitter(self) -> float:
        self.U  # noqa: B018 (factoring sets it)
        return self.jitter

    @lazy
    def log_det(self) -> float:
        return 2 * float(np.log(self.U.diagonal()).dot(self.plan.ones))

    def _attempt(self, jitter: float) -> Array | None:
        if self.K is None and self.kept is None and self.plan.triangle:
            self.K = self.plan.fill(self.kernel)  # the next noise needs it too
        K = self.plan.fill(self.kernel, self.kept) if self.K is None else self.K.copy()
        return self.plan.factor(K, self.noise, jitter)

    def take_inverse(self) -> Array:
        """The upper triangle of C⁻¹."""
        U, _ = self.U, self.log_det
        del self.U
        self.plan.device.invert(U)
        return U
