"""Ticks that do not overprint. This module imports matplotlib, so it is loaded on first use."""

import re
from typing import Any

import numpy as np
from matplotlib import dates, ticker

DAYS = {"days": 1, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400}
ROUND = [1, 2, 5, 10]


class Spaced(ticker.MaxNLocator):
    """As many round values as their labels leave room for. Matplotlib assumes short labels."""

    axis: Any

    def tick_values(self, low: float, high: float) -> Any:
        room = self.axis.get_tick_space()  # for labels three ems wide, or two high
        for count in range(int(np.clip(room, 2, 8)), 0, -1):
            ticks = ticker.MaxNLocator(count, steps=ROUND).tick_values(low, high)
            if self.axis.axis_name == "y":  # its labels are one line high, whatever their length
                break
            letters = max(map(len, self.axis.get_major_formatter().format_ticks(ticks)))
            if 3 * room * (ticks[1] - ticks[0]) > (0.64 * letters + 0.6) * abs(high - low):
                break
        return ticks


class InFull(ticker.ScalarFormatter):
    """Each number in full, since an offset or a factor in the corner is easily missed."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_scientific(False)

    def format_ticks(self, values: Any) -> list[str]:
        if not len(values) or 1e-4 < np.abs(values).max() < 1e11:
            return super().format_ticks(values)
        texts = (re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{v:.9e}") if v else "0" for v in values)
        return [*map(self.fix_minus, texts)]


def numbers(axis: Any) -> None:
    axis.set_major_formatter(InFull())
    axis.set_major_locator(Spaced())


def ratios(axis: Any, low: float, high: float) -> None:
    """Plain numbers on a log axis."""
    decades = np.log10(high / low)
    steps = (1.0,) if decades > 3 else (1.0, 2.0, 5.0)
    axis.set_major_locator(ticker.LogLocator(subs=steps) if decades > 1 else ticker.MaxNLocator(5))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def times(axis: Any, zone: str | None) -> None:
    most = int(np.clip(axis.get_tick_space(), 6, 9))
    locator = dates.AutoDateLocator(tz=zone, minticks=2, maxticks=most)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone))


def durations(axis: Any) -> str:
    """Tick an axis of days in the unit that suits what is drawn on it, and return that unit."""
    low, high = axis.get_data_interval()
    unit = next((unit for unit, days in DAYS.items() if high - low > 3 * days), "seconds")
    days = DAYS[unit]
    ticks = ticker.MaxNLocator(7, steps=ROUND).tick_values(low / days, high / days)
    axis.set_major_locator(ticker.MultipleLocator((ticks[1] - ticks[0]) * days))
    axis.set_major_formatter(lambda value, _: f"{value / days:g}")
    return unit
