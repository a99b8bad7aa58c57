"""The derivative of f along one column: a Gaussian process too, and a part like any other."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpframe.data import Schema, as_keys
from gpframe.foundation.linalg import Array, chunks, mirror
from gpframe.kernels.algebra import Kernel
from gpframe.kernels.pairs import Grid, Pairs


@dataclass(frozen=True)
class Slope:
    """Asks for ∂f / ∂x[index], or for that of one `term`. `step` differentiates the mean."""

    index: int
    step: float
    term: str | None = None

    @classmethod
    def of(cls, kernel: Kernel, schema: Schema, X: Array, column: Any, term: str | None) -> Self:
        """For a user's `column`, or None if there is no choice. X is the training rows."""
        numeric = [c.label for c in schema.columns if c.kind != "category"]
        keys = as_keys(column) or numeric
        if len(keys) != 1:
            raise ValueError(f"column must be one of {numeric}: got {column!r}.")
        (index,) = schema.locate(keys)
        schema.columns[index].require_numeric("A derivative")
        slope = cls(index, 1e-5 * (float(np.std(X[:, index] - X[0, index])) or 1.0), term)
        kernel.part(slope).variance(X[:1])  # a rough kernel is refused now, not when first used
        return slope

    def apply(self, kernel: Kernel) -> "Derivative":
        return Derivative(kernel if self.term is None else kernel.part(self.term), self.index)


Part = str | Slope | None


class Derivative:
    """What a solver asks of a part, for f′ = ∂f / ∂x[index] (Rasmussen and Williams, 9.4).

    Between two sets of points it is cov(f(x), f′(z)) = ∂k / ∂z, so the rows of the data must be on
    the left. Within one set it is cov(f′(x), f′(z)) = ∂²k / ∂x ∂z.
    """

    def __init__(self, kernel: Kernel, index: int) -> None:
        self.kernel, self.index = kernel, index

    def evaluate(self, pairs: Pairs) -> Array:
        return self.kernel.slope(pairs, self.index)

    def variance(self, X: Array) -> Array:
        return self.kernel.curvature(Pairs(X, X), self.index)

    def matrix(self, X: Array, Z: Array | None = None) -> Array:
        others = X if Z is None else Z
        formula = self.kernel.curvature if Z is None else self.kernel.slope
        K = np.empty((len(X), len(others)))
        for rows in chunks(len(X), 64):
            K[rows] = formula(Grid(X[rows], others), self.index)
        return mirror(K) if Z is None else K
