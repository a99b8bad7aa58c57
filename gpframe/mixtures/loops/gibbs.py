"""A collapsed Gibbs sweep: algorithm 3 of Neal (2000).

Most rows stay where they are, and three things make that cheap without changing any draw.

- A row's weight in its own cluster is found without taking it out, since that would only shrink
  |S| by the factor 1 − κ q / (κ − 1).
- The uniform that decides is first compared with a bound on the chance of staying. The bound takes
  no logarithm: 2z / (2 + z) ≤ log(1 + z), and −z / (1 − z) ≤ log(1 − z).
- Bounds are found for `LANES` rows at once, in loops that become vector instructions. When a row
  does move, the two clusters that changed are measured again.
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
    MEAN_COUNT,
    NUMBERS,
    PIVOTS,
    SHRINK,
    STAY,
    TRIANGLE,
)
from gpframe.mixtures.loops import inner
from gpframe.mixtures.loops.clusters import copy_block, count_up, lay_table, seat

ROOM = 8  # places for new clusters, before the table is laid again
NEGLIGIBLE = -40.0  # a log weight that is lost in rounding, beside one of 0
LANES = 32
# The rows of `lanes`, which end with X's d columns and d more to work in.
LABEL, UNIFORM, OWN, FIRST, SECOND, MARGIN, COLUMNS = range(7)
Z, BOUND = range(2)  # of `scores`, for each cluster


@inner
def sweep(
    X: Array, labels: Array, tally: Array, theta: Array, known: Array, rng: Generator
) -> Array:
    """Draw each row's cluster given all the others, and return the new tally."""
    (n, d), done = X.shape, 0
    lanes, work = np.zeros((COLUMNS + 2 * d, LANES)), np.zeros((2, d))
    while done < n:
        table, used = lay_table(tally, 2 * len(tally) + ROOM, theta, known), len(tally)
        scores, weights = np.zeros((len(table), 2, LANES)), np.zeros(len(table))
        while done < n and used < len(table):
            first, size = done, min(LANES, n - done)
            for lane in range(size):
                lanes[LABEL, lane], lanes[UNIFORM, lane] = labels[first + lane], rng.random()
            for r in range(d):
                for lane in range(size):
                    lanes[COLUMNS + r, lane] = X[first + lane, r]
            for k in range(used):
                _measure(table, k, theta[MEAN_COUNT], lanes, scores)
            _screen(used, lanes, scores)
            done += size
            for lane in range(size):
                if lanes[MARGIN, lane] > 0:
                    continue
                own = np.intp(labels[first + lane])
                chosen = _choose(table, used, own, lane, lanes[UNIFORM, lane], scores, weights)
                if chosen == own or (chosen == 0 and table[own, NUMBERS, COUNT] == 1):
                    continue
                chosen = _move(table, own, chosen, X, first + lane, theta, known, work)
                labels[first + lane], used = chosen, max(used, chosen + 1)
                if used == len(table):
                    done = first + lane + 1
                    break
                _measure(table, own, theta[MEAN_COUNT], lanes, scores)
                _measure(table, chosen, theta[MEAN_COUNT], lanes, scores)
                _screen(used, lanes, scores)
        tally = count_up(X, labels)
    return tally


@inner
def _measure(table: Array, k: int, mean_count: float, lanes: Array, scores: Array) -> None:
    """Each lane's z for cluster k, and its log weight's bound: from below if k is its own."""
    d = table.shape[1] - TRIANGLE
    if d == 2:  # the commonest case, in one pass
        one, two, slope = table[k, MEAN, 0], table[k, MEAN, 1], table[k, TRIANGLE + 1, 0]
        along, across = table[k, PIVOTS, 0], table[k, PIVOTS, 1]
        for lane in range(lanes.shape[1]):
            u = lanes[COLUMNS, lane] - one
            v = lanes[COLUMNS + 1, lane] - two - slope * u
            scores[k, Z, lane] = u * u * along + v * v * across
    for r in range(0 if d == 2 else d):
        mean, pivot, earlier = table[k, MEAN, r], table[k, PIVOTS, r], COLUMNS + d
        for lane in range(lanes.shape[1]):
            lanes[earlier + r, lane] = lanes[COLUMNS + r, lane] - mean
        for j in range(r):
            slope = table[k, TRIANGLE + r, j]
            for lane in range(lanes.shape[1]):
                lanes[earlier + r, lane] -= slope * lanes[earlier + j, lane]
        for lane in range(lanes.shape[1]):
            before = scores[k, Z, lane] if r else 0.0
            scores[k, Z, lane] = before + lanes[earlier + r, lane] ** 2 * pivot
    kappa, exponent = mean_count + table[k, NUMBERS, COUNT], table[k, NUMBERS, EXPONENT]
    join, stay, shrink = table[k, NUMBERS, JOIN], table[k, NUMBERS, STAY], table[k, NUMBERS, SHRINK]
    widen = kappa / max(kappa - 1, mean_count)
    for lane in range(lanes.shape[1]):
        mine, q = lanes[LABEL, lane] == k, scores[k, Z, lane]
        z = min(widen * q, 1 - 1e-16) if mine else shrink * q
        fall = z / (1 - z if mine else 1 + z / 2)
        scores[k, Z, lane] = z
        scores[k, BOUND, lane] = -np.inf if mine else join - exponent * fall
        lanes[OWN, lane] = stay - (exponent - 1) * fall if mine else lanes[OWN, lane]


@inner
def _screen(used: int, lanes: Array, scores: Array) -> None:
    """Set each lane's margin, which is positive only if its row is sure to stay."""
    for lane in range(lanes.shape[1]):
        lanes[FIRST, lane] = lanes[SECOND, lane] = -np.inf
    for k in range(used):
        for lane in range(lanes.shape[1]):
            first, second, bound = lanes[FIRST, lane], lanes[SECOND, lane], scores[k, BOUND, lane]
            lanes[FIRST, lane] = max(first, bound)
            lanes[SECOND, lane] = max(second, min(first, bound))
    for lane in range(lanes.shape[1]):
        own, uniform = lanes[OWN, lane], lanes[UNIFORM, lane]
        # The odds of staying against the two best rivals are at least these, as eˣ ≥ (1 + x/64)⁶⁴.
        first = max(0.0, min(1 + (own - lanes[FIRST, lane]) / 64, 2.0)) ** 64
        second = max(0.0, min(1 + (own - lanes[SECOND, lane]) / 64, 2.0)) ** 64
        margin = (1 - uniform) * first * second - uniform * (second + (used - 2) * first)
        lanes[MARGIN, lane] = margin if own > -np.inf else 0.0


@inner
def _choose(
    table: Array, used: int, own: int, lane: int, uniform: float, scores: Array, weights: Array
) -> int:
    """The cluster at `uniform` in the exact distribution, in which the row's own comes first."""
    exponent = table[own, NUMBERS, EXPONENT] - 1
    top = stay = table[own, NUMBERS, STAY] + exponent * math.log(1 - scores[own, Z, lane])
    for k in range(used):
        weights[k] = scores[k, BOUND, lane]
        if weights[k] > stay + NEGLIGIBLE:
            fall = table[k, NUMBERS, EXPONENT] * math.log(1 + scores[k, Z, lane])
            weights[k] = table[k, NUMBERS, JOIN] - fall
            top = max(top, weights[k])
    total = staying = math.exp(stay - top)
    for k in range(used):
        if weights[k] > top + NEGLIGIBLE:
            total += math.exp(weights[k] - top)
        weights[k] = total
    for k in range(used if uniform * total >= staying else 0):
        if uniform * total < weights[k]:
            return k
    return own


@inner
def _move(
    table: Array, own: int, chosen: int, X: Array, i: int, theta: Array, known: Array, work: Array
) -> int:
    """Move row i, and return where to. The empty cluster is first copied to a free place."""
    if table[own, NUMBERS, COUNT] > 1:
        seat(table, own, X, i, -1.0, theta, known, work)
    else:
        table[own, NUMBERS, COUNT], table[own, NUMBERS, JOIN] = 0, -np.inf
    if chosen == 0:
        chosen += 1
        while table[chosen, NUMBERS, COUNT]:
            chosen += 1
        copy_block(table, chosen, table, np.intp(0))
    seat(table, chosen, X, i, 1.0, theta, known, work)
    return chosen
