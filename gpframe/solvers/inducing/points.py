"""Choose inducing points by greatest remaining variance (Burt and others, 2020)."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread
from gpframe.kernels import Kernel
from gpframe.solvers.inducing.basis import InducingValues, RowFeatures

EXHAUSTED = 1e-12  # a remaining variance, as a share of the greatest, that is mostly rounding error
UNSERVED = 10  # a row's remaining variance, in multiples of the greatest in the pool


def pool_size(count: int) -> int:
    return max(4 * count, 2**20 // count)


def choose_points(kernel: Kernel, X: Array, count: int) -> Array:
    """`count` rows, each the one that the rows before it leave most uncertain.

    Choosing among all would hold n × count numbers. So it is done within a pool, and done again if
    a sweep over X finds rows that it leaves far worse served. Taking in every row that is a little
    worse would spend the points on outliers, and lower the bound.
    """
    # Far apart, variances tie. In a sorted order the ties would all go to one end.
    pool = np.random.default_rng(0).permutation(len(X))[: pool_size(count)]
    chosen = pool[_pivots(kernel, X[pool], count)]
    if len(pool) == len(X):
        return chosen
    remaining = RowFeatures(InducingValues(kernel, X[chosen]), X).leftover()
    worst = np.argpartition(-remaining, count)[:count]
    worst = worst[remaining[worst] > UNSERVED * np.abs(remaining[pool]).max()]
    if not len(worst):
        return chosen
    pool = np.append(pool, worst)
    return pool[_pivots(kernel, X[pool], count)]


def _pivots(kernel: Kernel, X: Array, count: int) -> Array:
    """The rows at which a Cholesky factorisation of K pivots."""
    remaining = kernel.variance(X)
    V, picks, least = np.empty((count, len(X))), [], EXHAUSTED * remaining.max()
    with one_thread:
        for step in range(count):
            pick = int(remaining.argmax())
            if not remaining[pick] > least:
                break
            picks.append(pick)
            column = kernel.matrix(X[pick : pick + 1], X)[0] - V[:step, pick] @ V[:step]
            V[step] = column / remaining[pick] ** 0.5
            remaining -= V[step] ** 2
            remaining[pick] = 0.0
    # Points to spare are scattered over the rest: a shorter lengthscale will need them.
    spare = np.setdiff1d(np.arange(count), picks)[: count - len(picks)]
    return np.append(picks, spare).astype(int)
