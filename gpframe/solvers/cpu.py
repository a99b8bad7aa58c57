"""The dense solver's primitives, on NumPy arrays and LAPACK.

A matrix is held row by row, and only its upper triangle counts; the lower one is zero. LAPACK
reads that same memory, column by column, as a lower triangle, so nothing is ever copied.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gpframe.kernels.base import TILE
from gpframe.kernels.pairs import Grid
from gpframe.linalg import Array
from gpframe.memory import require_memory

# Once a block this large has been freed, glibc stops handing a formula's temporaries back to the
# system after every call, which doubled the time of small problems. Its pages are never touched.
np.empty(2**21)


class Cpu:
    tile = 2 * TILE  # pairs that a kernel evaluates at once
    block = 2**21  # entries of a cross-covariance that are solved for at once
    packed = 2**20  # the most squared differences that are worth keeping
    flops = 3e10
    shares_work = True  # whether worker processes can each use it

    def require(self, numbers: float, what: str, cure: str) -> None:
        require_memory(numbers, what, cure)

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
        return lapack.dpotrf(A.T, lower=1, clean=0, overwrite_a=1)[1] == 0

    def whiten(self, U: Any, B: Any) -> Any:
        """U⁻ᵀ B, for a vector, or for a matrix that is overwritten."""
        if B.ndim == 1:
            return blas.dtrsv(U.T, B, lower=1)
        if 96 < len(U) < 600 and B.flags.c_contiguous and B.shape[1] > 32:
            # At these sizes a product is twice as fast as a solve, so solve by halves.
            half = len(U) // 2
            B[:half] = self.whiten(U[:half, :half], B[:half])
            blas.dgemm(
                -1.0, B[:half].T, U[:half, half:].T, 1.0, B[half:].T, trans_b=1, overwrite_c=1
            )
            B[half:] = self.whiten(U[half:, half:], B[half:])
            return B
        return blas.dtrsm(1.0, U.T, B.T, side=1, lower=1, trans_a=1, overwrite_b=1).T

    def solve(self, U: Any, B: Any) -> Any:
        """(Uᵀ U)⁻¹ B."""
        if B.ndim == 2:  # few columns: level-2 calls are faster than LAPACK's solver
            return np.column_stack([self.solve(U, column) for column in B.T])
        return blas.dtrsv(U.T, self.whiten(U, B), lower=1, trans=1, overwrite_x=1)

    def invert_triangle(self, U: Any) -> None:
        """U ← U⁻¹."""
        _invert_lower(U.T)

    def invert(self, U: Any) -> None:
        """U ← (Uᵀ U)⁻¹."""
        lapack.dlauum(_invert_lower(U.T), lower=1, overwrite_c=1)

    def subtract_outer(self, A: Any, u: Any, v: Any) -> None:
        """A ← A − (u vᵀ + v uᵀ) / 2."""
        blas.dsyr2(-0.5, u, v, lower=1, a=A.T, overwrite_a=1)

    def gram(self, B: Any) -> Any:
        """Bᵀ B."""
        return blas.dsyrk(1.0, B.T, lower=1).T


def _invert_lower(L: Array) -> Array:
    """L ← L⁻¹. By halves this is two to three times faster than LAPACK, but it copies them."""
    if not 64 < len(L) <= 1500:
        return lapack.dtrtri(L, lower=1, overwrite_c=1)[0]
    half = len(L) // 2
    L[:half, :half] = first = _invert_lower(np.asfortranarray(L[:half, :half]))
    L[half:, half:] = second = _invert_lower(np.asfortranarray(L[half:, half:]))
    corner = blas.dtrmm(1.0, first, L[half:, :half], side=1, lower=1)
    L[half:, :half] = blas.dtrmm(-1.0, second, corner, lower=1, overwrite_b=1)
    return L
