"""What a component declares of each parameter: its role, its support and its default prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from gpframe.data import Key, Schema
from gpframe.foundation.linalg import EPSILON, Array
from gpframe.priors import LogNormal, Normal, Prior

FEWEST_ROWS = 3  # at a level, for it to set its own scale
WEAK_SIGMA = 1.5  # of the log-normal default prior of an amplitude or a lengthscale


class Role(Enum):
    """What a parameter does. Inference goes by this, and never by a parameter's name."""

    SCALE = auto()  # the standard deviation of a kernel
    LENGTHSCALE = auto()
    PERIOD = auto()
    NOISE = auto()  # the scale of the noise in y
    COEFFICIENT = auto()  # the mean is linear in it
    SHAPE = auto()  # any other


@dataclass(frozen=True)
class Default:
    """The declaration of one number of a parameter, scaled to the data.

    Unless the user says otherwise it has this `prior`, cut off at the `bounds`. The search begins
    at `typical`, and tries others across `starts`. `unit` is a step that matters, in its log if it
    is `positive`. The `pooled` numbers of a parameter share one prior. A lengthscale or a period
    measures distances `along` some encoded columns, where the search may look for it.
    """

    typical: float
    starts: tuple[float, float]
    bounds: tuple[float, float]
    prior: Prior
    positive: bool = True
    unit: float = 1.0
    along: tuple[int, ...] = ()
    span: float = math.inf  # of a period: its unit is the change that adds one cycle over this
    column: Key | None = None
    in_days: bool = False
    pooled: bool = False
    is_probability: bool = False
    may_integrate: bool = True  # for a coefficient: in closed form, if its prior is normal
    floor: float = 0.0  # below which the prior all but rules it out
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
    rough: Array = field(default_factory=lambda: np.zeros(0))  # f at each row, mean included
    outputs: tuple[int, ...] = ()  # the column, if any, whose levels each have their own units
    has_constant: bool = False  # whether the mean learns the overall level of f
    slopes: dict[int, Array] = field(default_factory=dict)  # those observed along some columns

    def within(self, index: int, code: int) -> "Scales":
        """For the rows at one level of a column, though very few can only raise them."""
        own = self.signal[rows := self.X[:, index] == code]
        size = float(np.sqrt(np.mean(self.signal**2))) or self.size  # in a product, size is not y's
        spread = float(np.std(own)) if len(own) else 0.0
        if spread < (1e-14 * size if len(own) >= FEWEST_ROWS else np.std(self.signal) or size):
            return replace(self, size=size)
        size = float(np.sqrt(np.mean(own**2)))
        return replace(self, size=size, spread=spread, rough=self.rough[rows[: len(self.rough)]])

    def column_spread(self, index: int) -> float:
        return spread_of(self.X[:, index])


def is_constant(values: Array) -> bool:
    """Whether they differ by no more than rounding error."""
    return bool(np.ptp(values) <= 64 * EPSILON * np.abs(values).max())


def spread_of(values: Array) -> float:
    """A column's sd, unless stray values or a long tail inflate that."""
    if is_constant(values):
        return float(np.abs(values).max()) or 1.0
    distinct = np.unique(values)
    tenth = len(distinct) // 10
    return float(min(np.std(values - distinct[0]), distinct[-1 - tenth] - distinct[tenth]))
