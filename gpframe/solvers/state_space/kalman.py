"""A chain filtered along sorted times, and everything that follows from that.

The rows are cut into segments, and the filter's state is kept at the start of each. A smoother
filters each segment again, so memory does not grow as rows × states². Later rows, and forecasts,
begin from the last of those states.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.kernels.functional import VALUE, Functional
from gpframe.solvers.state_space.chain import UNROLLED_STATES, Chain, Record

SEGMENT, FEWEST_ROWS = 500_000, 126  # numbers in a segment's record, unless it has too few rows
MOST_KEPT = 2**25  # numbers in the records that are kept, to spare the second pass
NO_GRADIENT = np.zeros((0, 0))
LONGEST = 2.0**38  # a step, in time scales, beyond which rounding has lost a stationary phase


class Checkpoint(NamedTuple):
    """The filter, once it has seen the rows before `row`. The last of those was at `time`."""

    row: int
    time: float
    means: Array  # (k, d)
    covariance: Array
    log_det: float
    gram: Array  # T C⁻¹ Tᵀ

    @classmethod
    def prior(cls, chain: Chain, targets: int) -> "Checkpoint":
        means, gram = np.zeros((targets, chain.size)), np.zeros((targets, targets))
        return cls(0, chain.start, means, chain.covariance(), 0.0, gram)

    def mixed(self, mixing: Array) -> "Checkpoint":
        """For the targets mixing · T."""
        return self._replace(means=mixing @ self.means, gram=mixing @ self.gram @ mixing.T)


class Smoothed(NamedTuple):
    """At each row, given all rows."""

    weights: Array  # (k, n): T C⁻¹
    means: Array  # (k, n)
    variance: Array
    inverse_diagonal: Array


def segment_rows(states: int) -> int:
    return max(FEWEST_ROWS, SEGMENT // (states + 4) ** 2)


def footprint(rows: int, states: int) -> float:
    """About how many numbers a filter holds, beside those that it is given."""
    return (states + 4) ** 2 * rows / segment_rows(states) + 12 * states * min(
        rows, SEGMENT / states**2
    )


class Kalman:
    """All arrays are in the order of time. A row of infinite noise is predicted and not observed.

    It goes on from the last of `checkpoints`. The `end` has a log_det of NaN unless every row's
    variance given those before it is above `least`. It smooths what is asked `of` f.
    """

    def __init__(
        self,
        chain: Chain,
        series: tuple[Array, Array, Array],
        checkpoints: list[Checkpoint],
        least: float = -math.inf,
        of: Functional = VALUE,
        for_smoothing: bool = False,
        for_gradient: bool = False,
    ) -> None:
        self.chain, (self.times, self.noise, self.targets) = chain, series
        self.least, self.of, self.for_gradient = least, of, for_gradient
        self.reader = np.zeros(0) if of == VALUE else chain.reader(of)
        self.checkpoints, self.kept = list(checkpoints), dict[int, Any]()
        rows, size = len(self.times), chain.size
        what = f"A state-space GP of {size} states on {rows:,} rows"
        needed = footprint(rows, size) + min(rows * self.record_size, 2 * MOST_KEPT) * for_gradient
        require_memory(needed, what, "Use fewer rows, or fewer terms in the kernel.")
        keeps = for_smoothing or for_gradient or rows <= segment_rows(size)
        first_kept = rows - MOST_KEPT // self.record_size if keeps else rows
        while self.end.row < rows and math.isfinite(self.end.log_det):
            record, end = self._filter(self.end, for_gradient)
            if self.end.row >= first_kept:
                self.kept[self.end.row] = record
            self.checkpoints.append(end)

    @property
    def end(self) -> Checkpoint:
        return self.checkpoints[-1]

    @property
    def record_size(self) -> int:
        """About how many numbers are recorded for each row."""
        return (self.chain.size + 4) ** 2

    def rows_from(self, start: Checkpoint) -> slice:
        return slice(start.row, min(start.row + segment_rows(self.chain.size), len(self.times)))

    def _no_bands(self, length: int) -> tuple[Array, Array]:
        shape, size = self.chain.shape, self.chain.size
        width = len(shape.above) + 1
        return np.zeros((len(shape.below) + width, size, length)), np.zeros((width, size, length))

    def bands(self, start: Checkpoint) -> tuple[Array, Array]:
        """A and Q, at each row of a segment."""
        from gpframe.solvers.state_space import transitions

        rows = self.rows_from(start)
        bands = self._no_bands(rows.stop - rows.start)
        for arguments in self._by_stack(start, rows):
            transitions.discretise(*arguments, bands)
        return bands

    def _pull_back(self, start: Checkpoint, rows: slice, bands: Any, slopes: list[Array]) -> None:
        """From the gradient in a segment's `bands`, add to that in each stack's matrices."""
        from gpframe.solvers.state_space import transitions

        for arguments, out in zip(self._by_stack(start, rows), slopes, strict=True):
            transitions.pull_back(*arguments, bands, out)

    def _filter(self, start: Checkpoint, for_gradient: bool) -> tuple[Any, Checkpoint]:
        from gpframe.solvers.state_space import loops

        shape, size, count = self.chain.shape, self.chain.size, len(self.targets)
        rows = self.rows_from(start)
        length = rows.stop - rows.start
        crosses, kept = np.empty((length, size)), length * for_gradient
        record = Record(
            *self.bands(start),
            self.reader,
            crosses,
            np.empty_like(crosses) if len(self.reader) else crosses,
            np.empty(length),
            np.empty((count, length)),
            np.empty((count, length)),
            np.empty((kept, count, size)),
            np.empty((kept, size, size)),
        )
        state = start.means.copy(), start.covariance.copy(), self._spare()
        given = self.noise[rows], np.ascontiguousarray(self.targets[:, rows])
        log_det = start.log_det + loops.filter_rows(shape, *given, self.least, state, record)
        with np.errstate(all="ignore"):  # if the filter failed, these are not numbers
            gram = start.gram + np.dot(record.innovations * record.precisions, record.innovations.T)
        return record, Checkpoint(rows.stop, self.times[rows.stop - 1], *state[:2], log_det, gram)

    def _by_stack(self, start: Checkpoint, rows: slice) -> Iterator[tuple[Any, ...]]:
        """The first arguments of `discretise`, and of its reverse."""
        from gpframe.solvers.state_space.transitions import room

        gaps = self.times[rows].copy()
        gaps[0] -= start.time
        gaps[1:] -= self.times[rows][:-1]
        span = float(self.times[rows.stop - 1] - start.time)
        for stack, own in zip(self.chain.stacks, self.chain.states, strict=True):
            longest = LONGEST if stack.stationary else 1e300
            work = room(own.shape[1], min(float(np.abs(stack.drift).max()) * span, longest))
            yield stack.drift, stack.diffusion, gaps, longest, own[0, 0], work

    def _backward(self, for_gradient: bool = False) -> Iterator[tuple[Checkpoint, slice, Any]]:
        """Each segment, from the last."""
        for end, start in pairwise(self.checkpoints[::-1]):
            record = self.kept.get(start.row)
            if record is None or (for_gradient and not self.for_gradient):
                record = self._filter(start, for_gradient)[0]
            yield start, slice(start.row, end.row), record

    def _spare(self) -> Array:
        """Room for the rows of a product that `steps.transform` holds at once."""
        rows = max(UNROLLED_STATES, 2 * len(self.chain.shape.above) + 1)
        return np.empty((rows, self.chain.size))

    def _adjoints(self, count: int) -> tuple[Array, Array, Array]:
        size = self.chain.size
        return np.zeros((count, size)), np.zeros((size, size)), self._spare()

    def _smooth(
        self, record: Record, state: Any, variances: bool, mixing: Array = NO_GRADIENT
    ) -> tuple[Array, ...]:
        from gpframe.solvers.state_space import loops

        length = len(record.precisions)
        out = *np.empty((2, len(self.targets), length)), np.empty(length * variances)
        slopes = tuple(np.empty_like(M) if len(mixing) else M for M in record[:2])
        loops.smooth_rows(self.chain.shape, record, mixing, state, out, slopes)
        return *out, *slopes

    def smooth(self, variances: bool) -> Smoothed:
        """The variance of an observed f does not cancel, however small or large its noise."""
        state, observed = self._adjoints(len(self.targets)), np.array(self.chain.shape.observed)
        found = Smoothed(
            *np.empty((2, *self.targets.shape)), *np.empty((2, len(self.times) * variances))
        )
        for _, rows, record in self._backward():
            found.weights[:, rows], shifts, explained, *_ = self._smooth(record, state, variances)
            found.means[:, rows] = record.forecasts + shifts
            if variances:
                precision = record.precisions
                left = np.multiply(  # of the forecast's variance, once the row is seen
                    self.noise[rows], precision, out=np.ones(len(precision)), where=precision > 0
                )
                before = record.probes @ (self.reader if len(self.reader) else observed)
                found.variance[rows] = np.maximum(left * (before - left * explained), 0.0)
                found.inverse_diagonal[rows] = precision * (1 + precision * explained)
        return found

    def gradient(self, mixing: Array, out: Array) -> Array:
        """Of −½ trace(mixing T C⁻¹ Tᵀ) − ½ log det C, as `Solution.gradient` gives it."""
        in_noise, state = np.empty(len(self.times)), self._adjoints(len(self.targets))
        slopes = self.chain.no_slopes()
        for start, rows, record in self._backward(for_gradient=True):
            weights, _, explained, *bands = self._smooth(record, state, True, mixing)
            inverse = record.precisions * (1 + record.precisions * explained)
            in_noise[rows] = 0.5 * (np.einsum("kn,kn->n", mixing @ weights, weights) - inverse)
            self._pull_back(start, rows, tuple(bands), slopes)
        self.chain.pull_back(slopes, 0.5 * (state[0].T @ mixing @ state[0] - state[1]), out)
        return in_noise

    def multiply(self, floor: float, vectors: Array) -> None:
        """Multiply by the upper triangle of the predicted rows' covariance, or by a square root."""
        from gpframe.solvers.state_space import loops

        shape, size, stop = self.chain.shape, self.chain.size, vectors.shape[1]
        reader = self.reader if len(self.reader) else np.array(shape.observed)
        state, carried = self._adjoints(size), np.zeros((len(vectors), size))
        for _, _, record in self._backward():
            probes = record.probes[record.precisions == 0]
            count = len(probes)
            parts = np.empty(count), np.empty((count, size)), np.empty((count, size, size))
            loops.condense(shape, record, reader, floor, state, parts)
            own = vectors[:, stop - count : stop].copy()
            loops.multiply(shape, probes, parts, carried, own)
            vectors[:, stop - count : stop], stop = own, stop - count
