"""What is drawn over two axes: a surface with its colour bar, contours, and the training rows."""

from itertools import cycle
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels import Geographic
from gpframe.plots import style
from gpframe.plots.outcome import Outcome
from gpframe.plots.planes import Plane, Raster
from gpframe.plots.style import Axes

Limits = tuple[float, float] | None
LOG_FROM = 30  # the ratio of the greatest value to the least, beyond which colours may go by logs
FULL_AREA = 12  # square inches, of a map that has a figure to itself
SURE = 0.8  # the probability beyond which a class's region is darker
# Which ends of a colour bar are arrows, by whether values lie below and above its limits.
ARROWS = {(True, False): "min", (False, True): "max", (True, True): "both"}


def surface(
    ax: Axes,
    plane: Plane,
    values: Array,
    name: str,
    colours: str = "viridis",
    limits: Limits = None,
    observed: Array | None = None,
    is_rate: bool = False,
) -> Axes:
    """The values in colour, with the rows in the same colours if their `observed` y is given."""
    from matplotlib.colors import LogNorm, Normalize

    from gpframe.plots import ticks

    seen = np.zeros(0) if observed is None else observed[np.isfinite(observed)]
    is_log = is_rate and not limits and 0 < LOG_FROM * values.min() < values.max()
    if not limits:
        # The bulk of the rows are on the scale too, so that a flat surface looks flat.
        both = np.append(values, np.quantile(seen, [0.1, 0.9]) if len(seen) and not is_log else [])
        limits = both.min(), both.max()
    (low, high), ax = limits, _axes(ax, plane)
    scale = {"cmap": colours, "norm": (LogNorm if is_log else Normalize)(low, high)}
    mesh = ax.pcolormesh(*plane.image(values), shading=plane.shading, rasterized=True, **scale)
    plane.label(ax)
    both, slack = np.append(values, seen), 1e-3 * (high - low)
    beyond = both.min() < low - slack * (not is_log), both.max() > high + slack
    bar = ax.figure.colorbar(mesh, ax=ax, extend=ARROWS.get(beyond, "neither"))
    style.label_numbers(bar.ax.yaxis, name)
    if is_log:
        ticks.ratios(bar.ax.yaxis, low, high)
    if observed is not None:
        look = _dots(ax, len(observed)) | scale
        ax.scatter(*plane.points, c=np.clip(observed, low, high), edgecolors="white", **look)
    return ax


def regions(ax: Axes, plane: Plane, outcome: Outcome, chances: Array, data: bool) -> Axes:
    """Where each class is the most probable, from their (classes, points) `chances`."""
    ax, (x, y) = _axes(ax, plane), plane.points
    colours = style.class_colours(len(chances), outcome.likelihood.ordered)
    each = zip(outcome.labels.items(), colours, cycle("o^sDv"))
    for index, ((label, code), colour, marker) in enumerate(each):
        lead = chances[index] - np.delete(chances, index, axis=0).max(axis=0)
        for values, least in ((lead, 0.0), (chances[index], SURE)):
            ax.contourf(*plane.image(values), [least, 2.0], colors=[colour], alpha=0.22)
        own = (outcome.values[plane.on] == code) & data
        look = _dots(ax, len(x)) | {"color": colour, "marker": marker, "edgecolors": "white"}
        ax.scatter(x[own], y[own], label=style.entry(str(label)), **look)
    plane.label(ax)
    return ax


def contour(ax: Axes, plane: Plane, values: Array, height: float, label: str = "") -> None:
    if values.min() < height < values.max():
        x, y, image = plane.image(values)
        ax.contour(x, y, image, [height], colors=style.INK, linewidths=0.9)
        ax.plot(x[:0], y[:0], color=style.INK, linewidth=0.9, label=label)


def places(ax: Axes, plane: Plane) -> None:
    """Where the rows lie."""
    dots = _dots(ax, plane.on.sum())
    look = {"s": dots["s"] / 2.5, "linewidths": 0, "color": style.INK, "alpha": 0.6}
    ax.scatter(*plane.points, **dots | look)


def events(ax: Axes, plane: Plane, happened: Array, event: str, otherwise: str) -> None:
    """The rows, filled where something happened."""
    (x, y), dots = plane.points, _dots(ax, len(happened))
    looks = (~happened, "white", style.INK, otherwise), (happened, style.INK, "white", event)
    for rows, face, edge, text in looks:
        label = style.entry(text) if rows.any() else ""
        ax.scatter(x[rows], y[rows], color=face, edgecolors=edge, label=label, **dots)


def legend(ax: Axes) -> None:
    """Below the map, if the figure's layout will make room for it there."""
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.transforms import offset_copy

    if not ax.get_legend_handles_labels()[0]:
        return
    if not isinstance(ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine):
        style.legend(ax)
        return
    lines = 3 + ax.get_xlabel().count("\n")  # the ticks, the label and their padding
    drop = 1.15 * lines * ax.xaxis.label.get_size()
    below = offset_copy(ax.transAxes, ax.figure, y=-drop, units="points")
    options = {"bbox_to_anchor": (0.5, 0), "bbox_transform": below, "borderaxespad": 0}
    style.legend_in_rows(ax, "upper center", **options)


def _axes(ax: Axes, plane: Plane) -> Axes:
    aspect = _aspect(plane)
    if ax is None:
        width, height = (np.ptp(axis.grid) for axis in plane.axes)
        shape = aspect * height / width if aspect else 0.76
        across = 4.6 / max(shape, 1)
        size = max(across, 2.5) + 2.0, max(across * shape, 2.0) + 1.0
        ax = style.new_axes(1, 1, size, layout="compressed")[0, 0]
    if aspect:
        ax.set_aspect(aspect)
    if isinstance(plane, Raster):  # so that a blank cell does not pass for a low value
        ax.set_facecolor("0.87")
    return ax


def _aspect(plane: Plane) -> float | None:
    """The length of a unit up the page, in units across it, if the columns seem to be coordinates.

    They do if one kernel reads just them, and it is isotropic or turned, or their spans are alike.
    """
    x, y = plane.axes
    if not x.column.kind == y.column.kind == "number":
        return None
    for leaf in (leaf for leaf in plane.inputs.leaves if set(leaf.active) == {x.place, y.place}):
        aspect = 1.0
        if isinstance(leaf, Geographic):
            north, power = (y, -1) if y.place == leaf.active[1] else (x, 1)
            aspect = np.cos(np.radians(north.grid.mean())) ** power
        shares_units = getattr(leaf, "isotropic", False) or getattr(leaf, "rotation", None)
        most = 5 if shares_units or isinstance(plane, Raster) else 2
        if 1 / most < aspect * np.ptp(y.grid) / np.ptp(x.grid) < most:
            return aspect
    return None


def _dots(ax: Axes, count: int) -> dict[str, Any]:
    """A small panel is as crowded as a large one that has more rows."""
    area = ax.bbox.width * ax.bbox.height / ax.figure.dpi**2
    dots = style.dots(int(count * max(FULL_AREA / area, 1)))
    outlined = {"s": 1.5 * dots["s"], "linewidths": min(0.5, 0.13 * dots["s"] ** 0.5)}
    return dots | outlined if count <= 2000 else dots
