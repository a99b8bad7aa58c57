"""A collapsed Gibbs sweep: algorithm 3 of Neal (2000).

Most rows stay where they are, and three things make that cheap without changing any draw.

- A row's weight in its own cluster is found without taking it out, since that would only shrink
  |S| by the factor 1 − κ q / (κ − 1).
- The uniform that decides is first compared with a bound on the chance of staying. The bound takes
  no logarithm: 2z / (2 + z) ≤ log(1 + z), and −z / (1 − z) ≤ log(1 − z).
- Bounds are found for many rows at once, each in a lane of loops that become vector instructions.
  When a row does move, the two clusters that changed are measured again.
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import COUNT, EXPONENT, JOIN, MEAN, NUMBERS, PIVOTS, TRIANGLE
from gpframe.mixtures.loops import inlined, leaf, pasted
from gpframe.mixtures.loops.clusters import copy_block, count_up, lay_table, seat

ROOM = 8  # places for new clusters, before the table is laid again
NEGLIGIBLE = -40.0  # a log weight that is lost in rounding, beside one of 0
LABEL, UNIFORM, OWN, FIRST, SECOND, MARGIN = range(6)  # the rows of `lanes`
Z, LOG_CHANCE, BOUND = range(3)  # of `scores`, for each cluster; the chance is of a row's levels


@pasted
def sweep(
    X: Array, labels: Array, tally: Array, theta: Array, known: Array, rng: Generator
) -> Array:
    """Draw each row's cluster given all the others, and return the new tally."""
    n, d, done = len(X), tally.shape[1] - TRIANGLE, 0
    width = 32 if d < 8 else 64  # more lanes make longer loops, but more work after a move
    lanes, work = np.zeros((MARGIN + 1, width)), np.zeros((2, d))
    points, solved = np.zeros((X.shape[1], width)), np.zeros((d, width))
    while done < n:
        table, used = lay_table(tally, 2 * len(tally) + ROOM, theta, known), len(tally)
        scores, weights, moved = np.zeros((len(table), 3, width)), np.zeros(len(table)), False
        while done < n and used < len(table):
            first, size = done, min(width, n - done)
            for lane in range(size):
                lanes[LABEL, lane], lanes[UNIFORM, lane] = labels[first + lane], rng.random()
                for r in range(X.shape[1]):
                    points[r, lane] = X[first + lane, r]
            for k in range(used):
                _measure(table, k, theta, lanes, points, solved, scores)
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
                labels[first + lane], used, moved = chosen, max(used, chosen + 1), True
                if used == len(table):
                    done = first + lane + 1
                    break
                for changed in (own, chosen):
                    _measure(table, changed, theta, lanes, points, solved, scores)
                _screen(used, lanes, scores)
        if moved:
            tally = count_up(X, labels, tally)
    return tally


@inlined
def _measure(
    table: Array, k: int, theta: Array, lanes: Array, points: Array, solved: Array, scores: Array
) -> None:
    """Bound the log weight of cluster k for each row of the batch, and write it into `scores`.

    With q the row's squared Mahalanobis distance under the cluster's scale matrix, it also stores
    z = κq / (κ + 1), or κq / (κ − 1) if the row is in k. The bound is a lower one for the row's own
    cluster, and an upper one for any other. A lane is a row's position in the batch.
    """
    d, width = solved.shape
    for r in range(d):  # q, by forward substitution
        mean, pivot = table[k, MEAN, r], table[k, PIVOTS, r]
        for lane in range(width):
            solved[r, lane] = points[r, lane] - mean
        slopes = table[k, TRIANGLE + r]
        for four in range(r // 4):  # which stores a quarter as often as one at a time would
            j = 4 * four
            a, b, c, e = slopes[j], slopes[j + 1], slopes[j + 2], slopes[j + 3]
            for lane in range(width):
                earlier = a * solved[j, lane] + b * solved[j + 1, lane]
                solved[r, lane] -= earlier + c * solved[j + 2, lane] + e * solved[j + 3, lane]
        for j in range(r - r % 4, r):
            slope = slopes[j]
            for lane in range(width):
                solved[r, lane] -= slope * solved[j, lane]
        for lane in range(width):
            scores[k, Z, lane] = (scores[k, Z, lane] if r else 0.0) + solved[r, lane] ** 2 * pivot
    for r in range(d, len(points)):
        for lane in range(width):
            row = at.LOG_STAYING if lanes[LABEL, lane] == k else at.LOG_JOINING
            earlier = scores[k, LOG_CHANCE, lane] if r > d else 0.0
            scores[k, LOG_CHANCE, lane] = earlier + table[k, row, int(points[r, lane])]
    kappa, exponent = theta[at.MEAN_COUNT] + table[k, NUMBERS, COUNT], table[k, NUMBERS, EXPONENT]
    join, shrink = table[k, NUMBERS, JOIN], table[k, NUMBERS, at.SHRINK]
    stay, widen = table[k, NUMBERS, at.STAY], kappa / max(kappa - 1, theta[at.MEAN_COUNT])
    for lane in range(width):
        mine = lanes[LABEL, lane] == k
        z = min((widen if mine else shrink) * scores[k, Z, lane], 1 - 1e-16 if mine else 1e300)
        fall = (exponent - 1 if mine else exponent) * z / (1 + (-1.0 if mine else 0.5) * z)
        scores[k, Z, lane] = z
        scores[k, BOUND, lane] = (stay if mine else join) + scores[k, LOG_CHANCE, lane] - fall


@inlined
def _screen(used: int, lanes: Array, scores: Array) -> None:
    """Set each lane's margin, which is positive only if its row is sure to stay."""
    width = lanes.shape[1]
    for lane in range(width):
        lanes[OWN, lane] = 0.0
        lanes[FIRST, lane] = lanes[SECOND, lane] = -np.inf
    for k in range(used):
        for lane in range(width):
            mine, bound = lanes[LABEL, lane] == k, scores[k, BOUND, lane]
            rival = -np.inf if mine else bound
            first, second = lanes[FIRST, lane], lanes[SECOND, lane]
            lanes[OWN, lane] += bound if mine else 0.0
            lanes[FIRST, lane] = max(first, rival)
            lanes[SECOND, lane] = max(second, min(first, rival))
    for lane in range(width):
        own, uniform = lanes[OWN, lane], lanes[UNIFORM, lane]
        # The odds of staying against the two best rivals are at least these, as eˣ ≥ (1 + x/64)⁶⁴.
        first = max(0.0, min(1 + (own - lanes[FIRST, lane]) / 64, 2.0)) ** 64
        second = max(0.0, min(1 + (own - lanes[SECOND, lane]) / 64, 2.0)) ** 64
        margin = (1 - uniform) * first * second - uniform * (second + (used - 2) * first)
        lanes[MARGIN, lane] = margin if own > -np.inf else 0.0


@leaf
def _choose(
    table: Array, used: int, own: int, lane: int, uniform: float, scores: Array, weights: Array
) -> int:
    """The cluster at `uniform` in the exact distribution, in which the row's own comes first."""
    exponent = table[own, NUMBERS, EXPONENT] - 1
    height = table[own, NUMBERS, at.STAY] + scores[own, LOG_CHANCE, lane]
    top = stay = height + exponent * math.log(1 - scores[own, Z, lane])
    for k in range(used):
        weights[k] = -np.inf if k == own else scores[k, BOUND, lane]
        if weights[k] > stay + NEGLIGIBLE:
            fall = table[k, NUMBERS, EXPONENT] * math.log(1 + scores[k, Z, lane])
            weights[k] = table[k, NUMBERS, JOIN] + scores[k, LOG_CHANCE, lane] - fall
            top = max(top, weights[k])
    total = staying = math.exp(stay - top)
    for k in range(used):
        if weights[k] > top + NEGLIGIBLE:
            total += math.exp(weights[k] - top)
        weights[k] = total
    if uniform * total >= staying:
        for k in range(used):
            if uniform * total < weights[k]:
                return k
    return own


@leaf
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
