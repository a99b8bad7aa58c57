"""A local move that takes long steps in many dimensions, with no gradient."""

import math
from collections.abc import Sequence

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.samplers.base import turn_to_draws
from gpframe.samplers.driver import Draws
from gpframe.samplers.step_size import StepSize
from gpframe.samplers.target import Mode, Target

DOF = 10.0
ACCEPTANCE = 0.33
ALONG_AXIS = 0.25  # the share of moves
AHEAD = 6  # proposals prepared at once, of which those after an accepted one are dropped


class Orbit:
    """Preconditioned Crank–Nicolson steps for a Student-t (tpCN, of Grumitt and others).

    A step turns the whitened position toward a fresh draw of its own scale. That leaves the t
    unchanged, so only the target's ratio to it can reject. The better the t fits, the wider the
    angle that warm-up settles on: from a random walk, up to a new direction at every step.

    Turns fail while one coordinate is far out in a tail. So some moves stride along a single
    coordinate, and favour those that are far out.
    """

    def __init__(self, guess: Mode, rng: np.random.Generator) -> None:
        self.centre, self.rng = guess.centre, rng
        self.angle = StepSize(0.7, ACCEPTANCE, most=1.7)
        self.turn(guess.root)

    def turn(self, root: Array) -> None:
        self.root, self.inverse = root, np.linalg.inv(root)
        self.axes = root / np.linalg.norm(root, axis=1, keepdims=True)

    @property
    def renewal(self) -> float:
        """About what share of the position one move replaces."""
        return ACCEPTANCE * (1 - math.cos(self.angle.current(False)))

    def move(
        self, target: Target, position: Array, lp: float, count: int, warming: bool
    ) -> tuple[Array, float]:
        """The position and its log density after `count` moves."""
        white, accepted, left = self.inverse @ (position - self.centre), 0, count
        while left:
            ahead = min(left, AHEAD)
            whites, log_ratios = self._turns(white, ahead, warming)
            if (along := self.rng.random(ahead) < ALONG_AXIS).any():
                whites[along], log_ratios[along] = self._strides(white, int(along.sum()))
            points = self.centre + whites @ self.root.T
            thresholds = lp + log_ratios - self.rng.exponential(size=ahead)
            for index, row in enumerate(target.prepare(points)):
                left -= 1
                if (value := target.value_prepared(row)) > thresholds[index]:
                    position, white, lp = points[index], whites[index], value
                    accepted += not along[index]
                    break
        if warming:
            self.angle.learn(accepted / count / (1 - ALONG_AXIS))
        return position, lp

    def _turns(self, white: Array, count: int, warming: bool) -> tuple[Array, Array]:
        """Proposals, and the log of the density of making each over that of going back."""
        rng, dof, distance = self.rng, DOF + len(white), DOF + white @ white
        angles = self.angle.current(warming) * rng.uniform(0.3, 1.4, (count, 1))
        scales = np.sin(angles) * np.sqrt(distance / rng.chisquare(dof, (count, 1)))
        whites = np.cos(angles) * white + scales * rng.standard_normal((count, len(white)))
        return whites, -dof / 2 * np.log((DOF + np.vecdot(whites, whites)) / distance)

    def _strides(self, white: Array, count: int) -> tuple[Array, Array]:
        """The same for steps along one coordinate, the others following as they are correlated."""
        before = 1 + np.square(self.axes @ white)
        totals = np.cumsum(before)
        chosen = np.searchsorted(totals, totals[-1] * self.rng.random(count))
        whites = white + 2.5 * self.rng.standard_normal((count, 1)) * self.axes[chosen]
        after = 1 + np.square(whites @ self.axes.T)
        back = after[np.arange(count), chosen] / after.sum(axis=1)
        return whites, np.log(before[chosen] / totals[-1] / back)


def fit_orbits(orbits: Sequence[Orbit], window: Draws) -> None:
    """Give them the centre and shape of the draws."""
    turn_to_draws(orbits, window, last=False)
    for orbit in orbits:
        orbit.centre = window["position"].mean(axis=(0, 1))
        orbit.angle.restart()
