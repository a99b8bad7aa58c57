"""A line or a plane through a model's inputs, on which a posterior is drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpframe.data import Column, Encoded, Key, Training, as_keys, read_column
from gpframe.foundation.linalg import Array
from gpframe.plots import style

Held = Mapping[Key, Any] | None


class Section:
    """A grid over one or two columns. The others are held `at` given values, or at typical ones.

    A grid that is None spans the data: in `size` steps for a map, and as finely as a curve needs.
    """

    def __init__(
        self,
        training: Training,
        grids: Sequence[Any],
        along: Any,
        at: Held,
        size: int | None = None,
    ) -> None:
        self.schema, X = training.schema, training.data.X
        given = {self.schema.locate([key])[0]: value for key, value in (at or {}).items()}
        self.places = self._choose(len(grids), along, given)
        self.columns = [self.schema.columns[place] for place in self.places]
        self.has_levels = self.columns[0].kind == "category"
        self.grids = [
            _even_grid(column, X[:, place], size) if grid is None else _read_grid(column, grid)
            for grid, place, column in zip(grids, self.places, self.columns, strict=True)
        ]
        self.held = {
            place: _encode(column, [given[place]], f"at[{column.label!r}]")[0]
            if place in given
            else _typical(column, X[:, place])
            for place, column in enumerate(self.schema.columns)
            if place not in self.places
        }
        # Rows off the section would seem to contradict it, so they are not drawn.
        self.on = np.all(X[:, list(self.held)] == list(self.held.values()), axis=1)
        for place, grid in zip(self.places, self.grids, strict=True):
            self.on &= (grid[0] <= X[:, place]) & (X[:, place] <= grid[-1])
        self.points = [
            style.shown(column, X[self.on, place])
            for place, column in zip(self.places, self.columns, strict=True)
        ]

    @property
    def rows(self) -> Encoded:
        """Every point of the grid. Its first column varies fastest."""
        mesh = np.meshgrid(*self.grids)
        rows = np.empty((mesh[0].size, len(self.schema.columns)))
        for place, values in (*zip(self.places, mesh, strict=True), *self.held.items()):
            rows[:, place] = np.ravel(values)
        return Encoded(rows)

    @property
    def ticks(self) -> list[Array]:
        """The grids, in the user's terms."""
        return [style.shown(*pair) for pair in zip(self.columns, self.grids, strict=True)]

    def label(self, ax: style.Axes, say_held: bool = True) -> None:
        for axis, column in zip((ax.xaxis, ax.yaxis), self.columns, strict=False):
            style.label_column(axis, column, self.schema.width)
        if self.held and say_held:
            held = [self._describe(place, value) for place, value in self.held.items()]
            text = ", ".join(held) if len(held) < 4 else f"{len(held)} other columns held fixed"
            ax.set_title(text, loc="right", fontsize="small", parse_math=False)

    def _describe(self, place: int, value: float) -> str:
        column = self.schema.columns[place]
        if column.kind == "time":
            text = np.datetime_as_string(column.decode(np.array([value])), "auto")[0]
            text += " UTC" if column.time_zone else ""
        elif column.kind == "category":
            text = column.levels[int(value)]
        else:
            text = f"{value:.4g} days" if column.in_days else f"{value:.4g}"
        return f"{style.column_name(column, self.schema.width)} = {text}"

    def _choose(self, count: int, along: Any, given: Mapping[int, Any]) -> Sequence[int]:
        columns = self.schema.columns
        free = [j for j, c in enumerate(columns) if c.kind != "category" and not c.grouped]
        free = [j for j in free if j not in given]
        places = free if along is None else self.schema.locate(as_keys(along))
        allowed = set(range(len(columns)) if count == 1 else free) - set(given)
        if len(places) != count or not set(places) <= allowed:
            labels = [columns[place].label for place in free]
            wanted = "one column" if count == 1 else "two columns"
            example = labels[0] if count == 1 and labels else labels[:count]
            cure = f" Choose with along=, as in along={example!r}." if len(free) >= count else ""
            raise ValueError(
                f"This plot runs along {wanted} of numbers or dates, and those that can vary are "
                f"{labels}.{cure}"
            )
        return places


def _even_grid(column: Column, values: Array, size: int | None) -> Array:
    """From just below the data to just above them."""
    if column.kind == "category":
        return np.arange(len(column.levels), dtype=float)
    margin = (0.03 if size is None else 0.1) * np.ptp(values) or 1.0
    size = size or int(np.clip(2 * len(np.unique(values)), 300, 4000))
    low, high = column.limits or (-np.inf, np.inf)
    return np.linspace(max(low, values.min() - margin), min(high, values.max() + margin), size)


def _read_grid(column: Column, grid: Any) -> Array:
    values = np.unique(_encode(column, grid, "the grid"))
    if len(values) < 2:
        raise ValueError("The grid must have several values, such as numpy.linspace(0, 1, 200).")
    return values


def _encode(column: Column, values: Any, argument: str) -> Array:
    return column.encode(read_column(values, argument)[0], argument)


def _typical(column: Column, values: Array) -> float:
    if column.kind == "category":
        return float(np.bincount(values.astype(int)).argmax())
    return float(np.quantile(values, 0.5, method="nearest"))
