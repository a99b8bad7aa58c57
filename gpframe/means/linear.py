"""Means that regress on columns: of numbers, of times or of levels."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, Self

import numpy as np

from gpframe.data import Claim, Key, Schema, as_keys, as_levels
from gpframe.data.columns import sorted_levels
from gpframe.foundation.linalg import Array
from gpframe.means.base import Mean, coefficient, constant
from gpframe.parameters import Scales, as_origin, as_setting, is_constant, place_origin, spread_of
from gpframe.parameters.layout import Layout

ENOUGH_ROWS = 10  # for a level's prior to be scaled to its own rows, as an output's always is
RIDGE = 0.01  # on the columns' correlations: collinearity widens a prior at most tenfold


class LevelMeans(Mean):
    """m(x) = mean[level]: a constant for each level of a column, such as each output."""

    index: int

    def __init__(self, mean: Any = None, *, columns: Any, levels: Any = None) -> None:
        self.mean = as_setting(mean, "mean", positive=False)
        self.columns = as_keys(columns) or ()
        self.levels = as_levels(levels)
        if len(self.columns) != 1:
            raise ValueError(f"LevelMeans takes one column: got {columns!r}.")

    def used_columns(self) -> tuple[Key, ...]:
        return self.columns

    def claims(self) -> Iterator[Claim]:
        yield Claim(self.columns[0], self.levels)

    def learns_constant(self) -> bool:
        return self.mean is None

    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        (index,) = scales.schema.locate(self.columns)
        levels, defaults = scales.schema.columns[index].levels, []
        if self.levels not in (None, levels):
            raise ValueError("The mean and the kernel must list the same levels, in one order.")
        for code, level in enumerate(levels):
            own = scales.signal[scales.X[:, index] == code]
            # Under any other link, a level's own rows give too noisy a scale for f.
            is_large = len(own) >= ENOUGH_ROWS and scales.link == "identity"
            apart = is_large or index in scales.outputs
            unit = (scales.within(index, code) if apart else scales).spread
            default = constant(scales, own if len(own) else scales.signal, unit, reach)
            defaults.append(default.but(column=str(level)))
        resolved = self.replace(index=index, levels=levels)
        return resolved.register(layout, {"mean": defaults}, name.removesuffix("mean"))

    def basis(self, X: Array) -> Array:
        if np.ndim(self.mean) == 0:
            return np.ones((len(X), 1))
        return np.equal(X[:, [self.index]], np.arange(len(self.levels))).astype(float)


class LinearMean(Mean):
    """m(x) = intercept + slope · (x − origin), with a slope per column.

    A column of text, or of a categorical type, that is named in `columns` gets a coefficient for
    each level but the first: its difference from that one. The first is the type's own, or else the
    first in the alphabet. `levels` sets them: for each of `columns`, a list or None.

    Left out, `origin` is 0 if you give the intercept, and otherwise the centre of the training
    inputs, where intercept and slope are least entangled. For times, 0 is the first one, and slopes
    are per day.
    """

    terms: tuple[tuple[int, int | None], ...]  # for each slope, its column and its level's code
    centre: Array  # the origin of each term, as the rows are encoded
    name: str
    is_centred = False  # whether another part of a sum supplies the intercept

    def __init__(
        self,
        intercept: Any = None,
        slope: Any = None,
        *,
        origin: Any = None,
        columns: Any = None,
        levels: Any = None,
    ) -> None:
        self.intercept = as_setting(intercept, "intercept", positive=False)
        self.slope = as_setting(slope, "slope", positive=False)
        self.origin = as_origin(origin)
        self.columns = as_keys(columns)
        if levels is not None and len(levels) != len(self.columns or ()):
            raise ValueError(f"levels needs a list, or None, for each of columns: got {levels!r}.")
        self.levels = None if levels is None else tuple(map(as_levels, levels))

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns

    def claims(self) -> Iterator[Claim]:
        for key, levels in zip(self.columns or (), self.levels or repeat(None), strict=False):
            # The mean remembers its own order, and claims the sorted one that kernels expect.
            yield Claim(key, levels and sorted_levels(levels), optional=levels is None)

    def without_constant(self) -> Self | None:
        return self.replace(intercept=0.0, is_centred=True) if self.intercept is None else None

    def parameter_names(self, name: str) -> set[str]:
        return {f"{name}.slope"}

    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        schema = scales.schema
        orders = self._orders(schema)
        terms, labels = zip(*_terms(schema, orders), strict=True)
        features = self.replace(terms=terms)._features(scales.X)
        middle, numeric = features.mean(axis=0), np.array([code is None for _, code in terms])
        centred = self.intercept is None or self.is_centred
        origin, centre = self.origin, np.zeros(len(terms))
        if columns := [schema.columns[index] for index, code in terms if code is None]:
            origin, centre[numeric] = place_origin(origin, columns, centred * middle[numeric])
        spreads = np.std(features - features[0], axis=0)
        constants = np.array([is_constant(feature) for feature in features.T])
        spreads[constants] = [spread_of(feature) for feature in features.T[constants]]
        units = scales.spread * _inflation((features - middle) / spreads) / spreads
        slopes = [
            coefficient(0.0, unit, reach / spread).but(column=label)
            for unit, spread, label in zip(units, spreads, labels, strict=True)
        ]
        lever = 1 + float(np.linalg.norm((middle - centre) * units)) / scales.spread
        level = constant(scales, scales.signal, lever * scales.spread, lever * reach)
        levels = None if numeric.all() else tuple(order for _, order in orders)
        resolved = self.replace(terms=terms, origin=origin, centre=centre, name=name, levels=levels)
        return resolved.register(layout, {"intercept": level, "slope": slopes}, f"{name}.")

    def _orders(self, schema: Schema) -> list[tuple[int, Any]]:
        """Each column's place, with its levels in order, or None if it holds numbers."""
        if self.columns is None:
            return [(index, None) for index in schema.locate_numeric(None, "A linear mean")]
        columns = [(index, schema.columns[index]) for index in schema.locate(self.columns)]
        pairs = zip(columns, self.levels or repeat(None), strict=False)
        return [(j, given or c.declared or c.levels or None) for (j, c), given in pairs]

    def _features(self, X: Array) -> Array:
        each = [X[:, j] if code is None else X[:, j] == code for j, code in self.terms]
        return np.array(each, dtype=float).T

    def basis(self, X: Array) -> Array:
        centred = self._features(X) - self.centre
        shared = np.ndim(self.slope) == 0
        return np.column_stack([np.ones(len(X)), centred.sum(axis=1) if shared else centred])

    def notes(self, schema: Schema) -> list[str]:
        centres, places = dict(zip(self.terms, self.centre, strict=True)), []
        for index, order in self._orders(schema):
            column = schema.columns[index]
            x = str(order[0]) if order else column.decode_origin(centres[index, None])
            label = column.name or ("x" if schema.width == 1 else f"column {column.position}")
            places.append(f"{label} = {x if isinstance(x, str) else format(x, '.5g')}")
        shown = ", ".join(places[:12]) + (", …" if len(places) > 12 else "")
        intercept = f"{self.name}.intercept is the trend's value at {shown}"
        notes = [] if self.is_centred else [intercept]
        if any(schema.columns[index].in_days for index, _ in self.terms):
            notes.append("slopes in time are per day")
        return ["; ".join(notes)] if notes else []


def _terms(
    schema: Schema, orders: list[tuple[int, Any]]
) -> Iterator[tuple[tuple[int, int | None], Key]]:
    """Each slope's column and level, with its label."""
    for index, order in orders:
        column = schema.columns[index]
        if order is None:
            yield (index, None), column.label
        elif len(order) < 2:
            raise ValueError(f"There is one level in {column.place()}. Leave it out of the mean.")
        elif not set(order) <= set(column.levels):
            raise ValueError("The mean and the kernel must list the same levels.")
        else:
            for level in order[1:]:
                yield (index, column.levels.index(level)), f"{column.label}={level}"


def _inflation(standardised: Array) -> Array:
    """The square root of each column's variance inflation factor.

    Columns that nearly cancel need large slopes to give y its spread.
    """
    correlation = standardised.T @ standardised / len(standardised)
    inverse = np.linalg.inv(correlation + RIDGE * np.eye(len(correlation)))
    return np.sqrt((1 + RIDGE) * inverse.diagonal())
