"""Metropolis–Hastings moves that split a cluster in two, or merge two into one.

To split, two rows of a cluster are picked, and its other rows are dealt between them, one at a time
in random order, by their predictive densities so far (Dahl 2003). To merge, any two are picked, and
the same dealing gives the chance of the way back. Most merges can be refused without it, so many
more of them are proposed than splits, and the acceptance ratio allows for that.

In many dimensions the first rows dealt say little, and a sampled scale that has grown to suit one
wide cluster resists any split. So a `guided` move deals its first rows by a two-means fit, and may
also rescale the base by the change in pooled variance. The fit sees only the merged cluster, and
the rescaling is undone by the reverse move, so the posterior is still kept exactly.
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.linalg import Array
from gpframe.mixtures.layout import (
    COUNT,
    EXPONENT,
    JOIN,
    MEAN,
    MEANS,
    NUMBERS,
    SHRINK,
    TRIANGLE,
    UNIT,
)
from gpframe.mixtures.loops import inner
from gpframe.mixtures.loops.clusters import (
    blocks,
    count_up,
    distance,
    lay_table,
    log_joint,
    seat,
)
from gpframe.mixtures.loops.hyperparameters import stretch

GUIDE_ROWS, GUIDE_ROWS_PER_COLUMN, GUIDE_ROUNDS = 60, 20, 12
HEAD_START_FROM = 300  # rows; in smaller clusters the Gibbs sweep makes small pieces fast enough


@inner
def split_and_merge(
    X: Array,
    labels: Array,
    tally: Array,
    theta: Array,
    priors: Array,
    known: Array,
    splits: float,
    merges: float,
    guided_share: float,
    rng: Generator,
) -> tuple[Array, int]:
    """Propose about this many `splits` and `merges`. Returns the tally, and how many were made."""
    (n, d), accepted = X.shape, 0
    trial, spare = theta.copy(), blocks(np.intp(1), d)
    current = log_joint(tally, theta, spare)
    for _ in range(int(splits + merges + rng.random())):
        splitting, guided = rng.random() * (splits + merges) < splits, rng.random() < guided_share
        i, j = int(n * rng.random()), int(n * rng.random())
        a, proposed = labels[i], labels
        size = tally[a, NUMBERS, COUNT]
        if size == (1 if splitting else n):
            continue
        while j == i or (splitting and labels[j] != a):
            j = int(n * rng.random())
        b, needed = labels[j], math.log(1 - rng.random())
        if splitting:
            proposed = labels.copy()
            proposed[j] = len(tally)
            needed += _deal(X, proposed, i, j, tally, theta, known, guided, np.nan, rng)
            candidate = count_up(X, proposed)
        elif a == b:
            continue
        else:
            candidate, size = _merged(tally, a, b), size + tally[b, NUMBERS, COUNT]
        split_odds = math.log(splits * (n - 1) / (merges * (size - 1)))  # of picking this pair
        needed += split_odds if splitting else -split_odds
        for index in range(len(priors)):
            trial[index] = theta[index]
        if guided and rng.random() < 0.5:
            needed -= _rescale(trial, theta, priors, tally, candidate)
        reached = log_joint(candidate, trial, spare)
        needed -= reached - current
        if not needed < 0:  # and no chance of the way back exceeds 1
            continue
        if splitting or _deal(X, labels, i, j, tally, trial, known, guided, needed, rng) > needed:
            for row in range(n):
                labels[row] = a if proposed[row] == b else proposed[row]
            for index in range(len(priors)):
                theta[index] = trial[index]
            tally, current, accepted = count_up(X, labels), reached, accepted + 1
    return tally, accepted


@inner
def _rescale(trial: Array, theta: Array, priors: Array, tally: Array, candidate: Array) -> float:
    """Scale each column's entry as its pooled variance changes. Returns the change in log prior."""
    d, change = tally.shape[1] - TRIANGLE, 0.0
    for r in range(d):
        before = after = 1e-12 * priors[MEANS + r, UNIT] ** 2
        for k in range(len(tally)):
            before += tally[k, TRIANGLE + r, r]
        for k in range(len(candidate)):
            after += candidate[k, TRIANGLE + r, r]
        change += stretch(trial, theta, priors, MEANS + d + r, after / before)
    return change


@inner
def _merged(tally: Array, a: int, b: int) -> Array:
    merged, d = tally.copy(), tally.shape[1] - TRIANGLE
    count = tally[a, NUMBERS, COUNT] + tally[b, NUMBERS, COUNT]
    merged[a, NUMBERS, COUNT], merged[b, NUMBERS, COUNT] = count, 0
    for r in range(d):
        shift = (tally[b, MEAN, r] - tally[a, MEAN, r]) * tally[b, NUMBERS, COUNT] / count
        merged[a, MEAN, r] += shift
        for j in range(r + 1):
            between = tally[a, NUMBERS, COUNT] * shift * (tally[b, MEAN, j] - tally[a, MEAN, j])
            merged[a, TRIANGLE + r, j] += tally[b, TRIANGLE + r, j] + between
            merged[b, TRIANGLE + r, j] = 0
    return merged


@inner
def _deal(
    X: Array,
    labels: Array,
    i: int,
    j: int,
    tally: Array,
    theta: Array,
    known: Array,
    guided: bool,
    needed: float,
    rng: Generator,
) -> float:
    """The log chance of dealing the rows of i's and j's clusters as they end up in `labels`.

    With `needed` nan they are dealt at random. Otherwise they stay as they are, and the count stops
    once it falls below `needed`.
    """
    d, a, b = X.shape[1], labels[i], labels[j]
    rows, size = np.empty(len(X) + 1, np.intp), 2
    rows[0], rows[1] = i, j
    for row in range(len(X)):
        rows[size] = row
        size += ((labels[row] == a) | (labels[row] == b)) & (row != i) & (row != j)
    for place in range(2, size):
        other = place + int((size - place) * rng.random())
        rows[place], rows[other] = rows[other], rows[place]
    head = min(size, GUIDE_ROWS + GUIDE_ROWS_PER_COLUMN * d) if guided else 0
    guide = _two_means(X, rows, head, int(2 * d * rng.random()))
    # Dealt fairly, a piece is as likely to have any size, but the posterior favours small ones. So
    # i's side has a head start, which is log-uniform and the same whichever way the move goes.
    start = 0.0 if guided or size < HEAD_START_FROM else (size / 8) ** rng.random() - 1
    table, work, log_chance = lay_table(tally[:1], np.intp(3), theta, known), np.zeros((2, d)), 0.0
    for place in range(size):
        row, second = rows[place], place == 1
        if place >= 2:
            log_odds = guide[place] if place < head else 0.0  # of j's side
            if start:
                log_odds -= math.log(1 + start / table[1, NUMBERS, COUNT])
            for k in range(1, 1 if place < head else 3):
                z = table[k, NUMBERS, SHRINK] * distance(table, k, X, row, work)
                score = table[k, NUMBERS, JOIN] - table[k, NUMBERS, EXPONENT] * math.log(1 + z)
                log_odds += score if k == 2 else -score
            total = 1 + math.exp(-abs(log_odds))
            if math.isnan(needed):
                labels[row] = b if (rng.random() * total < 1) == (log_odds > 0) else a
            second = labels[row] == b
            log_chance -= math.log(total) + (0.0 if second == (log_odds > 0) else abs(log_odds))
            if log_chance < needed:
                break
        if head < size and not (guided and place > 2 * head):  # a clear gap needs no more rows
            seat(table, 1 + second, X, row, 1.0, theta, known, work)
    return log_chance


@inner
def _two_means(X: Array, rows: Array, size: int, column: int) -> Array:
    """Log odds that each of the first rows goes with rows[1], not rows[0].

    They come from hard EM for two Gaussians that share one diagonal covariance. If `column` is one
    of X's, the first guess looks at it alone, which finds a gap that the others' noise would hide.
    """
    d = X.shape[1]
    log_odds, sums = np.zeros(size), np.zeros((4, d))
    for place in range(size):
        for r in range(d):
            u = X[rows[place], r] - X[rows[0], r]
            sums[2, r] += u
            sums[3, r] += u * u
    for turn in range(GUIDE_ROUNDS if size else 0):
        seconds = 0
        for r in range(d):
            sums[0, r] = 0
        for place in range(1, size):
            if place == 1 or log_odds[place] > 0:
                seconds += 1
                for r in range(d):
                    sums[0, r] += X[rows[place], r] - X[rows[0], r]
        intercept = math.log(seconds / (size - seconds)) if turn > GUIDE_ROUNDS // 2 else 0.0
        for r in range(d):
            one = (sums[2, r] - sums[0, r]) / (size - seconds)
            other = sums[0, r] / seconds
            scatter = sums[3, r] - (size - seconds) * one * one - seconds * other * other
            one = one if turn else 0.0  # the two rows themselves are the first means
            sums[1, r] = (other - one) * size / (scatter + 1e-9 * sums[3, r] + 1e-300)
            if turn == 0 and column < d and r != column:
                sums[1, r] = 0
            intercept -= sums[1, r] * (one + other) / 2
        for place in range(2, size):
            value = intercept
            for r in range(d):
                value += sums[1, r] * (X[rows[place], r] - X[rows[0], r])
            log_odds[place] = value
    return log_odds
