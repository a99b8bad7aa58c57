"""The dense solver's primitives on a GPU, through CuPy. Matrices are laid out as on the CPU.

The factorisation and the inverse go a block at a time, nearly all of it in matrix products. That
works in place, and past the 46,340 rows at which a 32-bit index into the matrix would overflow.
"""

from typing import Any

import cupy
import numpy as np
from cupyx.scipy.linalg import solve_triangular

from gpframe.kernels.pairs import Columns, Grid
from gpframe.linalg import Array, chunks
from gpframe.memory import require_memory
from gpframe.solvers.cpu import Cpu

WHOLE = 8192  # rows that cuSOLVER factors in one call

_distance = cupy.ElementwiseKernel(
    "raw float64 X, raw float64 Zt, raw float64 weights, int32 columns, int32 width",
    "float64 total",
    """
    const int row = (int) i / width, other = (int) i % width;
    total = 0;
    for (int j = 0; j < columns; j++) {
        const double gap = X[row * columns + j] - Zt[j * width + other];
        total += weights[j] * gap * gap;
    }
    """,
    "gpframe_distance",
)
_subtract_outer = cupy.ElementwiseKernel(
    "raw float64 u, raw float64 v, int64 size",
    "float64 A",
    """
    const long long row = i / size, column = i - row * size;
    if (column >= row) A -= 0.5 * (u[row] * v[column] + v[row] * u[column]);
    """,
    "gpframe_subtract_outer",
)


class CudaGrid(Grid):
    def squared_distance(self, columns: Columns, weights: Any) -> Any:
        X, Zt = self.X[:, list(columns)].copy(), self.Z[:, list(columns)].T.copy()
        each = cupy.asarray(np.full(len(columns), weights))
        return _distance(X, Zt, each, len(columns), len(self.Z), cupy.empty(self.shape))

    def distance_gradient(self, columns: Columns, G: Any) -> Array:
        return cupy.asnumpy(super().distance_gradient(columns, G))


class Cuda(Cpu):
    tile = 2**23
    block = 2**27
    packed = 0
    flops = 1e13
    shares_work = False

    def __init__(self) -> None:
        try:
            cupy.cuda.runtime.memGetInfo()
        except RuntimeError as error:
            raise RuntimeError(
                f'Dense(device="cuda") found no GPU that it can use ({error}). '
                "Check the driver with nvidia-smi, or use Dense() on the CPU."
            ) from error

    def require(self, numbers: float, what: str, cure: str) -> None:
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        # Products of blocks need up to half as much again, and a kernel's formula some tiles.
        needed = 1.5 * numbers + 12 * min(self.tile, numbers)
        require_memory(needed, f"{what}, on the GPU,", cure, free)

    def array(self, values: Array) -> Any:
        return cupy.asarray(values)

    def host(self, values: Any) -> Array:
        return cupy.asnumpy(values)

    def zeros(self, *shape: int) -> Any:
        return cupy.zeros(shape)

    def grid(self, X: Any, Z: Any) -> Grid:
        return CudaGrid(X, Z)

    def cholesky(self, A: Any) -> bool:
        for block in chunks(len(A), WHOLE if len(A) <= WHOLE else 2048):
            done, rest = slice(0, block.start), slice(block.stop, None)
            if block.start:
                A[block, block.start :] -= A[done, block].T @ A[done, block.start :]
            L = cupy.linalg.cholesky(A[block, block].T)  # NaN where it is not positive definite
            if not (L.diagonal() > 0).all():
                return False
            A[block, block] = L.T
            if block.stop < len(A):
                A[block, rest] = solve_triangular(L, A[block, rest], lower=True)
        return True

    def whiten(self, U: Any, B: Any) -> Any:
        return solve_triangular(U.T, B, lower=True)

    def solve(self, U: Any, B: Any) -> Any:
        return solve_triangular(U.T, self.whiten(U, B), lower=True, trans="T")

    def invert_triangle(self, U: Any) -> None:
        for block in _blocks(U):  # Gauss–Jordan elimination
            done, rest = slice(0, block.start), slice(block.stop, None)
            inverse = solve_triangular(U[block, block], cupy.eye(block.stop - block.start))
            U[block, block], U[block, rest] = inverse, inverse @ U[block, rest]
            U[done, rest] -= U[done, block] @ U[block, rest]
            U[done, block] = U[done, block] @ -inverse

    def invert(self, U: Any) -> None:
        self.invert_triangle(U)
        for block in _blocks(U):
            U[: block.stop, block] = U[: block.stop, block.start :] @ U[block, block.start :].T
            U[block, block] = cupy.triu(U[block, block])

    def subtract_outer(self, A: Any, u: Any, v: Any) -> None:
        _subtract_outer(u, v, len(A), A)

    def gram(self, B: Any) -> Any:
        return cupy.triu(B.T @ B)


def _blocks(A: Any) -> list[slice]:
    size = 1024 if len(A) <= WHOLE else 2048
    return [slice(first, min(first + size, len(A))) for first in range(0, len(A), size)]
