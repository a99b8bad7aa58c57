"""The region that an experiment may explore, as an image of the unit cube."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpframe.data import Column, Schema, read_column
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import list_some
from gpframe.posterior import Posterior


class Box:
    """The `bounds` of `suggest`: each column has a range, or some `choices`, perhaps just one."""

    def __init__(self, posterior: Posterior, bounds: Any) -> None:
        if not isinstance(posterior, Posterior):
            raise TypeError("An experiment needs a posterior. Fit the model to a few first rows.")
        if posterior.gps.problem.likelihood.is_relative:
            raise ValueError("Each class has its own f. Model one class against the rest.")
        schema = self.schema = posterior.training.schema
        given = _by_column(schema, bounds)
        self.choices: dict[int, Array] = {}
        self.lower, self.upper = np.zeros((2, len(schema.columns)))
        for index, column in enumerate(schema.columns):
            if index not in given and column.kind != "category":
                raise ValueError(
                    f"bounds lacks {column.place()}. Give it (lower, upper), or one value to hold."
                )
            values, is_range = _read(column, given.get(index, column.levels))
            self.lower[index], self.upper[index] = values.min(), values.max()
            if not is_range:
                self.choices[index] = values
        self.varied = np.flatnonzero(self.lower < self.upper)
        self.ranged = np.array([j for j in self.varied if j not in self.choices], dtype=int)
        if not len(self.varied):
            raise ValueError("bounds holds every column fixed. Give one a range, (lower, upper).")

    def rows(self, unit: Array) -> Array:
        """Encoded rows, from points that have a coordinate for each column."""
        rows = np.clip(self.lower + unit * (self.upper - self.lower), self.lower, self.upper)
        for index, values in self.choices.items():
            rows[:, index] = values.take((unit[:, index] * len(values)).astype(int), mode="clip")
        return rows

    def nearest(self, rows: Array) -> Array:
        """The points of the cube that lie nearest to these encoded rows."""
        widths = np.where(self.upper > self.lower, self.upper - self.lower, 1.0)
        unit = np.clip((rows - self.lower) / widths, 0, 1)
        for index, values in self.choices.items():
            places = np.searchsorted((values[1:] + values[:-1]) / 2, rows[:, index])
            unit[:, index] = (places + 0.5) / len(values)
        return unit

    def table(self, rows: Array) -> Any:
        """Encoded rows as X was given: a frame if its columns had names, and else an array."""
        columns = self.schema.columns
        decoded = [column.decode(values) for column, values in zip(columns, rows.T, strict=True)]
        if columns[0].name is None:
            is_plain = all(column.kind == "number" for column in columns)
            table = np.full((len(rows), self.schema.width), np.nan, float if is_plain else object)
            for column, values in zip(columns, decoded, strict=True):
                table[:, column.position] = values
            return table
        import pandas as pd

        frame = pd.DataFrame({c.name: v for c, v in zip(columns, decoded, strict=True)})
        for column in columns:
            if column.time_zone:
                in_utc = frame[column.name].dt.tz_localize("UTC")
                frame[column.name] = in_utc.dt.tz_convert(column.time_zone)
        return frame.infer_objects()


def _by_column(schema: Schema, bounds: Any) -> dict[int, Any]:
    if isinstance(bounds, Mapping):
        return dict(zip(schema.locate(list(bounds)), bounds.values(), strict=True))
    each = list(bounds) if np.iterable(bounds) and not hasattr(bounds, "columns") else []
    if len(schema.columns) == 1 and len(each) == 2 and not any(map(np.iterable, each)):
        return {0: each}
    if len(each) == schema.width and not schema.reordered:
        return {index: each[column.position] for index, column in enumerate(schema.columns)}
    labels = list_some([column.label for column in schema.columns])
    raise ValueError(f"bounds must map each of the columns {labels} to its (lower, upper).")


def _read(column: Column, given: Any) -> tuple[Array, bool]:
    """The encoded values, and whether they are the ends of a range."""
    is_single = isinstance(given, str) or not np.iterable(given)
    items, place = [given] if is_single else list(given), f"the bounds of {column.place()}"
    values = column.encode(read_column(items, place)[0], place)
    if column.kind == "category" and np.any(values >= len(column.levels)):
        raise ValueError(f"In {place}, each must be one of {list_some(column.levels)}.")
    if len(values) and (is_single or column.kind == "category" or isinstance(given, set | range)):
        return np.unique(values), False
    if len(values) != 2 or not values[0] <= values[1]:
        raise ValueError(
            f"The bounds of {column.place()} must be (lower, upper), one value, or a set of "
            f"those allowed: got {given!r}."
        )
    return values, True
