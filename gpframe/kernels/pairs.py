"""Pairs of points: the only geometry that a kernel's formula sees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array

Columns = tuple[int, ...]

MANY_COLUMNS = 10  # from which a matrix product finds distances faster than differences do


class Pairs:
    """The pairs (X[left], Z[right]), for indices that broadcast to any `shape`.

    Differences are taken before anything is scaled or squared, so large offsets cost no accuracy.
    They are kept, because a search asks for the same pairs at every step.
    """

    def __init__(self, X: Array, Z: Array, left: Any = slice(None), right: Any = slice(None)):
        self.X, self.Z, self.left, self.right = X, Z, left, right
        self.shape = np.broadcast(*self.column(0)).shape
        self._kept: dict[Any, Array] = {}

    def sides(self, feature: Callable[[Array], Array]) -> tuple[Array, Array]:
        """A feature of the left and of the right points, computed once per point."""
        return feature(self.X)[self.left], feature(self.Z)[self.right]

    def column(self, index: int) -> tuple[Array, Array]:
        return self.sides(lambda points: points[:, index])

    def swapped(self) -> "Pairs":
        """The pairs (z, x), in the same shape."""
        return Pairs(self.Z, self.X, self.right, self.left)

    def full(self, value: float) -> Array:
        return np.full_like(self.X, value, shape=self.shape, order="C")

    def squared_distance(self, columns: Columns, weights: Any) -> Array:
        """Σⱼ weightsⱼ (xⱼ − zⱼ)², for one weight or one per column."""
        return self._weigh(self._squares(columns), weights)

    def distance_gradient(self, columns: Columns, G: Array) -> Array:
        """Σ G (xⱼ − zⱼ)² over the pairs, for each column."""
        return self._squares(columns).reshape(len(columns), -1) @ G.ravel()

    def inner_product(self, columns: Columns, centre: Array, weights: Any) -> Array:
        """Σⱼ weightsⱼ (xⱼ − centreⱼ) (zⱼ − centreⱼ), for one weight or one per column."""
        return self._weigh(self._products(columns, centre), weights)

    def product_gradient(self, columns: Columns, centre: Array, G: Array) -> Array:
        """Σ G (xⱼ − centreⱼ) (zⱼ − centreⱼ) over the pairs, for each column."""
        return self._products(columns, centre).reshape(len(columns), -1) @ G.ravel()

    def _weigh(self, terms: Array, weights: Any) -> Array:
        if len(terms) == 1:
            return terms[0] * weights
        return (np.full(len(terms), weights) @ terms.reshape(len(terms), -1)).reshape(self.shape)

    def _squares(self, columns: Columns) -> Array:
        if columns not in self._kept:
            squares = np.empty((len(columns), *self.shape))
            for row, index in zip(squares, columns, strict=True):
                np.square(np.subtract(*self.column(index), out=row), out=row)
            self._kept[columns] = squares
        return self._kept[columns]

    def _products(self, columns: Columns, centre: Array) -> Array:
        kept = getattr(self, "_kept", {})  # a subclass may keep nothing
        if (key := (columns, centre.tobytes())) not in kept:
            sides = zip(map(self.column, columns), centre, strict=True)
            kept[key] = np.stack([(x - origin) * (z - origin) for (x, z), origin in sides])
        return kept[key]


class Grid(Pairs):
    """Every row of X with every row of Z. Nothing of size rows × rows × columns is built."""

    def __init__(self, X: Array, Z: Array) -> None:
        self.X, self.Z, self.left, self.right = X, Z, np.s_[:, None], np.s_[None, :]
        self.shape = (len(X), len(Z))

    def squared_distance(self, columns: Columns, weights: Any) -> Array:
        if len(columns) == 1:
            squares = np.subtract(*self.column(columns[0]))
            with np.errstate(over="ignore"):  # an infinite distance is as good as a huge one
                squares *= squares
                squares *= weights
            return squares
        from scipy.spatial.distance import cdist

        X, Z = self.X.take(columns, axis=1), self.Z.take(columns, axis=1)
        weights = np.full(len(columns), weights)
        if X.size and Z.size:
            near_X, near_Z = ((points - X[0]) * np.sqrt(weights) for points in (X, Z))
            if len(columns) >= MANY_COLUMNS and np.abs(near_Z).max() < 1e100:
                squares, close = _by_products(near_X, near_Z)
                if len(close) < len(X) + squares.size / 20:
                    left, right = np.divmod(close, len(Z))
                    squares.flat[close] = np.square(X[left] - Z[right]) @ weights
                    return squares
            if np.abs(near_X).max() < 16:  # within a few lengthscales, scaling first loses nothing
                return cdist(near_X, near_Z, "sqeuclidean")
        return cdist(X, Z, "sqeuclidean", w=weights)

    def distance_gradient(self, columns: Columns, G: Array) -> Array:
        # (x − z)² = x² − 2xz + z² makes this one matrix product; centring keeps it accurate.
        X, Z = self.X[:, list(columns)], self.Z[:, list(columns)]
        X, Z = X - X[0], Z - X[0]
        sums = G @ np.concatenate([Z, Z * Z, np.ones_like(Z[:, :1])], axis=1)
        linear, square, count = sums[:, : len(columns)], sums[:, len(columns) : -1], sums[:, -1:]
        return (X * (X * count - 2 * linear) + square).sum(axis=0)

    def inner_product(self, columns: Columns, centre: Array, weights: Any) -> Array:
        X, Z = self._centred(columns, centre)
        X *= np.asarray(weights, like=X)
        return X * Z.T if len(columns) == 1 else X @ Z.T

    def product_gradient(self, columns: Columns, centre: Array, G: Array) -> Array:
        X, Z = self._centred(columns, centre)
        return np.array((X * (G @ Z)).sum(axis=0).tolist())  # leaves any device

    def _centred(self, columns: Columns, centre: Array) -> list[Array]:
        return [X[:, list(columns)] - np.asarray(centre, like=X) for X in (self.X, self.Z)]


def _by_products(X: Array, Z: Array) -> tuple[Array, Array]:
    """|x|² − 2 x·z + |z|², and the flat places at which over two of its digits may cancel."""
    left, right = np.einsum("ij,ij->i", X, X), np.einsum("ij,ij->i", Z, Z)
    squares = (-2 * X) @ Z.T
    squares += left[:, None]
    squares += right
    return squares, np.flatnonzero(squares <= 1e-2 * left.max())


def total(G: Array, values: Array) -> float:
    """Σ G ∘ values over the pairs."""
    return float(np.vdot(G, values))
