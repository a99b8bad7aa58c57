"""A mean that is any function of its parameters."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from gpframe.data import as_keys
from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import halton
from gpframe.kernels.elementary import STEP
from gpframe.means.base import FunctionMean, required_arguments
from gpframe.parameters import Days, Default, Learned, Scales, as_setting, spread_of
from gpframe.parameters.layout import Entry, Layout
from gpframe.priors import Normal

MOST_ROWS = 5000  # on which the defaults are worked out
GUESSES, REFINED = 200, 10  # where a parameter has no start: points that are tried, and then fitted
STEPS = 3.0 ** np.arange(-30, 50)  # relative to a parameter's size, among which its unit is sought


class ParametricMean(FunctionMean):
    """m(X) = function(X, **parameters), with the parameters learned jointly with the GP.

    Each is a number, `Learned`, a prior, or left out. An argument that has a default keeps it
    unless it is named. X is as for a plain mean function, and durations arrive in days. The default
    prior is a wide normal one. Without a start, the search begins at a least-squares fit.

    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern32
    >>> def decay(X, height, rate):
    ...     return height * np.exp(-rate * X[:, 0])
    >>> t = np.linspace(0, 10, 50)
    >>> y = 8 * np.exp(-0.5 * t) + np.random.default_rng(0).normal(0, 0.05, 50)
    >>> round(Model(Matern32(), mean=ParametricMean(decay)).fit(t, y).parameters["mean.rate"], 1)
    0.5
    """

    steps: dict[str, float]  # of the central differences

    def __init__(self, function: Callable[..., Any], *, columns: Any = None, **parameters: Any):
        if not callable(function):
            raise TypeError(f"function must take X and the parameters: got {function!r}.")
        settings = dict.fromkeys(required_arguments(function)) | parameters
        try:
            inspect.signature(function).bind(None, **settings)
        except TypeError as error:
            raise TypeError(
                f"The mean function must take X, then its parameters: {error}."
            ) from None
        self.settings = {name: as_setting(one, name, False) for name, one in settings.items()}
        if lists := [name for name, one in self.settings.items() if isinstance(one, tuple)]:
            raise ValueError(f"{lists[0]} must be one value. Give the function one argument each.")
        self.function, self.columns = function, as_keys(columns)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | self.settings

    def parameter_names(self, name: str) -> set[str]:
        return {f"{name}.{own}" for own in self.settings}

    def resolve(self, layout: Layout, scales: Scales, reach: float, name: str = "mean") -> Self:
        mean = super().resolve(layout, scales, reach)
        some = slice(None, None, -(-len(scales.X) // MOST_ROWS))
        fit = _LeastSquares(mean, scales.X[some], scales.signal[some], scales)
        slots, steps = {}, {}
        for own, setting in self.settings.items():
            default = fit.default(own)
            slots[own] = layout.add(f"{name}.{own}", setting, default)
            steps[own] = STEP * default.unit
        free = {own: slots[own] for own in fit.unknown}
        return mean.replace(slots=slots, free=free, reference=fit.best, steps=steps)

    def fixed(self, layout: Layout, values: Array) -> Self:
        settings = {name: layout.setting(slot, values) for name, slot in self.slots.items()}
        return self.replace(slots={}, free={}, settings=settings)

    def places(self) -> list[int]:
        return []

    def curves(self) -> Iterator[Self]:
        if self.free:
            yield self

    def at(self, X: Array, values: Array) -> Array:
        """The mean at the model's parameter `values`, or NaN outside the function's domain."""
        return self.attempt(X, {name: float(values[slot]) for name, slot in self.slots.items()})

    def attempt(self, X: Array, parameters: dict[str, float]) -> Array:
        try:
            with np.errstate(all="ignore"):
                return self.evaluate(X, parameters)
        except (ValueError, ArithmeticError):
            return np.full(len(X), np.nan)

    def pull_back(self, X: Array, values: Array, weights: Array, out: Array) -> None:
        """Add the gradient of weights · m(X) in the unconstrained parameters."""
        for name, slot in self.free.items():
            above, below = values.copy(), values.copy()
            above[slot] += self.steps[name]
            below[slot] -= self.steps[name]
            out[slot] += weights @ (self.at(X, above) - self.at(X, below)) / (above - below)[slot]


class _LeastSquares:
    """The function fitted to y without a GP, to find each parameter's start and default prior."""

    def __init__(self, mean: ParametricMean, X: Array, y: Array, scales: Scales) -> None:
        self.mean, self.X, self.y, self.spread = mean, X, y, scales.spread
        self.has_constant = scales.has_constant  # another part of a sum sets the level
        wide = Default.real(1.0, 1.0, 1e6)
        self.entries = {n: Entry(n, n, setting, wide) for n, setting in mean.settings.items()}
        self.unknown = [name for name, entry in self.entries.items() if entry.is_free]
        self.fixed = {n: entry.start for n, entry in self.entries.items() if not entry.is_free}
        guesses = np.unique(self._guesses(), axis=0) if self.unknown else np.zeros((1, 0))
        losses = np.array([np.square(self._residual(guess)).sum() for guess in guesses])
        guesses = guesses[np.argsort(losses)[: max(1, min(REFINED, np.isfinite(losses).sum()))]]
        self.first = self._named(guesses[0])
        with np.errstate(all="ignore"):
            mean.evaluate(X, self.first)  # a fault in the function is reported here
        self.best = self._named(min(map(self._refined, guesses), key=lambda fit: fit[0])[1])

    def _named(self, point: Array) -> dict[str, float]:
        return self.fixed | dict(zip(self.unknown, point.tolist(), strict=True))

    def _residual(self, point: Array) -> Array:
        residual = (self.mean.attempt(self.X, self._named(point)) - self.y) / self.spread
        residual = np.clip(residual, -1e50, 1e50)
        return residual - residual.mean() if self.has_constant else residual

    def _guesses(self) -> Array:
        """Points to try: a parameter's start, values across its bounds, or scales of x and y."""
        x, y = self.mean.rows(self.X)[:, 0], self.y
        usual = [1, x.mean(), spread_of(x), 1 / spread_of(x), y.mean(), y.max(), self.spread]
        columns = []
        for name, shares in zip(self.unknown, halton(GUESSES, len(self.unknown)).T, strict=True):
            (lower, upper), anchors = self.entries[name].limits, self.entries[name].anchors
            if anchors:
                columns.append(np.full(GUESSES, anchors[1]))
            elif np.isfinite(upper - lower):
                columns.append(lower + shares * (upper - lower))
            else:
                values = np.take(usual, (shares * len(usual)).astype(int))
                values = np.where(values > lower, values, lower + np.abs(values))
                columns.append(np.where(values < upper, values, upper - np.abs(values)))
        return np.transpose(columns)

    def _refined(self, guess: Array) -> tuple[float, Array]:
        from scipy.optimize import least_squares

        if not self.unknown:
            return 0.0, guess
        units = np.array([self._steps(self._named(guess), name)[0] for name in self.unknown])
        limits = np.transpose([self.entries[name].limits for name in self.unknown])
        found = least_squares(
            lambda step: np.nan_to_num(self._residual(guess + units * step), nan=1e50),
            np.zeros(len(guess)),
            jac="3-point",
            bounds=tuple((limits - guess) / units),
            max_nfev=100,
        )
        return found.cost, guess + units * found.x

    def _steps(self, at: dict[str, float], name: str) -> tuple[float, float]:
        """A step that changes the curve's shape, and a step that changes it as much as y varies.

        They are found by trial, since a function such as a box has no useful derivative.
        """
        curve, (lower, upper) = self.mean.attempt(self.X, at), self.entries[name].limits
        size, unit = upper - lower if np.isfinite(upper - lower) else abs(at[name]) or 1.0, 0.0
        enough = np.clip(np.std(curve) / 2, self.spread / len(curve) ** 0.5, self.spread)
        for step in size * STEPS:
            change = self.mean.attempt(self.X, at | {name: at[name] + step}) - curve
            change = np.linalg.norm(np.clip(change, -1e50, 1e50)) / len(change) ** 0.5
            if not unit and not change < enough / 10:
                unit = step * enough / change if change < 1e49 else step
            if not change < self.spread:
                return unit, step
        return unit or size, unit or size

    def default(self, name: str) -> Default:
        entry = self.entries[name]
        numbers = entry.setting.arguments().values() if isinstance(entry.setting, Learned) else ()
        in_days = any(isinstance(number, Days) for number in (entry.setting, *numbers))
        if not entry.is_free:
            return entry.default.but(in_days=in_days)
        at = self.first if entry.anchors else self.best
        (unit, wide), (lower, upper) = self._steps(at, name), entry.limits
        width = max(wide, 10 * unit, abs(at[name]), abs(self.best[name] - at[name]))
        default = Default.real(at[name], min(unit, (upper - lower) / 4), 100 * width)
        starts = entry.limits if np.isfinite(upper - lower) else default.starts
        return default.but(prior=Normal(at[name], 2 * width), starts=starts, in_days=in_days)
