"""Mean functions. Each is linear in its parameters, so they can be found in closed form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpframe.data import Claim, Column, Key, Schema, as_keys, as_levels, read_numbers
from gpframe.foundation.linalg import Array
from gpframe.parameters import Default, Scales, as_origin, as_setting, place_origin
from gpframe.parameters.layout import Component, Layout

if TYPE_CHECKING:
    from gpframe.kernels.derivative import Part

__all__ = ["ConstantMean", "FunctionMean", "LevelMeans", "LinearMean", "Mean"]


class Mean(Component, ABC):
    """m(X) = offset(X) + basis(X) · coefficients."""

    @abstractmethod
    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        """Register the coefficients. The mean may stray `reach` from the data's signal."""

    def used_columns(self) -> tuple[Key, ...] | None:
        """The columns it reads; None for all."""
        return ()

    def claims(self) -> Iterator[Claim]:
        """What it says that its columns hold."""
        return iter(())

    def offset(self, X: Array) -> Array:
        return np.zeros(len(X))

    def basis(self, X: Array) -> Array:
        return np.zeros((len(X), 0))

    def coefficients(self) -> Array:
        return np.zeros(0)

    def notes(self, schema: Schema) -> list[str]:
        """What a printed posterior should say about it."""
        return []

    def evaluate(self, X: Array) -> Array:
        return self.offset(X) + self.basis(X) @ self.coefficients()

    def part(self, part: "Part") -> "Mean":
        """What this mean adds to a part of f: all of it, its derivative, or to one term nothing."""
        return self if part is None else _Share(self, part)


class _Share(Mean):
    """A resolved mean's share of a part of f. It has the same coefficients."""

    def __init__(self, whole: Mean, share: Any) -> None:
        self.whole, self.share = whole, share
        self.slots, self.free = whole.slots, whole.free

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        return self

    def bind(self, values: Array) -> Self:
        return self.replace(whole=self.whole.bind(values))

    def offset(self, X: Array) -> Array:
        return self._share(self.whole.offset, X)

    def basis(self, X: Array) -> Array:
        return self._share(self.whole.basis, X)

    def coefficients(self) -> Array:
        return self.whole.coefficients()

    def _share(self, function: Callable[[Array], Array], X: Array) -> Array:
        if isinstance(self.share, str) or self.share.term is not None:
            return np.zeros_like(function(X))
        above, below, index = X.copy(), X.copy(), self.share.index
        above[:, index] += self.share.step
        below[:, index] -= self.share.step
        return ((function(above) - function(below)).T / (above - below)[:, index]).T


class ConstantMean(Mean):
    """m(x) = mean. `Model(..., mean=value)` builds this for you."""

    def __init__(self, mean: Any = None) -> None:
        self.mean = as_setting(mean, "mean", positive=False)

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        default = Default.real(float(np.mean(scales.signal)), scales.spread, reach)
        return self.register(layout, {"mean": default})

    def basis(self, X: Array) -> Array:
        return np.ones((len(X), 1))

    def coefficients(self) -> Array:
        return np.array([self.mean])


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

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        (index,) = scales.schema.locate(self.columns)
        levels, defaults = scales.schema.columns[index].levels, []
        if self.levels not in (None, levels):
            raise ValueError("The mean and the kernel must list the same levels, in one order.")
        for code, level in enumerate(levels):
            own = scales.signal[scales.X[:, index] == code]
            centre = float(np.mean(own if len(own) else scales.signal))
            spread = float(np.std(own)) if len(own) >= 3 else 0.0
            unit = max(spread, 1e-9 * scales.spread) if spread else scales.spread
            defaults.append(Default.real(centre, unit, reach).but(column=str(level)))
        return self.replace(index=index, levels=levels).register(layout, {"mean": defaults})

    def basis(self, X: Array) -> Array:
        if np.ndim(self.mean) == 0:
            return np.ones((len(X), 1))
        return np.equal(X[:, [self.index]], np.arange(len(self.levels))).astype(float)

    def coefficients(self) -> Array:
        return np.atleast_1d(self.mean)


class LinearMean(Mean):
    """m(x) = intercept + slope · (x − origin), with a slope per column.

    Left out, `origin` is 0 if you give the intercept, and otherwise the centre of the training
    inputs, where intercept and slope are least entangled. For times, 0 is the first one, and slopes
    are per day.
    """

    active: tuple[int, ...]
    centre: Array  # the origin, as the rows are encoded

    def __init__(
        self, intercept: Any = None, slope: Any = None, *, origin: Any = None, columns: Any = None
    ) -> None:
        self.intercept = as_setting(intercept, "intercept", positive=False)
        self.slope = as_setting(slope, "slope", positive=False)
        self.origin = as_origin(origin)
        self.columns = as_keys(columns)

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        active = scales.schema.locate_numeric(self.columns, "A linear mean")
        columns = [scales.schema.columns[index] for index in active]
        middle = scales.X[:, active].mean(axis=0)
        default = middle if self.intercept is None else np.zeros(len(active))
        origin, centre = place_origin(self.origin, columns, default)
        spreads = np.array([scales.column_spread(index) for index in active])
        slopes = [
            Default.real(0.0, scales.spread / spread, reach / spread).but(column=column.label)
            for column, spread in zip(columns, spreads, strict=True)
        ]
        lever = 1 + float(np.linalg.norm((middle - centre) / spreads))
        level = Default.real(float(np.mean(scales.signal)), lever * scales.spread, lever * reach)
        resolved = self.replace(active=active, origin=origin, centre=centre)
        return resolved.register(layout, {"intercept": level, "slope": slopes}, "mean.")

    def basis(self, X: Array) -> Array:
        centred = X[:, self.active] - self.centre
        shared = np.ndim(self.slope) == 0
        return np.column_stack([np.ones(len(X)), centred.sum(axis=1) if shared else centred])

    def coefficients(self) -> Array:
        return np.append(self.intercept, self.slope)

    def notes(self, schema: Schema) -> list[str]:
        columns = [schema.columns[index] for index in self.active]
        origin = (c.decode_origin(x) for c, x in zip(columns, self.centre, strict=True))
        places = [x if isinstance(x, str) else f"{x:.5g}" for x in origin]
        note = f"mean.intercept is the trend's value at x = {', '.join(places)}"
        if any(column.in_days for column in columns):
            note += "; slopes in time are per day"
        return [note]


class FunctionMean(Mean):
    """m(X) = function(X), which gets its `columns` (by default, all) as one (n, columns) array.

    There, times are days since 1970, and levels that are not numbers count from 0. If the columns
    have names, X["name"] gives one as it was: numbers, datetime64 or labels.
    """

    active: tuple[int, ...]
    encodings: tuple[Column, ...]

    def __init__(self, function: Callable[[Array], Any], *, columns: Any = None) -> None:
        self.function = function
        self.columns = as_keys(columns)

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        active = scales.schema.locate(self.columns)
        encodings = tuple(scales.schema.columns[index] for index in active)
        return self.replace(active=active, encodings=encodings)

    def offset(self, X: Array) -> Array:
        rows = _NamedRows.of(X[:, self.active], self.encodings)
        return read_numbers(self.function(rows), "the mean function's result", len(X))


class _NamedRows(np.ndarray):
    """An array of numbers that do not depend on the training rows. Columns answer to names too."""

    named: dict[Key, Array] = {}  # noqa: RUF012 (replaced, never changed)

    @classmethod
    def of(cls, X: Array, columns: tuple[Column, ...]) -> Self:
        rows = np.array(X).view(cls)
        rows.named = {column.label: column.decode(X[:, j]) for j, column in enumerate(columns)}
        for j, column in enumerate(columns):
            if column.origin is not None:
                rows[:, j] -= column.encode_origin("1970-01-01")
            elif column.levels and all(isinstance(level, Real) for level in column.levels):
                rows[:, j] = rows.named[column.label]
        return rows

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.named:
            raise ValueError(f"The mean function asks for {key!r}, but X has {list(self.named)}.")
        return self.named[key] if isinstance(key, str) else np.asarray(self)[key]


def as_mean(mean: Any) -> Mean:
    """What `Model(..., mean=)` was given, as a Mean."""
    if isinstance(mean, Mean):
        return mean
    if isinstance(mean, str | type):
        if mean == "linear":
            return LinearMean()
        raise ValueError(
            f'mean must be a number, a prior, "linear", a Mean or a function of X: got {mean!r}.'
        )
    return FunctionMean(mean) if callable(mean) else ConstantMean(mean)
