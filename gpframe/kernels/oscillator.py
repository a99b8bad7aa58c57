"""The damped harmonic oscillator, driven by white noise."""

import math
from typing import Any, Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels.elementary import Elementary
from gpframe.kernels.markov import Markov
from gpframe.kernels.pairs import Pairs, total
from gpframe.kernels.periodic import period_default
from gpframe.kernels.profiles import decay
from gpframe.kernels.stationary import UNUSED
from gpframe.parameters import WEAK_SIGMA, Default, Defaults, Scales, as_setting


class Oscillator(Elementary):
    """f″ + (ω / quality) f′ + ω² f = white noise, with ω = 2π / period, on one column.

    k(τ) = amplitude² exp(−γτ) (cos ντ + γ sin(ντ) / ν), where γ = ω / (2 quality) and
    ν² = ω² − γ². It keeps its phase for about quality / π periods. At a quality of ½ it is
    `Matern32`, and below that it does not swing. It is celerite2's `SHOTerm(sigma, rho, Q)`
    (Foreman-Mackey and others, 2017).

    >>> Oscillator(amplitude=1, period=2, quality=10)([0], [0, 1, 2]).round(2)
    array([[ 1.  , -0.85,  0.73]])
    """

    def __init__(
        self,
        amplitude: Any = None,
        period: Any = None,
        quality: Any = None,
        *,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name)
        self.period = as_setting(period, "period")
        self.quality = as_setting(quality, "quality")

    def adapt(self, scales: Scales) -> Self:
        require_one_column(self)
        return self

    def defaults(self, scales: Scales) -> Defaults:
        (index,), (column,) = self.active, self.own_columns(scales)
        period = UNUSED if isinstance(self.period, float) else period_default(scales.X[:, index])
        return {
            "period": period.but(in_days=column.in_days, along=(index,)),
            "quality": Default.around(5.0, (1e-2, 1e7), reach=6.0, sigma=WEAK_SIGMA),
        }

    @property
    def rates(self) -> tuple[float, float]:
        """ω and γ."""
        frequency = 2 * math.pi / self.period
        return frequency, frequency / (2 * self.quality)

    def formula(self, pairs: Pairs) -> Array:
        return correlation(np.subtract(*pairs.column(self.active[0])), *self.rates)

    def variance(self, X: Array) -> Array:
        return np.full(len(X), self.amplitude**2)

    def log_slope(self, name: str, pairs: Pairs, G: Array, K: Array) -> Any:
        if name != "period":
            return super().log_slope(name, pairs, G, K)
        (index,) = self.active
        return total(G, np.subtract(*pairs.column(index)) * self.slope(pairs, index))

    def slope(self, pairs: Pairs, index: int) -> Array:
        return self._derivative(pairs, index, 1)

    def curvature(self, pairs: Pairs, index: int) -> Array:
        return self._derivative(pairs, index, 2)

    def _derivative(self, pairs: Pairs, index: int, order: int) -> Array:
        if index not in self.active:
            return pairs.full(0.0)
        lag = np.subtract(*pairs.column(index))
        return self.amplitude**2 * correlation(lag, *self.rates, order)

    def state_space(self, start: float) -> Markov:
        return oscillation(self.amplitude**2, *self.rates)


def require_one_column(kernel: Elementary) -> None:
    if len(kernel.active) != 1:
        raise ValueError(
            f"{kernel.outline()} takes one column, of times, but it was given "
            f"{len(kernel.active)}. Choose one with columns=."
        )


def oscillation(variance: float, frequency: float, damping: float) -> Markov:
    """The state is f and f′ / ω, which have equal variances."""
    drift = [[0, frequency], [-frequency, -2 * damping]]
    return Markov(drift, [[0, 0], [0, 4 * damping * variance]], [[variance, 0], [0, variance]])


def correlation(lag: Array, frequency: float, damping: float, order: int = 0) -> Array:
    """At lag = x − z; or its derivative in z, of `order` 1; or in x and z, of `order` 2.

    With c = exp(−γτ) cos ντ and s = exp(−γτ) sin(ντ) / ν, those are c + γs, ±ω²s and ω²(c − γs).
    Where ν is imaginary the growing factor is taken out, so that nothing overflows or cancels.
    """
    excess = (frequency - damping) * (frequency + damping)
    rate = np.sqrt(np.abs(excess))
    slowest = damping if excess >= 0 else frequency**2 / (damping + rate)
    distance = np.minimum(np.abs(lag), 345 / slowest)
    envelope = decay(-slowest * distance)
    if excess > 0:
        cosine, sine = np.cos(rate * distance), np.sin(rate * distance) / rate
    else:
        faded = -np.expm1(-2 * rate * distance) / 2
        cosine, sine = 1 - faded, faded / rate if rate else distance
    if order == 0:
        return envelope * (cosine + damping * sine)
    return (
        frequency**2 * envelope * (np.sign(lag) * sine if order == 1 else cosine - damping * sine)
    )
