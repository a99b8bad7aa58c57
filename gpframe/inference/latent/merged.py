"""Rows with equal inputs reduce, exactly, to one row each: their weighted mean and its noise."""

import numpy as np

from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array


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

    def row_weights(self, weights: Array) -> Array:
        """C⁻¹ residual at every row, from that at the merged rows."""
        if not self.repeats.any:
            return weights
        group = self.repeats.group
        pull = np.where(self.row_noise > 0, self.pull, -self.repeats.total(self.pull)[group])
        return pull + self.share * weights[group]

    def leave_one_out(self, weights: Array, inverse_diagonal: Array) -> tuple[Array, Array]:
        """The mean and variance of each y given the rest (Rasmussen and Williams, 5.12)."""
        if self.repeats.any:
            inverse_diagonal = self.mates + self.share**2 * inverse_diagonal[self.repeats.group]
        return self.rows - self.row_weights(weights) / inverse_diagonal, 1 / inverse_diagonal
