"""Array types, and the linear algebra that is not particular to one solver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from gpframe.foundation.parallel import one_thread

Array = NDArray[Any]
Seed = int | np.random.Generator | np.random.SeedSequence | None

EPSILON = float(np.finfo(float).eps)
ROUNDING = 4 * EPSILON  # the least share of a variance that can be told to remain of it
LOG_2PI = float(np.log(2 * np.pi))
_BELOW = np.tri(64, k=-1, dtype=bool)


class NotPositiveDefinite(np.linalg.LinAlgError):
    """A covariance matrix could not be factored, even with jitter."""


def pivoted_root(covariance: Array, scale: float) -> tuple[Array, Array]:
    """R, of shape (n, rank), with R Rᵀ = covariance, and the rows at which R is lower triangular.

    Pivoting stops where what remains is rounding error in numbers of size `scale`, so a singular
    matrix needs no jitter. The matrix is overwritten.

    >>> root, rows = pivoted_root(np.full((3, 3), 4.0), 4.0)
    >>> root.ravel()
    array([2., 2., 2.])
    """
    size = len(covariance)
    tolerance = 4 * np.sqrt(size) * EPSILON * scale
    if size == 0 or covariance.diagonal().max() <= tolerance:
        return np.zeros((size, 0)), np.arange(0)
    with one_thread:
        factor, pivots, rank, _ = lapack.dpstrf(covariance.T, tol=tolerance, lower=1, overwrite_a=1)
    root = np.empty((size, rank))
    root[pivots - 1] = np.tril(factor[:, :rank])
    return root, pivots[:rank] - 1


def normal_draws(covariance: Array, prior: Array, count: int, rng: np.random.Generator) -> Array:
    """(count, n) draws, for a covariance that is what remains of the `prior` variances.

    Each has exactly its variance: the part that rounding error hides is drawn independently. The
    matrix is overwritten.
    """
    units = np.sqrt(np.where(prior > 0, prior, 1.0))
    covariance /= units
    covariance /= units[:, None]
    variance, noise = np.maximum(covariance.diagonal(), 0.0), np.sqrt(len(units)) * ROUNDING
    if variance.max(initial=0) > 1e3 * noise:
        root = pivoted_root(covariance, 1.0)[0]
    else:  # no single entry stands out from the error, but the leading eigenvectors still do
        sizes, vectors = np.linalg.eigh(covariance)
        root = vectors[:, sizes > noise] * np.sqrt(sizes[sizes > noise])
    drawn = np.einsum("ij,ij->i", root, root)
    draws = rng.standard_normal((count, root.shape[1])) @ root.T
    if np.any(np.abs(drawn - variance) > 1e-3 * variance):
        draws *= np.sqrt(np.divide(variance, drawn, out=1 + 0 * drawn, where=drawn > variance))
        draws += np.sqrt(np.maximum(variance - drawn, 0.0)) * rng.standard_normal(draws.shape)
    return draws * units


def mirror(matrix: Array) -> Array:
    """Copy the upper triangle onto the lower, in place, a block of rows at a time."""
    for rows in chunks(len(matrix), len(_BELOW)):
        matrix[rows, : rows.start] = matrix[: rows.start, rows].T
        corner = matrix[rows, rows]
        np.copyto(corner, corner.T, where=_BELOW[: len(corner), : len(corner)])
    return matrix


def chunks(size: int, most: int) -> list[slice]:
    """Slices of nearly equal length, at most `most`, that cover range(size)."""
    count = -(-size // max(most, 1))
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


def read_only(values: Any) -> Array:
    array = np.asarray(values)
    array.flags.writeable = False
    return array
