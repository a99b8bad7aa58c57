"""A collapsed Gibbs sweep: algorithm 3 of Neal (2000)."""

import math

import numpy as np
from numpy.random import Generator

from gpframe.linalg import Array
from gpframe.mixtures.layout import COUNT, EXPONENT, JOIN, MEAN_COUNT, NUMBERS, SHRINK, STAY
from gpframe.mixtures.loops import inner
from gpframe.mixtures.loops.clusters import copy_block, count_up, distance, lay_table, seat

ROOM = 8  # places for new clusters, before the table is laid again
NEGLIGIBLE = -40.0  # a log weight that is lost in rounding, beside one of 0


@inner
def sweep(
    X: Array, labels: Array, tally: Array, theta: Array, known: Array, rng: Generator
) -> Array:
    """Draw each row's cluster given all the others, and return the new tally."""
    done = np.intp(0)
    while done < len(X):
        table = lay_table(tally, 2 * len(tally) + ROOM, theta, known)
        done = _reseat(X, labels, done, table, len(tally), theta, known, rng)
        tally = count_up(X, labels)
    return tally


@inner
def _reseat(
    X: Array,
    labels: Array,
    first: int,
    table: Array,
    used: int,
    theta: Array,
    known: Array,
    rng: Generator,
) -> int:
    """Sweep from row `first` until the table is full, and return the row that was reached.

    Most rows stay where they are, and two things make that cheap without changing any draw. A row's
    weight in its own cluster is found without taking it out, since |S| would shrink by the factor
    1 − κ q / (κ − 1). And the uniform that decides is first compared with a bound on the chance of
    staying, from 2z / (2 + z) ≤ log(1 + z) and −z / (1 − z) ≤ log(1 − z), which takes no logarithm.
    """
    work, scores = np.zeros((2, X.shape[1])), np.zeros((2, len(table)))
    for i in range(first, len(X)):
        own, rival = np.intp(labels[i]), -np.inf
        for k in range(used):
            z = table[k, NUMBERS, SHRINK] * distance(table, k, X, i, work)
            bound = table[k, NUMBERS, JOIN] - table[k, NUMBERS, EXPONENT] * 2 * z / (2 + z)
            bound = -np.inf if k == own else bound
            scores[0, k], scores[1, k], rival = z, bound, max(rival, bound)
        count, uniform, stay = table[own, NUMBERS, COUNT], rng.random(), -np.inf
        if count > 1:
            kappa, exponent = theta[MEAN_COUNT] + count, table[own, NUMBERS, EXPONENT] - 1
            z = min(scores[0, own] * (kappa + 1) / (kappa - 1), 1 - 1e-16)
            lead = table[own, NUMBERS, STAY] - exponent * z / (1 - z) - rival
            odds = (1 + max(lead, 0.0) / 16) ** 16  # at most exp(lead)
            if lead > 0 and uniform * used < (1 - uniform) * odds:
                continue
            stay = table[own, NUMBERS, STAY] + exponent * math.log(1 - z)
        top = stay
        for k in range(used):
            if scores[1, k] > stay + NEGLIGIBLE:
                fall = table[k, NUMBERS, EXPONENT] * math.log(1 + scores[0, k])
                scores[1, k] = table[k, NUMBERS, JOIN] - fall
                top = max(top, scores[1, k])
        total = staying = math.exp(stay - top)
        for k in range(used):
            if scores[1, k] > top + NEGLIGIBLE:
                total += math.exp(scores[1, k] - top)
            scores[1, k] = total
        if uniform * total < staying:
            continue
        chosen = np.intp(0)
        while chosen < used - 1 and scores[1, chosen] <= uniform * total:
            chosen += 1
        if count > 1:
            seat(table, own, X, i, -1.0, theta, known, work)
        elif chosen == 0:
            continue  # alone before and after
        else:
            table[own, NUMBERS, COUNT], table[own, NUMBERS, JOIN] = 0, -np.inf
        if chosen == 0:
            chosen += 1
            while table[chosen, NUMBERS, COUNT]:
                chosen += 1
            copy_block(table, chosen, table, np.intp(0))
            used = max(used, chosen + 1)
        seat(table, chosen, X, i, 1.0, theta, known, work)
        labels[i] = chosen
        if used == len(table):
            return i + 1
    return len(X)
