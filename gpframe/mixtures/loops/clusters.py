"""The algebra of one cluster under the normal-inverse-Wishart base.

A `tally` holds each cluster's count n, mean x̄ and scatter. A `table` holds its posterior:

    κ = κ₀ + n,   ν = ν₀ + n,   m = (κ₀ m₀ + n x̄) / κ,
    S = S₀ + scatter + (κ₀ n / κ) (x̄ − m₀)(x̄ − m₀)ᵀ = L D Lᵀ,

with L below the diagonal of the triangle and 1 / D as the pivots. With q = (x − m)ᵀ S⁻¹ (x − m),
the log of n times the predictive density of a row x is JOIN − EXPONENT log(1 + SHRINK q).

Both also count the rows at each level of the categorical variables, beginning from the prior's
counts. The density above is multiplied by the share of those counts that the row's levels have.
"""

import math

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import COUNT, DOF, MEAN, MEAN_COUNT, MEANS, NUMBERS, PIVOTS, TRIANGLE
from gpframe.mixtures.loops import entry, inlined, inner, leaf

LOG_PI = math.log(math.pi)


@inner
def empties(count: int, tally: Array) -> Array:
    """Copies of the empty cluster."""
    blocks = np.empty((count, tally.shape[1], tally.shape[2]))
    for k in range(count):
        copy_block(blocks, k, tally, np.intp(0))
    return blocks


@leaf
def copy_block(target: Array, k: int, source: Array, c: int) -> None:
    for r in range(source.shape[1]):
        for j in range(source.shape[2]):
            target[k, r, j] = source[c, r, j]


@entry
def count_up(X: Array, labels: Array, empty: Array) -> Array:
    """The tally of a partition, whose labels are renumbered in place by first appearance.

    The empty cluster is taken from the start of `empty`, which may be any tally.
    """
    n, d = len(X), empty.shape[1] - TRIANGLE
    most = 0
    for i in range(n):
        most = max(most, labels[i])
    # Unsigned indices save numba's test for negative ones, which is much of the time here.
    renamed, places, used = np.zeros(most + 1, np.uint32), np.zeros(most + 2, np.uint32), 0
    for i in range(n):
        k = renamed[np.uint32(labels[i])]
        if k == 0:
            used += 1
            renamed[labels[i]] = k = np.uint32(used)
        labels[i] = k
        places[k + 1] += 1
    for c in range(used):
        places[c + 1] += places[c]
    order, tally, columns = np.empty(n, np.uint32), empties(used + 1, empty), np.empty((d, n))
    for i in range(n):
        own = np.uint32(labels[i])
        order[places[own]] = i
        places[own] += 1
    for c in range(1, used + 1):
        _sum_up(tally, c, X, order[places[c - 1] : places[c]], columns)
    return tally


@leaf
def _sum_up(tally: Array, k: int, X: Array, rows: Array, columns: Array) -> None:
    """Tally these rows as cluster k. Copied to `columns`, they are summed as adjacent numbers."""
    tally[k, NUMBERS, COUNT] = count = len(rows)
    for r in range(len(columns)):
        total = 0.0
        for i in range(count):
            columns[r, i] = X[rows[i], r]
            total += columns[r, i]
        tally[k, MEAN, r] = mean = total / count
        for i in range(count):
            columns[r, i] -= mean
        for j in range(r + 1):
            total = 0.0
            for i in range(count):
                total += columns[r, i] * columns[j, i]
            tally[k, TRIANGLE + r, j] = total
    for r in range(len(columns), X.shape[1]):
        for i in range(count):
            tally[k, at.LEVELS, int(X[rows[i], r])] += 1


@leaf
def decompose(block: Array) -> None:
    """Replace the matrix in a block's triangle by L and D, and note its log determinant."""
    d, log_det, pivots = len(block) - TRIANGLE, 0.0, block[PIVOTS]
    for j in range(d):  # the rows from j on hold L D
        row = block[TRIANGLE + j]
        pivot = row[j]
        for p in range(j):
            value = row[p]
            row[p] = value * pivots[p]
            pivot -= value * row[p]
        pivot = max(pivot, 1e-15 * row[j])  # anything less is rounding error
        pivots[j] = 1 / pivot
        log_det += math.log(pivot)
        for r in range(j + 1, d):
            below = block[TRIANGLE + r]
            value = below[j]
            for p in range(j):
                value -= below[p] * row[p]
            below[j] = value
    block[NUMBERS, at.LOG_DET] = log_det


@leaf
def solve(block: Array, vector: Array) -> None:
    """Replace the start of a vector by (L D Lᵀ)⁻¹ times it."""
    d = len(block) - TRIANGLE
    for r in range(d):
        for j in range(r):
            vector[r] -= block[TRIANGLE + r, j] * vector[j]
    for r in range(d - 1, -1, -1):
        vector[r] *= block[PIVOTS, r]
        for j in range(r + 1, d):
            vector[r] -= block[TRIANGLE + j, r] * vector[j]


@leaf
def factor(block: Array, tallied: Array, theta: Array) -> None:
    """Put in a block the Gaussian posterior of one cluster of a tally."""
    d, count = len(block) - TRIANGLE, tallied[NUMBERS, COUNT]
    share, sds = count / (theta[MEAN_COUNT] + count), block[PIVOTS]
    for r in range(d):
        offset, sds[r] = tallied[MEAN, r] - theta[MEANS + r], math.sqrt(theta[MEANS + d + r])
        block[MEAN, r] = theta[MEANS + r] + share * offset
        pulled, correlations = theta[MEAN_COUNT] * share * offset, theta[MEANS + (2 + r) * d :]
        row, scatter = block[TRIANGLE + r], tallied[TRIANGLE + r]
        for j in range(r + 1):
            value = correlations[j] * sds[r] * sds[j] + scatter[j]
            row[j] = value + pulled * (tallied[MEAN, j] - theta[MEANS + j])
    decompose(block)


@leaf
def log_evidence(tally: Array, theta: Array, spare: Array) -> float:
    """The sum over clusters of log(α Γ(n) p(its rows)), each of which is noted in the tally.

    With log Γ(α) − log Γ(α + rows), that is log p(X, partition | theta).
    `spare` is a block to work in.
    """
    d, total, opening = tally.shape[1] - TRIANGLE, 0.0, 0.0
    for c in range(len(tally)):
        count = tally[c, NUMBERS, COUNT]
        factor(spare[0], tally[c], theta)
        normaliser = -0.5 * (theta[DOF] + count) * spare[0, NUMBERS, at.LOG_DET]
        normaliser -= 0.5 * d * (math.log(theta[MEAN_COUNT] + count) + count * LOG_PI)
        for j in range(d):
            normaliser += math.lgamma(0.5 * (theta[DOF] + count - j))
        normaliser -= tally[c, NUMBERS, at.VARIABLES] * math.lgamma(at.PRIOR_ROWS + count)
        for level in range(tally.shape[2]):
            if tally[c, at.LEVELS, level]:
                normaliser += math.lgamma(tally[c, at.LEVELS, level])
        if c == 0:
            opening = math.log(theta[at.CONCENTRATION]) - normaliser
        else:
            tally[c, NUMBERS, at.EVIDENCE] = opening + normaliser + math.lgamma(count)
            total += tally[c, NUMBERS, at.EVIDENCE]
    return total


@inlined
def weigh(table: Array, k: int, theta: Array, known: Array) -> None:
    """Set the numbers that follow from a count. `known` keeps the costly part, by count, or 0."""
    d, count = table.shape[1] - TRIANGLE, int(table[k, NUMBERS, COUNT])
    for size in range(max(count - 1, 0), count + 1):
        if known[size] == 0:
            half, seats = 0.5 * (theta[DOF] + size + 1), size or theta[at.CONCENTRATION]
            known[size] = math.log(seats) + math.lgamma(half) - math.lgamma(half - 0.5 * d)
            known[size] -= 0.5 * d * (LOG_PI + math.log(1 + 1 / (theta[MEAN_COUNT] + size)))
    height, kappa = -0.5 * table[k, NUMBERS, at.LOG_DET], theta[MEAN_COUNT] + count
    table[k, NUMBERS, at.JOIN] = known[count] + height
    table[k, NUMBERS, at.STAY] = known[count - 1] + height if count > 1 else -np.inf
    table[k, NUMBERS, at.SHRINK] = kappa / (kappa + 1)
    table[k, NUMBERS, at.EXPONENT] = 0.5 * (theta[DOF] + count + 1)
    for level in range(table.shape[2]):
        rows, total = table[k, at.LEVELS, level], at.PRIOR_ROWS + count
        if rows == 0:  # past the last level
            break
        table[k, at.LOG_JOINING, level] = math.log(rows / total)
        table[k, at.LOG_STAYING, level] = math.log((rows - 1) / (total - 1)) if rows > 1 else 0.0


@inner
def lay_table(tally: Array, size: int, theta: Array, known: Array) -> Array:
    """A table of `size` places. Those that the tally does not fill are empty clusters."""
    table = np.empty((size, tally.shape[1], tally.shape[2]))
    for k in range(size):
        if k < len(tally):
            copy_block(table, k, tally, k)
            factor(table[k], tally[k], theta)
            weigh(table, k, theta, known)
        else:
            copy_block(table, k, table, np.intp(0))
    return table


@leaf
def seat(
    table: Array, k: int, X: Array, i: int, sign: float, theta: Array, known: Array, work: Array
) -> None:
    """Add row i to cluster k, or with `sign` −1 take it out: a rank-one update of L and D.

    It is method C1 of Gill, Golub, Murray and Saunders (1974), taken by rows.
    """
    d, count = table.shape[1] - TRIANGLE, table[k, NUMBERS, COUNT]
    step = sign / (theta[MEAN_COUNT] + (count + sign))
    weight, growth = (theta[MEAN_COUNT] + count) * step, 1.0
    for r in range(d):
        u = X[i, r] - table[k, MEAN, r]
        table[k, MEAN, r] += step * u
        for j in range(r):
            u -= table[k, TRIANGLE + r, j] * work[0, j]
            table[k, TRIANGLE + r, j] += work[1, j] * u
        before = table[k, PIVOTS, r]
        # No pivot of S is less than that of S₀, whatever rounding says.
        ratio = max(1 + weight * u * u * before, before / table[0, PIVOTS, r])
        weight /= ratio
        table[k, PIVOTS, r] = before / ratio
        work[0, r], work[1, r] = u, weight * u * before
        growth *= ratio
    for r in range(d, X.shape[1]):
        table[k, at.LEVELS, int(X[i, r])] += sign
    table[k, NUMBERS, COUNT] = count + sign
    table[k, NUMBERS, at.LOG_DET] += math.log(growth)
    weigh(table, k, theta, known)
