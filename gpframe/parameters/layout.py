"""Lay a model's parameters out as one vector, and put values back into its parts."""

import datetime
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from gpframe.foundation.immutable import Immutable, lazy
from gpframe.foundation.linalg import Array, read_only
from gpframe.foundation.report import plural
from gpframe.parameters.defaults import Default, Defaults, Role
from gpframe.parameters.entry import Entry
from gpframe.parameters.settings import Days, Learned, Setting, as_setting
from gpframe.priors import Normal

Slot = int | slice


class Component(Immutable):
    """A part of a model that has parameters: a kernel, a likelihood or a mean.

    Resolving one against data gives a copy whose parameters are plain numbers and which knows
    their `slots` in the layout. `free` names the slots that are learned.
    """

    shapes: ClassVar[dict[str, float | Default]] = {}  # further parameters, with typical values
    slots: dict[str, Slot] = {}  # noqa: RUF012 (replaced, never changed)
    free: dict[str, Slot] = {}  # noqa: RUF012

    def set_shapes(self, given: dict[str, Any]) -> None:
        for unknown in given.keys() - self.shapes.keys():
            parameters = inspect.signature(type(self)).parameters.values()
            names = [p.name for p in parameters if p.kind != p.VAR_KEYWORD] + list(self.shapes)
            takes = ", ".join(dict.fromkeys(names)) or "none"
            raise TypeError(f"{type(self).__name__} has no argument {unknown!r}. It has {takes}.")
        for name, default in self.shape_defaults().items():
            setattr(self, name, self.read_shape(given.get(name), name, default.positive))

    read_shape = staticmethod(as_setting)

    def shape_defaults(self) -> dict[str, Default]:
        return {
            name: x if isinstance(x, Default) else Default.around(x, (x / 1e3, x * 1e4))
            for name, x in self.shapes.items()
        }

    def nudged(self, name: str, step: float) -> tuple[Self, Self]:
        """It with a parameter a step up and a step down: in its log, unless it has either sign."""
        value, positive = getattr(self, name), getattr(self.shapes.get(name), "positive", True)
        moved = (value * np.exp(one) if positive else value + one for one in (step, -step))
        above, below = (self.replace(**{name: one}) for one in moved)
        return above, below

    def arguments(self) -> dict[str, Any]:
        shapes = {name: getattr(self, name) for name in self.shapes}
        return super().arguments() | {name: v for name, v in shapes.items() if v is not None}

    def register(self, layout: "Layout", defaults: Defaults, prefix: str = "") -> Self:
        slots = {
            name: layout.add(prefix + name, getattr(self, name), default)
            for name, default in defaults.items()
        }
        free = {name: s for name, s in slots.items() if any(e.is_free for e in layout.at(s))}
        starts = np.array([entry.start for entry in layout.entries])
        return self.replace(slots=slots, free=free, **{n: starts[s] for n, s in slots.items()})

    def bind(self, values: Array) -> Self:
        """This resolved component, with its learned parameters taken from `values`."""
        if not self.free:
            return self
        return self.replace(**{name: values[slot] for name, slot in self.free.items()})

    def fixed(self, layout: "Layout", values: Array) -> Self:
        """This resolved component as a user would write it, every parameter at `values`."""
        numbers = {name: layout.setting(slot, values) for name, slot in self.slots.items()}
        return self.replace(slots={}, free={}, **numbers)


class Layout:
    """Every parameter of a model, fixed or learned, as one vector of `values`.

    Optimisers and samplers move the *unconstrained vector*: the learned entries alone, the
    positive ones as their logs.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.slots: dict[str, Slot] = {}
        self.exchangeable: list[Array] = []  # (terms, entries): the places of terms that are alike
        # Each function picks one out of that many values which give the same model.
        self.symmetries: list[tuple[Callable[[Array], Array], int]] = []
        self.prefix = ""

    @contextmanager
    def prefixed(self, prefix: str) -> Iterator[None]:
        """Within it, the name of every parameter that is added begins so."""
        self.prefix = prefix
        yield
        self.prefix = ""

    def add(self, name: str, setting: Any, default: Default | Sequence[Default]) -> Slot:
        name = self.prefix + name
        defaults = [default] if isinstance(default, Default) else list(default)
        if isinstance(setting, tuple) and len(setting) != len(defaults):
            takes = f"it applies to {plural(len(defaults), 'column')}"
            raise ValueError(
                f"{name} has {len(setting)} values, but "
                f"{'it takes just one' if isinstance(default, Default) else takes}."
            )
        settings = setting if isinstance(setting, tuple) else (setting,) * len(defaults)
        for one, suggested in zip(settings, defaults, strict=True):
            _check_units(name, one, suggested)
        first = len(self.entries)
        if len(defaults) == 1 or isinstance(setting, float):
            column = defaults[0].column
            is_slope = len(defaults) == 1 and defaults[0].role is Role.COEFFICIENT
            shown = f"{name}[{column}]" if is_slope and isinstance(column, str) else name
            self.entries.append(Entry(name, shown, settings[0], defaults[0]))
            self.slots[name] = first
        else:
            for index, (one, suggested) in enumerate(zip(settings, defaults, strict=True)):
                label = index if suggested.column is None else suggested.column
                self.entries.append(Entry(name, f"{name}[{label}]", one, suggested))
            self.slots[name] = slice(first, len(self.entries))
        return self.slots[name]

    def integrating(self, coefficients: bool = True) -> "Layout":
        """This layout, less the coefficients whose priors are normal and have no bounds."""
        layout = Layout()
        layout.slots, layout.exchangeable = self.slots, self.exchangeable
        layout.symmetries = self.symmetries
        for entry in self.entries:
            is_normal = type(entry.prior) is Normal and entry.limits == (-math.inf, math.inf)
            closed = entry.is_free and entry.role is Role.COEFFICIENT and is_normal
            closed = closed and entry.default.may_integrate
            layout.entries.append(replace(entry, is_integrated=closed and coefficients))
        return layout

    def places(self, role: Role) -> list[int]:
        """The places, among the values, of the learned entries that have this role."""
        return [place for place in self.free if self.entries[place].role is role]

    def at(self, slot: Slot) -> list[Entry]:
        return self.entries[slot] if isinstance(slot, slice) else [self.entries[slot]]

    @lazy
    def free(self) -> Array:
        """The places, among the values, of the unconstrained vector's entries."""
        return np.flatnonzero([e.is_free and not e.is_integrated for e in self.entries])

    @lazy
    def integrated(self) -> Array:
        return np.flatnonzero([entry.is_integrated for entry in self.entries])

    @lazy
    def learned(self) -> list[Entry]:
        return [self.entries[index] for index in self.free]

    @lazy
    def positive(self) -> Array:
        return np.array([entry.default.positive for entry in self.learned], dtype=bool)

    @lazy
    def start_values(self) -> Array:
        return read_only(np.array([entry.start for entry in self.entries], dtype=float))

    @lazy
    def start(self) -> Array:
        return read_only(self.unconstrain(self.start_values[self.free]))

    @lazy
    def bounds(self) -> Array:
        """The lower and the upper bounds of the unconstrained vector, as two rows."""
        return self.unconstrain(np.reshape([entry.bounds for entry in self.learned], (-1, 2)).T)

    @lazy
    def units(self) -> Array:
        """A step that matters, in each entry of the unconstrained vector."""
        return np.array([entry.default.unit for entry in self.learned])

    def units_at(self, vector: Array) -> Array:
        """`units`, except that a short period is known far more finely than a long one."""
        return self.units * np.exp(np.minimum(vector + self._log_rates, 0.0))

    @lazy
    def _log_rates(self) -> Array:
        spans = np.array([entry.default.span for entry in self.learned])
        return np.where(np.isfinite(spans), -np.log(spans), np.inf)

    def unconstrain(self, learned: Any) -> Array:
        vector = np.array(learned, dtype=float)
        with np.errstate(divide="ignore"):
            return np.log(vector, out=vector, where=self.positive)

    def constrain(self, vector: Array) -> Array:
        return np.exp(vector, out=np.array(vector, dtype=float), where=self.positive)

    def values(self, vector: Array) -> Array:
        """All values, given an unconstrained vector or an array of them."""
        values = np.empty((*vector.shape[:-1], len(self.entries)))
        values[...] = self.start_values
        values[..., self.free] = self.constrain(vector)
        return values

    def vector(self, values: Array) -> Array:
        """The inverse of `values`."""
        return self.unconstrain(values[..., self.free])

    def relabelled(self, values: Array) -> Array:
        """These values, with terms that are alike in the order of falling lengthscale.

        Such terms could swap. Without an order, a summary would mix one's values with another's.
        """
        for symmetry, _ in self.symmetries:
            values = symmetry(values)
        for places in self.exchangeable:
            roles = [self.entries[place].role for place in places[0]]
            key = np.array([role is Role.LENGTHSCALE for role in roles])
            terms, values = values[..., places], values.copy()
            order = np.argsort(-np.abs(terms[..., key if key.any() else ~key]).prod(axis=-1))
            values[..., places] = np.take_along_axis(terms, order[..., None], axis=-2)
        return values

    def positions(self, slots: Iterable[Slot]) -> Array:
        """The places in the unconstrained vector of the learned entries of these slots."""
        chosen = np.zeros(len(self.entries), dtype=bool)
        for slot in slots:
            chosen[slot] = True
        return np.flatnonzero(chosen[self.free])

    def setting(self, slot: Slot, values: Array) -> Any:
        """What a user would write to fix a slot at its values."""
        numbers = tuple(
            Days(value) if entry.default.in_days else float(value)
            for entry, value in zip(self.at(slot), np.atleast_1d(values[slot]), strict=True)
        )
        return numbers if isinstance(slot, slice) else numbers[0]

    def named(self, values: Array) -> dict[str, Any]:
        """Name to value: a float or a timedelta, or an array where there are several."""

        def public(number: Any) -> Any:
            if isinstance(number, tuple):
                return np.array([public(item) for item in number])
            if isinstance(number, Days):
                return datetime.timedelta(days=min(number, datetime.timedelta.max.days))
            return number

        return {name: public(self.setting(slot, values)) for name, slot in self.slots.items()}

    def describe(self, vector: Array) -> str:
        """An unconstrained vector in the user's terms, for error messages."""
        pairs = zip(self.learned, self.constrain(vector), strict=True)
        return ", ".join(f"{entry.name}={value:.6g}" for entry, value in pairs)

    def require_fixed(self, purpose: str) -> None:
        if names := list(dict.fromkeys(entry.parameter for entry in self.learned)):
            raise ValueError(
                f"{purpose} needs a number for {', '.join(names)}. "
                "Give one, or fit the model and use posterior.model."
            )


def _check_units(name: str, setting: Setting, default: Default) -> None:
    numbers = setting.arguments().values() if isinstance(setting, Learned) else [setting]
    for number in numbers:
        if isinstance(number, float) and isinstance(number, Days) != default.in_days:
            if default.in_days:
                raise ValueError(
                    f"{name} is {number:g}, but its column holds times. "
                    f"Give a duration, such as datetime.timedelta(days={number:g})."
                )
            raise ValueError(f"{name} is a duration, but it must be a plain number here.")
