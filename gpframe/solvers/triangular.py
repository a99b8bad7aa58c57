"""Cholesky's factor, its solves and its inverse, as matrix products that threads can share.

SciPy's BLAS and LAPACK wrappers hold the GIL, and copy a block before they use it. NumPy's `matmul`
does neither, so it does all but the small triangles on the diagonal.

Matrices are float64, held row by row, and changed in place. A square one is zero below its
diagonal. Blocks depend on the sizes alone, so any number of threads gives the same bits.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import in_threads

WHOLE = 512  # rows up to which SciPy's wrappers do all the work, in one thread
BLOCK = 192  # rows or columns in one thread's product
LEAF = 32  # rows of a triangle that a solve inverts
WELL_CONDITIONED = 100.0  # up to which a product with the inverse is as accurate as a solve
SHARE = 1.5e7  # the least flops that repay starting a thread


def cholesky(A: Array) -> bool:
    """A ← U, where Uᵀ U = A. False if A is not positive definite.

    A block of rows at a time, each from all those above it: the left-looking algorithm.
    """
    size = len(A)
    if size <= WHOLE:
        A.T[:], failed = lapack.dpotrf(A.T, lower=1, clean=0, overwrite_a=1)
        return not failed

    def reduce(rows: slice, columns: slice) -> None:
        above = A[: rows.start]
        product = above[:, rows].T @ above[:, columns]
        A[rows, columns] -= np.triu(product) if columns == rows else product

    for rows in _blocks(0, size):
        if rows.start:
            _each(partial(reduce, rows), _blocks(rows.start, size), 2 * BLOCK**2 * rows.start)
        if not cholesky(A[rows, rows]):
            return False
        whiten(A[rows, rows], A[rows, rows.stop :])
    return True


def whiten(U: Array, B: Array) -> None:
    """B ← U⁻ᵀ B."""
    if len(B) != len(U):
        raise ValueError(f"Cannot solve for {len(B)} rows with a factor of {len(U)}.")
    if B.size:
        solve, width = _solver(U), max(256, 2**17 // len(U))
        _each(lambda some: solve(B[:, some]), _blocks(0, B.shape[1], width), len(U) ** 2 * width)


def _solver(U: Array) -> Callable[[Array], None]:
    """The function B ← U⁻ᵀ B, by halves, down to triangles that are inverted once."""
    if len(U) > LEAF:
        half = -(-len(U) // (2 * LEAF)) * LEAF
        first, second = _solver(U[:half, :half]), _solver(U[half:, half:])

        def by_halves(B: Array) -> None:
            first(B[:half])
            B[half:] -= U[:half, half:].T @ B[:half]
            second(B[half:])

        return by_halves
    L = U.T
    inverse = lapack.dtrtri(L, lower=1)[0]
    condition = (abs(L) @ abs(inverse).sum(axis=1)).max()

    def by_inverse(B: Array) -> None:
        solved = inverse @ B
        if condition > WELL_CONDITIONED:  # a step of iterative refinement makes it backward stable
            solved += inverse @ (B - L @ solved)
        B[:] = solved

    return by_inverse


def invert(U: Array) -> None:
    """U ← U⁻¹, a block of columns at a time.

    It solves with each diagonal block, as LAPACK does. A product with that block's inverse would
    lose every digit of an ill-conditioned matrix.
    """
    if len(U) <= WHOLE:
        return _invert_by_halves(U)

    def fill(columns: slice, above: Array, solve: Callable[[Array], None], rows: slice) -> None:
        product = above[rows.start :].T @ U[rows, rows.start : columns.start].T
        solve(product)
        U[rows, columns] = product.T

    for columns in _blocks(0, len(U)):
        corner = U[columns, columns]
        task = partial(fill, columns, -U[: columns.start, columns], _solver(corner))
        _each(task, _blocks(0, columns.start), BLOCK**2 * columns.start)
        _invert_by_halves(corner)


def _invert_by_halves(U: Array) -> None:
    """On a few hundred rows this is faster than LAPACK's own routine."""
    if len(U) <= 2 * LEAF:
        U.T[:] = lapack.dtrtri(U.T, lower=1, overwrite_c=1)[0]
        return
    half = len(U) // 16 * 8  # BLAS works on eight numbers at a time
    first, border, second = U[:half, :half], U[:half, half:], U[half:, half:]
    _invert_by_halves(first)
    border.T[:] = blas.dtrsm(-1.0, second.T, (first @ border).T, lower=1, overwrite_b=1)
    _invert_by_halves(second)


def square(U: Array) -> None:
    """U ← the upper triangle of U Uᵀ, a block of columns at a time."""
    if len(U) <= WHOLE:
        U.T[:] = lapack.dlauum(U.T, lower=1, overwrite_c=1)[0]
        return

    def multiply(columns: slice, before: Array, rows: slice) -> None:
        if rows == columns:
            U[rows, rows] = np.triu(before @ before.T)
        else:
            U[rows, columns] = U[rows, columns.start :] @ before.T

    for columns in _blocks(0, len(U)):
        task = partial(multiply, columns, U[columns, columns.start :].copy())
        _each(task, _blocks(0, columns.stop), 2 * BLOCK**2 * (len(U) - columns.start))


def _blocks(start: int, stop: int, width: int = 0) -> list[slice]:
    width = width or BLOCK
    return [slice(first, min(first + width, stop)) for first in range(start, stop, width)]


def _each(function: Callable[[slice], None], blocks: list[slice], flops_each: float) -> None:
    in_threads(function, blocks, most=int(len(blocks) * flops_each / SHARE))
