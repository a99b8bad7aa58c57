"""A chain filtered along sorted times, and everything that follows from that."""

from types import ModuleType

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.solvers.state_space.chain import Chain

NO_VECTOR, NO_MATRIX, NO_STACK = np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0, 0))
CURE = "Use fewer rows, or fewer terms in the kernel."


def loops() -> ModuleType:
    from gpframe.solvers.state_space import loops

    return loops


class Kalman:
    """All arrays are in the order of time. A row of infinite noise is predicted and not observed.

    `log_det` is NaN unless every row's variance given those before it is above `least`.
    With `keep`, the predicted states' `covariances` are kept.
    """

    def __init__(self, chain: Chain, noise: Array, least: float, keep: bool = False) -> None:
        rows, size = len(noise), len(chain.depths)
        needed = rows * (size + 4 + (size * (size + 2) if keep else 0))
        require_memory(needed, f"A state-space GP of {size} states on {rows:,} rows", CURE)
        self.chain, self.noise = chain, noise
        self.crosses, self.precisions = np.empty((rows, size)), np.empty(rows)
        self.covariances = np.empty((rows, size, size)) if keep else NO_STACK
        self.log_det: float = loops().filter_covariances(
            chain, noise, least, self.crosses, self.precisions, self.covariances
        )

    @property
    def gains(self) -> tuple[Chain, Array, Array]:
        return self.chain, self.crosses, self.precisions

    def gram(self, targets: Array) -> Array:
        """T C⁻¹ Tᵀ, from each target's innovations."""
        if len(targets) == 1:
            return np.array([[loops().filter_means(*self.gains, targets[0], NO_VECTOR, NO_MATRIX)]])
        innovations = np.empty_like(targets)
        for y, forecasts in zip(targets, innovations, strict=True):
            loops().filter_means(*self.gains, y, forecasts, NO_MATRIX)
        innovations -= targets
        return (innovations * self.precisions) @ innovations.T

    def solve(self, y: Array) -> Array:
        work = np.empty(len(y))
        loops().filter_means(*self.gains, y, work, NO_MATRIX)
        loops().smooth_means(*self.gains, y, work, NO_MATRIX, NO_VECTOR)
        return work

    def inverse_diagonal(self) -> Array:
        return self.precisions * (1 + self.precisions * self._explained(self.crosses))

    def mean(self, y: Array, reader: Array | None = None) -> Array:
        """At each row, the mean of f given all rows; or of readerᵀ state, which needs `keep`."""
        work = np.empty(len(y))
        states = NO_MATRIX if reader is None else np.empty_like(self.crosses)
        loops().filter_means(*self.gains, y, work, states)
        mean = work.copy() if reader is None else states @ reader
        loops().smooth_means(*self.gains, y, work, self._probes(reader), mean)
        return mean

    def fitted_variance(self) -> Array:
        """The variance of f at each row. It does not cancel, however small or large the noise."""
        left = self.noise * self.precisions  # of the forecast's variance, once the row is seen
        forecast = self.crosses @ self.chain.observed
        return np.maximum(left * (forecast - left * self._explained(self.crosses)), 0.0)

    def predicted_variance(self, rows: Array, reader: Array | None) -> Array:
        probes = self._probes(reader)
        forecast = probes[rows] @ (self.chain.observed if reader is None else reader)
        return np.maximum(forecast - self._explained(probes)[rows], 0.0)

    def multiply(self, rows: Array, reader: Array | None, floor: float, vectors: Array) -> None:
        """Multiply by the upper triangle of the predicted rows' covariance, or by a square root."""
        probes = self._probes(reader)[rows]
        count, size = probes.shape
        require_memory(count * size * (size + 2), f"Joining up {count:,} points", CURE)
        parts = np.empty(count), np.empty((count, size)), np.empty((count, size, size))
        reader = np.array(self.chain.observed) if reader is None else reader
        loops().condense(*self.gains, reader, probes, floor, parts)
        loops().multiply(self.chain, probes, *parts, vectors)

    def gradient(self, left: Array, right: Array) -> tuple[Array, Array, Array]:
        """In each row's noise, and each term's log amplitude and log lengthscale. Needs `keep`."""
        in_noise, in_states = np.zeros(len(self.noise)), np.zeros((2, len(self.chain.depths)))
        for index, (one, other) in enumerate(zip(left, right, strict=True)):
            side = self._with_means(one)
            sides = side, side if right is left else self._with_means(other)
            loops().differentiate(
                *self.gains, self.covariances, *sides, index == 0, in_noise, in_states
            )
        in_amplitude, in_lengthscale = (np.bincount(self.chain.owners, row) for row in in_states)
        return in_noise, in_amplitude, in_lengthscale

    def _with_means(self, y: Array) -> tuple[Array, Array]:
        means = np.empty_like(self.crosses)
        loops().filter_means(*self.gains, y, NO_VECTOR, means)
        return y, means

    def _probes(self, reader: Array | None) -> Array:
        if reader is None:
            return self.crosses
        return (self.covariances.reshape(-1, len(reader)) @ reader).reshape(self.crosses.shape)

    def _explained(self, probes: Array) -> Array:
        explained = np.empty(len(probes))
        loops().smooth_variances(*self.gains, probes, explained)
        return explained
