"""What all the plots share: axes, colours, and labels that show users' text as it is."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpframe.data import Column
from gpframe.foundation.linalg import Array

Axes = Any  # matplotlib's, which is imported only when something is drawn

INK, BLUE, PALE_BLUE, ORANGE = "#222222", "#14568c", "#d3e3f1", "#d95f02"
# They can be told apart under the common kinds of colour blindness.
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#b8a000", "#6a3d9a", "#666666")
DASHES = ("-", "--", "-.", ":")
LETTER = 0.58  # the width of an average letter, in ems
MOST_TICKS = 40  # levels that are named along an axis


def axes_or_new(ax: Axes | None) -> Axes:
    return new_axes(1, 1, (6.4, 4.2))[0, 0] if ax is None else ax


def new_axes(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Array:
    from matplotlib import pyplot

    options = {"figsize": size, "layout": "constrained", "squeeze": False, **options}
    return pyplot.subplots(rows, columns, **options)[1]


def panels(axes: Any, names: Sequence[str], stacked: bool = False, **options: Any) -> Array:
    """The user's `axes`, or new ones, as a flat array with one for each name."""
    count = len(names)
    if axes is not None:
        if np.size(axes) != count:
            raise ValueError(f"axes must hold {count} axes, one for each of {list(names)}.")
        return np.ravel(axes)
    across = 1 if stacked else 2 if count == 4 else min(count, 3 if count < 13 else 4)
    down = -(-count // across)
    width, height = (5.6, 3.4) if count == 1 else (6.7, 1.4) if stacked else (3.3, 2.4)
    # Until `finish_panels`, the axes fill the figure, so that labels are wrapped to their size.
    size = width * across + 0.8, height * down
    options["gridspec_kw"] = {"left": 0.8 / size[0], "right": 1, "bottom": 0, "top": 1}
    options["gridspec_kw"] |= {"wspace": 0.05, "hspace": 0.05}
    axes = new_axes(down, across, size, **options).ravel()
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def finish_panels(axes: Array, has_legend: bool = True, title: str = "") -> None:
    """Give a figure from `panels` one legend, and the height that it and the labels need."""
    figure = axes[0].figure
    if has_legend:
        options = {"title": wrap(title, letters(figure)), "title_fontsize": "small"}
        legend_in_rows(figure, "outside lower center", axes, **options)
    needs = np.zeros(axes[0].get_gridspec().nrows)
    for ax in axes:
        row = ax.get_subplotspec().rowspan[0]
        titles = max(len(ax.get_title(side).splitlines()) for side in ("left", "right"))
        needs[row] = max(needs[row], ax.xaxis.get_tightbbox().height / figure.dpi + 0.2 * titles)
    below = sum(one.get_window_extent().height for one in figure.legends) / figure.dpi
    figure.set_figheight(figure.get_figheight() + needs.sum() + below)


def wrap(text: str, width: int) -> str:
    """Lines may also break after an underscore, but not at an equals sign."""
    wrapper = textwrap.TextWrapper(width, break_on_hyphens=False)
    wrapper.wordsep_simple_re = re.compile(r"(\s+|(?<=_))")
    return wrapper.fill(text.replace(" = ", "\0=\0")).replace("\0", " ")


def letters(ax: Axes, side: str = "x", size: Any = None) -> int:
    """How many letters of this font size fit along a side of the axes."""
    from matplotlib.font_manager import FontProperties

    points = (ax.bbox.width if side == "x" else ax.bbox.height) * 72 / ax.figure.dpi
    return max(int(points / (LETTER * FontProperties(size=size).get_size_in_points())), 12)


def label(axis: Any, text: str) -> None:
    room = int(1.05 * letters(axis.axes, axis.axis_name))
    axis.set_label_text(wrap(text, room), parse_math=False)


def note(ax: Axes, text: str) -> None:
    """Small print above the axes."""
    text = wrap(text, letters(ax, size="small"))
    ax.set_title(text, loc="right", fontsize="small", parse_math=False)


def entry(text: str) -> str:
    """Text as an artist's label. Matplotlib leaves those that begin with _ out of a legend."""
    return f" {text}" if text.startswith("_") else text


def legend(ax: Axes, loc: str = "best", *, sources: Any = None, **options: Any) -> Any:
    """On an axes or a figure, of what is drawn on it or else on the `sources`."""
    entries = _entries([ax] if sources is None else sources)
    options = {"loc": loc, "fontsize": "small", "framealpha": 0.85, **options}
    found = ax.legend(entries.values(), entries.keys(), **options)
    for text in (*found.get_texts(), found.get_title()):
        text.set_parse_math(False)
    for handle in found.legend_handles:
        if hasattr(handle, "set_sizes"):  # with many rows, one dot is too small to see
            handle.set_sizes([22])
    return found


def legend_in_rows(ax: Axes, loc: str, sources: Any = None, **options: Any) -> int:
    """A legend with no frame, in as few rows as the width allows. Returns their number."""
    widths = [0.92 * len(text) + 5 for text in _entries([ax] if sources is None else sources)]
    room = letters(ax, size="small")
    for rows in range(1, len(widths) + 1):
        columns = np.array_split(widths, -(-len(widths) // rows))
        if sum(column.max() for column in columns) <= room or rows == len(widths):
            options |= {"handlelength": 1.8, "handletextpad": 0.5, "columnspacing": 1.2}
            legend(ax, loc, sources=sources, ncols=len(columns), frameon=False, **options)
            return rows
    return 0


def legend_above(ax: Axes, sources: Any = None) -> None:
    """A legend at the top of the axes, whose upper limit is raised so that it hides nothing."""
    rows = legend_in_rows(ax, "upper center", sources)
    share = min((1.5 * rows + 0.6) / (LETTER * letters(ax, "y", "small")), 0.5)
    low, high = ax.dataLim.intervaly
    ax.update_datalim([(0, high + (high - low) * share / (1 - share))], updatex=False)
    ax.autoscale_view(scalex=False)


def _entries(axes: Any) -> dict[str, Any]:
    """Labels and their artists. Where panels share a label, a curve is preferred to a dot."""
    from matplotlib.ticker import FixedLocator

    axes = sorted(axes, key=lambda ax: isinstance(ax.xaxis.get_major_locator(), FixedLocator))
    entries: dict[str, Any] = {}
    for ax in axes:
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(text, handle)
    return entries


def shown(column: Column, encoded: Array) -> Array:
    """Encoded values as matplotlib takes them: dates as dates, and durations in days."""
    return column.decode(encoded) if column.kind == "time" else encoded


def column_name(column: Column, width: int) -> str:
    return column.name or ("x" if width == 1 else f"x[{column.position}]")


def value_name(column: Column, value: float) -> str:
    if column.kind == "time":
        text = np.datetime_as_string(column.decode(np.array([value])).astype("M8[s]"), "auto")[0]
        return str(text) + " UTC" * bool(column.time_zone)
    if column.kind == "category":
        return str(column.levels[int(value)])
    return number(value, 4) + " days" * column.in_days


def number(value: float, digits: int) -> str:
    """With this many significant digits, but all those of a year or an id."""
    text = f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e10 else f"{value:.{digits}g}"
    return text.replace("-", "−")


def label_column(axis: Any, column: Column, width: int) -> None:
    """Name an axis after a column of a table that has `width` of them, and set its ticks."""
    from gpframe.plots import ticks

    unit = ticks.durations(axis) if column.kind == "duration" else column.time_zone
    name = column_name(column, width) + (f" ({unit})" if unit else "")
    if column.kind == "number":
        label_numbers(axis, name)
    elif column.kind == "category":
        label_levels(axis, name, [*map(str, column.levels)])
    else:
        label(axis, name)
    if column.kind == "time":
        ticks.times(axis, column.time_zone)


def label_numbers(axis: Any, text: str) -> None:
    from gpframe.plots import ticks

    label(axis, text)
    if axis.get_scale() == "linear":
        ticks.numbers(axis)


def label_levels(axis: Any, text: str, names: Sequence[str]) -> None:
    """Tick the places 0, 1, … with these names, turned if they would touch."""
    label(axis, text)
    room = 0.9 * letters(axis.axes) / len(names)
    options: dict[str, Any] = {"parse_math": False}
    if room < 1.3 or len(names) > MOST_TICKS:
        names = []
    elif axis.axis_name == "y" or max(len(w) for n in names for w in n.split(" ")) < room:
        names = [wrap(name, int(room)) for name in names]
    elif room < 4:
        options |= {"rotation": 90, "fontsize": "small"}
    else:
        names = [wrap(name, 20) for name in names]
        options |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
    axis.set_ticks(range(len(names)), names, **options)


def class_colours(count: int, ordered: bool = False) -> list[Any]:
    from matplotlib import colormaps

    if ordered:
        return list(map(tuple, colormaps["viridis"](np.linspace(0, 0.8, count))))
    if count > len(PALETTE):
        return list(map(tuple, colormaps["turbo"](np.linspace(0.05, 0.95, count))))
    return list(PALETTE[:count])


def data_dots(count: int) -> dict[str, Any]:
    """`dots` for data beside a curve. The more they are, the paler and the further beneath it."""
    look = dots(count)
    if count > 2000:
        return look | {"color": "0.55", "zorder": 0.8}
    many = {"alpha": 0.55, "zorder": 1.5, "s": 0.8 * look["s"]}
    return look | {"color": INK} | (many if count > 30 else {})


def dots(count: int) -> dict[str, Any]:
    """Arguments of `scatter` that keep this many points legible, and their file small."""
    size = min(28.0, max(0.5, 150 / max(count, 1) ** 0.5))
    return {"s": size, "linewidths": 0, "rasterized": count > 5000, "zorder": 3}
