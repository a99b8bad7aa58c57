"""What a component declares of each parameter: its role, its support and its default prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from gpframe.data import Key, Schema
from gpframe.foundation.linalg import Array
from gpframe.priors import LogNormal, Normal, Prior

WEAK_SIGMA = 1.5  # of the log-normal default prior of an amplitude or a lengthscale


class Role(Enum):
    """What a parameter does. Inference goes by this, and never by a parameter's name."""

    SCALE = auto()  # the standard deviation of a kernel
    LENGTHSCALE = auto()
    NOISE = auto()  # the scale of the noise in y
    COEFFICIENT = auto()  # the mean is linear in it
    SHAPE = auto()  # any other


@dataclass(frozen=True)
class Default:
    """The declaration of one number of a parameter, scaled to the data.

    Unless the user says otherwise it has this `prior`, cut off at the `bounds`. The search begins
    at `typical`, and tries others across `starts` and at the `guesses`. `unit` is a step that
    matters, in its log if it is `positive`. The `pooled` numbers of a parameter share one prior.
    """

    typical: float
    starts: tuple[float, float]
    bounds: tuple[float, float]
    prior: Prior
    positive: bool = True
    unit: float = 1.0
    guesses: tuple[float, ...] = ()
    column: Key | None = None
    in_days: bool = False
    pooled: bool = False
    role: Role = Role.SHAPE

    @classmethod
    def around(
        cls, typical: float, bounds: tuple[float, float], reach: float = 3.0, sigma: float = 1.0
    ) -> "Default":
        """For a positive number: starts within a factor of `reach`, and a log-normal prior."""
        starts = (typical / reach, typical * reach)
        return cls(typical, starts, bounds, LogNormal(math.log(typical), sigma))

    @classmethod
    def real(cls, typical: float, unit: float, reach: float) -> "Default":
        """For a number of either sign: a normal prior two units wide, bounds `reach` away."""
        bounds = (typical - reach, typical + reach)
        return cls(typical, (typical, typical), bounds, Normal(typical, 2 * unit), False, unit)

    def but(self, **changes: Any) -> "Default":
        return replace(self, **changes)


Defaults = dict[str, Default | Sequence[Default]]


@dataclass(frozen=True)
class Scales:
    """The data, as far as defaults depend on them.

    `signal` is a rough value of f minus its mean at each row. `size` is how far f must reach from
    that mean, `spread` is how much it varies, and neither is 0. A sum's `terms` share them. `link`
    is the likelihood's.
    """

    schema: Schema
    X: Array
    signal: Array
    size: float = 1.0
    spread: float = 1.0
    terms: int = 1
    link: str = "identity"

    def column_spread(self, index: int) -> float:
        column = self.X[:, index]
        return float(np.std(column - column[0])) or 1.0
