"""A trend whose level and slope both drift."""

from typing import Any, Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels.algebra import Freedom
from gpframe.kernels.elementary import Elementary, Linear
from gpframe.kernels.markov import Markov, line
from gpframe.kernels.oscillator import correlation, oscillation, require_one_column
from gpframe.kernels.pairs import Pairs, total
from gpframe.parameters import (
    Days,
    Default,
    Defaults,
    Role,
    Scales,
    as_origin,
    as_setting,
    is_constant,
    place_origin,
)
from gpframe.parameters.layout import Slot

SPANS = 100  # of the training times, in the horizon


class Trend(Elementary):
    """f is the integral of a slope that wanders about a steady value, on one column.

    The steady slope has the sd `growth`. The departure from it has the sd `amplitude`, and fades
    over `lengthscale`: it is an Ornstein–Uhlenbeck process, as in a damped trend (Gardner and
    McKenzie, 1985). So the level drifts too, like a random walk over longer times. A forecast sets
    out at the latest slope, bends to the steady one, and fans out. On times, slopes are per day.

    Two constants keep f's variance finite, and hardly affect a fit. The steady part is 0 at
    `origin`, which is the centre of the training times unless given. The level's drift fades over
    `horizon`, which is a hundred times their span.

    >>> from gpframe import Model
    >>> t = np.arange(2000, 2030)
    >>> y = 2.0 * (t - 2000) + np.random.default_rng(0).normal(0, 0.3, 30)
    >>> Model(Trend()).fit(t, y).latent([2040]).mean.round()
    array([80.])
    """

    centre: Array  # the origin, as the rows are encoded

    def __init__(
        self,
        amplitude: Any = None,
        lengthscale: Any = None,
        growth: Any = None,
        *,
        origin: Any = None,
        horizon: Any = None,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name)
        self.lengthscale = as_setting(lengthscale, "lengthscale")
        self.growth = as_setting(growth, "growth")
        self.origin, self.horizon = as_origin(origin), as_setting(horizon, "horizon")
        if not isinstance(self.horizon, float | None):
            raise TypeError(
                f"horizon is not learned. Give a number or a duration: got {horizon!r}."
            )

    def adapt(self, scales: Scales) -> Self:
        require_one_column(self)
        columns, times = self.own_columns(scales), scales.X[:, self.active]
        origin, centre = place_origin(self.origin, columns, times.mean(axis=0))
        in_days = columns[0].in_days
        if self.horizon and isinstance(self.horizon, Days) != in_days:
            raise ValueError("horizon must be a duration on a column of times, and else a number.")
        horizon = (Days if in_days else float)(SPANS * self._span(scales))
        return self.replace(origin=origin, centre=centre, horizon=self.horizon or horizon)

    def _span(self, scales: Scales) -> float:
        times = scales.X[:, self.active]
        return 1.0 if is_constant(times) else float(np.ptp(times))

    def defaults(self, scales: Scales) -> Defaults:
        span, (column,) = self._span(scales), self.own_columns(scales)
        memory = Default.around(span / 5, (span / 1e7, SPANS * span), reach=10.0, sigma=2.0)
        return {
            "lengthscale": memory.but(role=Role.LENGTHSCALE, in_days=column.in_days),
            "growth": self.amplitude_default(scales, {}),
        }

    def amplitude_default(self, scales: Scales, others: Defaults) -> Any:
        steady = Linear(isotropic=True).replace(active=self.active, centre=self.centre)
        return steady.amplitude_default(scales, others)

    @property
    def drift(self) -> tuple[float, float, float]:
        """The drifting part is an overdamped oscillator: its variance, frequency and damping."""
        product = self.horizon * self.lengthscale
        damping = (1 / self.horizon + 1 / self.lengthscale) / 2
        return self.amplitude**2 * product, product**-0.5, damping

    def _covariance(self, pairs: Pairs, order: int) -> Array:
        """k(x, z); or its derivative in z, of `order` 1; or in x and z, of `order` 2."""
        (variance, frequency, damping), (x, z) = self.drift, pairs.column(self.active[0])
        steady = (x - self.centre[0] if order < 2 else 1) * (z - self.centre[0] if order < 1 else 1)
        return variance * correlation(x - z, frequency, damping, order) + self.growth**2 * steady

    def formula(self, pairs: Pairs) -> Array:
        return self.evaluate(pairs) / self.amplitude**2

    def evaluate(self, pairs: Pairs) -> Array:
        return self._covariance(pairs, 0)

    def variance(self, X: Array) -> Array:
        return self.drift[0] + (self.growth * (X[:, self.active[0]] - self.centre[0])) ** 2

    def log_slope(self, name: str, pairs: Pairs, G: Array, K: Array) -> Any:
        if name == "lengthscale":
            return super().log_slope(name, pairs, G, K)
        steady = total(G, pairs.inner_product(self.active, self.centre, self.growth**2))
        return 2 * (steady if name == "growth" else total(G, K) - steady)

    def slope(self, pairs: Pairs, index: int) -> Array:
        return self._covariance(pairs, 1) if index in self.active else pairs.full(0.0)

    def curvature(self, pairs: Pairs, index: int) -> Array:
        return self._covariance(pairs, 2) if index in self.active else pairs.full(0.0)

    def state_space(self, start: float) -> list[Markov]:
        return [oscillation(*self.drift), line(self.growth, start - self.centre[0])]

    def freedom(self) -> Freedom:
        return Freedom.HARD_TO_PIN if self.amplitude is None else super().freedom()

    def scale_slots(self) -> list[Slot] | None:
        slots = [slot for name, slot in self.free.items() if name != "lengthscale"]
        return slots if len(slots) == 2 else None
