"""What all the plots share: axes, colours, and labels that show users' text as it is."""

from typing import Any

from gpframe.data import Column
from gpframe.foundation.linalg import Array

Axes = Any  # matplotlib's, which is imported only when something is drawn

INK, BLUE, PALE_BLUE, ORANGE = "#222222", "#14568c", "#d3e3f1", "#d95f02"


def axes_or_new(ax: Axes | None) -> Axes:
    return new_axes(1, 1, (6.4, 4.2))[0, 0] if ax is None else ax


def new_axes(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Array:
    from matplotlib import pyplot

    options = {"figsize": size, "layout": "constrained", "squeeze": False, **options}
    return pyplot.subplots(rows, columns, **options)[1]


def label(axis: Any, text: str) -> None:
    axis.set_label_text(text, parse_math=False)


def legend(ax: Axes, loc: str = "best", **options: Any) -> None:
    handles, labels = ax.get_legend_handles_labels()
    distinct = dict(zip(labels, handles, strict=True))  # an axes may be drawn in twice
    options |= {"loc": loc, "fontsize": "small", "framealpha": 0.85}
    for text in ax.legend(distinct.values(), distinct.keys(), **options).get_texts():
        text.set_parse_math(False)


def shown(column: Column, encoded: Array) -> Array:
    """Encoded values as matplotlib takes them: dates as dates, and durations in days."""
    return column.decode(encoded) if column.kind == "time" else encoded


def column_name(column: Column, width: int) -> str:
    return column.name or ("x" if width == 1 else f"x[{column.position}]")


def label_column(axis: Any, column: Column, width: int) -> None:
    """Name an axis after a column of a table that has `width` of them, and set its ticks."""
    from matplotlib import dates

    unit = _tick_durations(axis) if column.kind == "duration" else column.time_zone
    label(axis, column_name(column, width) + (f" ({unit})" if unit else ""))
    if column.kind == "category":
        axis.set_ticks(range(len(column.levels)), [*map(str, column.levels)], parse_math=False)
    if column.kind == "time":
        locator = dates.AutoDateLocator(tz=column.time_zone, minticks=3, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=column.time_zone))


def _tick_durations(axis: Any) -> str:
    """Tick an axis of days in the unit that suits what is drawn on it, and return that unit."""
    from matplotlib import ticker

    low, high = axis.get_data_interval()
    units = {"days": 1, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400}
    unit = next((unit for unit, days in units.items() if high - low > 3 * days), "seconds")
    days = units[unit]
    ticks = ticker.MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low / days, high / days)
    axis.set_major_locator(ticker.MultipleLocator((ticks[1] - ticks[0]) * days))
    axis.set_major_formatter(lambda value, _: f"{value / days:g}")
    return unit


def class_colours(count: int, ordered: bool = False) -> list[Any]:
    from matplotlib import colormaps

    if ordered:
        return [colormaps["viridis"](0.85 * index / (count - 1)) for index in range(count)]
    return [BLUE, ORANGE, *(colormaps["tab10"](2 + index % 8) for index in range(count))][:count]


def data_dots(count: int) -> dict[str, Any]:
    """`dots` for data beside a curve. A crowd of them is paler, and lies beneath the curve."""
    look = {"color": "0.55", "zorder": 0.8} if count > 2000 else {"color": INK, "alpha": 0.7}
    return dots(count) | look


def dots(count: int) -> dict[str, Any]:
    """Arguments of `scatter` that keep this many points legible, and their file small."""
    size = min(28.0, max(0.5, 150 / count**0.5))
    return {"s": size, "linewidths": 0, "rasterized": count > 5000, "zorder": 3}
