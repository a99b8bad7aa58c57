"""One number of one parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.parameters.defaults import Default, Role
from gpframe.parameters.settings import Learned, Setting, show_duration
from gpframe.priors import Jeffreys, Prior


@dataclass(frozen=True)
class Entry:
    """One number of one parameter: what the user wrote, and what the data suggest."""

    parameter: str
    name: str
    setting: Setting
    default: Default
    is_integrated: bool = False  # in closed form, so that no optimiser or sampler moves it

    @property
    def role(self) -> Role:
        return self.default.role

    @property
    def prior(self) -> Prior:
        return self.setting if isinstance(self.setting, Prior) else self.default.prior

    @property
    def is_free(self) -> bool:
        return not isinstance(self.setting, float)

    @property
    def is_pooled(self) -> bool:
        has_default_prior = self.setting is None or isinstance(self.setting, Learned)
        return has_default_prior and self.default.pooled and self.name != self.parameter

    @property
    def is_unconstrained(self) -> bool:
        """Learned with no prior and no limits, so that a closed form may set it."""
        if isinstance(self.setting, Learned):
            return self.setting.lower is None and self.setting.upper is None
        return self.setting is None or isinstance(self.setting, Jeffreys)

    def show(self, value: float) -> str:
        return show_duration(value) if self.default.in_days else f"{value:.5g}"

    @property
    def has_start(self) -> bool:
        return isinstance(self.setting, Learned) and self.setting.start is not None

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds that the user set, directly or through a prior's support."""
        lower, upper = None, None
        if isinstance(self.setting, Learned):
            lower, upper = self.setting.lower, self.setting.upper
        elif isinstance(self.setting, Prior):
            lower, upper = self.setting.support
        least = 0.0 if self.default.positive else -math.inf
        return least if lower is None else max(lower, least), math.inf if upper is None else upper

    @lazy
    def anchors(self) -> tuple[float, ...]:
        """Where the user expects the value: a start, or the middle 98% of a prior."""
        if isinstance(self.setting, Learned) and self.setting.start is not None:
            return (self.setting.start,) * 3
        if isinstance(self.setting, Prior) and not isinstance(self.setting, Jeffreys):
            return self.prior_quantiles([0.01, 0.5, 0.99])
        return ()

    @lazy
    def bounds(self) -> tuple[float, float]:
        """Where the optimiser may go: the default range, stretched to take in the user's values."""
        limits, (lower, upper) = self.limits, self.default.bounds
        given = [math.isfinite(x) and (x > 0 or not self.default.positive) for x in limits]
        width = upper - lower
        for x in (*self.anchors, *(x for x, known in zip(limits, given, strict=True) if known)):
            if self.default.positive:
                lower, upper = min(lower, x / 100), max(upper, x * 100)
            elif not lower < x < upper:
                lower, upper = min(lower, x - width), max(upper, x + width)
        return limits[0] if given[0] else lower, limits[1] if given[1] else upper

    @property
    def start(self) -> float:
        if isinstance(self.setting, float):
            return float(self.setting)
        value = self.default.typical
        if self.anchors:
            value = min(max(value, self.anchors[0]), self.anchors[2])
        return float(min(max(value, self.bounds[0]), self.bounds[1]))

    @property
    def support(self) -> tuple[float, float]:
        """A user's proper prior is taken whole. Any other is cut off at the bounds."""
        proper = isinstance(self.setting, Prior) and not isinstance(self.setting, Jeffreys)
        return self.limits if proper else self.bounds

    def prior_quantiles(self, levels: Sequence[float]) -> tuple[float, ...]:
        """Rough quantiles of any prior, from its density on a very wide grid."""
        steps, (lower, upper), default = np.linspace(-40, 40, 1601), self.limits, self.default
        if math.isfinite(upper - lower):
            grid = np.linspace(lower, upper, 1603)[1:-1]
        elif math.isfinite(lower):
            grid = lower + abs(default.typical or 1.0) * np.exp(steps)
        else:
            grid = default.typical + np.ptp(default.bounds) * 1e-8 * np.sinh(steps)
        with np.errstate(all="ignore"):
            log_mass = self.prior.log_density(grid) + np.log(np.gradient(grid))
            log_mass = np.nan_to_num(log_mass, nan=-np.inf)
            mass = np.cumsum(np.exp(log_mass - log_mass.max()))
        return tuple(grid[np.searchsorted(mass, mass[-1] * np.array(levels))])
