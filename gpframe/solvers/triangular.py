"""Cholesky's factor and its inverse, by halves, with the products shared among threads.

Matrices are float64, held column by column, and changed in place. Only the lower triangle of a
square one is read or written. With L = [[A, 0], [C, B]], each operation is the same one on A and
on B, with matrix products between. Call them inside `one_thread`.
"""

import ctypes
import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, lapack

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import in_threads, thread_count

WHOLE = 512  # rows that LAPACK factors or squares in one call
WHOLE_SOLVE = 128  # that it solves with; it inverts half as many
SHARE = 1.5e7  # the least flops that repay waking a thread


def cholesky(L: Array) -> bool:
    """From a matrix to the L whose L Lᵀ it is. False if it is not positive definite."""
    if len(L) <= WHOLE:
        L[:], failed = lapack.dpotrf(L, lower=1, clean=0, overwrite_a=1)
        return not failed
    A, C, B = _halves(L)
    if not cholesky(A):
        return False
    whiten(A, C)
    add_gram(B, -1.0, C)
    return cholesky(B)


def whiten(L: Array, M: Array) -> None:
    """M ← M L⁻ᵀ."""
    if M.shape[1] != len(L):
        raise ValueError(f"Cannot solve for {M.shape[1]} rows with a factor of {len(L)}.")
    _in_shares(lambda rows: _whiten(L, M[rows]), len(M), len(L) ** 2)


def _whiten(L: Array, M: Array) -> None:
    if len(L) <= WHOLE_SOLVE or len(M) <= 32:
        return _blas("dtrsm", "RLTN", *M.shape, 1.0, L, M)
    A, C, B = _halves(L)
    first, second = M[:, : len(A)], M[:, len(A) :]
    _whiten(A, first)
    _blas("dgemm", "NT", *second.shape, len(A), -1.0, first, C, 1.0, second)
    _whiten(B, second)


def invert(L: Array) -> None:
    """L ← L⁻¹."""
    if len(L) <= WHOLE_SOLVE // 2:
        L[:] = lapack.dtrtri(L, lower=1, overwrite_c=1)[0]
        return
    A, C, B = _halves(L)
    invert(A)
    invert(B)
    _multiply("RLNN", 1.0, A, C)
    _multiply("LLNN", -1.0, B, C)


def square(L: Array) -> None:
    """L ← Lᵀ L."""
    if len(L) <= WHOLE:
        L[:] = lapack.dlauum(L, lower=1, overwrite_c=1)[0]
        return
    A, C, B = _halves(L)
    square(A)
    add_gram(A, 1.0, C.T, turned=True)
    _multiply("LLTN", 1.0, B, C)
    square(B)


def add_gram(S: Array, sign: float, M: Array, turned: bool = False) -> None:
    """S ← S + sign M Mᵀ. If `turned`, M is held row by row."""
    size, depth = len(S), M.shape[1]
    own, other = ("T", "N") if turned else ("N", "T")
    if len(M) != size:
        raise ValueError(f"Cannot add the products of {len(M)} rows to a matrix of {size}.")

    def add_band(share: slice) -> None:
        first, last = math.isqrt(size * share.start), math.isqrt(size * share.stop)  # equal areas
        rows, above = (part.T if turned else part for part in (M[first:last], M[:first]))
        band = S[first:last]
        _blas("dsyrk", "L" + own, len(band), depth, sign, rows, 1.0, band[:, first:last])
        _blas("dgemm", own + other, len(band), first, depth, sign, rows, above, 1.0, band)

    _in_shares(add_band, size, M.size)


def _multiply(options: str, sign: float, L: Array, M: Array) -> None:
    """BLAS's trmm: M ← sign M L if the options begin with R, or else sign L M or sign Lᵀ M."""

    def multiply(share: slice) -> None:
        block = M[share] if options[0] == "R" else M[:, share]
        _blas("dtrmm", options, *block.shape, sign, L, block)

    _in_shares(multiply, M.size // len(L), len(L) ** 2)


def _halves(L: Array) -> tuple[Array, Array, Array]:
    half = len(L) // 16 * 8  # BLAS works on eight numbers at a time
    return L[:half, :half], L[half:, :half], L[half:, half:]


def _in_shares(function: Callable[[slice], None], size: int, flops_each: float) -> None:
    """Call it on slices that cover range(size), one for each thread that the work repays."""
    repaid = int(size * flops_each / SHARE)
    if repaid > 1:
        count = min(repaid, thread_count())
        in_threads(function, chunks(size, math.ceil(size / count)), count)  # they work in place
    else:
        function(slice(0, size))


def _blas(name: str, options: str, *arguments: int | float | Array) -> None:
    """SciPy's Python wrappers would copy each block, and hold the GIL. Its Cython ones do not."""
    pointers: list[Any] = []
    for value in arguments:
        if not isinstance(value, np.ndarray):
            pointers.append(_pointer(value))
        elif value.dtype == float and (value.strides[0] == 8 or len(value) <= 1 or not value.size):
            between_columns = max(value.strides[1] // 8, len(value), 1)
            pointers += [ctypes.c_void_p(value.ctypes.data), _pointer(between_columns)]
        else:
            raise ValueError("BLAS needs float64 matrices that are held column by column.")
    _routine(name, options)(*pointers)


@lru_cache(maxsize=1024, typed=True)
def _pointer(number: float) -> Any:
    """An integer has 64 bits, which on a little-endian processor suits a BLAS of either width."""
    kind = ctypes.c_double if isinstance(number, float) else ctypes.c_int64
    return ctypes.byref(kind(number))


@cache
def _routine(name: str, options: str) -> Callable[..., None]:
    capsule, api, pointer = cython_blas.__pyx_capi__[name], ctypes.pythonapi, ctypes.c_void_p
    label = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(("PyCapsule_GetName", api))
    address = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)(("PyCapsule_GetPointer", api))
    function = ctypes.CFUNCTYPE(None)(address(capsule, label(capsule)))
    return partial(function, *[letter.encode() for letter in options])
