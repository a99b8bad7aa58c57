"""Kernels with one formula: their base class, and those that have no lengthscale."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from gpframe.data import Claim, Column, Key, as_keys
from gpframe.foundation.linalg import EPSILON, Array
from gpframe.kernels.algebra import Freedom, Kernel
from gpframe.kernels.base import PullBack
from gpframe.kernels.markov import Markov, line, matern
from gpframe.kernels.pairs import Columns, Pairs, total
from gpframe.kernels.tree import as_name
from gpframe.parameters import (
    WEAK_SIGMA,
    Default,
    Defaults,
    Role,
    Scales,
    as_origin,
    as_setting,
    place_origin,
)
from gpframe.parameters.layout import Layout, Slot
from gpframe.priors import HalfNormal, LogNormal, Prior

STEP = 1e-5  # of a central difference
# Under these links the data may not bound an amplitude from above, so its prior has a light tail:
# under a log-normal one, exp(f) would have no mean, and separable classes would leave f no scale.
LINK_REACH = {"log": 1.0, "logit": 3.0, "probit": 3.0}


class Elementary(Kernel):
    """k(x, z) = amplitude² · formula(x, z).

    A kernel of your own needs `formula`. List its other positive parameters in `shapes`, each with
    a typical value: they become keywords and attributes, and follow the rule for parameters.

    >>> class Brownian(Elementary):
    ...     def formula(self, pairs):
    ...         return np.minimum(*pairs.column(self.active[0]))
    >>> Brownian(amplitude=2)([1, 3])
    array([[ 4.,  4.],
           [ 4., 12.]])
    """

    takes_categories: ClassVar[bool] = False
    active: Columns  # where its columns lie in the encoded rows
    label: str

    def __init__(
        self, amplitude: Any = None, *, columns: Any = None, name: str | None = None, **shapes: Any
    ) -> None:
        self.amplitude = as_setting(amplitude, "amplitude")
        self.columns = as_keys(columns)
        self.name = as_name(name)
        self.set_shapes(shapes)

    @abstractmethod
    def formula(self, pairs: Pairs) -> Array:
        """k(x, z) at each pair, for an amplitude of 1."""

    def evaluate(self, pairs: Pairs) -> Array:
        return self.amplitude**2 * self.formula(pairs)

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        K = self.evaluate(pairs)

        def pull_back(G: Array, gradient: Array) -> None:
            for name, slot in self.free.items():
                gradient[slot] += self.log_slope(name, pairs, G, K)

        return K, pull_back

    def log_slope(self, name: str, pairs: Pairs, G: Array, K: Array) -> Any:
        """Σ G ∘ ∂K / ∂ log(parameter). Unless overridden, a central difference for a shape."""
        if name == "amplitude":
            return 2 * total(G, K)
        above, below = self.nudged(name, STEP)
        return total(G, above.evaluate(pairs) - below.evaluate(pairs)) / (2 * STEP)

    def slope(self, pairs: Pairs, index: int) -> Array:
        if index in self.active:
            self.refuse_derivative()
        return pairs.full(0.0)

    def curvature(self, pairs: Pairs, index: int) -> Array:
        """∂²k(x, z) / ∂x[index] ∂z[index]."""
        return Elementary.slope(self, pairs, index)

    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        def entry(i: int, j: int) -> Array:
            if i == j:
                return self.curvature(pairs, j)
            if i not in self.active or j not in self.active:
                return pairs.full(0.0)
            # Across two of its columns, a five-point difference of the slope.
            step = 1e-3 * (np.ptp(pairs.X[:, i]) or 1.0)
            shifts = step * np.outer([1, -1, 2, -2], np.eye(pairs.X.shape[1])[i])
            moved = (Pairs(pairs.X + shift, pairs.Z, pairs.left, pairs.right) for shift in shifts)
            up, down, far_up, far_down = (self.slope(one, j) for one in moved)
            return (8 * (up - down) - (far_up - far_down)) / (12 * step)

        return np.array([[entry(i, j) for j in right] for i in left])

    def refuse_derivative(self) -> NoReturn:
        raise ValueError(
            f"{self.outline()} gives f no derivative. Use a smooth kernel, such as Matern32, or "
            "ask for the derivative of a smooth term with part=."
        )

    def defaults(self, scales: Scales) -> Defaults:
        """What the data suggest for each parameter but the amplitude."""
        return dict(self.shape_defaults())

    def amplitude_default(self, scales: Scales, others: Defaults) -> Default | list[Default]:
        typical = {name: _typical(default) for name, default in others.items()}
        variance = self.replace(amplitude=1.0, **typical).variance(scales.X)
        if not 0 <= variance.mean() < np.inf:
            raise ValueError(
                f"{self.outline()} gives a variance of {variance.mean():g}. "
                "Its formula must be finite, and not negative, where x = z."
            )
        return amplitude_for(scales, float(np.sqrt(variance.mean())))

    def attach(self, layout: Layout, scales: Scales, labels: Iterator[str], prefixed: bool) -> Self:
        schema, keys = scales.schema, self.used_columns()
        user = type(self).__name__
        active = schema.locate(keys) if self.takes_categories else schema.locate_numeric(keys, user)
        if len(set(active)) < len(active):
            raise ValueError(f"columns names one column twice: got {list(keys or ())}.")
        kernel = self.replace(active=active, label=next(labels)).adapt(scales)
        others = kernel.defaults(scales)
        defaults = {"amplitude": kernel.amplitude_default(scales, others), **others}
        return kernel.register(layout, defaults, f"{kernel.label}." if prefixed else "")

    def adapt(self, scales: Scales) -> Self:
        """This kernel, with whatever it must learn from its columns before it has parameters."""
        return self

    def own_columns(self, scales: Scales) -> list[Column]:
        return [scales.schema.columns[index] for index in self.active]

    def arguments(self) -> dict[str, Any]:
        given = super().arguments()
        return dict(sorted(given.items(), key=lambda item: item[0] in ("columns", "name")))

    def labels(self) -> list[str]:
        return [self.label]

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns

    def claims(self) -> Iterator[Claim]:
        return (Claim(key, holds="numbers") for key in self.used_columns() or ())

    def freedom(self) -> Freedom:
        if self.amplitude is None:
            return Freedom.LEFT_OUT
        settings = self.amplitude if isinstance(self.amplitude, tuple) else (self.amplitude,)
        fixed = any(isinstance(setting, float) for setting in settings)
        return Freedom.FIXED if fixed else Freedom.ASKED_FOR

    def pinned(self) -> Self:
        return self.replace(amplitude=1.0) if self.amplitude is None else self

    def scale_slots(self) -> list[Slot] | None:
        return [self.free["amplitude"]] if "amplitude" in self.free else None


class Constant(Elementary):
    """k(x, z) = amplitude²: an unknown offset, integrated out."""

    def formula(self, pairs: Pairs) -> Array:
        return pairs.full(1.0)

    def state_space(self, start: float) -> Markov:
        return matern(1, self.amplitude, math.inf)

    def used_columns(self) -> tuple[Key, ...]:
        return ()


class White(Elementary):
    """k(x, z) = amplitude² where x = z, and 0 elsewhere.

    It is a part of f, so rows with equal inputs share its value: on a column of group labels it is
    a `RandomEffect`. For noise that is new at each measurement, use `Gaussian(noise_sd=)`.

    An unseen label is a new group. Kernels without `columns=` pass by a column of labels that it
    names: text, a categorical type, or whole numbers that repeat and that nothing else names.
    """

    takes_categories = True
    numbered_groups: tuple[Key, ...] = ()  # the columns whose numbers were taken for labels

    def claims(self) -> Iterator[Claim]:
        for key in self.columns or (None,):
            yield Claim(key, holds="groups", together=self.columns or (0,))

    def adapt(self, scales: Scales) -> Self:
        own = self.own_columns(scales) if self.columns else []
        return self.replace(
            numbered_groups=tuple(c.label for c in own if c.grouped and not c.levels)
        )

    def notes(self) -> list[str]:
        return [
            f"column {key!r} is taken for groups, so kernels without columns= pass it by"
            for key in self.numbered_groups
        ]

    @property
    def groups(self) -> Columns:
        """Where the columns that name a group lie in the encoded rows."""
        return self.active

    def formula(self, pairs: Pairs) -> Array:
        same = np.equal(*pairs.column(self.groups[0]))
        for index in self.groups[1:]:
            same &= np.equal(*pairs.column(index))
        return same.astype(float)

    def state_space(self, start: float) -> Markov:
        return matern(1, self.amplitude, 1e-100)  # it forgets within any gap


class Linear(Elementary):
    """k(x, z) = Σⱼ amplitudeⱼ² xⱼ zⱼ: a line through the origin, with slopes of sd `amplitude`.

    A learned amplitude is one per column, since columns have their own units, unless `isotropic`.
    x and z count from `origin`. Left out, it is 0, and times count in days from the first. But a
    term beside a mean that learns its level counts from the centre of the training inputs, so that
    where x is counted from does not matter.
    """

    centre: Array  # the origin, as the rows are encoded

    def __init__(
        self,
        amplitude: Any = None,
        *,
        origin: Any = None,
        isotropic: bool = False,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name)
        self.origin = as_origin(origin)
        self.isotropic = bool(isotropic)

    def adapt(self, scales: Scales) -> Self:
        columns = self.own_columns(scales)
        middle = scales.X[:, self.active].mean(axis=0)
        origin, centre = place_origin(self.origin, columns, scales.has_constant * middle)
        return self.replace(origin=self.origin if origin == 0 else origin, centre=centre)

    def formula(self, pairs: Pairs) -> Array:
        return self.replace(amplitude=1.0).evaluate(pairs)

    def evaluate(self, pairs: Pairs) -> Array:
        return pairs.inner_product(self.active, self.centre, self.amplitude**2)

    def variance(self, X: Array) -> Array:
        return ((self.amplitude * (X[:, self.active] - self.centre)) ** 2).sum(axis=1)

    def log_slope(self, name: str, pairs: Pairs, G: Array, K: Array) -> Any:
        if np.ndim(self.amplitude) == 0:
            return 2 * total(G, K)
        return 2 * self.amplitude**2 * pairs.product_gradient(self.active, self.centre, G)

    def slope(self, pairs: Pairs, index: int) -> Array:
        centre = self.centre[self.active.index(index)] if index in self.active else 0.0
        return self.curvature(pairs, index) * (pairs.column(index)[0] - centre)

    def curvature(self, pairs: Pairs, index: int) -> Array:
        return pairs.full(np.sum(np.equal(self.active, index) * self.amplitude**2))

    def state_space(self, start: float) -> Markov:
        return line(self.amplitude, start - self.centre[0])

    def amplitude_default(self, scales: Scales, others: Defaults) -> Default | list[Default]:
        squares = np.mean((scales.X[:, self.active] - self.centre) ** 2, axis=0)
        squares[squares <= (64 * EPSILON * self.centre) ** 2] = 0.0  # a column that is constant
        if self.isotropic:
            return amplitude_for(scales, float(np.sqrt(squares.sum())))
        return [
            amplitude_for(scales, float(np.sqrt(square * len(squares)))).but(column=column.label)
            for square, column in zip(squares, self.own_columns(scales), strict=True)
        ]

    def freedom(self) -> Freedom:
        return Freedom.HARD_TO_PIN if self.amplitude is None else super().freedom()


def _typical(default: Default | Sequence[Default]) -> Any:
    """One number, or an array where there are several."""
    each = [default] if isinstance(default, Default) else default
    return each[0].typical if len(each) == 1 else np.array([one.typical for one in each])


def amplitude_for(scales: Scales, magnitude: float) -> Default:
    """For a formula whose standard deviation is about `magnitude`."""
    size, spread = scales.size / (magnitude or 1.0), scales.spread / (magnitude or 1.0)
    typical = size / scales.terms**0.5
    default = Default.around(typical, (1e-6 * spread, 1e4 * size))
    # A smooth f shows only a part of its amplitude within the range of the data.
    prior: Prior = LogNormal(math.log(2 * typical), WEAK_SIGMA)
    if reach := LINK_REACH.get(scales.link):
        prior = HalfNormal(reach * typical)
    starts = spread / (2 if scales.terms == 1 else 30), 2 * size
    return default.but(prior=prior, starts=starts, role=Role.SCALE)
