"""Terms less their averages over the training rows, which makes an additive model identifiable."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpframe.data import Key
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.sequences import golden
from gpframe.kernels.algebra import Kernel, Product
from gpframe.kernels.base import Covariance, PullBack
from gpframe.kernels.pairs import Grid, Pairs
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout

BINS = 16  # of each kind, for a factor of an interaction, which is centred at every evaluation


def columns_of(kernel: Any) -> list[int]:
    """The encoded columns that each leaf of a resolved kernel reads, in turn."""
    return [index for leaf, _ in kernel.leaves() for index in leaf.active]


@dataclass(frozen=True, eq=False)
class Average:
    """A few weighted points, over which a kernel's term has the average that it has over all rows.

    `values` has a column for each of `columns_of` that kernel.
    """

    values: Array
    weights: Array

    @classmethod
    def over(cls, X: Array, kernel: Any, bins: int) -> Self:
        """Exact for few distinct rows. Else the means of bins along a column, or a sample."""
        own, most = X[:, columns_of(kernel)], 8 * bins
        # Evenly spaced bins could keep step with a cycle.
        has_cycle = any(hasattr(leaf, "period") for leaf, _ in kernel.leaves())
        if len(set(columns_of(kernel))) == 1 and not has_cycle:
            x = own[:, 0]
            edges = np.unique(x)
            if len(edges) > 2 * bins and not any(k.takes_categories for k, _ in kernel.leaves()):
                # Bins of equal counts serve the bulk, and bins of equal widths the tails.
                shares = np.arange(bins) / bins
                edges = np.union1d(np.quantile(x, shares), x.min() + shares * np.ptp(x))
            _, places, counts = np.unique(
                np.searchsorted(edges, x, "right"), return_inverse=True, return_counts=True
            )
            means = x[0] + np.bincount(places, x - x[0]) / counts
            return cls(np.tile(means[:, None], own.shape[1]), counts / len(x))
        if len(own) > most:
            ranks = (np.arange(most) + golden(most)) * len(own) / most
            own = own[np.lexsort(own.T)[ranks.astype(int)]]
        return cls(own, np.full(len(own), 1 / len(own)))

    def rows(self, kernel: Kernel, width: int) -> Array:
        rows = np.zeros((len(self.weights), width))
        rows[:, columns_of(kernel)] = self.values
        return rows

    def with_f(self, kernel: Kernel, X: Array, index: int | None = None) -> Array:
        """Its covariance with the term at each row, or with the slope along a column there."""
        rows = self.rows(kernel, X.shape[1])
        grids = (Grid(rows, X[some]) for some in chunks(len(X), 2**16 // len(rows)))
        blocks = (kernel.evaluate(g) if index is None else kernel.slope(g, index) for g in grids)
        return np.concatenate([np.zeros(0), *(self.weights @ block for block in blocks)])

    def variance(self, kernel: Kernel, width: int) -> float:
        return float(self.with_f(kernel, self.rows(kernel, width)) @ self.weights)


class Centred(Covariance):
    """The covariance of g − ḡ: k(x, z) − cov(g(x), ḡ) − cov(g(z), ḡ) + var(ḡ)."""

    def __init__(self, kernel: Kernel, average: Average) -> None:
        self.kernel, self.average = kernel, average

    def evaluate(self, pairs: Pairs) -> Array:
        return self.centre(self.kernel.evaluate(pairs), pairs)

    def centre(self, K: Array, pairs: Pairs) -> Array:
        own, sides = self.average.weights, [pairs.X] if pairs.Z is pairs.X else [pairs.X, pairs.Z]
        points = np.vstack([self.average.rows(self.kernel, pairs.X.shape[1]), *sides])
        shifts = self.average.with_f(self.kernel, points)
        shifts = shifts[len(own) :] - shifts[: len(own)] @ own / 2
        return K - (
            shifts[: len(pairs.X)][pairs.left] + shifts[len(shifts) - len(pairs.Z) :][pairs.right]
        )

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        K, pull = self.kernel.differentiate(pairs)
        rows, weights = self.average.rows(self.kernel, pairs.X.shape[1]), self.average.weights

        def pull_back(G: Array, gradient: Array) -> None:
            pull(G, gradient)
            shares = [
                np.bincount(np.broadcast_to(np.arange(n)[side], G.shape).ravel(), G.ravel(), n)
                for n, side in ((len(pairs.X), pairs.left), (len(pairs.Z), pairs.right))
            ]
            points = np.vstack([pairs.X, pairs.Z, rows])
            totals = np.concatenate([-shares[0], -shares[1], G.sum() * weights])
            self.kernel.differentiate(Grid(rows, points))[1](np.outer(weights, totals), gradient)

        return self.centre(K, pairs), pull_back

    def slope(self, pairs: Pairs, index: int) -> Array:
        of_average = self.average.with_f(self.kernel, pairs.Z, index)[pairs.right]
        return self.kernel.slope(pairs, index) - of_average

    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        return self.kernel.curvatures(pairs, left, right)


class Interaction(Product):
    """The product of two kernels, each centred on its average over the training rows.

    Whatever one factor's columns hold, the term averages to 0 over the other's. So it cannot take
    over a main effect, as a plain product would. It is mgcv's `ti`, and the ANOVA kernel of
    Kaufman and Sain (2010). Unless it is named, its part goes by its columns, as in "Temp:Wind".

    >>> from gpframe.kernels import Linear
    >>> kernel = Interaction(Linear(1, columns=0), Linear(1, columns=1))
    >>> kernel([[0, 5], [0, 7], [2, 5], [2, 7]])[0]
    array([ 1., -1., -1.,  1.])
    """

    averages: tuple[Average, ...]

    def __init__(self, *parts: Kernel, name: str | None = None) -> None:
        if len(parts) != 2:
            raise ValueError("Interaction takes two kernels. For three, put one inside another.")
        super().__init__(*parts, name=name)
        if not all(part.used_columns() for part in parts):
            raise ValueError(
                "Each kernel of an Interaction needs its columns, as in "
                'Interaction(Matern52(columns="age"), Matern52(columns="dose")).'
            )

    def factors(self) -> list[Covariance]:
        return list(map(Centred, self.parts, self.averages))

    def attach(self, layout: Layout, scales: Scales, labels: Iterator[str], prefixed: bool) -> Self:
        kernel = super().attach(layout, scales, labels, prefixed)
        first, second = (set(columns_of(part)) for part in kernel.parts)
        for index in first & second:
            place = scales.schema.columns[index].place()
            raise ValueError(f"Both kernels of an Interaction read {place}. Give each its own.")
        return kernel.replace(averages=tuple(Average.over(scales.X, k, BINS) for k in kernel.parts))

    def labels(self) -> list[str]:
        columns = ":".join(map(str, dict.fromkeys(self.used_columns() or ())))
        return [self.name] if self.name else [columns, "Interaction"]

    def leaves(self, group: str = "") -> Iterator[tuple[Kernel, str]]:
        """A named factor takes this term's name too, since it may also be a main effect."""
        prefix = f"{self.labels()[0]}."
        for leaf, own in super().leaves(prefix):
            yield leaf.replace(name=prefix + leaf.name) if leaf.name else leaf, own

    def output_columns(self) -> set[Key]:
        return set()

    def outline(self) -> str:
        return f"Interaction({', '.join(part.outline() for part in self.parts)})"

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"Interaction({', '.join(map(repr, self.parts))}{name})"
