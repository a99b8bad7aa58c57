"""The one rule for parameters: a number is fixed; nothing, `Learned` or a prior is learned."""

import datetime
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from gpframe.data import Column
from gpframe.data.tables import as_instant, in_days
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.priors import Jeffreys, Prior


class Days(float):
    """A duration, held as the number of days that time columns are encoded in."""

    def __repr__(self) -> str:
        return show_duration(self)


def show_duration(days: float) -> str:
    units = {"years": 365.25, "days": 1, "hours": 1 / 24, "min": 1 / 1440, "s": 1 / 86400}
    unit = next((unit for unit, length in units.items() if days >= 2 * length), "s")
    return f"{days / units[unit]:.4g} {unit}"


class Learned(Immutable):
    """Unknown, under its default prior cut off at `lower` and `upper`.

    The search begins at `start`. Whichever is left out comes from the scale of the data.
    """

    def __init__(self, start: Any = None, lower: Any = None, upper: Any = None) -> None:
        self.start = _as_numbers(start, "start")
        self.lower = _as_numbers(lower, "lower")
        self.upper = _as_numbers(upper, "upper")
        for one in self.split() if self.size else [self]:
            given = [value for value in (one.lower, one.start, one.upper) if value is not None]
            if given != sorted(given) or (one.lower is not None and one.lower == one.upper):
                raise ValueError(f"Expected lower < upper, with start between them: got {one!r}.")

    @property
    def size(self) -> int:
        """How many columns it has values for; 0 if it holds for any number."""
        sizes = {len(value) for value in self.arguments().values() if isinstance(value, tuple)}
        if len(sizes) > 1:
            raise ValueError(f"start, lower and upper must have the same length: got {self!r}.")
        return max(sizes, default=0)

    def split(self) -> tuple["Learned", ...]:
        several = {name: v for name, v in self.arguments().items() if isinstance(v, tuple)}
        return tuple(
            self.replace(**{name: values[i] for name, values in several.items()})
            for i in range(self.size)
        )


Setting = float | Learned | Prior | None


def as_setting(value: Any, name: str, positive: bool = True, zero: bool = False) -> Any:
    """Check what the user wrote for a parameter. Gives a Setting, or a tuple of one per column."""
    if isinstance(value, Learned) and value.size:
        value = value.split()
    if np.iterable(value) and not isinstance(value, str):
        settings = tuple(as_setting(item, name, positive, zero) for item in value)
        if not settings or any(isinstance(setting, tuple) for setting in settings):
            raise ValueError(f"{name} must be one value, or a flat list of one per column.")
        return settings
    if isinstance(value, Prior) and positive and value.support[1] <= 0:
        raise ValueError(f"{name} is positive, but {value!r} allows no positive value.")
    if isinstance(value, Jeffreys) and not positive:
        raise ValueError(f"Jeffreys() is for a scale, and {name} is not one. Use Normal().")
    if isinstance(value, Learned) and positive:
        numbers = {"start": value.start, "lower": value.lower or None, "upper": value.upper}
        for role, number in numbers.items():
            if number is not None and number <= 0:
                raise ValueError(f"{name} is positive, so its {role} cannot be {number!r}.")
    if value is None or isinstance(value, Learned | Prior):
        return value
    number = _as_numbers(value, name)
    if math.isinf(number) or (positive and (number < 0 or (number == 0 and not zero))):
        sign = " and not negative" if zero else " and positive"
        raise ValueError(f"{name} must be finite{sign if positive else ''}: got {value!r}.")
    return number


def _as_numbers(value: Any, name: str) -> Any:
    if value is None or isinstance(value, Days):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, datetime.timedelta):
        return Days(value / datetime.timedelta(days=1))
    if isinstance(value, np.timedelta64) and not np.isnat(value):
        return Days(in_days(value))
    if np.iterable(value) and not isinstance(value, str):
        return tuple(_as_numbers(item, name) for item in value)
    if not isinstance(value, Real) or isinstance(value, bool | np.timedelta64):
        raise TypeError(
            f"{name} must be a number, a datetime.timedelta, Learned(...) or a "
            f"gpframe.priors.Prior: got {value!r}."
        )
    if math.isnan(value):
        raise ValueError(f"{name} cannot be nan.")
    return float(value)


def as_origin(origin: Any) -> Any:
    """An `origin=` argument: None, a number, an ISO date in UTC, or a tuple of one per column."""
    if np.iterable(origin) and not isinstance(origin, str):
        return tuple(map(as_origin, origin))
    if isinstance(origin, str | datetime.date | np.datetime64):
        return str(np.datetime_as_string(as_instant(origin), "auto"))
    if isinstance(origin, Learned | Prior):
        raise TypeError(f"origin is not learned. Give a number or a date: got {origin!r}.")
    return as_setting(origin, "origin", positive=False)


def place_origin(origin: Any, columns: Sequence[Column], default: Array) -> tuple[Any, Array]:
    """An origin as a user would write it, whatever the data, and as the rows are encoded."""
    if origin is None:
        origin = tuple(c.decode_origin(x) for c, x in zip(columns, default, strict=True))
        origin = origin if len(set(origin)) > 1 else origin[0]
    each = origin if isinstance(origin, tuple) else (origin,) * len(columns)
    if len(each) != len(columns):
        raise ValueError(f"origin must be one value, or one for each of {len(columns)} columns.")
    return origin, np.array([c.encode_origin(x) for c, x in zip(columns, each, strict=True)])
