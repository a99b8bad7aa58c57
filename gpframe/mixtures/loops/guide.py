"""Guided splits and merges.

In many dimensions the first rows dealt say little, and a sampled scale that has grown to suit one
wide cluster resists any split. So a guided move deals its rows by a two-means fit to the merged
cluster. It may also rescale the base as the clusters' pooled scatter changes, which the reverse
move undoes. Both go by the columns' variances alone, or if `correlated` by their covariances.
"""

import math

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import COUNT, LKJ, MEAN, MEANS, NUMBERS, TRIANGLE
from gpframe.mixtures.loops import inner, leaf
from gpframe.mixtures.loops.clusters import decompose, solve
from gpframe.mixtures.loops.scale import adopt, log_det_correlation, stretch

GUIDE_ROUNDS = 12
Guide = tuple[bool, bool, Array]  # whether a move is guided, whether correlated, and `pool`'s block


@leaf
def pool(pooled: Array, tally: Array, a: int, b: int, correlated: bool) -> None:
    """Sum the clusters' scatters, with a and b as one. The diagonal goes in the mean's place."""
    d, first, second = len(pooled) - TRIANGLE, tally[a, NUMBERS, COUNT], tally[b, NUMBERS, COUNT]
    for r in range(d):
        shift = (tally[b, MEAN, r] - tally[a, MEAN, r]) * first * second / (first + second)
        for j in range(0 if correlated else r, r + 1):
            total = shift * (tally[b, MEAN, j] - tally[a, MEAN, j])
            for k in range(len(tally)):
                total += tally[k, TRIANGLE + r, j]
            pooled[TRIANGLE + r, j] = total
        # With fewer rows than columns, the sum itself is singular.
        pooled[MEAN, r] = pooled[TRIANGLE + r, r] = pooled[TRIANGLE + r, r] * (1 + 1e-9) + 1e-300
    pooled[NUMBERS, COUNT] = 0
    for k in range(len(tally)):
        pooled[NUMBERS, COUNT] += tally[k, NUMBERS, COUNT]
    if correlated:
        decompose(pooled)


@leaf
def rescale(
    trial: Array,
    theta: Array,
    priors: Array,
    one: Array,
    other: Array,
    guide: Guide,
    splitting: bool,
    spare: Array,
) -> float:
    """Change the scale S as the pooled scatter does. Returns log(prior ratio × Jacobian).

    Telling `one` cluster from the `other` takes g gᵀ from that scatter T. With v = T⁻¹g and
    q = gᵀv, S becomes A S Aᵀ, where A = I + h g vᵀ has the determinant 1 + h q = √(1 − q).
    """
    d, (_, correlated, pooled), power = len(one) - TRIANGLE, guide, 1.0 if splitting else -1.0
    size = 1 / math.sqrt(1 / one[NUMBERS, COUNT] + 1 / other[NUMBERS, COUNT])
    g, v, Sv, S = spare[0, MEAN], spare[1, MEAN], spare[1, at.PIVOTS], spare[1, TRIANGLE:]
    change = q = vSv = 0.0
    for r in range(d):
        g[r] = v[r] = size * (other[MEAN, r] - one[MEAN, r])
        if not correlated:
            ratio = (1 - g[r] ** 2 / pooled[MEAN, r]) ** power
            change += stretch(trial, theta, priors, MEANS + d + r, ratio)
    if not correlated:
        return change
    solve(pooled, v)
    for r in range(d):
        Sv[r] = 0.0
        for j in range(d):
            sds = math.sqrt(theta[MEANS + d + r]) * math.sqrt(theta[MEANS + d + j])
            S[r, j] = sds * theta[MEANS + (2 + max(r, j)) * d + min(r, j)]
            Sv[r] += S[r, j] * v[j]
        q, vSv = q + g[r] * v[r], vSv + v[r] * Sv[r]
    h = ((1 - q) ** (power / 2) - 1) / q
    for r in range(d):
        for j in range(r + 1):
            S[r, j] += h * (g[r] * Sv[j] + Sv[r] * g[j] + h * vSv * g[r] * g[j])
    change = adopt(trial, theta, priors, spare[1])
    growth = log_det_correlation(trial, spare) - log_det_correlation(theta, spare)
    return change + (theta[LKJ] + 0.5 * (d - 1)) * growth


@inner
def two_means(X: Array, correlated: bool, pooled: Array) -> Array:
    """Log odds that each row goes with the second, not the first, by the Gaussian columns.

    They come from hard EM for two Gaussians that share one covariance. It is diagonal, or after the
    first turn of a `correlated` move it is pooled over all clusters.
    """
    size, d = len(X), len(pooled) - TRIANGLE
    log_odds, second, columns = np.zeros(size), np.zeros(size), np.zeros((d, size))
    means = np.zeros((4, d))
    centre, gap, slopes, precision = means[0], means[1], means[2], means[3]
    for i in range(size):
        for r in range(d):
            columns[r, i] = X[i, r] - X[0, r]
    for turn in range(GUIDE_ROUNDS if size else 0):
        count = 0.0
        for i in range(size):
            second[i] = i == 1 or (i > 1 and log_odds[i] > 0)
            count += second[i]
        prior = math.log(count / (size - count)) if turn > GUIDE_ROUNDS // 2 else 0.0
        for i in range(size):
            log_odds[i] = prior
        for r in range(d):
            one = other = squares = 0.0
            for i in range(size):
                one += columns[r, i] * (1 - second[i])
                other += columns[r, i] * second[i]
                squares += columns[r, i] ** 2
            one, other = one / (size - count), other / count
            scatter = squares - (size - count) * one * one - count * other * other
            one = one if turn else 0.0  # the two rows themselves are the first means
            centre[r], gap[r], slopes[r] = (one + other) / 2, other - one, other - one
            precision[r] = size / (scatter + 1e-9 * squares + 1e-300)
        whole, left = correlated and turn > 0, 1.0
        if whole:  # Sherman and Morrison's formula takes the gap out of the scatter
            solve(pooled, slopes)
            for r in range(d):
                left -= gap[r] * slopes[r] * count * (size - count) / size
        for r in range(d):
            slope = slopes[r] * (
                pooled[NUMBERS, COUNT] / max(left, 1e-9) if whole else precision[r]
            )
            for i in range(size):
                log_odds[i] += slope * (columns[r, i] - centre[r])
    return log_odds
