"""Linear functions of f. Each is a Gaussian process too (Rasmussen and Williams, 9.4)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gpframe.data import Schema, as_keys
from gpframe.foundation.linalg import Array
from gpframe.kernels.algebra import Kernel
from gpframe.kernels.base import fill
from gpframe.kernels.pairs import Pairs


@dataclass(frozen=True)
class Functional:
    """Lf, where L keeps one `term` of a sum, or differentiates along a `column`, or does both.

    With neither it is f itself. `step` is that of the central difference of the mean.
    """

    term: str | None = None
    column: int | None = None
    step: float = 0.0

    @classmethod
    def derivative(cls, schema: Schema, X: Array, column: Any, term: str | None) -> Self:
        """Along a user's `column`, which may be None if there is one. X is the training rows."""
        numeric = [c.label for c in schema.columns if c.kind != "category"]
        keys = as_keys(column) or numeric
        if len(keys) != 1:
            raise ValueError(f"column must be one of {numeric}: got {column!r}.")
        (index,) = schema.locate(keys)
        schema.columns[index].require_numeric("A derivative")
        return cls(term, index, 1e-5 * (float(np.std(X[:, index] - X[0, index])) or 1.0))

    def part(self, kernel: Kernel) -> Kernel:
        return kernel if self.term is None else kernel.part(self.term)

    def with_f(self, kernel: Kernel, pairs: Pairs) -> Array:
        """cov(f(x), Lf(z)) at each pair."""
        part = self.part(kernel)
        return part.evaluate(pairs) if self.column is None else part.slope(pairs, self.column)

    def with_itself(self, kernel: Kernel, pairs: Pairs) -> Array:
        """cov(Lf(x), Lf(z)) at each pair."""
        part = self.part(kernel)
        return part.evaluate(pairs) if self.column is None else part.curvature(pairs, self.column)

    def cross_covariance(self, kernel: Kernel, X: Array, Z: Array) -> Array:
        """The matrix of cov(f(x), Lf(z))."""
        return fill(partial(self.with_f, kernel), X, Z)

    def covariance(self, kernel: Kernel, X: Array, Z: Array | None = None) -> Array:
        """The matrix of cov(Lf(x), Lf(z))."""
        return fill(partial(self.with_itself, kernel), X, Z)

    def variance(self, kernel: Kernel, X: Array) -> Array:
        if self.column is None:
            return self.part(kernel).variance(X)
        return self.with_itself(kernel, Pairs(X, X))

    def apply(self, function: Any, X: Array) -> Array:
        """L of a function of the rows, such as the mean, which belongs to no term of the kernel."""
        if self.term is not None:
            return np.zeros_like(function(X))
        if self.column is None:
            return function(X)
        above, below = X.copy(), X.copy()
        above[:, self.column] += self.step
        below[:, self.column] -= self.step
        return ((function(above) - function(below)).T / (above - below)[:, self.column]).T


VALUE = Functional()
