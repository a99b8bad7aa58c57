"""Starts for the search, read off the spectrum of what a fit leaves unexplained.

The evidence has a narrow peak at a period, and hardly any slope in the lengthscale of a column that
the fit ignores. So no ascent finds those, while one pass over the residuals does.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import halton
from gpframe.foundation.spectra import RankSpectra, periodogram_peaks
from gpframe.inference.problem import Problem
from gpframe.inference.search.starts import start_ranges
from gpframe.parameters import Role

EVIDENT = 3.0  # nats, beyond the log of the number of places that were looked at
MOST_COLUMNS = 8  # that one suggestion brings in
PEAKS = 4
CURVE_STARTS = 64
HARMONICS = (1 / 2, 2, 3)  # a sharp pattern shows in its harmonics, and repeats at its multiples
SHORTER = 0.7  # in logs, that a suggested lengthscale must be
FAINT = 0.1  # of the typical amplitude
IDLE = 10.0  # in typical lengthscales: where a column starts that shows nothing


class Suggestions:
    def __init__(self, problem: Problem) -> None:
        self.layout, self.rows = problem.layout, np.lexsort(problem.distinct.T)
        self.X = problem.distinct[self.rows]  # sorted, so that the order of the rows has no effect
        # Following a suggestion refines a lattice for good, so chance must not give one.
        self.evident = EVIDENT * (4 if problem.plan.is_refinable else 1)
        self.groups: dict[str, list[int]] = defaultdict(list)
        self.periods: list[int] = []
        curved = [slot for mean in problem.mean.curves() for slot in mean.free.values()]
        self.curved = np.flatnonzero(np.isin(self.layout.free, curved))
        for index, entry in enumerate(self.layout.learned):
            if entry.role is Role.LENGTHSCALE and entry.default.along and len(self.X) >= 12:
                self.groups[entry.parameter].append(index)
            elif entry.role is Role.PERIOD and len(self.X) >= 6:
                self.periods.append(index)

    def lengthscales(self, vector: Array, residual: Array, afresh: bool) -> Iterator[Array]:
        """For each kernel, the vector with the columns that the residual shows made relevant.

        `afresh`, the others are made idle. Otherwise they stay, the strongest is also tried alone,
        and a kernel that has nothing to shorten gives nothing.
        """
        for members in self.groups.values():
            start, found = vector.copy(), list(self._columns(members, residual, self.evident))
            if afresh:
                start[members] += math.log(IDLE)
            else:
                found = [(index, log) for index, log in found if log < vector[index] - SHORTER]
            for count, (index, log) in enumerate(found, 1):
                start[index] = min(start[index], log)
                if count == len(found) or (count == 1 and not afresh):
                    yield start.copy()

    def faint_signals(self, vector: Array, residual: Array) -> Iterator[Array]:
        """Where a fit explains next to nothing, a signal too weak to be evident may yet compete."""
        scales = [entry.role is Role.SCALE for entry in self.layout.learned]
        for members in self.groups.values():
            for index, log in islice(self._columns(members, residual, 0.0), 1):
                start = np.where(scales, self.layout.start + math.log(FAINT), vector)
                start[index] = log
                yield start

    def curves(self, vector: Array) -> Array:
        """A parametric mean's starts again: fewer rows, or another kernel, may have hidden it."""
        starts = np.tile(vector, (CURVE_STARTS + 1, 1))
        low, high = start_ranges(self.layout)[:, self.curved]
        shares = halton(CURVE_STARTS, len(self.curved))
        starts[:, self.curved] = [self.layout.start[self.curved], *(low + shares * (high - low))]
        return np.unique(starts, axis=0)

    def _columns(
        self, members: list[int], residual: Array, least: float
    ) -> Iterator[tuple[int, float]]:
        """Entries and their log lengthscales, each read from what the earlier ones leave.

        Last come two columns that matter only together, if there are such.
        """
        along = [(j, index) for index in members for j in self.layout.learned[index].default.along]
        spectra, rest = RankSpectra(self.X[:, [j for j, _ in along]]), residual[self.rows]
        for _ in range(min(MOST_COLUMNS, 2 * len(along))):
            column, gain, frequency, left = spectra.strongest(rest)
            if gain <= least + math.log(len(along)):
                break
            yield along[column][1], math.log(2 / frequency)
            rest = left
        if len(members) > 1:
            pair, gain, frequencies = spectra.strongest_pair(rest)
            if gain > self.evident + 2 * math.log(len(along)):
                yield from zip((along[j][1] for j in pair), np.log(2 / frequencies), strict=True)

    def periods_of(self, vector: Array, residual: Array, afresh: bool) -> Iterator[Array]:
        """The vector with a period moved to each high peak of the periodogram, or to a harmonic."""
        for index in self.periods:
            entry = self.layout.learned[index]
            x, (shortest, longest) = self.X[:, entry.default.along[0]], entry.bounds
            if entry.anchors and not entry.has_start:  # it has a prior of the user's
                shortest, longest = max(shortest, entry.anchors[0] / 2), 2 * entry.anchors[2]
            elif entry.has_start:
                shortest = max(entry.limits[0], min(entry.default.bounds[0], entry.anchors[0] / 2))
            signal = residual[self.rows]
            if afresh:  # a trend would put its power at every long period
                signal = signal - np.polynomial.Legendre.fit(x, signal, 2)(x)
            peaks, gains = periodogram_peaks(x, signal, shortest, min(longest, entry.default.span))
            if not afresh:
                peaks = peaks[gains > math.log(1 + len(peaks))]
            main = peaks[:1] if afresh else np.exp(vector[[index]])
            for period in (*peaks[:PEAKS], *np.outer(main, HARMONICS).ravel()):
                if shortest <= period <= longest:
                    start = vector.copy() if afresh else self._reset(vector, entry.parameter)
                    start[index] = math.log(period)
                    yield start

    def _reset(self, vector: Array, parameter: str) -> Array:
        """At a wrong period, a kernel's other parameters have gone wherever they do least harm."""
        owner = parameter.rpartition(".")[0]
        own = [entry.parameter.rpartition(".")[0] == owner for entry in self.layout.learned]
        shapes = [entry.role is Role.SHAPE for entry in self.layout.learned]
        return np.where(np.logical_and(own, shapes), self.layout.start, vector)
