"""Kernels that depend on the distance between two points alone."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from gpframe.data import Column
from gpframe.foundation.linalg import Array
from gpframe.kernels.base import PullBack
from gpframe.kernels.elementary import STEP, Elementary
from gpframe.kernels.pairs import Pairs, total
from gpframe.kernels.rotation import DEGREE, ROTATION, longest_first, turned
from gpframe.parameters import WEAK_SIGMA, Default, Defaults, Role, Scales, as_setting, is_constant
from gpframe.parameters.layout import Layout

COINCIDENT = 1e-16  # an r² below which a pair says nothing about the lengthscale
FAR = 1e50  # a slope of r² that any profile has long since made irrelevant
UNUSED = Default.around(1.0, (1.0, 1.0))  # for a lengthscale that is fixed


class Stationary(Elementary):
    """k(x, z) = amplitude² · profile(r²), where r² = Σⱼ (xⱼ − zⱼ)² / lengthscaleⱼ².

    A learned lengthscale is one per column unless `isotropic`. A kernel of your own is its profile
    and that profile's slope; any further parameters go in `shapes`.

    On two columns, `rotation` turns the axes anticlockwise, in degrees, so that the lengthscales
    are along that direction and across it. It is 0 unless it is a number, a prior or `Learned()`.

    >>> class Cauchy(Stationary):
    ...     def profile(self, r2):
    ...         return 1 / (1 + r2)
    ...     def profile_slope(self, r2):
    ...         return -1 / (1 + r2) ** 2
    >>> Cauchy(amplitude=1, lengthscale=2)([0], [2, 4])
    array([[0.5, 0.2]])
    """

    rotation: Any = None

    def __init__(
        self,
        amplitude: Any = None,
        lengthscale: Any = None,
        *,
        rotation: Any = None,
        isotropic: bool = False,
        columns: Any = None,
        name: str | None = None,
        **shapes: Any,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name, **shapes)
        self.lengthscale = as_setting(lengthscale, "lengthscale")
        self.rotation = as_setting(rotation, "rotation", positive=False)
        self.isotropic = bool(isotropic)
        if self.isotropic and rotation is not None:
            raise ValueError("An isotropic kernel is alike in all directions, and has no rotation.")

    @abstractmethod
    def profile(self, r2: Array) -> Array:
        """The correlation at each squared distance."""

    @abstractmethod
    def profile_slope(self, r2: Array) -> Array:
        """d profile / d r². It may be infinite at 0."""

    def __init_subclass__(cls) -> None:
        for name in ("_profile_and_slope", "_bend") if "profile" in vars(cls) else ():
            setattr(cls, name, vars(cls).get(name, getattr(Stationary, name)))

    def _profile_and_slope(self, r2: Array) -> tuple[Array, Array]:
        """Both, the slope finite. Built-in kernels share work here; a new profile undoes that."""
        with np.errstate(divide="ignore", invalid="ignore"):
            least = COINCIDENT if np.ndim(self.lengthscale) else 1e-200
            return self.profile(r2), np.where(r2 < least, 0.0, self.profile_slope(r2))

    def shape_slope(self, name: str, r2: Array, K: Array) -> Array:
        """∂K / ∂ log(shape), given K. Unless overridden, a central difference."""
        above, below = self.nudged(name, STEP)
        return (above.profile(r2) - below.profile(r2)) * (self.amplitude**2 / (2 * STEP))

    def log_slope(self, name: str, pairs: Pairs, G: Array, K: Array) -> Any:
        if name == "amplitude":
            return super().log_slope(name, pairs, G, K)
        return total(G, self.shape_slope(name, self.squared_distance(pairs), K))

    def squared_distance(self, pairs: Pairs) -> Array:
        if self.rotation is not None:
            return np.add(*np.square(self._offsets(pairs)))
        return pairs.squared_distance(self.active, self.lengthscale**-2.0)

    def _offsets(self, pairs: Pairs) -> list[Array]:
        """x − z along the turned axes, in lengthscales."""
        first, second = (np.subtract(*pairs.column(index)) for index in self.active)
        each = zip(turned(first, second, self.rotation), np.full(2, self.lengthscale), strict=True)
        return [np.clip(offset / length, -FAR, FAR) for offset, length in each]

    def _turned_gradient(self, name: str, pairs: Pairs, G: Array) -> Any:
        """Σ G ∘ ∂r² in the rotation, or in the log of each lengthscale."""
        (along, across), lengths = self._offsets(pairs), np.full(2, self.lengthscale)
        if name == "lengthscale":
            return -2 * np.array([total(G, along**2), total(G, across**2)])
        ratio = lengths[1] / lengths[0]
        return 2 * DEGREE * (ratio - 1 / ratio) * total(G, along * across)

    def formula(self, pairs: Pairs) -> Array:
        return self.profile(self.squared_distance(pairs))

    def variance(self, X: Array) -> Array:
        return np.full(len(X), self.amplitude**2 * self.profile(np.zeros(1))[0])

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        if "lengthscale" not in self.free and "rotation" not in self.free:
            return super().differentiate(pairs)
        r2 = self.squared_distance(pairs)
        profile, profile_slope = self._profile_and_slope(r2)
        K = self.amplitude**2 * profile

        def pull_back(G: Array, gradient: Array) -> None:
            for name, slot in self.free.items():
                if name not in ("lengthscale", "rotation"):
                    gradient[slot] += self.log_slope(name, pairs, G, K)
                    continue
                slope = G * profile_slope
                if self.rotation is not None:
                    gradient[slot] += self.amplitude**2 * self._turned_gradient(name, pairs, slope)
                elif isinstance(slot, slice):
                    shares = pairs.distance_gradient(self.active, slope) / self.lengthscale**2
                    gradient[slot] -= 2 * self.amplitude**2 * shares
                else:
                    gradient[slot] -= 2 * self.amplitude**2 * total(slope, r2)

        return K, pull_back

    def distance_slopes(self, pairs: Pairs, columns: Any) -> Array:
        """(columns, pairs): ∂r²/∂z along each."""
        rates = self._rates(columns)
        if self.rotation is not None:
            return -2 * np.tensordot(rates, self._offsets(pairs), 1)
        each = zip(columns, -2 * np.square(rates).sum(axis=1), strict=True)
        slopes = np.stack([weight * np.subtract(*pairs.column(index)) for index, weight in each])
        return np.clip(slopes, -FAR, FAR, out=slopes)

    def distance_curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        """(left, right), and then the pairs if it depends on them: ∂²r²/∂x∂z."""
        return -2 * self._rates(left) @ self._rates(right).T

    def _rates(self, columns: Any) -> Array:
        """(columns, axes): the lengthscales that a point moves, for a unit along a column."""
        units = np.equal.outer(columns, self.active)
        if self.rotation is not None:
            units = np.column_stack(turned(units[:, 0], units[:, 1], self.rotation))
        return units / self.lengthscale

    def slope(self, pairs: Pairs, index: int) -> Array:
        return self.slopes_along(pairs, [index])[0]

    def slopes_along(self, pairs: Pairs, columns: Any) -> Array:
        if set(columns).isdisjoint(self.active):
            return np.stack([pairs.full(0.0)] * len(columns))
        scale = self.amplitude**2 * self.profile_slope(self.squared_distance(pairs))
        return scale * self.distance_slopes(pairs, columns)

    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        if set(left).isdisjoint(self.active) or set(right).isdisjoint(self.active):
            return np.zeros((len(left), len(right), *pairs.shape))
        with np.errstate(divide="ignore", invalid="ignore"):
            if not np.isfinite(self.profile_slope(np.zeros(1))).all():
                self.refuse_derivative()
        r2, both = self.squared_distance(pairs), self.distance_curvatures(pairs, left, right)
        slope, bend = (self.amplitude**2 * one(r2) for one in (self.profile_slope, self._bend))
        by_left = bend / np.maximum(r2, 1e-300) * self.distance_slopes(pairs.swapped(), left)
        found = by_left[:, None] * self.distance_slopes(pairs, right)
        for place in zip(*np.nonzero(both.reshape(*both.shape[:2], -1).any(axis=2)), strict=True):
            found[place] += slope * both[place]
        return found

    def _bend(self, r2: Array) -> Array:
        """r² profile″, which stays finite where profile″ does not.

        It is the slope's derivative in log r², which five-point differences give to about 1e-13.
        """
        near, far = (
            self.profile_slope(r2 * np.exp(step)) - self.profile_slope(r2 * np.exp(-step))
            for step in (1e-3, 2e-3)
        )
        return (8 * near - far) / 12e-3

    def attach(self, layout: Layout, scales: Scales, labels: Iterator[str], prefixed: bool) -> Self:
        kernel = super().attach(layout, scales, labels, prefixed)
        angle, lengths = map(kernel.free.get, ("rotation", "lengthscale"))
        if not isinstance(angle, int) or not isinstance(lengths, slice):
            return kernel
        if all(entry.is_unconstrained for entry in layout.at(angle) + layout.at(lengths)):
            layout.symmetries.append((partial(longest_first, angle, lengths), 4))  # quarter turns
        return kernel

    def defaults(self, scales: Scales) -> Defaults:
        if self.rotation is not None:
            return self._turned_defaults(scales)
        columns = self.own_columns(scales)
        if self.isotropic:
            require_same_units(columns)
        settings = self.lengthscale if isinstance(self.lengthscale, tuple) else [self.lengthscale]
        if all(isinstance(setting, float) for setting in settings):  # no need to study the data
            each = [UNUSED.but(column=column.label, in_days=column.in_days) for column in columns]
            return {"lengthscale": each[0] if self.isotropic else each, **super().defaults(scales)}
        each = [
            lengthscale_default(scales.X[:, index], scales.column_spread(index), len(columns)).but(
                column=column.label, in_days=column.in_days, pooled=True, along=(index,)
            )
            for index, column in zip(self.active, columns, strict=True)
        ]
        if not self.isotropic:
            return {"lengthscale": each, **super().defaults(scales)}
        varied = [
            d for d, j in zip(each, self.active, strict=True) if not is_constant(scales.X[:, j])
        ]
        widest = max(varied or each, key=lambda default: default.typical)
        lower = min(default.bounds[0] for default in varied or each)
        shared = widest.but(bounds=(lower, widest.bounds[1]), along=self.active)
        return {"lengthscale": shared, **super().defaults(scales)}

    def _turned_defaults(self, scales: Scales) -> Defaults:
        """Either axis may point in any direction, so both lengthscales have the same prior."""
        columns = self.own_columns(scales)
        if len(columns) != 2 or columns[0].in_days != columns[1].in_days:
            raise ValueError(
                "rotation needs two columns in the same units, such as east and north: got "
                f"{[column.label for column in columns]}. Choose them with columns=."
            )
        plain: Any = self.replace(rotation=None, isotropic=True).defaults(scales)
        lengthscales = [plain["lengthscale"].but(column=axis) for axis in ("along", "across")]
        return plain | {"lengthscale": lengthscales, "rotation": ROTATION}


def require_same_units(columns: list[Column]) -> None:
    if len({column.in_days for column in columns}) > 1:
        raise ValueError("isotropic=True needs columns in the same units, not times and numbers.")


def lengthscale_default(values: Array, spread: float, dimensions: int) -> Default:
    """From the gaps between a column's values up to well beyond their range.

    Rows lie √dimensions spreads apart. Among several columns, f is usually smoother in each.
    """
    apart = spread * dimensions**0.5
    typical = apart * min(dimensions, 4)
    gaps = np.diff(np.unique(values))
    gap = spread if is_constant(values) else float(np.median(gaps))
    spacing = gap if dimensions == 1 else 2 * apart * len(values) ** (-1 / dimensions)
    bounds = (min(gap / 10, apart / 100), 1e4 * max(apart, float(np.ptp(values)) / 10))
    default = Default.around(typical, bounds, sigma=WEAK_SIGMA)
    return default.but(starts=(min(spacing, apart / 3), 6 * apart), role=Role.LENGTHSCALE)
