"""The parameters' posterior, in coordinates that samplers can move in freely."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.parameters.layout import Layout
from gpframe.parameters.log_prior import LogPrior


class Warp(ABC):
    """A one-to-one map from a sampler's positions to plain ones, in the data's units."""

    @abstractmethod
    def straighten(self, x: Array) -> tuple[Array, Array]:
        """The plain positions, and the log Jacobian. Positions may be stacked."""

    @abstractmethod
    def bend(self, plain: Array) -> Array:
        """The inverse, for one position."""

    @abstractmethod
    def pull_back(self, x: Array, gradient: Array) -> Array:
        """The gradient in x, Jacobian included, from that in the plain position."""


class Space:
    """Maps all real vectors into the limits, in the data's units. Far from a limit it is linear."""

    def __init__(self, layout: Layout, warps: Sequence[Warp] = ()) -> None:
        self.warps = warps
        self.layout, self.log_prior = layout, LogPrior(layout)
        limits = np.reshape([entry.support for entry in layout.learned], (-1, 2)).T
        limits = layout.unconstrain(limits)
        self.lower, self.upper = (limits - layout.start) / layout.units
        self.inside = np.where(layout.positive, np.clip(limits, -300, 300), limits)

    def allows(self, vector: Array) -> Array:
        """False for positions so far out that they round onto a limit, or overflow."""
        return ((self.inside[0] < vector) & (vector < self.inside[1])).all(axis=-1)

    def vector(self, x: Array) -> tuple[Array, Array]:
        """The unconstrained vector of each position, and the log Jacobian up to a constant."""
        x, jacobian = self._straighten(x)
        below, above = np.logaddexp(0, self.lower - x), np.logaddexp(0, x - self.upper)
        vector = self.layout.start + self.layout.units * (x + below - above)
        return vector, jacobian - (below + above).sum(axis=-1)

    def position(self, vector: Array) -> Array:
        margin = np.minimum(0.5, (self.upper - self.lower) / 4)
        x = (vector - self.layout.start) / self.layout.units
        x = np.clip(x, self.lower + margin, self.upper - margin)
        x = x + np.log1p(-np.exp(self.lower - x)) - np.log1p(-np.exp(x - self.upper))
        for warp in self.warps:
            x = warp.bend(x)
        return x

    def pull_back(self, x: Array, gradient: Array) -> Array:
        """The gradient in x, Jacobian included, from that in the unconstrained vector."""
        plain = self._straighten(x)[0]
        below, above = special.expit(self.lower - plain), special.expit(plain - self.upper)
        gradient = gradient * self.layout.units * (1 - below - above) + below - above
        for warp in self.warps:
            gradient = warp.pull_back(x, gradient)
        return gradient

    def _straighten(self, x: Array) -> tuple[Array, Array | float]:
        total: Array | float = 0.0
        for warp in self.warps:
            x, jacobian = warp.straighten(x)
            total = total + jacobian
        return x, total

    def prepare(self, x: Array) -> Array:
        """For each position, the log of its prior density and then all the model's values."""
        vector, jacobian = self.vector(x)
        with np.errstate(all="ignore"):
            log_prior = self.log_prior(vector) + jacobian
            values = self.layout.values(vector)
        log_prior = np.where(self.allows(vector), log_prior, -np.inf)
        return np.concatenate([log_prior[..., None], values], axis=-1)
