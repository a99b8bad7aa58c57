"""Mean functions. Each is linear in its parameters, so they can be found in closed form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gpframe.data import Key, Schema, as_keys, read_numbers
from gpframe.layout import Component, Layout
from gpframe.linalg import Array
from gpframe.parameters import Default, Scales, as_setting

__all__ = ["ConstantMean", "FunctionMean", "LinearMean", "Mean"]


class Mean(Component, ABC):
    """m(X) = offset(X) + basis(X) · coefficients."""

    @abstractmethod
    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        """Register the coefficients. The mean may stray `reach` from the data's signal."""

    def used_columns(self) -> tuple[Key, ...] | None:
        """The columns it reads; None for all."""
        return ()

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


class LinearMean(Mean):
    """m(x) = intercept + slope · (x − origin), with a slope per column.

    Left out, `origin` is 0 if you give the intercept, and otherwise the centre of the training
    inputs, where intercept and slope are least entangled. Times count in days from the first one.
    """

    active: tuple[int, ...]

    def __init__(
        self, intercept: Any = None, slope: Any = None, *, origin: Any = None, columns: Any = None
    ) -> None:
        self.intercept = as_setting(intercept, "intercept", positive=False)
        self.slope = as_setting(slope, "slope", positive=False)
        self.origin = as_setting(origin, "origin", positive=False)
        self.columns = as_keys(columns)

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        active = scales.schema.locate(self.columns)
        columns = [scales.schema.columns[index] for index in active]
        for column in columns:
            column.require_numeric("A linear mean")
        X, origin = scales.X[:, active], self.origin
        centre = X.mean(axis=0)
        if origin is None:
            origin = tuple(centre.tolist()) if self.intercept is None else 0.0
        if np.size(origin) not in (1, len(active)) or np.array(origin).dtype != float:
            raise ValueError(
                f"origin must be one number, or one for each of {len(active)} columns."
            )
        spreads = np.array([scales.column_spread(index) for index in active])
        slopes = [
            Default.real(0.0, scales.spread / spread, reach / spread).but(column=column.label)
            for column, spread in zip(columns, spreads, strict=True)
        ]
        lever = 1 + float(np.linalg.norm((centre - origin) / spreads))
        level = Default.real(float(np.mean(scales.signal)), lever * scales.spread, lever * reach)
        resolved = self.replace(active=active, origin=origin)
        return resolved.register(layout, {"intercept": level, "slope": slopes}, "mean.")

    def basis(self, X: Array) -> Array:
        centred = X[:, self.active] - self.origin
        shared = np.ndim(self.slope) == 0
        return np.column_stack([np.ones(len(X)), centred.sum(axis=1) if shared else centred])

    def coefficients(self) -> Array:
        return np.append(self.intercept, self.slope)

    def notes(self, schema: Schema) -> list[str]:
        columns = [schema.columns[index] for index in self.active]
        origin = zip(columns, np.full(len(columns), self.origin), strict=True)
        places = [f"{c.decode(x)}" if c.in_days else f"{x:.5g}" for c, x in origin]
        per_day = "; slopes in time are per day" * any(column.in_days for column in columns)
        return [f"mean.intercept is the trend's value at x = {', '.join(places)}{per_day}"]


class FunctionMean(Mean):
    """m(X) = function(X), which gets all the columns as one (n, columns) float array."""

    def __init__(self, function: Callable[[Array], Any]) -> None:
        self.function = function

    def used_columns(self) -> None:
        return None

    def resolve(self, layout: Layout, scales: Scales, reach: float) -> Self:
        return self

    def offset(self, X: Array) -> Array:
        return read_numbers(self.function(X.copy()), "the mean function's result", len(X))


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
