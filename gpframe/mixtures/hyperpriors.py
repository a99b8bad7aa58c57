"""A mixture's settings, tied to data and laid out for the compiled sampler."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.columns import scale_floors, spreads
from gpframe.parameters import Learned, Setting
from gpframe.priors import Gamma, HalfNormal, LogNormal, Normal, Prior, Uniform

NAMES = ("concentration", "mean_count", "dof")
TINY, HUGE = 1e-300, 1e300


@dataclass(frozen=True)
class Hyperpriors:
    """`theta` is where chains start. `own` holds the priors that only Python can evaluate."""

    theta: Array
    priors: Array
    own: dict[int, Prior]

    @classmethod
    def of(cls, settings: Sequence[Setting], coupling: Array, X: Array | None) -> Self:
        """`settings` are in theta's order, and `coupling` is the scale without its diagonal.

        X may be None if nothing is left out.
        """
        d = len(coupling)
        X = np.zeros((1, d)) if X is None else X
        centre, sd = X.mean(axis=0), spreads(X)
        floors = scale_floors(X) if any(map(is_left_out, settings[at.MEANS + d :])) else 0 * sd
        theta = np.r_[1.0, 0.1, d + 1, centre, np.zeros(d)]
        priors, own = np.zeros((len(theta), at.LOG_SD + 1)), {}
        priors[:, [at.SD, at.LOG_SD]] = np.inf
        priors[:, at.UNIT] = np.r_[1, 1, 1, sd, sd]
        priors[:, at.LOWER] = np.r_[TINY, TINY, d - 1 + 1e-9, [-HUGE] * d, [TINY] * d]
        for index, (setting, row) in enumerate(zip(settings, priors, strict=True)):
            if index >= at.MEANS + d:
                theta[index] = 0.1 * theta[at.DOF] * row[at.UNIT] ** 2
            if isinstance(setting, float):
                theta[index] = setting
                continue
            if isinstance(setting, Prior):
                prior, (lower, upper) = setting, setting.support
            else:
                prior, lower, upper = _default(index, centre, sd, floors)
                row[at.ORIGIN] = d - 1 if index == at.DOF else 0
                row[at.PER_DOF] = index >= at.MEANS + d
                if setting is not None and (setting.lower, setting.upper) != (None, None):
                    lower = lower if setting.lower is None else setting.lower
                    upper = HUGE if setting.upper is None else setting.upper
            row[at.LOWER], row[at.UPPER] = max(lower, row[at.LOWER]), min(upper, HUGE)
            if not row[at.LOWER] < row[at.UPPER]:
                raise ValueError(
                    f"{name_of(index, d)} must exceed {row[at.LOWER]:.3g} for these data, "
                    f"which {setting!r} does not allow."
                )
            if terms := _terms(prior):
                row[list(terms)] = list(terms.values())
            else:
                own[index] = prior
            theta[index] = _start(setting, theta[index], row)
        return cls(np.append(theta, coupling), priors, own)


def is_left_out(setting: Setting) -> bool:
    return setting is None or isinstance(setting, Learned)


def name_of(index: int, d: int) -> str:
    return NAMES[index] if index < at.MEANS else ("mean", "scale")[(index - at.MEANS) // d]


def _default(index: int, centre: Array, sd: Array, floors: Array) -> tuple[Prior, float, float]:
    """The prior and bounds of a setting that was left out: Rasmussen's (1999), column by column.

    That of dof is for its excess over d − 1, and that of the scale is for scale / dof.
    """
    d, column = len(sd), (index - at.MEANS) % len(sd)
    if index == at.CONCENTRATION:
        return Gamma(1, 1), 0, HUGE
    if index == at.MEAN_COUNT:
        # Two centres are then expected to lie √8 or more of a cluster's sd apart. Without the
        # bound, any number of identical clusters explain one blob, and chains get lost in them.
        return Gamma(0.5, 0.5), 0, d / 4
    if index == at.DOF:
        return LogNormal(math.log(d + 3), 1), 0, HUGE
    if index < at.MEANS + d:
        return Normal(centre[column], sd[column]), -HUGE, HUGE
    return Gamma(0.5, 0.5 / sd[column] ** 2), floors[column], HUGE


def _terms(prior: Prior) -> dict[int, float]:
    """A built-in prior's entries in its row. A subclass may have another density, and gets none."""
    terms: dict[int, float]
    if type(prior) is Gamma:
        terms = {at.POWER: prior.shape - 1, at.RATE: prior.rate}
    elif type(prior) is LogNormal:
        terms = {at.POWER: -1, at.LOG_CENTRE: prior.mu, at.LOG_SD: prior.sigma}
    elif type(prior) is Normal:
        terms = {at.CENTRE: prior.mean, at.SD: prior.sd}
    elif type(prior) is HalfNormal:
        terms = {at.SD: prior.sd}
    elif type(prior) is Uniform:
        terms = {}
    else:
        return {}
    return {at.SAMPLED: 1, **terms}


def _start(setting: Setting, typical: float, row: Array) -> float:
    """The start that was given, or else the typical value, brought inside the bounds."""
    start, lower, upper = getattr(setting, "start", None), row[at.LOWER], row[at.UPPER]
    start = typical if start is None else start
    if lower < start < upper:
        return start
    bound = lower if start <= lower else upper
    step = 0.1 * abs(bound)
    if lower <= TINY:
        step += 0.1 * row[at.UNIT]
    step = min(step, (upper - lower) / 2)
    return bound + step if start <= lower else bound - step
