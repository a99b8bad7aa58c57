"""Metropolis–Hastings moves that split a cluster in two, or merge two into one.

To split, two rows of a cluster are picked, and its other rows are dealt between them, one at a time
in random order, by their predictive densities so far (Dahl 2003). To merge, any two are picked, and
the same dealing gives the chance of the way back. Most merges can be refused without it, so many
more of them are proposed than splits, and the acceptance ratio allows for that.

Any rule for dealing keeps the posterior, provided that both directions use it. In many dimensions
the first rows dealt say little, and a sampled scale that has grown to suit one wide cluster resists
any split. So a `guided` move deals its first rows by a two-means fit to the merged cluster, and may
also rescale the base by the change in pooled variance, which the reverse move undoes.
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import COUNT, EVIDENCE, MEAN, MEANS, NUMBERS, TRIANGLE
from gpframe.mixtures.loops import inlined, inner, leaf
from gpframe.mixtures.loops.clusters import blocks, count_up, lay_table, log_evidence, seat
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
    spare = blocks(np.intp(1), d)
    current = log_evidence(tally, theta, spare)
    for _ in range(int(splits + merges + rng.random())):
        splitting, guided = rng.random() * (splits + merges) < splits, rng.random() < guided_share
        i, j = int(n * rng.random()), int(n * rng.random())
        size = tally[labels[i], NUMBERS, COUNT]
        if size == (1 if splitting else n):
            continue
        while j == i or (splitting and labels[j] != labels[i]):
            j = int(n * rng.random())
        a, b, needed = labels[i], labels[j], math.log(1 - rng.random())
        if splitting:
            rows, part, sides = _shuffled(X, labels, i, j, rng)
            needed += _deal(part, sides, theta, known, guided, np.nan, rng)
            needed += math.log(splits * (n - 1) / (merges * (size - 1)))  # of picking this pair
            candidate = count_up(part, sides)
        elif a == b:
            continue
        else:
            candidate = _merged(tally, a, b)
            needed -= math.log(splits * (n - 1) / (merges * (candidate[1, NUMBERS, COUNT] - 1)))
        trial, old = theta, tally
        if guided and rng.random() < 0.5:
            trial, old = theta.copy(), tally.copy()
            needed -= _rescale(trial, theta, priors, tally, a, b, candidate)
            needed -= log_evidence(old, trial, spare) - current
        needed += old[a, NUMBERS, EVIDENCE] + (0.0 if splitting else old[b, NUMBERS, EVIDENCE])
        needed -= log_evidence(candidate, trial, spare)
        if not needed < 0:  # and no chance of the way back exceeds 1
            continue
        if not splitting:
            rows, part, sides = _shuffled(X, labels, i, j, rng)
            if not _deal(part, sides, trial, known, guided, needed, rng) > needed:
                continue
        for place in range(len(rows)):
            labels[rows[place]] = len(tally) if splitting and sides[place] == 2 else a
        for index in range(len(priors)):
            theta[index] = trial[index]
        tally, accepted = count_up(X, labels), accepted + 1
        current = log_evidence(tally, theta, spare)
    return tally, accepted


@leaf
def _rescale(
    trial: Array, theta: Array, priors: Array, tally: Array, a: int, b: int, candidate: Array
) -> float:
    """Scale each column's entry as its pooled variance changes. Returns the change in log prior."""
    d, change = tally.shape[1] - TRIANGLE, 0.0
    for r in range(d):
        before = after = 1e-12 * priors[MEANS + r, at.UNIT] ** 2
        for k in range(len(tally)):
            before += tally[k, TRIANGLE + r, r]
            if k != a and k != b:
                after += tally[k, TRIANGLE + r, r]
        for k in range(len(candidate)):
            after += candidate[k, TRIANGLE + r, r]
        change += stretch(trial, theta, priors, MEANS + d + r, after / before)
    return change


@inner
def _merged(tally: Array, a: int, b: int) -> Array:
    """The tally of the rows of clusters a and b, as one."""
    d = tally.shape[1] - TRIANGLE
    merged = blocks(np.intp(2), d)
    merged[1, NUMBERS, COUNT] = count = tally[a, NUMBERS, COUNT] + tally[b, NUMBERS, COUNT]
    for r in range(d):
        shift = (tally[b, MEAN, r] - tally[a, MEAN, r]) * tally[b, NUMBERS, COUNT] / count
        merged[1, MEAN, r] = tally[a, MEAN, r] + shift
        for j in range(r + 1):
            within = tally[a, TRIANGLE + r, j] + tally[b, TRIANGLE + r, j]
            between = tally[a, NUMBERS, COUNT] * shift * (tally[b, MEAN, j] - tally[a, MEAN, j])
            merged[1, TRIANGLE + r, j] = within + between
    return merged


@inner
def _shuffled(
    X: Array, labels: Array, i: int, j: int, rng: Generator
) -> tuple[Array, Array, Array]:
    """i, j and the rest of their clusters in random order; those rows; and their sides, 1 or 2."""
    a, b, size = labels[i], labels[j], 2
    rows = np.empty(len(X) + 1, np.int32)
    rows[0], rows[1] = i, j
    for row in range(len(X)):
        rows[size] = row
        size += ((labels[row] == a) | (labels[row] == b)) & (row != i) & (row != j)
    part, sides = np.zeros((size, X.shape[1])), np.empty(size, np.int32)
    for place in range(size):
        other = place + int((size - place) * rng.random()) if place >= 2 else place
        row, rows[other] = rows[other], rows[place]
        rows[place], sides[place] = row, 2 if place == 1 or labels[row] != a else 1
        for r in range(X.shape[1]):
            part[place, r] = X[row, r]
    return rows[:size], part, sides


@inner
def _deal(
    X: Array, sides: Array, theta: Array, known: Array, guided: bool, needed: float, rng: Generator
) -> float:
    """The log chance that rows, after the first two, are dealt to these `sides`.

    With `needed` nan they are dealt at random. Otherwise they stay as they are, and the count stops
    once it falls below `needed`.
    """
    (size, d), chance, log_chance = X.shape, 1.0, 0.0
    enough = min(size, GUIDE_ROWS + GUIDE_ROWS_PER_COLUMN * d)
    guide = _two_means(X[: enough if guided else 0], int(2 * d * rng.random()))
    table, work = lay_table(blocks(np.intp(1), d), np.intp(3), theta, known), np.zeros((2, d))
    # Dealt fairly, a piece is as likely to have any size, but the posterior favours small ones. So
    # side 1 has a head start, which is log-uniform and the same whichever way the move goes.
    dealt = np.zeros(3)
    if size >= HEAD_START_FROM and not guided:
        dealt[1] = (size / 8) ** rng.random() - 1
    for place in range(size):
        if place >= 2:
            if place < len(guide):
                log_odds, odds = guide[place], 1.0
            else:
                log_odds = _score(table, 2, X, place, work) - _score(table, 1, X, place, work)
                odds = dealt[2] * table[1, NUMBERS, COUNT] / (dealt[1] * table[2, NUMBERS, COUNT])
            odds *= math.exp(max(-500.0, min(log_odds, 500.0)))  # of side 2
            if math.isnan(needed):
                sides[place] = 2 if rng.random() * (1 + odds) < odds else 1
            chance *= (odds if sides[place] == 2 else 1.0) / (1 + odds)
            if chance < 1e-9:
                chance, log_chance = 1.0, log_chance + math.log(chance)
                if log_chance < needed:
                    break
        side = np.intp(sides[place])
        dealt[side] += 1
        # Once a side has enough rows to show its shape, it learns from only a few of the others.
        if len(guide) < size and (table[side, NUMBERS, COUNT] < enough or place % 8 == 0):
            seat(table, side, X, place, 1.0, theta, known, work)
    return log_chance + math.log(chance)


@inlined
def _score(table: Array, k: int, X: Array, i: int, work: Array) -> float:
    """The log of cluster k's count times its predictive density at row i."""
    q = 0.0
    for r in range(X.shape[1]):
        u = X[i, r] - table[k, MEAN, r]
        for j in range(r):
            u -= table[k, TRIANGLE + r, j] * work[0, j]
        work[0, r] = u
        q += u * u * table[k, at.PIVOTS, r]
    fall = math.log(1 + table[k, NUMBERS, at.SHRINK] * q)
    return table[k, NUMBERS, at.JOIN] - table[k, NUMBERS, at.EXPONENT] * fall


@inner
def _two_means(X: Array, column: int) -> Array:
    """Log odds that each row goes with the second, not the first.

    They come from hard EM for two Gaussians that share one diagonal covariance. If `column` is one
    of X's, the first guess looks at it alone, which finds a gap that the others' noise would hide.
    """
    size, d = X.shape
    log_odds, second = np.zeros(size), np.zeros(size)
    for turn in range(GUIDE_ROUNDS if size else 0):
        count = 0.0
        for i in range(size):
            second[i] = i == 1 or (i > 1 and log_odds[i] > 0)
            count += second[i]
        prior = math.log(count / (size - count)) if turn > GUIDE_ROUNDS // 2 else 0.0
        for i in range(size):
            log_odds[i] = prior
        for r in range(d):
            if turn == 0 and column < d and r != column:
                continue
            one = other = squares = 0.0
            for i in range(size):
                u = X[i, r] - X[0, r]
                one += u * (1 - second[i])
                other += u * second[i]
                squares += u * u
            one, other = one / (size - count), other / count
            scatter = squares - (size - count) * one * one - count * other * other
            one = one if turn else 0.0  # the two rows themselves are the first means
            slope = (other - one) * size / (scatter + 1e-9 * squares + 1e-300)
            for i in range(size):
                log_odds[i] += slope * (X[i, r] - X[0, r] - (one + other) / 2)
    return log_odds
