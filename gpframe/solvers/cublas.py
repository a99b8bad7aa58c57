"""cuBLAS and cuSOLVER on blocks of a row-major CuPy matrix, in place.

CuPy's own functions copy a block before they use it. To these libraries, which are column-major, a
block is its own transpose: our upper triangle is their lower one.
"""

from typing import Any

import cupy
import numpy as np
from cupy.cuda import cublas, cusolver, device

LOWER, PLAIN, TURNED = cublas.CUBLAS_FILL_MODE_LOWER, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T
_SCALARS = {value: np.array(value) for value in (-1.0, 0.0, 1.0)}


def multiply(sign: float, A: Any, B: Any, keep: float, C: Any, turn_b: bool = False) -> Any:
    """C ← sign A B + keep C, or with Bᵀ. C must not overlap the others."""
    if C.size:
        sizes, turn = (C.shape[1], len(C), A.shape[1]), TURNED if turn_b else PLAIN
        factors = _scalar(sign), *_block(B), *_block(A)
        cublas.dgemm(_handle(), turn, PLAIN, *sizes, *factors, _scalar(keep), *_block(C))
    return C


def subtract_gram(B: Any, C: Any) -> None:
    """C ← C − Bᵀ B, in the upper triangle."""
    cublas.dsyrk(
        _handle(), LOWER, PLAIN, len(C), len(B), _scalar(-1), *_block(B), _scalar(1), *_block(C)
    )


def whiten(U: Any, B: Any) -> None:
    """B ← U⁻ᵀ B."""
    form = cublas.CUBLAS_SIDE_RIGHT, LOWER, TURNED, cublas.CUBLAS_DIAG_NON_UNIT
    cublas.dtrsm(_handle(), *form, B.shape[1], len(B), _scalar(1), *_block(U), *_block(B))


def cholesky(A: Any) -> bool:
    """A ← U, where Uᵀ U = A. False if A is not positive definite."""
    arguments = device.get_cusolver_handle(), LOWER, len(A), *_block(A)
    work, failed = cupy.empty(cusolver.dpotrf_bufferSize(*arguments)), cupy.zeros(1, np.int32)
    cusolver.dpotrf(*arguments, work.data.ptr, len(work), failed.data.ptr)
    return not failed.item()


def _block(A: Any) -> tuple[int, int]:
    """The address, and the distance between rows."""
    return A.data.ptr, max(A.strides[0] // A.itemsize, A.shape[1])


def _scalar(value: float) -> int:
    return _SCALARS[value].ctypes.data


def _handle() -> int:
    return device.get_cublas_handle()
