"""A process over each gap: its transition A and its disturbance Q. Importing this imports numba.

With F the drift and D the diffusion, A = exp(F t) and Q = ∫ A D Aᵀ dt. Both come from their Taylor
series over a short step, which is then doubled: A ← A², and Q ← Q + A Q Aᵀ. It is E = A − I that
is carried, and Q is never a difference, so both are accurate for any gap and any damping.

Gaps are taken a tile at a time. They are the last axis of each matrix, and so fill vector lanes.
"""

from typing import Any

import numba
import numpy as np
from numba.np.unsafe import ndarray

from gpframe.foundation.linalg import Array
from gpframe.solvers.state_space.steps import SUMMING, compiled

TERMS, TILE = 16, 128  # so many terms are exact to rounding where the norm of F t is under ½
FORGOTTEN = 1e-17  # an entry of A that is as good as 0

helper = numba.njit(**SUMMING)
to_fixed_tuple: Any = ndarray.to_fixed_tuple


def room(size: int, reach: float) -> tuple[Array, Array, Array, Array]:
    """Work space for a process of this size, where no |F| t exceeds `reach`."""
    levels = 3 + max(0, int(np.frexp(2 * size * reach)[1]))
    return (
        np.empty((2, TERMS, 2, size, size, 1)),  # the series of E and Q, and their gradients
        np.empty((levels, 3, size, size, TILE)),  # E, Q and A, before each doubling
        np.empty((4, size, size, TILE)),
        np.empty((3, TILE)),  # the short steps, the doublings that each needs, and their powers
    )


@helper
def add_product(out: Array, X: Array, Y: Array, scale: float, flips: int) -> None:
    """out += scale X Y in each lane. `flips` is 1 to transpose X, and 2 to transpose Y."""
    for i in range(len(out)):
        for j in range(len(out)):
            for k in range(len(out)):
                x, y = X[k, i] if flips == 1 else X[i, k], Y[j, k] if flips == 2 else Y[k, j]
                for lane in range(len(x)):
                    out[i, j, lane] += scale * x[lane] * y[lane]


@helper
def assign(out: Array, X: Array) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            for lane in range(out.shape[2]):
                out[i, j, lane] = X[i, j, lane]


@helper
def clear(out: Array) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            for lane in range(out.shape[2]):
                out[i, j, lane] = 0.0


@helper
def expand(drift: Array, diffusion: Array, series: Array) -> float:
    """The coefficients of x, x², … in E and in Q, where x = rate · t. Returns that rate."""
    rate, size = 1e-150, len(drift)
    for i in range(size):
        norm = 0.0
        for j in range(size):
            norm += abs(drift[i, j]) + abs(drift[j, i])
        rate = max(rate, norm)
    for i in range(size):
        for j in range(size):
            series[0, 0, i, j, 0] = drift[i, j] / rate
            series[0, 1, i, j, 0] = diffusion[i, j] / rate
    for k in range(1, TERMS):
        for part in range(2):
            clear(series[k, part])
            add_product(series[k, part], series[0, 0], series[k - 1, part], 1 / (k + 1), 0)
        add_product(series[k, 1], series[k - 1, 1], series[0, 0], 1 / (k + 1), 2)
    return rate


@helper
def shorten(rate: float, gaps: Array, longest: float, lanes: Array) -> int:
    """Each gap as a step below 1 and a count of doublings, read off its bits. Returns their sum."""
    total = 0
    for lane in range(len(gaps)):
        bits = np.float64(min(rate * gaps[lane], longest)).view(np.int64)
        exponent = max(int(bits >> 52) - 1022, 0)
        lanes[0, lane] = np.int64(bits - (exponent << 52)).view(np.float64)
        lanes[1, lane] = exponent
        total += exponent
    for lane in range(len(gaps), TILE):
        lanes[0, lane] = lanes[1, lane] = 0.0
    return total


@helper
def sum_series(series: Array, steps: Array, out: Array) -> None:
    """E and Q over one tile's short steps."""
    for part in range(2):
        for i in range(out.shape[1]):
            for j in range(out.shape[1]):
                if part and j < i:
                    for lane in range(len(steps)):
                        out[part, i, j, lane] = out[part, j, i, lane]
                    continue
                terms = to_fixed_tuple(series[:, part, i, j, 0], TERMS)  # in registers
                for lane in range(len(steps)):
                    x, even, odd = steps[lane], terms[-2], terms[-1]
                    for k in range(TERMS - 4, -1, -2):
                        even, odd = even * (x * x) + terms[k], odd * (x * x) + terms[k + 1]
                    out[part, i, j, lane] = x * (even + x * odd)


@helper
def double(levels: Array, doublings: Array, AQ: Array) -> int:
    """From the first level to the one that is returned. A is 0 in lanes that are finished."""
    size = len(AQ)
    for level in range(len(levels) - 1):
        E, Q, A, moving = levels[level, 0], levels[level, 1], levels[level, 2], 0
        for i in range(size):
            for j in range(size):
                for lane in range(A.shape[2]):
                    entry = E[i, j, lane] + (i == j)
                    A[i, j, lane] = entry = entry if doublings[lane] > level else 0.0
                    moving += abs(entry) > FORGOTTEN
        if not moving:
            break
        assign(levels[level + 1, 0], E)
        add_product(levels[level + 1, 0], A, E, 1.0, 0)
        clear(AQ)
        add_product(AQ, A, Q, 1.0, 0)
        assign(levels[level + 1, 1], Q)
        add_product(levels[level + 1, 1], AQ, A, 1.0, 2)
    return level


@compiled
def discretise(
    drift: Array, diffusion: Array, gaps: Array, longest: float, first: int, work: Any, out: Any
) -> None:
    """Write a stack's blocks of each row's A and Q, from the state `first`. They are banded.

    Entry [k, i, row] of Q is that row's [i, i + k]. A has its lower diagonals before those.
    A step is cut off at `longest` short ones.
    """
    (A, Q), (series, levels, spare, lanes), size = out, work, drift.shape[1]
    below = len(A) - len(Q)
    for block in range(len(drift)):
        rate, place = expand(drift[block], diffusion[block], series[0]), first + block * size
        for start in range(0, len(gaps), TILE):
            tile = gaps[start : start + TILE]
            any_long = shorten(rate, tile, longest, lanes)
            sum_series(series[0], lanes[0], levels[0])
            found = levels[double(levels, lanes[1], spare[0]) if any_long else 0]
            for i in range(size):
                for j in range(max(i - below, 0), size):
                    band = A[below + j - i, place + i, start:]
                    for lane in range(len(tile)):
                        band[lane] = found[0, i, j, lane] + (i == j)
                    if j >= i:
                        band = Q[j - i, place + i, start:]
                        for lane in range(len(tile)):
                            band[lane] = found[1, i, j, lane]


@compiled
def pull_back(
    drift: Array,
    diffusion: Array,
    gaps: Array,
    longest: float,
    first: int,
    work: Any,
    slopes: Any,
    out: Array,
) -> None:
    """`discretise` in reverse: from the gradients in A and Q, add those in F and D to `out`."""
    (in_A, in_Q), (both, levels, spare, lanes), size = slopes, work, drift.shape[1]
    series, totals, below = both[0], both[1], len(in_A) - len(in_Q)
    G, H, old, HA = spare[0], spare[1], spare[2], spare[3]  # G and H are the gradients in E and Q
    for block in range(len(drift)):
        rate, place = expand(drift[block], diffusion[block], series), first + block * size
        for k in range(2 * TERMS):
            clear(totals[k // 2, k % 2])
        for start in range(0, len(gaps), TILE):
            tile = gaps[start : start + TILE]
            top = 0
            if shorten(rate, tile, longest, lanes):
                sum_series(series, lanes[0], levels[0])
                top = double(levels, lanes[1], HA)
            clear(G)
            clear(H)
            for i in range(size):
                for j in range(size):
                    band = in_Q[abs(j - i), place + min(i, j), start:]
                    for lane in range(len(tile)):
                        H[i, j, lane] = band[lane]
                    if j >= i - below:
                        band = in_A[below + j - i, place + i, start:]
                        for lane in range(len(tile)):
                            G[i, j, lane] = band[lane]
            for level in range(top - 1, -1, -1):
                Q, A = levels[level, 1], levels[level, 2]
                assign(old, G)
                for i in range(size):
                    for j in range(size):
                        for lane in range(G.shape[2]):
                            G[i, j, lane] *= lanes[1, lane] <= level
                clear(HA)
                add_product(HA, H, A, 1.0, 0)
                add_product(G, A, old, 1.0, 1)
                add_product(G, old, A, 1.0, 2)
                add_product(G, HA, Q, 2.0, 0)
                add_product(H, A, HA, 1.0, 1)
            _add_moments(spare, lanes[0], lanes[2], totals)
        for k in range(TERMS - 1, 0, -1):
            for part in range(2):
                share = (part + 1) / (k + 1)
                add_product(totals[0, 0], totals[k, part], series[k - 1, part], share, 2)
                add_product(totals[k - 1, part], series[0, 0], totals[k, part], 1 / (k + 1), 1)
            add_product(totals[k - 1, 1], totals[k, 1], series[0, 0], 1 / (k + 1), 0)
        for part in range(2):
            for i in range(size):
                for j in range(size):
                    out[part, block, i, j] += totals[0, part, i, j, 0] / rate


@helper
def _add_moments(slopes: Array, steps: Array, powers: Array, totals: Array) -> None:
    """The gradient in the coefficient of xᵏ gains Σ xᵏ slopes, over the lanes."""
    for k in range(TERMS):
        for lane in range(len(steps)):
            powers[lane] = powers[lane] * steps[lane] if k else steps[lane]
        for part in range(2):
            for i in range(slopes.shape[1]):
                for j in range(slopes.shape[1]):
                    total = 0.0
                    for lane in range(len(steps)):
                        total += slopes[part, i, j, lane] * powers[lane]
                    totals[k, part, i, j, 0] += total
