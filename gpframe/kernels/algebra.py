"""Kernels as users write them: with names, and closed under sums and products."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import reduce
from itertools import repeat
from operator import imul
from typing import Any, Self

import numpy as np

from gpframe.data import Claim, Key, Schema
from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread
from gpframe.kernels.base import Covariance, PullBack
from gpframe.kernels.pairs import Pairs
from gpframe.kernels.tree import Tree, as_name
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout, Slot


class Freedom(IntEnum):
    """How free a kernel's overall scale is. In a product, the freest factor carries the scale."""

    FIXED = 0
    LEFT_OUT = 1
    HARD_TO_PIN = 2  # left out, but it has units, or is spread over the terms of a sum
    ASKED_FOR = 3  # by a prior or by Learned


class Kernel(Tree):
    """A covariance function. To write one, subclass `Stationary` or `Elementary`.

    >>> from gpframe.kernels import Constant, Linear
    >>> kernel = Linear(amplitude=2) + Constant(amplitude=1)
    >>> kernel([0, 1, 2], [3])
    array([[ 1.],
           [13.],
           [25.]])
    """

    __array_ufunc__ = None  # so that a NumPy number times a kernel reaches __rmul__

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The covariance matrix of the rows of X, or between them and the rows of Z."""
        kernel, schema, rows = self._prepare(X)
        others = None if Z is None else schema.encode(Z, "Z")
        with one_thread:
            return kernel.matrix(rows, others)

    def diagonal(self, X: Any) -> Array:
        """The variance at each row of X."""
        kernel, _, rows = self._prepare(X)
        return kernel.variance(rows)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def notes(self) -> list[str]:
        """What a printed posterior should say about it."""
        return []

    def outline(self) -> str:
        """Its structure, without its parameters."""
        return type(self).__name__

    def _prepare(self, X: Any) -> tuple["Kernel", Schema, Array]:
        schema, rows = Schema.read(X, self.used_columns(), self.claims())
        layout = Layout()
        kernel = self.resolve(layout, Scales(schema, rows, np.zeros(len(rows))))
        layout.require_fixed("Evaluating a kernel")
        return kernel, schema, rows

    def summands(self) -> list["Kernel"]:
        """The terms that are no sums themselves."""
        return [term for term in self.terms() if not isinstance(term, Sum)]

    # What a model calls, to tie a kernel to data.

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        """Register the parameters, under names that tell the kernel's parts apart."""
        labels = self._leaf_labels()
        return self.attach(layout, scales, iter(labels), len(labels) > 1)

    @abstractmethod
    def attach(self, layout: Layout, scales: Scales, labels: Iterator[str], prefixed: bool) -> Self:
        """`resolve`, for a kernel whose leaves take the next of `labels`."""

    @abstractmethod
    def used_columns(self) -> tuple[Key, ...] | None:
        """The columns it reads; None for all."""

    def claims(self) -> Iterator[Claim]:
        """What it says that its columns hold."""
        return iter(())

    def scaled_columns(self) -> set[Key]:
        """The columns to whose levels it gives scales of their own."""
        return set()

    def output_columns(self) -> set[Key]:
        """The columns whose levels scale a kernel of other columns, and so are outputs."""
        return set()

    @abstractmethod
    def freedom(self) -> Freedom:
        """How free its overall scale is."""

    @abstractmethod
    def pinned(self) -> Self:
        """The same kernel with a left-out overall scale set to 1."""

    @abstractmethod
    def scale_slots(self) -> list[Slot] | None:
        """Learned slots which, all times c, make the resolved kernel c² times itself."""


class Composite(Kernel):
    """A sum or a product of `parts`."""

    parts: tuple[Kernel, ...]

    def __init__(self, *parts: Kernel, name: str | None = None) -> None:
        flat: list[Kernel] = []
        for part in parts:
            if not isinstance(part, Kernel):
                raise TypeError(
                    f"A kernel combines only with kernels: got {part!r}. "
                    "To scale one, set its amplitude; to shift one, add Constant()."
                )
            if type(part) is type(self) in (Sum, Product) and part.name is None:
                flat.extend(part.parts)
            else:
                flat.append(part)
        if len(flat) < 2:
            raise ValueError(f"{type(self).__name__} needs at least two kernels.")
        self.parts = tuple(flat)
        self.name = as_name(name)

    def arguments(self) -> dict[str, Any]:
        return {"parts": self.parts, **super().arguments()}

    def bind(self, values: Array) -> Self:
        return self.replace(parts=tuple([part.bind(values) for part in self.parts]))

    def fixed(self, layout: Layout, values: Array) -> Self:
        return self.replace(parts=tuple(part.fixed(layout, values) for part in self.parts))

    def leaves(self, group: str = "") -> Iterator[tuple[Kernel, str]]:
        for part in self.parts:
            yield from part.leaves(f"{self.name}." if self.name else group)

    def used_columns(self) -> tuple[Key, ...] | None:
        used = [part.used_columns() for part in self.parts]
        return None if None in used else tuple(key for keys in used for key in keys or ())

    def claims(self) -> Iterator[Claim]:
        for part in self.parts:
            yield from part.claims()

    def output_columns(self) -> set[Key]:
        return {key for part in self.parts for key in part.output_columns()}

    def notes(self) -> list[str]:
        return [note for part in self.parts for note in part.notes()]

    def _show(self, text: str) -> str:
        return f"({text}).named({self.name!r})" if self.name else text


class Sum(Composite):
    """k₁ + k₂ + …: f is a sum of independent parts."""

    def evaluate(self, pairs: Pairs) -> Array:
        K = self.parts[0].evaluate(pairs)
        for part in self.parts[1:]:
            K += part.evaluate(pairs)
        return K

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        values, pulls = zip(*(part.differentiate(pairs) for part in self.parts), strict=True)

        def pull_back(G: Array, gradient: Array) -> None:
            for pull in pulls:
                pull(G, gradient)

        return reduce(np.add, values), pull_back

    def variance(self, X: Array) -> Array:
        return reduce(np.add, [part.variance(X) for part in self.parts])

    def slope(self, pairs: Pairs, index: int) -> Array:
        return reduce(np.add, (part.slope(pairs, index) for part in self.parts))

    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        return reduce(np.add, (part.curvatures(pairs, left, right) for part in self.parts))

    def terms(self) -> Iterator[Kernel]:
        yield self
        for part in self.parts:
            yield from part.terms()

    def labels(self) -> list[str]:
        return [self.name] if self.name else []

    def attach(self, layout: Layout, scales: Scales, labels: Iterator[str], prefixed: bool) -> Self:
        share = replace(scales, terms=scales.terms * len(self.parts))
        parts, alike = [], defaultdict(list)
        for part in self.parts:
            first = len(layout.entries)
            parts.append(part.attach(layout, share, labels, prefixed))
            if any(entry.is_free for entry in layout.entries[first:]):
                alike[part.replace(name=None)].append(range(first, len(layout.entries)))
        layout.exchangeable += [np.array(places) for places in alike.values() if len(places) > 1]
        return self.replace(parts=tuple(parts))

    def freedom(self) -> Freedom:
        least = min(part.freedom() for part in self.parts)
        return Freedom.HARD_TO_PIN if least == Freedom.LEFT_OUT else least

    def pinned(self) -> Self:
        if self.freedom() != Freedom.HARD_TO_PIN:
            return self
        first = next(i for i, part in enumerate(self.parts) if part.freedom() < Freedom.ASKED_FOR)
        parts = (part.pinned() if i == first else part for i, part in enumerate(self.parts))
        return self.replace(parts=tuple(parts))

    def scale_slots(self) -> list[Slot] | None:
        each = [part.scale_slots() for part in self.parts]
        return None if None in each else [slot for slots in each for slot in slots or ()]

    def outline(self) -> str:
        return " + ".join(part.outline() for part in self.parts)

    def __repr__(self) -> str:
        return self._show(" + ".join(map(repr, self.parts)))


class Product(Composite):
    """k₁ · k₂ · …. It has one free scale: other amplitudes that were left out are 1."""

    def factors(self) -> Sequence[Covariance]:
        return self.parts

    def evaluate(self, pairs: Pairs) -> Array:
        return reduce(imul, (part.evaluate(pairs) for part in self.factors()))

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        values, pulls = zip(*(part.differentiate(pairs) for part in self.factors()), strict=True)

        def pull_back(G: Array, gradient: Array) -> None:
            for index, pull in enumerate(pulls):
                pull(reduce(np.multiply, values[:index] + values[index + 1 :], G), gradient)

        return reduce(np.multiply, values), pull_back

    def variance(self, X: Array) -> Array:
        return reduce(np.multiply, [part.variance(X) for part in self.factors()])

    def slope(self, pairs: Pairs, index: int) -> Array:
        a, b = self._halves()
        return a.slope(pairs, index) * b.evaluate(pairs) + a.evaluate(pairs) * b.slope(pairs, index)

    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        a, b = self._halves()
        return sum(  # type: ignore[return-value]
            one.curvatures(pairs, left, right) * other.evaluate(pairs)
            + one.slopes_along(pairs.swapped(), left)[:, None] * other.slopes_along(pairs, right)
            for one, other in ((a, b), (b, a))
        )

    def output_columns(self) -> set[Key]:
        return super().output_columns().union(*(part.scaled_columns() for part in self.parts))

    def _halves(self) -> tuple[Covariance, Covariance]:
        first, *rest = self.factors()
        return first, Product(*self.parts[1:]) if len(rest) > 1 else rest[0]

    def labels(self) -> list[str]:
        factors = [label for part in self.parts for label in part.labels()]
        return [self.name, *factors] if self.name else factors

    def attach(self, layout: Layout, scales: Scales, labels: Iterator[str], prefixed: bool) -> Self:
        carrier = max(range(len(self.parts)), key=lambda index: self.parts[index].freedom())
        parts = [part if i == carrier else part.pinned() for i, part in enumerate(self.parts)]
        scales = replace(scales, has_constant=False)  # no constant makes up for a factor's origin
        unit = replace(scales, size=1.0, spread=1.0, terms=1)
        magnitude = 1.0  # of the other factors, which the free scale must make up for
        for part in parts[:carrier] + parts[carrier + 1 :]:
            trial = part.attach(Layout(), unit, repeat(""), False)
            magnitude *= float(np.sqrt(trial.variance(scales.X).mean())) or 1.0
        rest = replace(scales, size=scales.size / magnitude, spread=scales.spread / magnitude)
        for index, part in enumerate(parts):
            parts[index] = part.attach(layout, rest if index == carrier else unit, labels, prefixed)
        return self.replace(parts=tuple(parts))

    def freedom(self) -> Freedom:
        return max(part.freedom() for part in self.parts)

    def pinned(self) -> Self:
        return self.replace(parts=tuple(part.pinned() for part in self.parts))

    def scale_slots(self) -> list[Slot] | None:
        return next((slots for part in self.parts if (slots := part.scale_slots())), None)

    def outline(self) -> str:
        return " * ".join(
            f"({p.outline()})" if isinstance(p, Sum) else p.outline() for p in self.parts
        )

    def __repr__(self) -> str:
        shown = (f"({p!r})" if isinstance(p, Sum) and not p.name else repr(p) for p in self.parts)
        return self._show(" * ".join(shown))
