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
from gpframe.solvers import cublas
from gpframe.solvers.cpu import Cpu

MOST_ENTRIES = 2**30  # that one call to cuSOLVER may span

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
        every = columns == tuple(range(self.X.shape[1]))
        X, Z = (points if every else points[:, list(columns)] for points in (self.X, self.Z))
        each = cupy.asarray(np.full(len(columns), weights))
        return _distance(
            X.ravel(), Z.T.ravel(), each, len(columns), len(self.Z), cupy.empty(self.shape)
        )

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
        needed = numbers + 24 * min(self.tile, numbers)  # with a formula's temporaries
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
        for block in chunks(len(A), MOST_ENTRIES // len(A)):
            if not cublas.cholesky(A[block, block]):
                return False
            if (rest := slice(block.stop, len(A))).start < len(A):
                cublas.whiten(A[block, block], A[block, rest])
                cublas.subtract_gram(A[block, rest], A[rest, rest])
        return True

    def whiten(self, U: Any, B: Any) -> Any:
        if B.ndim == 1:
            return solve_triangular(U.T, B, lower=True)
        B = cupy.ascontiguousarray(B)
        cublas.whiten(U, B)
        return B

    def solve(self, U: Any, B: Any) -> Any:
        return solve_triangular(U.T, solve_triangular(U.T, B, lower=True), lower=True, trans="T")

    def invert_triangle(self, U: Any) -> None:
        """Gauss–Jordan elimination. The diagonal blocks are inverted first, all at once."""
        blocks = _blocks(U)
        identities = cupy.tile(cupy.eye(blocks[0].stop), (len(blocks), 1, 1))
        corners = identities.copy()
        for block, corner in zip(blocks, corners, strict=True):
            corner[: block.stop - block.start, : block.stop - block.start] = U[block, block]
        inverses = cupy.ascontiguousarray(solve_triangular(corners, identities))
        for block, padded in zip(blocks, inverses, strict=True):
            done, rest, size = slice(0, block.start), slice(block.stop, None), len(U[block])
            U[block, block] = inverse = padded[:size, :size]
            cublas.multiply(1, inverse, U[block, rest].copy(), 0, U[block, rest])
            cublas.multiply(-1, U[done, block], U[block, rest], 1, U[done, rest])
            cublas.multiply(-1, U[done, block].copy(), inverse, 0, U[done, block])

    def invert(self, U: Any) -> None:
        self.invert_triangle(U)
        for block in _blocks(U):
            rows, column = U[: block.stop, block.start :], U[: block.stop, block]
            product = cupy.empty(column.shape)
            column[...] = cublas.multiply(1, rows, rows[block], 0, product, turn_b=True)
            U[block, block] = cupy.triu(U[block, block])

    def subtract_outer(self, A: Any, u: Any, v: Any) -> None:
        _subtract_outer(u, v, len(A), A)

    def gram(self, B: Any) -> Any:
        return cupy.triu(B.T @ B)


def _blocks(A: Any) -> list[slice]:
    size = min(len(A), 512 if len(A) < 8192 else 1024)
    return [slice(first, min(first + size, len(A))) for first in range(0, len(A), size)]
