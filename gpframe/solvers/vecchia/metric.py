"""Which rows are near which, as the kernel sees it."""

from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels import Geographic, Kernel, Periodic, Stationary
from gpframe.kernels.algebra import Composite
from gpframe.kernels.geographic import DEGREE, EARTH_RADIUS
from gpframe.kernels.pairs import Columns, Pairs
from gpframe.kernels.rotation import turned

ANGLE_STEP = 2.0  # degrees, so that rotations which barely differ get the same plan
STEPS = 64  # at which each column's variogram is read
PROBES = np.linspace(0.1, 0.9, 5)  # the quantiles from which it is read


class Direction(NamedTuple):
    """One way in which the kernel reads a column: along a line, round a circle, or on the globe."""

    column: int
    period: float | None = None
    globe: Columns | None = None  # the columns of longitude and latitude


class Metric:
    """Maps rows to points, among which the nearest are those that the kernel ties most closely.

    Each axis has its own unit. So under a trend times a season, a row's neighbours lie both just
    before it and whole periods away. Under a kernel with a `rotation`, the two columns are first
    turned by about that `angle`.
    """

    def __init__(self, kernel: Kernel, X: Array, neighbors: int) -> None:
        rotated = [k for k, _ in kernel.leaves() if getattr(k, "rotation", None) is not None]
        self.plane = list(rotated[0].active) if rotated else []
        self.angle = ANGLE_STEP * round(rotated[0].rotation / ANGLE_STEP) if rotated else 0.0
        axes: list[Direction] = []
        separated = _separate(kernel, axes, self.plane, self.angle)
        axes, self.origin, X = axes or [Direction(0)], X.min(axis=0), self._turned(X)
        along = np.column_stack([_along(axis, X) for axis in axes])
        self.units = dict(zip(axes, column_units(separated, along, neighbors), strict=True))
        self.globes = {k.active: k for k, _ in kernel.leaves() if isinstance(k, Geographic)}

    def __call__(self, X: Array) -> Array:
        coordinates, offsets = [], self._turned(X - self.origin)
        for axis, unit in self.units.items():
            x = offsets[:, axis.column]
            if axis.period:
                angle = 2 * np.pi * (x % axis.period) / axis.period
                radius = axis.period / (2 * np.pi * unit)
                coordinates += [radius * np.cos(angle), radius * np.sin(angle)]
            elif not axis.globe:
                coordinates.append(x / unit)
        for columns, kernel in self.globes.items():
            degrees = min(unit for axis, unit in self.units.items() if axis.globe == columns)
            coordinates.append(kernel.place(X) / (degrees * DEGREE * EARTH_RADIUS))
        return np.column_stack(coordinates)

    def _turned(self, X: Array) -> Array:
        if self.angle:
            X = X.copy()
            X.T[self.plane] = turned(X[:, self.plane[0]], X[:, self.plane[1]], self.angle)
        return X


def _separate(kernel: Any, axes: list[Direction], plane: list[int], angle: float) -> Kernel:
    """The kernel as one that reads a column for each of `axes`, to which its own are added."""
    if isinstance(kernel, Composite):
        return kernel.replace(parts=tuple(_separate(k, axes, plane, angle) for k in kernel.parts))
    if isinstance(kernel, Stationary) and angle and list(kernel.active) == plane:
        kernel = kernel.replace(rotation=(kernel.rotation or 0.0) - angle)
    if isinstance(kernel, Geographic):
        own = spare = [Direction(column, globe=kernel.active) for column in kernel.active]
    else:
        own = spare = [Direction(column) for column in kernel.active]
    if isinstance(kernel, Periodic):  # the line stays, to part rows of the same phase
        periods = np.full(len(own), kernel.period).tolist()
        own = [Direction(*pair) for pair in zip(kernel.active, periods, strict=True)]
    axes += [axis for axis in dict.fromkeys(spare + own) if axis not in axes]
    return kernel.replace(active=tuple(axes.index(axis) for axis in own))


def _along(axis: Direction, X: Array) -> Array:
    """Each row's place along an axis. A circle is folded in half, since nothing is further."""
    x = X[:, axis.column]
    return np.abs((x - x.min()) % axis.period - axis.period / 2) if axis.period else x


def column_units(kernel: Kernel, X: Array, neighbors: int) -> Array:
    """For each column, a step along which f changes as much as along each other column's.

    For one stationary kernel these are its lengthscales, up to a common factor. A sum or a user's
    kernel has no one lengthscale, so the steps are read off the variogram, at about the width of a
    neighbourhood. They are rounded, so that parameters which barely differ get the same plan.
    """
    distinct = [np.unique(column) for column in X.T]
    spans = np.array([np.ptp(values) or 1.0 for values in distinct])
    if X.shape[1] == 1:
        return spans
    gaps = [np.median(np.diff(values)) if len(values) > 1 else 1.0 for values in distinct]
    steps = np.geomspace(gaps, spans, STEPS).T
    typical = np.quantile(X, PROBES, axis=0, method="nearest")
    changes = np.array(
        [_variogram(kernel, typical, j, distinct[j], own) for j, own in enumerate(steps)]
    )
    if not 0 < changes.max() < np.inf:
        return spans
    changes = np.log(np.maximum(changes / changes.max(), 1e-14)) + 1e-9 * np.arange(STEPS)
    levels = np.linspace(np.log(0.5), np.log(1e-12), 100)
    # In logs, and as shares of the span. Beyond the steps read, the variogram is taken as a square.
    shares = np.array(
        [
            np.interp(levels, change, own) + (levels - np.clip(levels, *change[[0, -1]])) / 2
            for change, own in zip(changes, np.log(steps / spans[:, None]), strict=True)
        ]
    )
    cells = np.clip(-shares, 0, np.log([[len(values)] for values in distinct])).sum(axis=0)
    share = shares[:, np.argmax(cells >= min(np.log(len(X) / neighbors), cells[-1]))]
    return spans * 2 ** (np.round(3 * (share - share.min()) / np.log(2)) / 3)


def _variogram(kernel: Kernel, typical: Array, column: int, values: Array, steps: Array) -> Array:
    """The greatest variance of f(x + step) − f(x) up to each step, within the column's `values`."""
    span = values[-1] - values[0]
    steps = np.minimum(steps, span)[:, None]
    first = values[0] + PROBES * (span - steps)
    if np.all(values == values.round()):  # they may be categories' codes
        first, steps = np.floor(first), steps.round()
    start, end = np.tile(typical, (2, len(steps), 1))
    start[:, column], end[:, column] = first.ravel(), (first + steps).ravel()
    change = kernel.variance(start) + kernel.variance(end) - 2 * kernel.evaluate(Pairs(start, end))
    return np.maximum.accumulate(change.reshape(first.shape).mean(axis=1))
