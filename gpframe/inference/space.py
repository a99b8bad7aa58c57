"""The parameters' posterior, in coordinates that samplers can move in freely."""

from typing import Any

import numpy as np
from scipy import special

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.parameters.layout import Layout
from gpframe.parameters.log_prior import POOL_SCALE, LogPrior
from gpframe.samplers.target import Mode


class Space:
    """Maps all real vectors into the limits, in the data's units. Far from a limit it is linear."""

    def __init__(self, layout: Layout) -> None:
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
        below, above = np.logaddexp(0, self.lower - x), np.logaddexp(0, x - self.upper)
        vector = self.layout.start + self.layout.units * (x + below - above)
        return vector, -(below + above).sum(axis=-1)

    def position(self, vector: Array, margin: Any = 0.5) -> Array:
        """The inverse of `vector`, for a vector kept `margin` units from the limits."""
        margin = np.minimum(margin, (self.upper - self.lower) / 4)
        x = (vector - self.layout.start) / self.layout.units
        x = np.clip(x, self.lower + margin, self.upper - margin)
        return x + np.log1p(-np.exp(self.lower - x)) - np.log1p(-np.exp(x - self.upper))

    def pull_back(self, x: Array, gradient: Array) -> Array:
        """The gradient in x, Jacobian included, from that in the unconstrained vector."""
        below, above = special.expit(self.lower - x), special.expit(x - self.upper)
        return gradient * self.layout.units * (1 - below - above) + below - above

    @lazy
    def prior(self) -> Mode:
        """A normal approximation to the prior."""
        ends = np.transpose([entry.prior_quantiles([0.16, 0.84]) for entry in self.layout.learned])
        low, high = (self.position(self.layout.unconstrain(end)) for end in ends)
        sds = np.clip((high - low) / 2, 1e-3, None)
        root = np.diag(sds)
        for pool in self.log_prior.pools:  # their mean has that sd, and they scatter about it
            common, scatter = sds[pool].mean() * len(pool) ** 0.5, min(POOL_SCALE, sds[pool].mean())
            root[np.ix_(pool, pool)] = (common - scatter) / len(pool) + scatter * np.eye(len(pool))
        return Mode((low + high) / 2, root)

    def prepare(self, x: Array) -> Array:
        """For each position, the log of its prior density and then all the model's values."""
        vector, jacobian = self.vector(x)
        with np.errstate(all="ignore"):
            log_prior = self.log_prior(vector) + jacobian
            values = self.layout.values(vector)
        log_prior = np.where(self.allows(vector), log_prior, -np.inf)
        return np.concatenate([log_prior[..., None], values], axis=-1)
