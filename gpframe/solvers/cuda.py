"""The dense solver's primitives on a GPU, through CuPy. Matrices are laid out as on the CPU.

The factorisation and the inverse go a block at a time, nearly all of it in matrix products. That
works in place, and past the 46,340 rows at which a 32-bit index into the matrix would overflow.
"""

from typing import Any

import cupy
import numpy as np
from cupyx.scipy.linalg import solve_triangular

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import require_memory
from gpframe.kernels.pairs import Columns, Grid
from gpframe.solvers import cublas
from gpframe.solvers.cpu import Cpu

MOST_ENTRIES = 2**30  # that one call to cuSOLVER may span

# In both, a thread takes one point of Z and a band of rows of X, so that it reads its point once.
_POINTS = "raw float64 X, raw float64 Zt, int32 height, int32 width, int32 columns"
_distance = cupy.ElementwiseKernel(
    f"{_POINTS}, raw float64 weights",
    "raw float64 out",
    """
    const int first = (int) i / width * 8, other = (int) i % width;
    double totals[8] = {};
    for (int j = 0; j < columns; j++) {
        const double z = Zt[j * width + other], weight = weights[j];
        for (int k = 0; k < 8; k++) {
            const double gap = X[min(first + k, height - 1) * columns + j] - z;
            totals[k] += weight * gap * gap;
        }
    }
    for (int k = 0; k < 8; k++)
        if (first + k < height) out[(first + k) * width + other] = totals[k];
    """,
    "gpframe_distance",
)
_distance_gradient = cupy.ElementwiseKernel(
    f"{_POINTS}, raw float64 G",
    "float64 total",
    """
    const int other = (int) i % width, j = (int) i / width % columns;
    const int first = (int) i / width / columns * 128;
    const double z = Zt[j * width + other];
    double sum = 0;
    for (int row = first; row < min(first + 128, height); row++) {
        const double gap = X[row * columns + j] - z;
        sum += G[row * width + other] * gap * gap;
    }
    total = sum;
    """,
    "gpframe_distance_gradient",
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
        out, each = cupy.empty(self.shape), cupy.asarray(np.full(len(columns), weights))
        threads = -(-len(self.X) // 8) * len(self.Z)
        _distance(*self._points(columns), each, out.ravel(), size=threads)
        return out

    def distance_gradient(self, columns: Columns, G: Any) -> Array:
        totals = cupy.empty((-(-len(self.X) // 128), len(columns), len(self.Z)))
        _distance_gradient(*self._points(columns), G.ravel(), totals)
        return cupy.asnumpy(totals.sum(axis=2)).sum(axis=0)

    def _points(self, columns: Columns) -> tuple[Any, ...]:
        every = columns == tuple(range(self.X.shape[1]))
        X, Z = (points if every else points[:, list(columns)] for points in (self.X, self.Z))
        return X.ravel(), Z.T.ravel(), len(X), len(Z), len(columns)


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
        for left, right in zip(u, v, strict=True):
            _subtract_outer(left, right, len(A), A)

    def gram(self, B: Any) -> Any:
        return cupy.triu(B.T @ B)


def _blocks(A: Any) -> list[slice]:
    size = min(len(A), 512 if len(A) < 8192 else 1024)
    return [slice(first, min(first + size, len(A))) for first in range(0, len(A), size)]
