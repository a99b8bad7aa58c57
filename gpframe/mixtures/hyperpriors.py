"""A mixture's settings, tied to data and laid out for the compiled sampler."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.linalg import Array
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

        Those left out follow Rasmussen (1999), column by column: the mean is normal with the data's
        mean and variance, and the scale is gamma with shape ½ about the data's variance times dof.
        X may be None if nothing is left out.
        """
        d = len(coupling)
        X = np.zeros((1, d)) if X is None else X
        centre, sd = X.mean(axis=0), spreads(X)
        dof = settings[at.DOF] if isinstance(settings[at.DOF], float) else 2.0 * d + 2
        assert isinstance(dof, float)
        learns_scale = any(is_left_out(setting) for setting in settings[at.MEANS + d :])
        floors = scale_floors(X) if learns_scale else np.zeros(d)
        theta = np.r_[1.0, 0.1, dof, centre, np.maximum(0.1 * dof * sd**2, 2 * floors)]
        priors, own = np.zeros((len(theta), at.UNIT + 1)), {}
        priors[:, [at.SD, at.LOG_SD]] = np.inf
        priors[:, at.UNIT] = np.r_[1, 1, 1, sd, sd]
        priors[:, at.LOWER] = np.r_[TINY, TINY, d - 1 + 1e-9, [-HUGE] * d, [TINY] * d]
        for index, (setting, row) in enumerate(zip(settings, priors, strict=True)):
            if isinstance(setting, float):
                theta[index] = setting
                continue
            if isinstance(setting, Prior):
                prior, (lower, upper) = setting, setting.support
            else:
                prior, row[at.ORIGIN] = _default(index, centre, sd, dof)
                given, column = setting or Learned(), index - at.MEANS - d
                floor = floors[column] if column >= 0 else -HUGE
                lower = floor if given.lower is None else given.lower
                upper = HUGE if given.upper is None else given.upper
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


def _default(index: int, centre: Array, sd: Array, dof: float) -> tuple[Prior, float]:
    """The prior of a setting that was left out, and the origin that it is measured from."""
    d, column = len(sd), (index - at.MEANS) % len(sd)
    if index < at.DOF:
        return (Gamma(1, 1) if index == at.CONCENTRATION else Gamma(0.5, 0.5)), 0
    if index == at.DOF:
        return LogNormal(math.log(d + 3), 1), d - 1
    if index < at.MEANS + d:
        return Normal(centre[column], sd[column]), 0
    return Gamma(0.5, 0.5 / (dof * sd[column] ** 2)), 0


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
    step = min((upper - lower) / 2, 0.1 * abs(bound) + 0.1 * row[at.UNIT] * (lower <= TINY))
    return bound + step if start <= lower else bound - step
