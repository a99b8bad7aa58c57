"""The dense solver's primitives, on NumPy arrays and LAPACK.

A matrix is held row by row, and only its upper triangle counts; the lower one is zero. LAPACK
reads that same memory, column by column, as a lower triangle, so only small blocks are copied.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import how_many_fit, require_memory
from gpframe.foundation.parallel import in_threads
from gpframe.kernels.base import TILE
from gpframe.kernels.pairs import Grid
from gpframe.solvers import triangular

# Once a block this large has been freed, glibc stops handing a formula's temporaries back to the
# system after every call, which doubled the time of small problems. Its pages are never touched.
np.empty(2**21)


class Cpu:
    tile = 3 * TILE // 2  # pairs that a kernel evaluates at once, in each thread
    block = 2**21  # entries of a cross-covariance that are solved for at once
    packed = 2**20  # the most squared differences that are worth keeping
    flops = 3e10
    shares_work = True  # whether threads and worker processes can each use it

    def require(self, numbers: float, what: str, cure: str) -> None:
        require_memory(numbers, what, cure)

    def each(
        self, function: Callable[[Any], Any], items: Iterable[Any], room: int = 0
    ) -> list[Any]:
        """function(item) for each item, which needs `room` for that many numbers."""
        if not self.shares_work:
            return list(map(function, items))
        return in_threads(function, items, how_many_fit(room))

    def array(self, values: Array) -> Any:
        return values

    def host(self, values: Any) -> Array:
        return values

    def zeros(self, *shape: int) -> Any:
        return np.zeros(shape)

    def grid(self, X: Any, Z: Any) -> Grid:
        return Grid(X, Z)

    def cholesky(self, A: Any) -> bool:
        """A ← U, where Uᵀ U = A. False if A is not positive definite."""
        return triangular.cholesky(A)

    def whiten(self, U: Any, B: Any) -> Any:
        """U⁻ᵀ B, for a vector, or for a matrix that is overwritten."""
        if B.ndim == 1:
            return blas.dtrsv(U.T, B, lower=1)
        if B.size * len(U) < 10**6:  # too little work to be worth a costlier call
            return blas.dtrsm(1.0, U.T, B.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        B = np.ascontiguousarray(B, float)
        triangular.whiten(U, B)
        return B

    def solve(self, U: Any, B: Any) -> Any:
        """(Uᵀ U)⁻¹ B."""
        if B.ndim == 1:
            return blas.dtrsv(U.T, self.whiten(U, B), lower=1, trans=1, overwrite_x=1)
        return lapack.dpotrs(U.T, B, lower=1)[0]

    def invert_triangle(self, U: Any) -> None:
        """U ← U⁻¹."""
        triangular.invert(U)

    def invert(self, U: Any) -> None:
        """U ← (Uᵀ U)⁻¹."""
        triangular.invert(U)
        triangular.square(U)

    def subtract_outer(self, A: Any, u: Any, v: Any) -> None:
        """A ← A − (uᵀ v + vᵀ u) / 2, where both have a few rows."""
        if len(u) == 1:
            blas.dsyr2(-0.5, u[0], v[0], lower=1, a=A.T, overwrite_a=1)
        else:
            blas.dsyr2k(-0.5, u.T, v.T, beta=1.0, c=A.T, lower=1, overwrite_c=1)

    def gram(self, B: Any) -> Any:
        """The upper triangle of Bᵀ B."""
        return np.triu(B.T @ B)
