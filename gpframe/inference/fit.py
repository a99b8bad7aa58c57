"""What an inference found."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from gpframe.distributions.marginals import Marginals, MixedMarginals, NormalMarginals
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.priors import Jeffreys

NEAR_LIMIT = 10.0  # values within this factor of a bound have reached it


class Points(NamedTuple):
    """Weighted values of the parameters. A coefficient that is integrated out is normal at each."""

    values: Array  # (points, entries)
    weights: Array
    sds: Array | None = None  # (points, integrated coefficients)

    def centred(self, problem: Problem) -> "Points":
        """With each class's coefficients less their average over the classes, if that is idle."""
        if not (places := problem.alike).size:
            return self
        values, variances = self.values.copy(), np.zeros(self.values.shape)
        values[:, places] -= values[:, places].mean(axis=1, keepdims=True)
        if self.sds is None:
            return self._replace(values=values)
        variances[:, problem.layout.integrated] = self.sds**2
        own = variances[:, places]
        variances[:, places] += (own.mean(axis=1, keepdims=True) - 2 * own) / len(places)
        return Points(values, self.weights, np.sqrt(variances[:, problem.layout.integrated]))


@dataclass(eq=False)
class Fit:
    """`gps` predict. `points`, of which there may be more, describe the parameters.

    `records` are the arrays from which the inference can build it again, and `notes` what it has
    to tell. Where the points are too few to give intervals, `approximation` stands in for them.
    """

    gps: WeightedGPs
    points: Points
    records: dict[str, Array]
    notes: list[str] = field(default_factory=list)
    approximation: Points | None = None

    @property
    def problem(self) -> Problem:
        return self.gps.problem

    @lazy
    def values(self) -> Array:
        """The posterior medians, in the problem's layout."""
        return self.points.values[0] if len(self.points.values) == 1 else self.quantiles([0.5])[0]

    def quantiles(self, levels: list[float]) -> Array:
        """(levels, entries)."""
        layout, (values, weights, _) = self.problem.layout, self.approximation or self.points
        found = np.tile(values[0], (len(levels), 1))
        for place in layout.free:
            found[:, place] = _quantiles(values[:, place], weights, levels)
        if len(layout.integrated):
            found[:, layout.integrated] = [self._coefficients.quantile(q) for q in levels]
        return found

    def moments(self) -> tuple[Array, Array]:
        """Each entry's posterior mean and sd."""
        layout, (values, weights, _) = self.problem.layout, self.approximation or self.points
        mean = values[0] + weights @ (values - values[0])
        variance = weights @ np.square(values - mean)
        if len(places := layout.integrated):
            mean[places], variance[places] = self._coefficients.mean, self._coefficients.variance
        return mean, np.sqrt(variance)

    def limits_reached(self) -> list[str]:
        """Where an improper prior's cut-off, not the data, is what holds a parameter."""
        found, (values, weights, _) = [], self.points
        for entry, own in zip(self.problem.layout.entries, values.T, strict=True):
            if isinstance(entry.setting, Jeffreys) and len(values) > 1:
                lower, upper = entry.support
                sides = {"floor": own < NEAR_LIMIT * lower, "ceiling": own > upper / NEAR_LIMIT}
                found += [
                    f"Values of {entry.name} reach its {side} of {entry.show(bound)}: under "
                    "Jeffreys() the posterior is improper there, so the result depends on that "
                    "bound. Give it a proper prior, or leave it out."
                    for (side, near), bound in zip(sides.items(), (lower, upper), strict=True)
                    if weights @ near > 1e-4
                ]
        return found

    @lazy
    def _coefficients(self) -> Marginals:
        values, weights, sds = self.points
        assert sds is not None
        normals = NormalMarginals(values[:, self.problem.layout.integrated], sds**2)
        return MixedMarginals(normals, weights[:, None])


def _quantiles(values: Array, weights: Array, levels: list[float]) -> Array:
    """Each value's weight lies half on either side of it. Between values it is interpolated."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    shares = np.cumsum(weights[order]) - weights[order] / 2
    scores = special.ndtri(np.clip(shares, 1e-300, 1 - 1e-16))
    return np.interp(special.ndtri(levels), scores, values[order])
