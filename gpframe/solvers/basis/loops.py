"""The loops over a sparse design A. Importing this module imports numba.

Row r of A has `value[r]` at the ascending columns `index[r]`, of which the first `leading` lie in
the leading block. A symmetric matrix is held in three parts, for i ≤ j: `band[i, j − i]` within
that block, `cross[place[r, t] + i]` between it and the border, and `border[i, j]` within the
border, whose columns count from len(band).
"""

from functools import partial

import numpy as np

from gpframe.foundation.compiling import compile_once
from gpframe.foundation.linalg import Array

compiled = partial(compile_once, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
unsigned = np.uint64  # numba checks a signed index for being negative, which doubles the time


@compiled
def times(index: Array, value: Array, vectors: Array) -> Array:
    """vectors Aᵀ."""
    out = np.empty((len(vectors), len(index)))
    for k in range(len(vectors)):
        for r in range(len(index)):
            total = 0.0
            for s in range(index.shape[1]):
                total += value[r, s] * vectors[k, index[r, s]]
            out[k, r] = total
    return out


@compiled
def transposed_times(index: Array, value: Array, vectors: Array, out: Array) -> None:
    """out += vectors A."""
    for k in range(len(vectors)):
        for r in range(len(index)):
            weight = vectors[k, r]
            for s in range(index.shape[1]):
                out[k, index[r, s]] += value[r, s] * weight


@compiled
def add_gram(
    index: Array,
    value: Array,
    place: Array,
    weight: Array,
    band: Array,
    cross: Array,
    border: Array,
) -> None:
    """Add Aᵀ diag(weight) A to the three parts."""
    width, first = unsigned(index.shape[1]), unsigned(len(band))
    leading = width - unsigned(place.shape[1])
    for r in range(len(index)):
        for s in range(leading):
            i, left = unsigned(index[r, s]), weight[r] * value[r, s]
            for t in range(s, leading):
                band[i, index[r, t] - i] += left * value[r, t]
            for t in range(leading, width):
                cross[place[r, t - leading] + i] += left * value[r, t]
        for s in range(leading, width):
            i, left = index[r, s] - first, weight[r] * value[r, s]
            for t in range(s, width):
                border[i, index[r, t] - first] += left * value[r, t]


@compiled
def quadratic(
    index: Array, value: Array, place: Array, band: Array, cross: Array, border: Array
) -> Array:
    """The diagonal of A Σ Aᵀ, for the three parts of Σ."""
    width, first = unsigned(index.shape[1]), unsigned(len(band))
    leading, out = width - unsigned(place.shape[1]), np.empty(len(index))
    for r in range(len(index)):
        total = 0.0
        for s in range(leading):
            i = unsigned(index[r, s])
            row = -0.5 * band[i, 0] * value[r, s]
            for t in range(s, leading):
                row += band[i, index[r, t] - i] * value[r, t]
            for t in range(leading, width):
                row += cross[place[r, t - leading] + i] * value[r, t]
            total += row * value[r, s]
        for s in range(leading, width):
            i = index[r, s] - first
            row = -0.5 * border[i, i] * value[r, s]
            for t in range(s, width):
                row += border[i, index[r, t] - first] * value[r, t]
            total += row * value[r, s]
        out[r] = 2 * total
    return out


@compiled
def add_moments(
    index: Array, value: Array, kind: Array, band: Array, vectors: Array, white: Array, out: Array
) -> None:
    """Add each row of A Σ + whiteᵀ vectors, at the row's own columns, to `out` at its kind."""
    width = unsigned(index.shape[1])
    for r in range(len(index)):
        own = out[kind[r]]
        for s in range(width):
            i, left = unsigned(index[r, s]), value[r, s]
            total = -band[i, 0] * left
            for t in range(s, width):
                entry = band[i, index[r, t] - i]
                total += entry * value[r, t]
                own[t] += entry * left
            for k in range(len(vectors)):
                total += white[k, r] * vectors[k, i]
            own[s] += total


@compiled
def invert_blocks(band: Array, size: int) -> tuple[Array, Array]:
    """L⁻¹ and B⁻¹, with L Lᵀ = B, for each of the band's diagonal blocks."""
    count, lower = len(band) // size, np.empty(size)
    roots, inverses = np.zeros((count, size, size)), np.zeros((count, size, size))
    for g in range(count):
        for i in range(size):
            pivot = band[g * size + i, 0]
            for j in range(i):
                entry = 0.0
                for k in range(j + 1):
                    entry += roots[g, j, k] * band[g * size + k, i - k]
                lower[j], pivot = entry, pivot - entry**2
            roots[g, i, i] = scale = 1 / np.sqrt(pivot)
            for j in range(i):
                for k in range(j + 1):
                    roots[g, i, k] -= scale * lower[j] * roots[g, j, k]
            for j in range(i + 1):
                for k in range(i + 1):
                    inverses[g, j, k] += roots[g, i, j] * roots[g, i, k]
    return roots, inverses


# Group g meets the border's columns[starts[g] : starts[g + 1]]. `cross` has a row for each.


@compiled
def eliminate(starts: Array, columns: Array, inverses: Array, cross: Array, border: Array) -> Array:
    """T = B⁻¹ E, for the blocks of B⁻¹ and E = `cross`. It subtracts Eᵀ T from the border."""
    solved, size = np.zeros(cross.shape), cross.shape[1]
    for g in range(len(inverses)):
        for k in range(size):
            for a in range(starts[g], starts[g + 1]):
                for j in range(size):
                    solved[a, k] += inverses[g, k, j] * cross[a, j]
                i, left = columns[a], solved[a, k]
                for b in range(a, starts[g + 1]):
                    border[i, columns[b]] -= left * cross[b, k]
    return solved


@compiled
def substitute(starts: Array, columns: Array, solved: Array, border: Array, blocks: Array) -> Array:
    """−T Σ, for T = `solved` and the symmetric Σ = `border`. It adds T Σ Tᵀ to the blocks."""
    cross, size = np.empty(solved.shape), solved.shape[1]
    for g in range(len(blocks)):
        for k in range(size):
            for a in range(starts[g], starts[g + 1]):
                i, total = columns[a], 0.0
                for b in range(starts[g], starts[g + 1]):
                    total += border[i, columns[b]] * solved[b, k]
                cross[a, k] = -total
                for j in range(size):
                    blocks[g, k, j] += total * solved[a, j]
    return cross
