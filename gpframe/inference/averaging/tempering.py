"""Sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006), for when plain weights are uneven.

The points go from the proposal q to the target p through the densities q^(1 − β) p^β. At each β
they are reweighted, resampled, and moved by Hamiltonian dynamics. The cost grows slowly with the
number of parameters, where that of importance sampling grows exponentially.
"""

import math

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import halton
from gpframe.inference.averaging.coordinates import Coordinates
from gpframe.inference.averaging.importance import Sample, effective
from gpframe.inference.target import PosteriorTarget
from gpframe.samplers.proposal import StudentMixture

KEPT_SHARE = 0.4  # of the points, that each step in β leaves effective
MOST_STEPS = 25
FINAL_MOVES = 3
ACCEPTANCE = 0.7


def tempered_sample(
    target: PosteriorTarget, coordinates: Coordinates, count: int
) -> tuple[Sample, bool]:
    """Where `count` points are after each of their last moves, and whether they got to p."""
    points, power, log_mass = _Points(target, count), 0.0, 0.0
    for _ in range(MOST_STEPS):
        step = _longest_step(ratios := points.log_ratios(), 1 - power)
        power += step
        log_mass += special.logsumexp(step * ratios) - math.log(count)
        points.resample(special.softmax(step * ratios))
        points.move(power)
        if arrived := power > 1 - 1e-9:
            break
    visited = [points.move(1.0) for _ in range(FINAL_MOVES)]
    positions, counts = np.unique(np.vstack(visited), axis=0, return_counts=True)
    found = coordinates(positions)[0]
    weights = counts * (found.log_density > -np.inf)
    sample = Sample(
        found, weights / weights.sum(), log_mass + np.log(coordinates.space.layout.units).sum()
    )
    return sample, arrived and len(positions) > count


def _longest_step(ratios: Array, most: float) -> float:
    least = KEPT_SHARE * np.count_nonzero(ratios > -1e300)
    steps = most * 0.85 ** np.arange(200)
    return next((s for s in steps if effective(special.softmax(s * ratios)) >= least), 0.0)


class _Points:
    """Each row of `state` is a position, log p and its gradient."""

    def __init__(self, target: PosteriorTarget, count: int) -> None:
        self.target, self.proposal = target, StudentMixture.around(target.modes)
        self.root = target.modes[0].root
        self.size, self.rng = len(self.root), np.random.default_rng(0)
        self.state = self._at(self.proposal.transform(halton(count, self.size + 2)))
        self.step_size = self.size**-0.25
        self.leaps = max(3, round(1.3 / self.step_size))  # for a path of over one sd

    def _at(self, positions: Array) -> Array:
        return np.column_stack([positions, *self.target.at_each(positions)])

    def log_ratios(self) -> Array:
        positions, log_target = self.state[:, : self.size], self.state[:, self.size]
        return np.maximum(log_target - self.proposal.log_density(positions), -1e300)

    def _bridge(self, state: Array, power: float) -> tuple[Array, Array]:
        """log q^(1 − β) p^β, and its gradient."""
        positions, log_target, gradient = np.split(state, [self.size, self.size + 1], axis=1)
        return (
            power * log_target[:, 0] + (1 - power) * self.proposal.log_density(positions),
            power * gradient + (1 - power) * self.proposal.gradient(positions),
        )

    def resample(self, weights: Array) -> None:
        levels = (np.arange(len(weights)) + 0.5) / len(weights)
        self.state = self.state[np.searchsorted(np.cumsum(weights)[:-1], levels)]

    def move(self, power: float) -> Array:
        """One Hamiltonian transition of every point. Returns where they are then."""
        state, (before, gradient) = self.state, self._bridge(self.state, power)
        # The geometric mean of the points' spread and the inverse of the gradients' suits both the
        # long tails and the steep sides of each coordinate.
        white, slopes = np.linalg.solve(self.root, state[:, : self.size].T), gradient @ self.root
        root = self.root * np.sqrt((white.std(axis=1) + 0.1) / (slopes.std(axis=0) + 0.1))
        momentum = self.rng.standard_normal(gradient.shape)
        step = self.step_size * self.rng.uniform(0.5, 1.5, (len(state), 1))
        before -= 0.5 * np.square(momentum).sum(axis=1)
        for _ in range(self.leaps):
            momentum += step / 2 * (gradient @ root)
            state = self._at(state[:, : self.size] + step * (momentum @ root.T))
            after, gradient = self._bridge(state, power)
            momentum += step / 2 * (gradient @ root)
        after -= 0.5 * np.square(momentum).sum(axis=1)
        accepted = after - before > -self.rng.exponential(size=len(state))
        self.state = np.where(accepted[:, None], state, self.state)
        self.step_size *= math.exp(1.5 * (accepted.mean() - ACCEPTANCE))
        return self.state[:, : self.size]
