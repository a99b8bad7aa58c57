"""Symmetric banded matrices, with entry (i, j) at [i, j − i], as LAPACK holds them."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import lapack

from gpframe.foundation.linalg import Array, NotPositiveDefinite

PANEL = 64  # rows that one matrix product takes
FEW = 8  # right-hand sides, up to which LAPACK's solve is faster than products with panels
NO_BORDER = np.zeros((0, 0), dtype="u4"), np.zeros(0), np.zeros((0, 0))


def as_blocks(band: Array, size: int) -> Array:
    """A band that is size + 1 wide, viewed as square blocks whose upper triangles count."""
    count = len(band) // max(size, 1)
    return band.reshape(count, size * (size + 1))[:, : size * size].reshape(count, size, size)


def singular() -> NotPositiveDefinite:
    return NotPositiveDefinite(
        "Basis() cannot factor the precision of its coefficients. If the noise is 0, or nearly so, "
        "use solver=Dense()."
    )


class BandCholesky:
    """Uᵀ U = B, in place."""

    def __init__(self, band: Array) -> None:
        factor, failed = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
        self.band = factor.T
        if failed or not np.isfinite(self.band[:, 0]).all():
            raise singular()
        self.log_det = 2 * float(np.log(self.band[:, 0]).sum())

    def whiten(self, B: Array) -> Array:
        """U⁻ᵀ B."""
        if B.shape[1] <= FEW:
            return lapack.dtbtrs(self.band.T, B, uplo="L")[0] if B.size else B
        B = np.array(B, order="C")
        for rows, later, inverse, right in self._panels(1):
            B[rows] = inverse.T @ B[rows]
            B[later] -= right.T @ B[rows]
        return B

    def colour(self, B: Array) -> Array:
        """U⁻¹ B."""
        if B.shape[1] <= FEW:
            return lapack.dtbtrs(self.band.T, B, uplo="L", trans="T")[0] if B.size else B
        B = np.array(B, order="C")
        for rows, later, inverse, right in self._panels(-1):
            B[rows] = inverse @ (B[rows] - right @ B[later])
        return B

    def inverse(self, left: Array, right: Array) -> Array:
        """The band of B⁻¹ + left rightᵀ, by Takahashi's recursion from the last row up."""
        band, reach = np.empty_like(self.band), self.band.shape[1] - 1
        known = np.zeros((0, 0))  # B⁻¹, on the rows that follow the panel
        for rows, later, inverse, beside in self._panels(-1):
            size, count = len(inverse), beside.shape[1]
            solved, panel = inverse @ beside, np.zeros((size, size + reach))
            across = panel[:, size : size + count] = -solved @ known
            corner = inverse @ inverse.T - across @ solved.T
            panel[:, :size] = (corner + corner.T) / 2
            kept = min(size + count, reach)
            top, rest = min(size, kept), max(kept - size, 0)
            known, before = np.empty((kept, kept)), known
            known[:top], known[top:, top:] = panel[:top, :kept], before[:rest, :rest]
            known[top:, :top] = panel[:top, top:kept].T
            if left.size:
                panel[:, : size + count] += left[rows] @ right[rows.start : later.stop].T
            band[rows] = _skewed(panel, reach)
        return band

    def _panels(self, direction: int) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Some rows, the later ones that they reach, U⁻¹ within the first and U between them."""
        size, reach = len(self.band), self.band.shape[1] - 1
        for start in range(0, size, PANEL)[::direction]:
            rows = slice(start, min(start + PANEL, size))
            later, count = slice(rows.stop, min(rows.stop + reach, size)), rows.stop - start
            panel = np.zeros((count, count + reach))
            _skewed(panel, reach)[:] = self.band[rows]
            inverse = lapack.dtrtri(panel[:, :count].T, lower=1)[0].T
            yield rows, later, inverse, panel[:, count : later.stop - start]


def _skewed(panel: Array, reach: int) -> Array:
    """A view of some rows of a matrix, from the diagonal on, as rows of a band."""
    down, across = panel.strides
    return as_strided(panel, (len(panel), reach + 1), (down + across, across))
