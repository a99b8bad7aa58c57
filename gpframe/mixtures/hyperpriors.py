"""The concentration and the base as parameters, and their priors as the compiled loops read them.

Compiled code cannot call a `Prior`, so every prior, built in or not, is tabulated once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.columns import spacing, spreads
from gpframe.parameters import Default, Setting
from gpframe.parameters.entry import Entry
from gpframe.priors import Gamma, LogNormal, Prior

NAMES = ("concentration", "mean_count", "dof", "lkj_shape")
TINY, HUGE = 1e-300, 1e300
# Within three sds of a normal prior's centre, its log density is interpolated to within 0.001.
KNOTS = np.sinh(np.linspace(-at.REACH, at.REACH, 4097))


class Shifted(Prior):
    """x − origin has the given prior."""

    def __init__(self, prior: Prior, origin: float) -> None:
        self.prior, self.origin, self.support = prior, origin, (origin, math.inf)

    def log_density(self, x: Any) -> Any:
        return self.prior.log_density(x - self.origin)


def parameter_names(d: int) -> list[str]:
    return [*NAMES, *["mean"] * d, *["scale"] * d]


def declare(settings: Sequence[Setting], X: Array) -> list[Entry]:
    """The parameters in theta's order. Their defaults are Rasmussen's (1999), column by column."""
    d, sds = X.shape[1], spreads(X)

    def positive(typical: float, prior: Prior, lower: float = TINY, upper: float = HUGE) -> Default:
        return Default(typical, (typical, typical), (lower, upper), prior)

    # Two centres lie √(2 d / mean_count) sds apart, and the distance at which a few rows can tell
    # them apart grows as the fourth root of d. Without that bound on mean_count, any number of
    # identical clusters explain one blob, and chains get lost in them.
    defaults = [
        positive(1.0, Gamma(1, 1)),
        positive(0.1, Gamma(0.5, 0.5), upper=math.sqrt(d) / 4),
        positive(d + 1, Shifted(LogNormal(math.log(d + 3), 1), d - 1), lower=d - 1),
        positive(d + 1, LogNormal(math.log(d + 1), 2)),
    ]
    for mean, sd in zip(X.mean(axis=0), sds, strict=True):
        defaults.append(Default.real(mean, sd / 2, 1e6 * sd))
    for column, sd in zip(X.T, sds, strict=True):  # the prior is that of scale / dof
        floor = max(spacing(column) ** 2 / 12, 1e-30 * sd**2)  # the variance of the rounding
        defaults.append(positive(0.1 * (d + 1) * sd**2, Gamma(0.5, 0.5 / sd**2), lower=floor))
    return list(map(Entry, parameter_names(d), parameter_names(d), settings, defaults))


@dataclass(frozen=True)
class Hyperpriors:
    """`theta` is where chains start, and `empty` is the tally of no rows. See `layout`."""

    theta: Array
    priors: Array
    empty: Array

    @property
    def width(self) -> int:
        """The number of Gaussian columns."""
        return self.empty.shape[1] - at.TRIANGLE

    @classmethod
    def of(
        cls, settings: Sequence[Setting], correlation: Array, X: Array | None, levels: Any = ()
    ) -> Self:
        """`settings` are in theta's order, and `correlation` is the scale's, or its start.

        X may be None if nothing is left out. `levels` are the categorical variables' prior counts.
        """
        d = len(correlation)
        entries = declare(settings, np.zeros((1, d)) if X is None else X[:, :d])
        theta = np.array([entry.start for entry in entries])
        priors = np.zeros((len(entries), at.TABLE + len(KNOTS)))
        priors[:, at.WIDTH], priors[at.DOF, at.ORIGIN] = 1, d - 1
        if theta[at.DOF] <= d - 1:
            theta[at.DOF] = min(d, (d - 1 + entries[at.DOF].support[1]) / 2)
        for index, (entry, row) in enumerate(zip(entries, priors, strict=True)):
            if entry.is_free:
                per_dof = index >= at.MEANS + d and not isinstance(entry.setting, Prior)
                row[[at.SAMPLED, at.POSITIVE, at.PER_DOF]] = True, entry.default.positive, per_dof
                lower, upper = entry.support
                least = np.nextafter(row[at.ORIGIN], 1 + d) if entry.default.positive else lower
                row[[at.LOWER, at.UPPER]] = max(lower, least), upper
                _tabulate(entry, theta[index] / (theta[at.DOF] if per_dof else 1), row)
        return cls(np.append(theta, correlation), priors, empty_tally(d, levels))


def empty_tally(d: int, levels: Any) -> Array:
    """The tally of no rows, in which each level has its prior count."""
    empty = np.zeros((1, at.TRIANGLE + d, max(d, len(levels), at.EXPONENT + 1)))
    empty[0, at.LEVELS, : len(levels)] = levels
    empty[0, at.NUMBERS, at.VARIABLES] = round(sum(levels) / at.PRIOR_ROWS)
    return empty


def _tabulate(entry: Entry, start: float, row: Array) -> None:
    """Fill in a row's table. A first pass about the start finds where the prior's mass lies."""
    positive, origin = entry.default.positive, row[at.ORIGIN]
    centre, width = math.log(start - origin) if positive else start, 1e-6 * entry.default.unit
    for _ in range(2):
        row[[at.CENTRE, at.WIDTH]] = centre, width
        u = centre + width * KNOTS
        with np.errstate(all="ignore"):
            x = origin + np.exp(u) if positive else u
            row[at.TABLE :] = entry.prior.log_density(np.clip(x, *entry.prior.support))
            row[~np.isfinite(row) & (np.arange(len(row)) >= at.TABLE)] = -HUGE
        inside = (entry.prior.support[0] <= x) & (x <= entry.prior.support[1]) & (x < HUGE)
        log_mass = np.where(inside, row[at.TABLE :], -HUGE) + np.log(np.gradient(KNOTS))
        log_mass += u if positive else 0
        if log_mass.max() < -HUGE / 2:
            raise ValueError(f"The density of {entry.prior!r} is zero for every {entry.name}.")
        mass = np.cumsum(np.exp(log_mass - log_mass.max()))
        low, centre, high = np.interp(mass[-1] * np.array([0.16, 0.5, 0.84]), mass, u)
        width = (high - low) / 2
