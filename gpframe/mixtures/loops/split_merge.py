"""Metropolis–Hastings moves that split a cluster in two, or merge two into one.

To split, two rows of a cluster are picked, and its other rows are dealt between them, one at a time
in random order, by their predictive densities so far (Dahl 2003). To merge, any two are picked, and
the same dealing gives the chance of the way back. Most merges can be refused without it, so many
more of them are proposed than splits, and the acceptance ratio allows for that.

Any rule for dealing keeps the posterior, provided that both directions use it. A guided move has
another, and may change the base's scale too: see `guide`.
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import COUNT, EVIDENCE, LKJ, MEAN, NUMBERS, TRIANGLE
from gpframe.mixtures.loops import inlined, inner, pasted
from gpframe.mixtures.loops.clusters import count_up, empties, lay_table, log_evidence, seat
from gpframe.mixtures.loops.guide import Guide, pool, rescale, two_means

SHAPE_ROWS = 30  # for each column; a side that has this many learns from only one in eight more


@pasted
def split_and_merge(
    X: Array,
    labels: Array,
    tally: Array,
    theta: Array,
    priors: Array,
    known: Array,
    moves: tuple[int, int, float, float, float],
    rng: Generator,
) -> tuple[Array, int]:
    """Propose about this many `splits` and `merges`. Returns the tally, and how many were made."""
    splits, merges, guided_share = moves[2:]
    n, accepted, spare = len(X), 0, empties(np.intp(2), tally)
    current, pooled = log_evidence(tally, theta, spare), empties(np.intp(1), tally)[0]
    for _ in range(int(splits + merges + rng.random())):
        splitting, guided = rng.random() * (splits + merges) < splits, rng.random() < guided_share
        i, j = int(n * rng.random()), int(n * rng.random())
        size = tally[labels[i], NUMBERS, COUNT]
        if size == (1 if splitting else n):
            continue
        while j == i or (splitting and labels[j] != labels[i]):
            j = int(n * rng.random())
        a, b, needed = labels[i], labels[j], math.log(1 - rng.random())
        if not splitting and a == b:
            continue
        correlated = guided and theta[LKJ] < np.inf and rng.random() < 0.5
        if guided:
            pool(pooled, tally, a, b, correlated)
        guide = (guided, correlated, pooled)
        if splitting:
            rows, part, sides = _shuffled(X, labels, i, j, rng)
            needed += _deal(part, sides, tally, theta, known, guide, np.nan, rng)
            needed += math.log(splits * (n - 1) / (merges * (size - 1)))  # of picking this pair
            candidate = count_up(part, sides, tally)
            one, other = candidate[1], candidate[2]
        else:
            candidate, one, other = _merged(tally, a, b), tally[a], tally[b]
            needed -= math.log(splits * (n - 1) / (merges * (candidate[1, NUMBERS, COUNT] - 1)))
        trial, old = theta, tally
        if guided and rng.random() < 0.5:
            trial, old = theta.copy(), tally.copy()
            needed -= rescale(trial, theta, priors, one, other, guide, splitting, spare)
            needed -= log_evidence(old, trial, spare) - current
        needed += old[a, NUMBERS, EVIDENCE] + (0.0 if splitting else old[b, NUMBERS, EVIDENCE])
        needed -= log_evidence(candidate, trial, spare)
        if not needed < 0:  # and no chance of the way back exceeds 1
            continue
        if not splitting:
            rows, part, sides = _shuffled(X, labels, i, j, rng)
            if not _deal(part, sides, tally, trial, known, guide, needed, rng) > needed:
                continue
        for place in range(len(rows)):
            labels[rows[place]] = len(tally) if splitting and sides[place] == 2 else a
        for index in range(len(theta)):
            theta[index] = trial[index]
        tally, accepted = count_up(X, labels, tally), accepted + 1
        current = log_evidence(tally, theta, spare)
    return tally, accepted


@inner
def _merged(tally: Array, a: int, b: int) -> Array:
    """The tally of the rows of clusters a and b, as one."""
    d = tally.shape[1] - TRIANGLE
    merged = empties(np.intp(2), tally)
    merged[1, NUMBERS, COUNT] = count = tally[a, NUMBERS, COUNT] + tally[b, NUMBERS, COUNT]
    for r in range(d):
        shift = (tally[b, MEAN, r] - tally[a, MEAN, r]) * tally[b, NUMBERS, COUNT] / count
        merged[1, MEAN, r] = tally[a, MEAN, r] + shift
        for j in range(r + 1):
            within = tally[a, TRIANGLE + r, j] + tally[b, TRIANGLE + r, j]
            between = tally[a, NUMBERS, COUNT] * shift * (tally[b, MEAN, j] - tally[a, MEAN, j])
            merged[1, TRIANGLE + r, j] = within + between
    for level in range(tally.shape[2]):
        added = tally[b, at.LEVELS, level] - tally[0, at.LEVELS, level]
        merged[1, at.LEVELS, level] = tally[a, at.LEVELS, level] + added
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
    X: Array,
    sides: Array,
    tally: Array,
    theta: Array,
    known: Array,
    guide: Guide,
    needed: float,
    rng: Generator,
) -> float:
    """The log chance that rows, after the first two, are dealt to these `sides`.

    With `needed` nan they are dealt at random. Otherwise they stay as they are, and the count stops
    once it falls below `needed`.
    """
    d, chance, log_chance = tally.shape[1] - TRIANGLE, 1.0, 0.0
    guided, correlated, pooled = guide
    guess = two_means(X if guided else X[:0], correlated, pooled)
    table, work = lay_table(tally[:1], np.intp(3), theta, known), np.zeros((2, d))
    dealt = np.zeros(3)
    for place in range(len(X)):
        if place >= 2:
            log_odds = guess[place] if guided else _log_odds(table, dealt, X, place, work)
            odds = math.exp(max(-500.0, min(log_odds, 500.0)))  # of side 2
            if math.isnan(needed):
                sides[place] = 2 if rng.random() * (1 + odds) < odds else 1
            chance *= (odds if sides[place] == 2 else 1.0) / (1 + odds)
            if chance < 1e-9:
                chance, log_chance = 1.0, log_chance + math.log(chance)
                if log_chance < needed:
                    break
        side = np.intp(sides[place])
        dealt[side] += 1
        if not guided and (dealt[side] <= SHAPE_ROWS * (X.shape[1] + 1) or place % 8 == 0):
            seat(table, side, X, place, 1.0, theta, known, work)
    return log_chance + math.log(chance)


@inlined
def _log_odds(table: Array, dealt: Array, X: Array, i: int, work: Array) -> float:
    """That row i joins cluster 2 and not 1, by the rows `dealt` times the predictive density."""
    d, q1, q2 = table.shape[1] - TRIANGLE, 0.0, 0.0
    for r in range(d):
        u1, u2 = X[i, r] - table[1, MEAN, r], X[i, r] - table[2, MEAN, r]
        for j in range(r):
            u1 -= table[1, TRIANGLE + r, j] * work[0, j]
            u2 -= table[2, TRIANGLE + r, j] * work[1, j]
        work[0, r], work[1, r] = u1, u2
        q1 += u1 * u1 * table[1, at.PIVOTS, r]
        q2 += u2 * u2 * table[2, at.PIVOTS, r]
    value = table[2, NUMBERS, at.JOIN] - table[1, NUMBERS, at.JOIN]
    value += math.log(dealt[2] * table[1, NUMBERS, COUNT] / (dealt[1] * table[2, NUMBERS, COUNT]))
    value += table[1, NUMBERS, at.EXPONENT] * math.log(1 + table[1, NUMBERS, at.SHRINK] * q1)
    value -= table[2, NUMBERS, at.EXPONENT] * math.log(1 + table[2, NUMBERS, at.SHRINK] * q2)
    for r in range(d, X.shape[1]):
        value += table[2, at.LOG_JOINING, int(X[i, r])] - table[1, at.LOG_JOINING, int(X[i, r])]
    return value
