"""The formulas that solvers call on a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, chunks, mirror
from gpframe.foundation.memory import require_memory
from gpframe.kernels.pairs import Grid, Pairs
from gpframe.parameters.layout import Component

# pull_back(G, gradient) adds, at the kernel's free slots, the gradient of Σ G ∘ K with respect to
# the unconstrained parameters. It leaves G as it is.
PullBack = Callable[[Array, Array], None]

TILE = 2**15  # pairs evaluated at once: a formula's temporaries then stay in the cache


class Covariance(Component, ABC):
    """k(x, z) on encoded rows, at given values of its parameters: all that a solver needs."""

    @abstractmethod
    def evaluate(self, pairs: Pairs) -> Array:
        """k(x, z) at each pair, as a new array."""

    @abstractmethod
    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        """k(x, z) at each pair, and the function that pulls a gradient back to the parameters."""

    @abstractmethod
    def slope(self, pairs: Pairs, index: int) -> Array:
        """∂k(x, z) / ∂z[index] at each pair, as a new array."""

    @abstractmethod
    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        """(left, right, pairs): ∂²k(x, z) / ∂x[i] ∂z[j] for these columns, as a new array."""

    def slopes_along(self, pairs: Pairs, columns: Any) -> Array:
        """(columns, pairs): `slope` along each."""
        return np.stack([self.slope(pairs, index) for index in columns])

    def variance(self, X: Array) -> Array:
        return self.evaluate(Pairs(X, X))

    def matrix(self, X: Array, Z: Array | None = None) -> Array:
        return fill(self.evaluate, X, Z)


def fill(formula: Callable[[Pairs], Array], X: Array, Z: Array | None = None) -> Array:
    """The matrix of a formula between the rows of X and of Z, or within X if it is symmetric."""
    others = X if Z is None else Z
    if len(X) * len(others) <= TILE and Z is not None:
        return formula(Grid(X, Z))
    what = f"A {len(X):,} × {len(others):,} covariance matrix"
    require_memory(len(X) * len(others), what, "Ask for fewer points at a time.")
    K = np.empty((len(X), len(others)))
    for rows, columns in tiles(*K.shape, upper=Z is None):
        K[rows, columns] = formula(Grid(X[rows], others[columns]))
    return mirror(K) if Z is None else K


def tiles(height: int, width: int, upper: bool, size: int = TILE) -> Iterator[tuple[slice, slice]]:
    """Blocks of about `size` entries that cover a matrix, or its upper triangle."""
    # Wide blocks suit NumPy's inner loops, and low ones waste little below the diagonal.
    for rows in chunks(height, max(int(size**0.5) // 4, size // max(width, 1))):
        first = rows.start if upper else 0
        for columns in chunks(width - first, size // (rows.stop - rows.start)):
            yield rows, slice(first + columns.start, first + columns.stop)
