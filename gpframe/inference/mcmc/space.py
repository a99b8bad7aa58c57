"""The parameters' posterior, in coordinates that samplers can move in freely."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.inference.mcmc.warps import Warp, warps_for
from gpframe.inference.objective import Objective
from gpframe.inference.optimiser import ROUGH, modes, with_neighbours
from gpframe.parameters.layout import Entry, Layout
from gpframe.parameters.log_prior import LogPrior
from gpframe.priors import Jeffreys, Prior
from gpframe.samplers.target import Mode, Target

NEGLIGIBLE = 25.0  # nats below the heaviest mode


def sampling_limits(entry: Entry) -> tuple[float, float]:
    """A user's proper prior is taken whole. Any other is cut off at the data-scaled bounds."""
    proper = isinstance(entry.setting, Prior) and not isinstance(entry.setting, Jeffreys)
    return entry.limits if proper else entry.bounds


class Space:
    """Maps all real vectors into the limits, in the data's units. Far from a limit it is linear."""

    def __init__(self, layout: Layout, warps: Sequence[Warp] = ()) -> None:
        self.warps = warps
        self.layout, self.log_prior = layout, LogPrior(layout)
        limits = np.reshape([sampling_limits(entry) for entry in layout.learned], (-1, 2)).T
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


class PriorTarget(Target):
    """The parameters' prior. Subclasses multiply it by an evidence."""

    def __init__(self, space: Space) -> None:
        self.space = space

    def evidence(self, values: Array) -> float:
        return 0.0

    def prepare(self, points: Array) -> Array:
        return self.space.prepare(points)

    def value(self, x: Array) -> float:
        with np.errstate(all="ignore"):  # a wild proposal is rejected, not reported
            return self.value_prepared(self.space.prepare(x))

    def value_prepared(self, row: Array) -> float:
        lp = float(row[0])
        if -np.inf < lp < np.inf:
            try:
                lp += self.evidence(row[1:])
            except NotPositiveDefinite:
                return -np.inf
        if lp < np.inf:
            return lp
        layout = self.space.layout
        return self.checked(lp, self.space.position(layout.unconstrain(row[1:][layout.free])))

    def describe(self, x: Array) -> str:
        return self.space.layout.describe(self.space.vector(x)[0])


class EvidenceTarget(PriorTarget):
    """The parameters' posterior with f integrated out, and every mode that the search finds."""

    has_gradient = True

    def __init__(self, objective: Objective) -> None:
        peaks = modes(objective, ROUGH)
        super().__init__(Space(objective.layout, warps_for(objective.problem, peaks[0].vector)))
        self.objective = objective.planned_at(peaks[0].vector)
        peaks = with_neighbours(self.objective, peaks)
        peaks = [peak for peak in peaks if peak.value > peaks[0].value - NEGLIGIBLE]
        found = [self.mode_at(self.space.position(peak.vector)) for peak in peaks]
        self.modes = sorted(map(_tamed, found), key=lambda mode: -mode.log_mass)

    def evidence(self, values: Array) -> float:
        return self.objective.evidence(values)

    def origins(self) -> list[Mode]:
        """The modes that are heavy enough to start a chain at. Proposals go to all."""
        return [mode for mode in self.modes if mode.log_mass > self.modes[0].log_mass - 10]

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        vector, jacobian = self.space.vector(x)
        if not self.space.allows(vector):
            return -np.inf, np.zeros(len(x))
        point = self.objective.evaluate(vector, gradient=True)
        value = self.checked(point.value + float(jacobian), x)
        return value, self.space.pull_back(x, point.gradient)


def _tamed(mode: Mode) -> Mode:
    """Where the peak is flat its curvature says little, and no posterior here is that wide."""
    axes, widths, _ = np.linalg.svd(mode.root)
    root = axes * np.minimum(widths, 3.0)
    return Mode(mode.centre, root, mode.log_mass + np.log(np.minimum(1, 3.0 / widths)).sum())
