"""What is drawn along one axis: curves with their bands, the training rows, and a rug."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import golden
from gpframe.plots import style
from gpframe.plots.outcome import Outcome
from gpframe.plots.section import MOST_CURVES, ColumnAxis, Section
from gpframe.plots.style import Axes

SIDES = {0: ("o", ""), 1: ("^", "lies above"), -1: ("v", "lies below")}  # of a censored row
RUG_PLACES = 2000  # the most ticks in a rug, since closer ones would look like one


def looks(section: Section, name: str = "mean") -> list[tuple[str, Any]]:
    """The label and the colour of each level's curve."""
    if not section.by:
        return [(name, style.INK if section.axes[0].discrete else style.BLUE)]
    title, count = ", ".join(map(section.inputs.name, section.by)), len(section.levels)
    if count > MOST_CURVES:
        some = f"{count} of {section.count:,}" if count < section.count else f"each of {count}"
        return [(style.entry(f"{title}: {some}"), style.BLUE)] * count
    is_ordered = section.by[0] in section.inputs.numbers and count > 2
    labels = [style.entry(f"{title} = {level}") for level in section.level_names]
    return list(zip(labels, style.class_colours(count, is_ordered), strict=True))


def curves(
    ax: Axes,
    axis: ColumnAxis,
    centres: Array,
    ends: Any,
    level: float,
    looks: Sequence[tuple[str, Any]],
) -> None:
    """A curve for each of `looks`, with a band unless its `ends` are None. Levels get bars."""
    count, text = len(looks), f"{100 * level:g}% credible"
    centres = centres.reshape(count, -1)
    for index, (label, colour) in enumerate(looks):
        x = axis.ticks + _dodge(index, count) if axis.discrete else axis.ticks
        is_thin = len(x) > 600 or ends is None
        look = {"color": colour, "lw": 0.8 if is_thin else 1.6, "label": label, "zorder": 2.5}
        if ends is not None:  # dashes tell the curves apart in grey, and where they coincide
            look["ls"] = style.DASHES[index % len(style.DASHES)]
        if axis.discrete:
            look |= {"marker": "o", "ls": "", "markersize": 3 if is_thin else 6}
        if ends is None:
            ax.plot(x, centres[index], alpha=min(0.7, 4 / count**0.5), **look)
            continue
        ax.plot(x, centres[index], **look)
        own, named = np.reshape(ends, (2, count, -1))[:, index], text if count == 1 else ""
        if axis.discrete:
            ax.vlines(x, *own, color=colour, linewidth=2, label=named, zorder=2.4)
        else:
            band(ax, axis, own, named, color=colour, alpha=0.3 / min(count, 4) ** 0.6)
    if count > 1 and ends is not None:  # one grey entry in the legend stands for all the bands
        if axis.discrete:
            ax.vlines([], [], [], color="0.5", linewidth=2, label=text)
        else:
            ax.fill_between(axis.ticks[:0], [], [], color="0.8", linewidth=0, label=text)


def band(ax: Axes, axis: ColumnAxis, ends: Array, label: str, **options: Any) -> None:
    if axis.discrete:
        ax.bar(axis.ticks, ends[1] - ends[0], 0.5, ends[0], label=label, **options)
        ax.use_sticky_edges = False
    else:
        ax.fill_between(axis.ticks, *ends, label=label, linewidth=0, **options)


def points(
    ax: Axes, section: Section, outcome: Outcome, y: Array, label: str, x: Array | None = None
) -> None:
    """The rows that are drawn, at the heights `y`, each in the colour of its level."""
    from matplotlib.colors import to_rgba_array

    (axis,), on = section.axes, section.on
    x = section.points[0] if x is None else x
    dots, member, count = style.data_dots(len(y)), section.member[on], len(section.levels)
    if axis.discrete:
        jitter = 0.4 * (golden(len(y)) - 0.5)
        x, dots["alpha"] = x + _dodge(member, count) + jitter / count, 0.3
    if outcome.is_binary and label == "data" and not axis.discrete:
        y = y + (2 * y - 1) * 0.04 * member * (count <= MOST_CURVES)  # a row of ticks per level
        dots |= {"marker": "|", "s": 30, "linewidths": 0.8}
    if "error_sd" in outcome.known and outcome.likelihood.centred:
        ax.errorbar(x, y, outcome.known["error_sd"][on], fmt="none", color="0.6", lw=0.6, zorder=1)
    colours = to_rgba_array([colour for _, colour in looks(section)])
    for side, (marker, text) in SIDES.items():
        if not (rows := outcome.censored[on] == side).any():
            continue
        look = {"marker": marker} | dots | {"s": dots["s"] * (1.6 if side else 1)}
        if section.by and count <= MOST_CURVES:
            ax.scatter(x[rows], y[rows], **look | {"color": colours[member[rows]]})
            rows = slice(0)  # the legend gets a grey entry
        elif side:
            look["color"] = style.ORANGE
        ax.scatter(x[rows], y[rows], label=text or label, **look)


def rug(ax: Axes, section: Section) -> None:
    """A tick at the foot of the axes for each value that the column takes."""
    (axis,) = section.axes
    if axis.discrete or len(section.inputs.columns) == 1 or not section.on.any():
        return
    values = section.inputs.X[section.on, axis.place]
    places = np.rint((values - axis.grid[0]) / np.ptp(axis.grid) * RUG_PLACES)
    x = axis.position(values[np.unique(places, return_index=True)[1]])
    look = {"marker": 2, "ls": "", "color": style.INK, "markersize": 5, "markeredgewidth": 0.5}
    ax.plot(x, np.zeros(len(x)), transform=ax.get_xaxis_transform(), label="_rug", **look)


def _dodge(index: Any, count: int) -> Any:
    """How far from its level's place each of several bars lies."""
    return (index - (count - 1) / 2) * 0.7 / count
