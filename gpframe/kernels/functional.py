"""Linear functions of f. Each is a Gaussian process too (Rasmussen and Williams, 9.4)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gpframe.data import Key, Schema, as_keys
from gpframe.distributions.sums import Asked, Sums
from gpframe.foundation.linalg import Array
from gpframe.kernels.algebra import Kernel, Sum
from gpframe.kernels.base import fill
from gpframe.kernels.centred import Average, Centred, Interaction, columns_of
from gpframe.kernels.elementary import Constant, White
from gpframe.kernels.pairs import Pairs

NOTHING = Constant().replace(amplitude=0.0, active=(), label="")
BINS = 64  # of each kind, in a part's average


@dataclass(frozen=True)
class Functional:
    """Lf, where L keeps one `term` of a sum or goes `without` some, and may differentiate.

    With none of those it is f itself. `step` is that of the central difference of the mean along
    the `column`. `averages` has the summands, by place, that are centred before they are kept or
    taken away.
    """

    term: str | None = None
    column: int | None = None
    step: float = 0.0
    without: tuple[str, ...] = ()
    averages: tuple[tuple[int, Average], ...] = ()

    @classmethod
    def parts(cls, term: str | None, without: Any) -> Self:
        """From a user's `part=` and `without=`."""
        several = np.iterable(without) and not isinstance(without, str)
        names = () if without is None else tuple(without) if several else (without,)
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"without must be a part's name, or a list of them: got {without!r}.")
        if term is not None and names:
            raise ValueError("Give part= for one term, or without= for all but some: not both.")
        return cls(term, without=names)

    def along(self, schema: Schema, X: Array, column: Any) -> Self:
        """Its slope along a user's `column`, which may be None if there is one. X is the data."""
        numeric = [c.label for c in schema.columns if c.kind != "category" and not c.grouped]
        keys = as_keys(column) or numeric
        if len(keys) != 1:
            raise ValueError(f"column must be one of {numeric}: got {column!r}.")
        (index,) = schema.locate(keys)
        schema.columns[index].require_numeric("A derivative")
        return replace(self, column=index, step=difference_step(X[:, index]))

    def centred(self, kernel: Kernel, X: Array) -> Self:
        """With each part that it names less its average over the rows of X.

        Constants have nothing else, and groups and interactions are centred as they are.
        """
        averages = tuple(
            (place, Average.over(X, term, BINS))
            for place, (term, named) in enumerate(self._named(kernel))
            if named and columns_of(term) and not isinstance(term, Interaction)
            if not any(isinstance(leaf, White) for leaf, _ in term.leaves())
        )
        return replace(self, averages=averages)

    def _named(self, kernel: Kernel) -> list[tuple[Kernel, bool]]:
        """Each summand, and whether `term` or `without` names it."""
        names = self.without if self.term is None else (self.term,)
        named = [id(term) for name in names for term in kernel.part(name).summands()]
        return [(term, id(term) in named) for term in kernel.summands()]

    def keeps(self, kernel: Kernel) -> list[bool]:
        """For each summand."""
        return [named == (self.term is not None) for _, named in self._named(kernel)]

    def shifts(self, kernel: Kernel) -> list[tuple[int, Kernel, Average, float]]:
        """The averages that L adds: a summand's place, that summand, its average and a sign."""
        sign = 1.0 if self.term is None else -1.0
        return [(place, kernel.summands()[place], one, sign) for place, one in self.averages]

    def part(self, kernel: Kernel) -> Kernel:
        """The terms that it keeps."""
        if not self.without:
            return kernel if self.term is None else kernel.part(self.term)
        kept = [term for term, named in self._named(kernel) if not named] or [NOTHING]
        return Sum(*kept) if len(kept) > 1 else kept[0]

    def unread(self, kernel: Kernel, of_mean: Sequence[Key] | None, schema: Schema) -> set[int]:
        """The encoded columns that Lf does not depend on, given those that the mean uses."""
        if self.term is None and not self.without:
            return set()
        read = columns_of(self.part(kernel))
        if self.term is None:
            read += schema.locate(of_mean)
        return set(range(len(schema.columns))) - set(read)

    def with_f(self, kernel: Kernel, pairs: Pairs) -> Array:
        """cov(f(x), Lf(z)) at each pair."""
        part = self.part(kernel)
        K = part.evaluate(pairs) if self.column is None else part.slope(pairs, self.column)
        for _, term, average, sign in self.shifts(kernel):
            K += sign * average.with_f(term, pairs.X)[pairs.left]
        return K

    def with_slopes(self, kernel: Kernel, pairs: Pairs, columns: Any) -> Array:
        """(columns, pairs): cov(∂f(x), Lf(z)), for the slope along each."""
        if self.column is not None:
            return self.part(kernel).curvatures(pairs, columns, [self.column])[:, 0]
        K = self.part(kernel).slopes_along(pairs.swapped(), columns)
        for _, term, average, sign in self.shifts(kernel):
            K += sign * np.array([average.with_f(term, pairs.X, j)[pairs.left] for j in columns])
        return K

    def with_itself(self, kernel: Kernel, pairs: Pairs) -> Array:
        """cov(Lf(x), Lf(z)) at each pair."""
        part = self.part(kernel)
        if self.column is not None:
            return part.curvatures(pairs, [self.column], [self.column])[0, 0]
        K = part.evaluate(pairs)
        for _, term, average, sign in self.shifts(kernel):
            if sign < 0:
                K = Centred(term, average).centre(K, pairs)
            else:
                K += average.variance(term, pairs.X.shape[1])
        return K

    def cross_covariance(self, kernel: Kernel, X: Array, Z: Array) -> Array:
        """The matrix of cov(f(x), Lf(z))."""
        return fill(partial(self.with_f, kernel), X, Z)

    def covariance(self, kernel: Kernel, X: Array, Z: Array | None = None) -> Array:
        """The matrix of cov(Lf(x), Lf(z))."""
        return fill(partial(self.with_itself, kernel), X, Z)

    def variance(self, kernel: Kernel, X: Array) -> Array:
        if self.column is None and not self.averages:
            return self.part(kernel).variance(X)
        return np.maximum(self.with_itself(kernel, Pairs(X, X)), 0.0)

    def apply(self, function: Any, X: Asked) -> Array:
        """L of a function of the rows, such as the mean, which belongs to no term of the kernel."""
        if isinstance(X, Sums):
            return X.weights @ self.apply(function, X.X)
        if self.term is not None:
            return np.zeros_like(function(X))
        if self.column is None:
            return function(X)
        above, below = X.copy(), X.copy()
        above[:, self.column] += self.step
        below[:, self.column] -= self.step
        return ((function(above) - function(below)).T / (above - below)[:, self.column]).T


def difference_step(values: Array) -> float:
    """That of a central difference along a column."""
    return 1e-5 * (float(np.std(values - values[0])) or 1.0)


def is_additive(kernel: Kernel) -> bool:
    """Whether a resolved kernel is a sum of terms that read different columns."""
    return len({frozenset(columns_of(term)) for term in kernel.summands()} - {frozenset()}) > 1


VALUE = Functional()
