"""Rows with equal inputs reduce, exactly, to one row each: their weighted mean and its noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array


@dataclass(frozen=True)
class Repeats:
    """`group` is each row's group, numbered by first appearance; `first` is each group's row."""

    group: Array
    first: Array

    @classmethod
    def of(cls, X: Array) -> Self:
        rows = np.arange(len(X))
        if np.all(X[1:, 0] > X[:-1, 0]):
            return cls(rows, rows)
        order = np.lexsort(X.T)
        starts = np.append(True, np.any(X[order[1:]] != X[order[:-1]], axis=1))
        leader = np.empty_like(rows)
        leader[order] = order[starts][np.cumsum(starts) - 1]
        leads = leader == rows
        return cls((np.cumsum(leads) - 1)[leader], rows[leads])

    def extend(self, X: Array, exact: Array, more: Array) -> "Repeats":
        """The groups after more rows arrive. Only `exact` groups, which cannot change, take any."""
        joined = Repeats.of(np.vstack([X[self.first[exact]], more]))
        old = int(exact.sum())
        numbers = np.append(np.flatnonzero(exact), len(exact) + np.arange(len(joined.first) - old))
        first = np.append(self.first, len(X) + joined.first[old:] - old)
        return Repeats(np.append(self.group, numbers[joined.group[old:]]), first)

    @property
    def any(self) -> bool:
        return len(self.first) < len(self.group)

    def total(self, values: Array) -> Array:
        """The sum over each group."""
        return np.bincount(self.group, values, len(self.first)) if self.any else values


class Merged:
    """Observations y with noise variances `row_noise`, merged within groups.

    Their density is that of the merged rows, times exp(−½ (quadratic + log_det)), times a power
    of 2π. An exact row (no noise) speaks for its whole group; further exact ones add nothing.
    """

    def __init__(self, repeats: Repeats, y: Array, row_noise: Array) -> None:
        self.repeats, self.rows, self.row_noise = repeats, y, row_noise
        self.y, self.noise, self.count = y, row_noise, len(y)
        self.quadratic = self.log_det = 0.0
        if not repeats.any:
            return
        group, noisy = repeats.group, row_noise > 0
        self.precision = np.divide(1, row_noise, out=np.zeros(len(y)), where=noisy)
        self.exact_rows = repeats.total(1.0 * ~noisy)
        exact = self.exact_rows > 0
        self.noise = np.divide(1, repeats.total(self.precision), out=0.0 * exact, where=~exact)
        self.share = np.where(
            noisy, self.precision * self.noise[group], 1 / np.maximum(self.exact_rows[group], 1)
        )
        anchor = y[repeats.first]
        self.y = anchor + repeats.total(self.share * (y - anchor[group]))
        self.pull = self.precision * (y - self.y[group])
        self.quadratic = float(self.pull @ (y - self.y[group]))
        self.log_det = float(np.log(row_noise[noisy]).sum() - np.log(self.noise[~exact]).sum())
        self.count = int(noisy.sum() + exact.sum())

    def check(self) -> None:
        """Raise an error that names two exact rows that have equal inputs and different y."""
        exact = np.flatnonzero(self.row_noise == 0)
        groups = self.repeats.group[exact]
        leader = np.empty(len(self.y), dtype=int)
        leader[groups[::-1]] = exact[::-1]
        clash = np.flatnonzero(self.rows[exact] != self.rows[leader[groups]])
        if len(clash):
            one, other = leader[groups[clash[0]]], exact[clash[0]]
            raise ValueError(
                f"Rows {one} and {other} have the same inputs but different y "
                f"({float(self.rows[one])!r} and {float(self.rows[other])!r}), which cannot be "
                "without noise. Leave noise_sd out to learn it, or average such rows."
            )

    @lazy
    def mates(self) -> Array:
        """For each row, the precision of the others in its group, times its own share."""
        group = self.repeats.group
        others = np.where(self.exact_rows > 1, np.inf, self.repeats.total(self.precision))[group]
        return np.where(self.row_noise > 0, self.precision * (1 - self.share), others)

    def noise_gradient(self, merged_gradient: Array, weights: Array, scale: float) -> Array:
        """The gradient in each row's noise, from that in the merged noise and C⁻¹ residual."""
        if not self.repeats.any:
            return merged_gradient
        group = self.repeats.group
        own = self.pull * (self.pull + 2 * self.share * weights[group]) / scale - self.mates
        return self.share**2 * merged_gradient[group] + 0.5 * own

    def leave_one_out(self, weights: Array, inverse_diagonal: Array) -> tuple[Array, Array]:
        """The mean and variance of each y given the rest (Rasmussen and Williams, 5.12)."""
        if self.repeats.any:
            group = self.repeats.group
            pull = np.where(self.row_noise > 0, self.pull, -self.repeats.total(self.pull)[group])
            weights = pull + self.share * weights[group]
            inverse_diagonal = self.mates + self.share**2 * inverse_diagonal[group]
        return self.rows - weights / inverse_diagonal, 1 / inverse_diagonal
