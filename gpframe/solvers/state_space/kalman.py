"""A chain filtered along sorted times, and everything that follows from that.

The rows are cut into segments, and the filter's state is kept at the start of each. A smoother
filters each segment again, so memory does not grow as rows × states². Later rows, and forecasts,
begin from the last of those states.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import in_threads
from gpframe.kernels.functional import VALUE, Functional
from gpframe.solvers.state_space.chain import UNROLLED_STATES, Record, StateChain

SEGMENT, FEWEST_ROWS = 500_000, 126  # numbers in a segment's record, unless it has too few rows
MOST_KEPT = 2**25  # numbers in the records that are kept, to spare the second pass
BATCH = 6  # segments that one thread works on before it hands them to the other
NO_GRADIENT = np.zeros((0, 0))
LONGEST = 2.0**38  # a step, in time scales, beyond which rounding has lost a stationary phase

Series = tuple[Array, Array, Array]  # the times, the noise and the (k, n) targets


class Checkpoint(NamedTuple):
    """The filter, once it has seen the rows before `row`. The last of those was at `time`."""

    row: int
    time: float
    means: Array  # (k, d)
    covariance: Array
    log_det: float
    gram: Array  # T C⁻¹ Tᵀ

    @classmethod
    def prior(cls, chain: StateChain, targets: int) -> "Checkpoint":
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
    checkpoints = rows / segment_rows(states)
    return (states + 4) ** 2 * checkpoints + 12 * states * min(rows, SEGMENT / states**2)


def _overlapped(
    first: Callable[..., Any], second: Callable[..., Any], items: Sequence[Any]
) -> None:
    """second(first(item)) for each item. Each of the two takes them in order, in its own thread."""
    ready: list[Any] = []
    if len(items) <= BATCH:
        for item in items:
            second(first(item))
        return
    for batch in [*chunks(len(items), BATCH), slice(0)]:
        ready, _ = in_threads(lambda job: list(map(*job)), [(first, items[batch]), (second, ready)])


class Kalman:
    """All arrays are in the order of time. A row of infinite noise is predicted and not observed.

    It goes on from the last of `checkpoints`. The `end` has a log_det of NaN unless every row's
    variance given those before it is above `least`. It smooths what is asked `of` f. To ask for
    several things, `asked` has their readers, and for each row the place of its own among them.
    """

    def __init__(
        self,
        chain: StateChain,
        series: Series,
        checkpoints: list[Checkpoint],
        least: float = -math.inf,
        of: Functional = VALUE,
        asked: tuple[Array, Array] | None = None,
        for_smoothing: bool = False,
        for_gradient: bool = False,
    ) -> None:
        self.chain, (self.times, self.noise, self.targets) = chain, series
        self.least, self.of, self.for_gradient = least, of, for_gradient
        if of != VALUE:
            reader = chain.reader(of.part(chain.kernel), of.column)
            asked = reader[None], np.zeros(len(self.times), dtype=int)
        self.readers: Array = asked[0] if asked else np.zeros((0, chain.size))
        self.kinds: Array = asked[1] if asked else np.arange(0)
        self.checkpoints, self.kept = list(checkpoints), dict[int, Any]()
        rows, size = len(self.times), chain.size
        what = f"A state-space GP of {size} states on {rows:,} rows"
        needed = footprint(rows, size) + min(rows * self.record_size, 2 * MOST_KEPT) * for_gradient
        require_memory(needed, what, "Use fewer rows, or fewer terms in the kernel.")
        keeps = for_smoothing or for_gradient or rows <= segment_rows(size)
        first_kept = rows - MOST_KEPT // self.record_size if keeps else rows

        def advance(bands: tuple[Array, Array]) -> None:
            if math.isfinite(self.end.log_det):
                record, end = self._filter(self.end, bands, for_gradient)
                if self.end.row >= first_kept:
                    self.kept[self.end.row] = record
                self.checkpoints.append(end)

        _overlapped(self.bands, advance, range(self.end.row, rows, segment_rows(size)))

    @property
    def end(self) -> Checkpoint:
        return self.checkpoints[-1]

    @property
    def record_size(self) -> int:
        """About how many numbers are recorded for each row."""
        return (self.chain.size + 4) ** 2

    def rows_from(self, row: int) -> slice:
        return slice(row, min(row + segment_rows(self.chain.size), len(self.times)))

    def _no_bands(self, length: int) -> tuple[Array, Array]:
        shape, size = self.chain.shape, self.chain.size
        width = len(shape.above) + 1
        return np.zeros((len(shape.below) + width, size, length)), np.zeros((width, size, length))

    def bands(self, row: int) -> tuple[Array, Array]:
        """A and Q, at each row of the segment that begins at this one."""
        from gpframe.solvers.state_space import transitions

        rows = self.rows_from(row)
        bands = self._no_bands(rows.stop - rows.start)
        for arguments in self._by_stack(rows):
            transitions.discretise(*arguments, bands)
        return bands

    def _pull_back(self, rows: slice, bands: Any, slopes: list[Array]) -> None:
        """From the gradient in a segment's `bands`, add to that in each stack's matrices."""
        from gpframe.solvers.state_space import transitions

        for arguments, out in zip(self._by_stack(rows), slopes, strict=True):
            transitions.pull_back(*arguments, bands, out)

    def _filter(self, start: Checkpoint, bands: Any, for_gradient: bool) -> tuple[Any, Checkpoint]:
        from gpframe.solvers.state_space import loops

        shape, size, count = self.chain.shape, self.chain.size, len(self.targets)
        rows = self.rows_from(start.row)
        length = rows.stop - rows.start
        crosses, kept = np.empty((length, size)), length * for_gradient
        record = Record(
            bands[0],
            bands[1],
            self.readers[self.kinds[rows]],
            crosses,
            np.empty_like(crosses) if len(self.readers) else crosses,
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

    def _by_stack(self, rows: slice) -> Iterator[tuple[Any, ...]]:
        """The first arguments of `discretise`, and of its reverse."""
        from gpframe.solvers.state_space.transitions import room

        times = self.times[rows]
        before = self.times[rows.start - 1] if rows.start else self.checkpoints[0].time
        gaps, span = times - np.concatenate([[before], times[:-1]]), float(times[-1] - before)
        for stack, own in zip(self.chain.stacks, self.chain.states, strict=True):
            longest = LONGEST if stack.stationary else 1e300
            work = room(own.shape[1], min(float(np.abs(stack.drift).max()) * span, longest))
            yield stack.drift, stack.diffusion, gaps, longest, own[0, 0], work

    def _record(self, start: Checkpoint, for_gradient: bool = False) -> Any:
        record = self.kept.get(start.row)
        if record is None or (for_gradient and not self.for_gradient):
            record = self._filter(start, self.bands(start.row), for_gradient)[0]
        return record

    def _backward(self) -> Iterator[tuple[Checkpoint, slice, Any]]:
        """Each segment, from the last."""
        for start in self.checkpoints[-2::-1]:
            yield start, self.rows_from(start.row), self._record(start)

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
        count = len(self.times) * variances
        found = Smoothed(*np.empty((2, *self.targets.shape)), *np.empty((2, count)))
        for _, rows, record in self._backward():
            found.weights[:, rows], shifts, explained, *_ = self._smooth(record, state, variances)
            found.means[:, rows] = record.forecasts + shifts
            if variances:
                # The share of the forecast's variance that is left once the row is seen.
                precision, left = record.precisions, np.ones(len(explained))
                np.multiply(self.noise[rows], precision, out=left, where=precision > 0)
                before = record.probes @ (self.readers[0] if len(self.readers) else observed)
                found.variance[rows] = np.maximum(left * (before - left * explained), 0.0)
                found.inverse_diagonal[rows] = precision * (1 + precision * explained)
        return found

    def gradient(self, mixing: Array, out: Array) -> Array:
        """Of −½ trace(mixing T C⁻¹ Tᵀ) − ½ log det C, as `Solution.gradient` gives it."""
        in_noise, state = np.empty(len(self.times)), self._adjoints(len(self.targets))
        slopes, starts = self.chain.no_slopes(), self.checkpoints[-2::-1]

        def retreat(start: Checkpoint) -> tuple[slice, tuple[Array, ...]]:
            rows, record = self.rows_from(start.row), self._record(start, for_gradient=True)
            weights, _, explained, *bands = self._smooth(record, state, True, mixing)
            inverse = record.precisions * (1 + record.precisions * explained)
            in_noise[rows] = 0.5 * (np.einsum("kn,kn->n", mixing @ weights, weights) - inverse)
            return rows, tuple(bands)

        _overlapped(retreat, lambda one: self._pull_back(one[0], one[1], slopes), starts)
        self.chain.pull_back(slopes, 0.5 * (state[0].T @ mixing @ state[0] - state[1]), out)
        return in_noise

    def multiply(self, floor: float, vectors: Array) -> None:
        """Multiply by the upper triangle of the predicted rows' covariance, or by a square root."""
        from gpframe.solvers.state_space import loops

        shape, size, stop = self.chain.shape, self.chain.size, vectors.shape[1]
        state, carried = self._adjoints(size), np.zeros((len(vectors), size))
        for _, _, record in self._backward():
            probes = record.probes[record.precisions == 0]
            count = len(probes)
            parts = np.empty(count), np.empty((count, size)), np.empty((count, size, size))
            loops.condense(shape, record, floor, state, parts)
            own = vectors[:, stop - count : stop].copy()
            loops.multiply(shape, probes, parts, carried, own)
            vectors[:, stop - count : stop], stop = own, stop - count
