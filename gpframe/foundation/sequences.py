"""Points that fill the unit cube evenly, and are the same on every run."""

import itertools
import math
from functools import lru_cache

import numpy as np

from gpframe.foundation.linalg import Array, read_only


def golden(count: int) -> Array:
    """Multiples of the golden ratio, modulo 1. They keep step with no pattern in a row order."""
    return np.arange(count) * (5**0.5 - 1) / 2 % 1


@lru_cache(maxsize=32)
def halton(count: int, dimensions: int) -> Array:
    """The first `count` points of Halton's sequence, with its digits scrambled (Owen, 2017).

    SciPy has it too, but importing `scipy.stats` takes several times as long as a small fit.

    >>> np.sort(halton(8, 3)[:, 0] * 8).astype(int)
    array([0, 1, 2, 3, 4, 5, 6, 7])
    """
    primes = (p for p in itertools.count(2) if all(p % q for q in range(2, math.isqrt(p) + 1)))
    points = np.zeros((count, dimensions))
    for column, base in zip(points.T, primes, strict=False):
        rest, size, rng = np.arange(count), 1.0, np.random.default_rng(base)
        while size > 2**-24:
            (rest, digits), size = np.divmod(rest, base), size / base
            column += size * rng.permutation(base)[digits]
        column += size / 2
    return read_only(points)
