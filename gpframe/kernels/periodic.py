"""The periodic kernel."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.foundation.spectra import shortest_period
from gpframe.kernels.base import PullBack
from gpframe.kernels.elementary import Elementary
from gpframe.kernels.markov import Markov, require_few_states
from gpframe.kernels.pairs import Pairs, total
from gpframe.kernels.profiles import decay
from gpframe.kernels.stationary import UNUSED, require_same_units
from gpframe.parameters import Default, Defaults, Role, Scales, as_setting, is_constant

ROUNDING = 1e-14  # of the variance: less than a dense factorisation loses
# The default's least lengthscale; and that on a series too long for dense algebra, where each
# halving of it doubles the states. That still resolves a twenty-fifth of the period.
SHARPEST, SHARPEST_IF_LONG, LONG = 0.01, 0.1, 10_000
FEWEST_HARMONICS = 5  # the constant included; the filter is compiled anew for each smaller number


class Periodic(Elementary):
    """k(x, z) = amplitude² exp(−2 Σⱼ sin²(π (xⱼ − zⱼ) / period) / lengthscale²).

    The lengthscale has no unit. Learned, it and the period are one per column unless `isotropic`.
    """

    def __init__(
        self,
        amplitude: Any = None,
        lengthscale: Any = None,
        period: Any = None,
        *,
        isotropic: bool = False,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name)
        self.lengthscale = as_setting(lengthscale, "lengthscale")
        self.period = as_setting(period, "period")
        self.isotropic = bool(isotropic)

    def formula(self, pairs: Pairs) -> Array:
        return decay(reduce(np.add, (rate * turn.imag**2 for rate, turn in self._turns(pairs))))

    def variance(self, X: Array) -> Array:
        return np.full(len(X), self.amplitude**2)

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        turns = list(self._turns(pairs))
        exponents = [rate * turn.imag**2 for rate, turn in turns]
        K = self.amplitude**2 * decay(reduce(np.add, exponents[1:], exponents[0].copy()))

        def period_slopes(GK: Array) -> Iterator[float]:
            each = zip(self.active, self._periods(), turns, strict=True)
            for index, period, (rate, turn) in each:
                angle = np.subtract(*pairs.column(index)) * (np.pi / period)
                yield -2 * rate * total(GK, angle * turn.imag * turn.real)

        def pull_back(G: Array, gradient: Array) -> None:
            GK = G * K
            slopes = {
                "amplitude": [2 * float(GK.sum())],
                "lengthscale": (-2 * total(GK, exponent) for exponent in exponents),
                "period": period_slopes(GK),
            }
            for name, slot in self.free.items():
                each = list(slopes[name])
                gradient[slot] += each if isinstance(slot, slice) else sum(each)

        return K, pull_back

    def slope(self, pairs: Pairs, index: int) -> Array:
        return self.evaluate(pairs) * self._exponent_slopes(pairs, index)[0]

    def curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        K, by = self.evaluate(pairs), {j: self._exponent_slopes(pairs, j) for j in {*left, *right}}
        return -np.array(
            [[K * (by[i][0] * by[j][0] + (i == j) * by[j][1]) for j in right] for i in left]
        )

    def state_space(self, start: float) -> Markov:
        """An undamped oscillator for each harmonic, until the rest are lost in rounding."""
        require_few_states(15.5 / self.lengthscale, self)
        shares = harmonic_shares(self.lengthscale)
        count = max(FEWEST_HARMONICS, int(np.sum(np.cumsum(shares[::-1]) > ROUNDING)))
        drift = 2 * np.pi / self.period * np.arange(count)[:, None, None] * [[0, 1], [-1, 0]]
        return Markov(drift, 0 * drift, self.amplitude**2 * shares[:count, None, None] * np.eye(2))

    def _exponent_slopes(self, pairs: Pairs, index: int) -> tuple[Any, Any]:
        """The first two derivatives of the exponent in z[index]."""
        if index not in self.active:
            return 0.0, 0.0
        place = self.active.index(index)
        (rate, turn), speed = list(self._turns(pairs))[place], np.pi / self._periods()[place]
        double = turn * turn
        return -rate * speed * double.imag, 2 * rate * speed**2 * double.real

    def _periods(self) -> Array:
        return np.full(len(self.active), self.period)

    def _turns(self, pairs: Pairs) -> Iterator[tuple[float, Array]]:
        """−2 / lengthscale² and exp(iπ Δ / period) for each column, with no sine taken per pair."""
        rates = np.full(len(self.active), -2 / self.lengthscale**2)
        for index, period, rate in zip(self.active, self._periods(), rates, strict=True):
            left, right = pairs.sides(partial(_phase, index=index, period=period))
            yield rate, left * right.conj()

    def defaults(self, scales: Scales) -> Defaults:
        lengthscales, periods = [], []
        least = SHARPEST_IF_LONG if len(scales.X) > LONG else SHARPEST
        for index, column in zip(self.active, self.own_columns(scales), strict=True):
            lengthscales.append(Default.around(1.0, (least, 1e3)).but(column=column.label))
            period = (
                UNUSED if isinstance(self.period, float) else period_default(scales.X[:, index])
            )
            periods.append(period.but(column=column.label, in_days=column.in_days, along=(index,)))
        if self.isotropic:
            require_same_units(self.own_columns(scales))
            return {"lengthscale": lengthscales[0], "period": periods[0]}
        return {"lengthscale": lengthscales, "period": periods}


def harmonic_shares(lengthscale: float) -> Array:
    """Each harmonic's share of the variance, from the constant until the rest are negligible.

    exp(z (cos θ − 1)) = Σⱼ exp(−z) Iⱼ(z) cos jθ over all integers, with z = 1 / lengthscale².
    """
    harmonics = np.arange(int(9 / lengthscale) + 16)
    return special.ive(harmonics, lengthscale**-2.0) * np.where(harmonics, 2, 1)


def _phase(points: Array, index: int, period: float) -> Array:
    # The remainder is exact, so timestamps far from 0 lose nothing.
    return np.exp(np.fmod(points[:, index], period) * (1j * np.pi / period))


def period_default(x: Array) -> Default:
    """Anything from the shortest period that the design can tell from its aliases, to the span."""
    if is_constant(x) or len(distinct := np.unique(x)) < 6:
        span = float(np.ptp(x)) if not is_constant(x) else 1.0
        return Default.around(span, (span / 1e3, span * 1e3))
    span, shortest = float(np.ptp(x)), shortest_period(distinct)
    typical, sigma = (shortest * span) ** 0.5, max(1.0, np.log(span / shortest) / 3)
    default = Default.around(typical, (shortest, 100 * span), sigma=sigma)
    return default.but(starts=(shortest, span), span=span, role=Role.PERIOD)
