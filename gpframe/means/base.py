"""What every mean offers, and the means that `Model` and `+` build by themselves."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from gpframe.data import Claim, Column, Key, Schema, as_keys, read_numbers
from gpframe.foundation.linalg import Array
from gpframe.parameters import Default, Role, Scales, as_setting
from gpframe.parameters.layout import Component, Layout
from gpframe.priors import Normal


class Mean(Component, ABC):
    """m(X) = offset(X) + basis(X) · coefficients. Means add with `+`."""

    __array_ufunc__ = None  # so that a NumPy number plus a mean reaches __radd__

    @abstractmethod
    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        """Declare the coefficients under `name`, with bounds that let the mean move by `reach`."""

    def __add__(self, other: Any) -> "MeanSum":
        return MeanSum(self, other)

    def __radd__(self, other: Any) -> "MeanSum":
        return MeanSum(other, self)

    def used_columns(self) -> tuple[Key, ...] | None:
        """The columns it reads; None for all."""
        return ()

    def claims(self) -> Iterator[Claim]:
        """What it says that its columns hold."""
        return iter(())

    def offset(self, X: Array) -> Array:
        return np.zeros(len(X))

    def basis(self, X: Array) -> Array:
        """(n, coefficients), in the order of `places`."""
        return np.zeros((len(X), 0))

    def places(self) -> list[int]:
        """Where its coefficients lie among the model's values."""
        own = (range(s.start, s.stop) if isinstance(s, slice) else [s] for s in self.slots.values())
        return [place for places in own for place in places]

    def curves(self) -> Iterator[Any]:
        """Its parts that are nonlinear in their unknowns. `offset` has their least-squares fits."""
        return iter(())

    def without_constant(self) -> Self | None:
        """This mean with its overall level held at 0, if that was left out and can be held."""
        return None

    def learns_constant(self) -> bool:
        """Whether its overall level was left out."""
        return self.without_constant() is not None

    def parameter_names(self, name: str) -> set[str]:
        return {name}

    def notes(self, schema: Schema) -> list[str]:
        """What a printed posterior should say about it."""
        return []


def coefficient(typical: float, unit: float, reach: float) -> Default:
    return Default.real(typical, unit, reach).but(role=Role.COEFFICIENT)


def constant(scales: Scales, signal: Array, unit: float, reach: float) -> Default:
    """The default for a constant in the mean. A probability's prior is centred on ½."""
    default = coefficient(float(np.mean(signal)), unit, reach)
    return default.but(prior=Normal(0, 2 * unit)) if scales.link in ("logit", "probit") else default


class ConstantMean(Mean):
    """m(x) = mean. `Model(..., mean=value)` builds this for you."""

    def __init__(self, mean: Any = None) -> None:
        self.mean = as_setting(mean, "mean", positive=False)

    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        default = constant(scales, scales.signal, scales.spread, reach)
        return self.register(layout, {"mean": default}, name.removesuffix("mean"))

    def basis(self, X: Array) -> Array:
        return np.ones((len(X), 1))

    def without_constant(self) -> Self | None:
        return self.replace(mean=0.0) if self.mean is None else None


class FunctionMean(Mean):
    """m(X) = function(X), which gets its `columns` (by default, all) as one (n, columns) array.

    There, times are days since 1970, and levels that are not numbers count from 0. If the columns
    have names, X["name"] gives one as it was: numbers, datetime64 or labels.
    """

    active: tuple[int, ...]
    encodings: tuple[Column, ...]
    reference: dict[str, float] = {}  # noqa: RUF012 (any further arguments, for `offset`)

    def __init__(self, function: Callable[..., Any], *, columns: Any = None) -> None:
        if free := required_arguments(function):
            raise TypeError(
                f"A mean function gets X alone, but this one also needs {', '.join(free)}. To "
                f"learn or fix that, use mean=ParametricMean(function, {free[0]}=Learned(start=…))."
            )
        self.function = function
        self.columns = as_keys(columns)

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns

    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        active = scales.schema.locate(self.columns)
        encodings = tuple(scales.schema.columns[index] for index in active)
        return self.replace(active=active, encodings=encodings)

    def parameter_names(self, name: str) -> set[str]:
        return set()

    def offset(self, X: Array) -> Array:
        return self.evaluate(X, self.reference)

    def rows(self, X: Array) -> Array:
        return _NamedRows.of(X[:, self.active], self.encodings)

    def evaluate(self, X: Array, parameters: dict[str, float]) -> Array:
        found = self.function(self.rows(X), **parameters)
        return read_numbers(found, "the mean function's result", len(X))


def required_arguments(function: Callable[..., Any]) -> list[str]:
    """The names of those after the first that have no default."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions do not say
        return []
    named = (one for one in others if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    return [one.name for one in named if one.default is one.empty]


class _NamedRows(np.ndarray):
    """The X that a mean function gets: floats in the user's units, also indexed by column name."""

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


class MeanSum(Mean):
    """m₁ + m₂ + …. It has one free constant: other constants that were left out are 0.

    A part whose parameters would share a name with an earlier one's gets its place in the sum as a
    prefix, as in `part_2.mean.slope`.
    """

    parts: tuple[Mean, ...]

    def __init__(self, *parts: Any) -> None:
        means = map(as_mean, parts)
        self.parts = tuple(p for m in means for p in (m.parts if isinstance(m, MeanSum) else [m]))

    def arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        learning = [part for part in self.parts if part.learns_constant()]
        # One part keeps its free constant: a LevelMeans, which cannot drop it, or else the first.
        carrier = min(learning, key=lambda p: p.without_constant() is not None, default=None)
        parts, names = list(self.parts), []
        taken: set[str] = set()
        for index, part in enumerate(parts):
            names.append(f"part_{index + 1}.{name}" if taken & part.parameter_names(name) else name)
            taken |= part.parameter_names(name)
            if part is carrier:
                carrier = None
            else:
                parts[index] = part.without_constant() or part
        scales = replace(scales, has_constant=bool(learning))
        # Each part is scaled to what the known parts, and then the earlier ones, leave of y.
        for index in sorted(range(len(parts)), key=lambda i: parts[i].learns_constant()):
            part = parts[index] = parts[index].resolve(layout, scales, reach, names[index])
            starts = [layout.entries[place].start for place in part.places()]
            rest = scales.signal - part.offset(scales.X) - part.basis(scales.X) @ starts
            scales = replace(scales, signal=rest, spread=max(scales.spread, float(np.std(rest))))
        return self.replace(parts=tuple(parts))

    def learns_constant(self) -> bool:
        return any(part.learns_constant() for part in self.parts)

    def fixed(self, layout: Layout, values: Array) -> Self:
        return self.replace(parts=tuple(part.fixed(layout, values) for part in self.parts))

    def used_columns(self) -> tuple[Key, ...] | None:
        used = [part.used_columns() for part in self.parts]
        return None if None in used else tuple(key for keys in used for key in keys or ())

    def claims(self) -> Iterator[Claim]:
        return (claim for part in self.parts for claim in part.claims())

    def offset(self, X: Array) -> Array:
        return np.sum([part.offset(X) for part in self.parts], axis=0)

    def basis(self, X: Array) -> Array:
        return np.hstack([part.basis(X) for part in self.parts])

    def places(self) -> list[int]:
        return [place for part in self.parts for place in part.places()]

    def curves(self) -> Iterator[Any]:
        return (curve for part in self.parts for curve in part.curves())

    def notes(self, schema: Schema) -> list[str]:
        return [note for part in self.parts for note in part.notes(schema)]


def as_mean(mean: Any) -> Mean:
    """A Mean, a function of X, or a constant's setting, as a Mean."""
    if isinstance(mean, Mean):
        return mean
    if isinstance(mean, str | type):
        raise ValueError(
            f'mean must be a number, a prior, "linear", a Mean or a function of X: got {mean!r}.'
        )
    return FunctionMean(mean) if callable(mean) else ConstantMean(mean)
