"""Coordinates in which a parametric mean's parameters are not centred.

A GP of greater amplitude can mimic more of the curve, so their spread grows with it. That makes a
funnel, whose wide end a proposal of one width misses. Here they are standard scores under their
Gauss–Newton normal, given each point's own values of the other parameters.
"""

from contextlib import suppress

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.averaging.coordinates import Coordinates, ScaleCoordinates, coordinates_for
from gpframe.inference.averaging.evaluator import Findings
from gpframe.samplers.target import Mode

STEP = 1e-4  # of the central differences of the curve
FUNNEL = 0.15  # the change in the log of a parameter's sd, over one sd of another, that counts
APART = 6.0  # sds, from which another mode is another curve


class CurveCoordinates(Coordinates):
    """The usual coordinates, but with scores in place of the entries at `own`."""

    def __init__(self, plain: Coordinates, own: Array) -> None:
        super().__init__(plain.evaluator, plain.space, plain.modes)
        self.inner = coordinates_for(plain.evaluator, plain.space, plain.modes)
        self.own, self.centre = own, plain.modes[0].centre
        self.latent, steps = self.evaluator.objective.latent, STEP * np.eye(len(self.centre))[own]
        trend = self.latent.problem.trend
        above, below = (trend(self._values(self.centre + step)) for step in (steps, -steps))
        self.slopes = (above - below) / (2 * STEP)
        self.state = self.latent.evaluate(self._values(self.centre), tolerance=0.01).state
        self.precision = plain.prior.root.diagonal()[own] ** -2
        self.pull = self.precision * (plain.prior.centre - self.centre)[own]
        self.modes = [self._scored(mode) for mode in self.inner.modes]
        self.prior = self._scored(self.inner.prior)

    def __call__(self, positions: Array) -> tuple[Findings, Array]:
        centres, roots = map(np.array, zip(*map(self.normal, positions), strict=True))
        moved = positions.copy()
        moved[:, self.own] = centres + np.einsum("nij,nj->ni", roots, positions[:, self.own])
        found, jacobian = self.inner(moved)
        return found, jacobian + np.log(roots.diagonal(0, 1, 2)).sum(axis=1)

    def normal(self, position: Array) -> tuple[Array, Array]:
        """The mean and the Cholesky factor of the entries at `own`, given the others."""
        held, count, position = self.own, len(self.own), position.copy()
        if is_scaled := isinstance(self.inner, ScaleCoordinates):
            held = np.append(held, self.inner.first)
        position[held] = self.centre[held]
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            gp = self.latent.condition(self._values(position), self.state)
            gram = gp.solution.with_targets(np.vstack([gp.solution.targets, self.slopes])).gram
            gram = gram / (gp.quadratic / self.slopes.shape[1] if is_scaled else 1)
            prior = np.append(np.ones(len(gp.trend.solved)), self.precision)
            covariance = np.linalg.inv(gram[1:, 1:] + np.diag(prior))
            step = covariance @ (gram[0, 1:] + np.append(gp.trend.prior_mean, self.pull))
            root = np.linalg.cholesky(covariance[-count:, -count:])
            if np.isfinite(root.sum() + step.sum()):
                return self.centre[self.own] + step[-count:], root
        return self.centre[self.own], np.eye(count)

    def _scored(self, mode: Mode) -> Mode:
        centre, covariance = mode.centre.copy(), mode.root @ mode.root.T
        centre[self.own] = covariance[self.own] = covariance[:, self.own] = 0.0
        covariance[self.own, self.own] = 1.0
        return mode._replace(centre=centre, root=np.linalg.cholesky(covariance))

    def _values(self, positions: Array) -> Array:
        return self.space.layout.values(self.space.vector(positions)[0])


def through_funnel(plain: Coordinates) -> CurveCoordinates | None:
    """None, unless the mean is a curve that has one mode, and whose spread varies much."""
    problem = plain.evaluator.objective.problem
    slots = [slot for curve in problem.mean.curves() for slot in curve.free.values()]
    if not 0 < len(slots) < len(problem.layout.learned) or len(problem.functions) > 1:
        return None
    curves = CurveCoordinates(plain, own := problem.layout.positions(slots))
    centre, root, log_mass = curves.modes[0]
    steps = np.delete(root @ root.T / np.linalg.norm(root, axis=1)[:, None], own, axis=0)
    roots = [curves.normal(centre + step)[1] for step in (0, *steps)]
    sds = np.linalg.norm(roots, axis=2)
    heavy = [(m.centre - curves.centre)[own] for m in plain.modes if m.log_mass > log_mass - 6]
    is_one = np.abs(heavy / sds[0]).max() < APART
    if not (is_one and np.abs(np.log(sds / sds[0])).max() > FUNNEL):
        return None
    # Integrating the curve out adds the log of its volume, which moves the others' mode.
    rises = np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
    others = np.delete(np.arange(len(centre)), own)
    centre[others] += np.clip(rises[1:] - rises[0], -1, 1) * np.linalg.norm(root, axis=1)[others]
    return curves
