"""Where a figure cuts through a model's columns: which vary, and where the others are held."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpframe.data import Column, Key, as_keys, read_column
from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import Array
from gpframe.kernels import White
from gpframe.kernels.centred import columns_of
from gpframe.plots import style
from gpframe.posterior import Posterior

Held = Mapping[Key, Any] | None
MOST_CURVES = len(style.PALETTE)  # that get a colour and a band of their own
MOST_LINES, LINE_STEPS = 200, 50  # beyond that: the thin lines drawn, and the points of each


class Inputs:
    """A posterior's columns, by their places in the encoded rows, and what each one holds."""

    def __init__(self, posterior: Posterior) -> None:
        if not isinstance(posterior, Posterior):
            raise TypeError(
                f"This plot needs a posterior, from model.fit(X, y): got {posterior!r}."
            )
        model, schema = posterior.model, posterior.training.schema
        self.schema, self.columns, self.X = schema, schema.columns, posterior.training.data.X
        self.leaves: list[Any] = [leaf for leaf, _ in model.kernel.leaves()]
        self.outputs = schema.locate(model.likelihood.used_columns())
        whites = [leaf for leaf in self.leaves if isinstance(leaf, White) and leaf.columns]
        # Beside a kernel or a mean that reads the same column, White is a nugget.
        smooth = {j for leaf in self.leaves if not isinstance(leaf, White) for j in leaf.active}
        smooth |= {*schema.locate(model.mean.used_columns() or ()), *self.outputs}
        groups = {j for leaf in whites for j in leaf.groups} - smooth
        self.groups = sorted(groups)
        others = [j for j in range(len(self.columns)) if j not in groups]
        self.categories = [j for j in others if self.columns[j].kind == "category"]
        self.numbers = [j for j in others if j not in self.categories]

    def name(self, place: int) -> str:
        return style.column_name(self.columns[place], self.schema.width)

    def locate(self, keys: Any) -> list[int]:
        return [] if keys is None or keys is False else list(self.schema.locate(as_keys(keys)))

    def given(self, at: Held) -> dict[int, Array]:
        """The values that `at` names for each column, encoded."""
        found = {}
        for key, values in (at or {}).items():
            (place,) = self.locate(key)
            values = values if np.ndim(values) else [values]
            found[place] = encode(self.columns[place], values, f"at[{key!r}]")
        return found

    def levels(self, place: int) -> Array:
        """A column's distinct values. Those of a categorical type come in its order."""
        column = self.columns[place]
        if column.kind != "category":
            return np.unique(self.X[:, place])
        order = dict.fromkeys([*column.declared, *column.levels])
        codes = {level: code for code, level in enumerate(column.levels)}
        return np.array([codes[level] for level in order], float)

    def typical(self, place: int) -> float:
        if place in self.categories:
            return float(np.bincount(self.X[:, place].astype(int)).argmax())
        return float(np.quantile(self.X[:, place], 0.5, method="nearest"))

    def choose(self, count: int, along: Any, among: Collection[int]) -> list[int]:
        """The columns for `count` axes. Unless they are named, there must be an evident choice."""
        numbers = [j for j in self.numbers if j in among]
        if along is not None:
            choices = [self.locate(along)]
        else:
            read = {tuple(j for j in columns_of(leaf) if j in numbers) for leaf in self.leaves}
            read = {places for places in read if len(places) >= count}
            choices = [*map(list, read if len(read) == 1 else ()), numbers]
            choices += [] if numbers else [[j for j in among if j in self.categories], list(among)]
        for places in choices:
            if len(places) == count and set(places) <= set(among if count == 1 else numbers):
                return places
        labels = [self.columns[j].label for j in (among if count == 1 else numbers)]
        example = [self.columns[j].label for j in numbers or among][:count]
        cure = f" Choose with along=, as in along={example[0] if count == 1 else example!r}."
        raise ValueError(
            f"This plot runs along {'one column' if count == 1 else 'two columns of numbers'}, "
            f"and those that can vary are {labels}.{cure if len(labels) >= count else ''}"
        )


@dataclass(frozen=True)
class ColumnAxis:
    """Encoded values of a column. If they are `discrete`, they lie at 0, 1, … under their names."""

    place: int
    column: Column
    grid: Array
    discrete: bool = False
    margin: float = 0.0  # by which the axis reaches beyond the grid

    @classmethod
    def of(cls, inputs: Inputs, place: int, grid: Any = None, size: int | None = None) -> Self:
        """Without a `grid` it spans the data: in `size` steps, or as finely as a curve needs."""
        column, values = inputs.columns[place], inputs.levels(place)
        if grid is not None:
            values = np.unique(encode(column, grid, "the grid"))
            if len(values) < 2:
                raise ValueError("The grid must have several values, such as numpy.linspace(0, 1).")
        is_indicator = grid is None and size is None and np.array_equal(values, [0, 1])
        if place not in inputs.numbers or (is_indicator and len(inputs.columns) > 1):
            return cls(place, column, values, True)
        if grid is None:
            margin = (0.02 if size is None else 0.06) * np.ptp(values) or 1.0
            low, high = column.limits or (-np.inf, np.inf)
            # A series may turn at every row. An effect among several columns seldom does.
            most = 4000 if column.in_days or len(inputs.numbers) == 1 else 400
            size = size or int(np.clip(2 * len(values), 200, most))
            values = np.linspace(max(low, values[0] - margin), min(high, values[-1] + margin), size)
        return cls(place, column, values)

    @property
    def ticks(self) -> Array:
        return self.position(self.grid)

    def position(self, values: Array) -> Array:
        if not self.discrete:
            return style.shown(self.column, values)
        order = np.argsort(self.grid)
        return order[np.searchsorted(self.grid, values, sorter=order)].astype(float)

    def spans(self, values: Array) -> Array:
        if self.discrete:
            return np.isin(values, self.grid)
        return (self.grid[0] - self.margin <= values) & (values <= self.grid[-1] + self.margin)

    def label(self, ax: style.Axes, width: int, side: str = "x") -> None:
        axis = ax.xaxis if side == "x" else ax.yaxis
        if self.discrete:
            names = [style.value_name(self.column, value) for value in self.grid]
            style.label_levels(axis, style.column_name(self.column, width), names)
            ends = np.array([-0.5, len(names) - 0.5])
        else:
            style.label_column(axis, self.column, width)
            ends = self.position(self.grid[[0, -1]] + [-self.margin, self.margin])
        (ax.set_xlim if side == "x" else ax.set_ylim)(*ends)


class Section:
    """The points at which a figure evaluates the model, and the training rows that it shows.

    The points are the grid of the `axes`, once for each level of the columns `by`. Other columns
    are `held`. But a column of groups with no `given` value is `free`, and holds a new group.
    """

    def __init__(
        self,
        inputs: Inputs,
        axes: Sequence[ColumnAxis],
        given: Mapping[int, Array],
        by: Sequence[int] = (),
        varied: Collection[int] = (),
    ) -> None:
        """`varied` are further columns that the caller fills in."""
        self.inputs, self.axes, self.by = inputs, list(axes), list(by)
        drawn = {*(axis.place for axis in axes), *by, *varied}
        others = [j for j in range(len(inputs.columns)) if j not in drawn]
        if several := [inputs.columns[j].label for j in others if len(given.get(j, [0])) != 1]:
            raise ValueError(
                f"at[{several[0]!r}] must be one value here. Curves can be drawn at several values "
                "of one column."
            )
        self.free = [j for j in others if j in inputs.groups and j not in given]
        self.held = {
            j: given[j][0] if j in given else inputs.typical(j)
            for j in others
            if j not in self.free
        }
        self.levels, self.member = self._split(given)
        self.count = len(self.levels)
        if axes and self.count > MOST_CURVES:  # then only coarse lines are drawn, of a sample
            step, grid = -(-self.count // MOST_LINES), axes[0].grid
            self.levels = self.levels[::step]
            self.member = np.where(self.member % step, -1, self.member // step)
            if len(grid) > LINE_STEPS and not axes[0].discrete:
                self.axes = [replace(axes[0], grid=np.linspace(grid[0], grid[-1], LINE_STEPS))]
        self.on = self.member >= 0  # the training rows that are drawn
        for axis in axes:
            self.on &= axis.spans(inputs.X[:, axis.place])
        for place in set(inputs.outputs) & set(self.held):  # another output has another scale
            self.on &= inputs.X[:, place] == self.held[place]

    def _split(self, given: Mapping[int, Array]) -> tuple[Array, Array]:
        """(levels, by) values, and each training row's level: the nearest, or −1 for none."""
        inputs, own = self.inputs, self.inputs.X[:, self.by]
        if not self.by:
            return np.zeros((1, 0)), np.zeros(len(own), dtype=int)
        if len(self.by) > 1:
            repeats = Repeats.of(own)
            return own[repeats.first], repeats.group
        place, values = self.by[0], own[:, 0]
        levels = given[place] if place in given else inputs.levels(place)
        if place in inputs.numbers and place not in given and len(levels) > 5:
            levels = np.unique(np.quantile(values, [0.1, 0.5, 0.9], method="nearest"))
        order = np.argsort(levels)
        member = order[np.searchsorted((levels[order][1:] + levels[order][:-1]) / 2, values)]
        is_drawn = (levels[member] == values) | (place in inputs.numbers)
        return levels[:, None], np.where(is_drawn, member, -1)

    @property
    def rows(self) -> Array:
        """Every point of the grid, level by level. The first axis varies fastest."""
        indexes = (np.arange(len(self.levels)), *(axis.grid for axis in self.axes[::-1]))
        member, *mesh = (each.ravel() for each in np.meshgrid(*indexes, indexing="ij"))
        rows = self.blank(len(member))
        rows[:, self.by] = self.levels[member]
        for axis, values in zip(self.axes[::-1], mesh, strict=True):
            rows[:, axis.place] = values
        return rows

    def blank(self, count: int) -> Array:
        """Rows in which only the held and the free columns are filled in."""
        rows = np.zeros((count, len(self.inputs.columns)))
        rows[:, self.free] = 2 * np.abs(self.inputs.X[:, self.free]).max(axis=0) + 1
        rows[:, list(self.held)] = list(self.held.values())
        return rows

    @property
    def moved(self) -> Array:
        """The training rows that are drawn, each moved onto the section within its own group."""
        rows = self.inputs.X[self.on]
        rows[:, self.by] = self.levels[self.member[self.on]]
        rows[:, list(self.held)] = list(self.held.values())
        return rows

    @property
    def points(self) -> list[Array]:
        """Where those rows lie along each axis."""
        return [axis.position(self.inputs.X[self.on, axis.place]) for axis in self.axes]

    @property
    def level_names(self) -> list[str]:
        columns = [self.inputs.columns[place] for place in self.by]
        return [", ".join(map(style.value_name, columns, level)) for level in self.levels]

    def describe(self, among: Collection[int] | None = None) -> str:
        """Where the other columns are held: all of them, or those `among` some."""
        inputs = self.inputs
        held = [
            f"{inputs.name(j)} = {style.value_name(inputs.columns[j], value)}"
            for j, value in self.held.items()
            if among is None or j in among
        ]
        return ", ".join(held) if len(held) < 5 else f"{len(held)} other columns held fixed"

    def label(self, ax: style.Axes) -> None:
        for axis, side in zip(self.axes, "xy", strict=False):
            axis.label(ax, self.inputs.schema.width, side)


def split_by(
    inputs: Inputs, by: Any, given: Mapping[int, Array], among: Sequence[int]
) -> list[int]:
    """The column that gets a curve for each level, if any.

    It is `by`, or one that is given several values, or the first that has a few categories.
    """
    if by is not None:
        if len(places := inputs.locate(by)) > 1 or not set(places) <= set(among):
            raise ValueError(f"by must be one column, other than the plot's own: got {by!r}.")
        return places
    several = [j for j in among if len(given.get(j, ())) > 1]
    categories = [j for j in among if j in inputs.categories and j not in given]
    return (several or [j for j in categories if 1 < len(inputs.levels(j)) <= MOST_CURVES])[:1]


def encode(column: Column, values: Any, argument: str) -> Array:
    return column.encode(read_column(values, argument)[0], argument)
