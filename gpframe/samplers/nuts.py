"""The No-U-Turn sampler."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpframe.data import as_count
from gpframe.foundation.linalg import Array
from gpframe.samplers.base import Sampler, Walker, turn_to_draws
from gpframe.samplers.driver import Draws
from gpframe.samplers.step_size import StepSize
from gpframe.samplers.target import Target

DIVERGENCE = 1000.0  # an error in the energy beyond which a trajectory is abandoned


class NUTS(Sampler):
    """Hamiltonian trajectories, doubled until they turn back (Hoffman and Gelman 2014).

    The draw is multinomial (Betancourt 2017). Warm-up adapts the step size and a dense metric.
    Raise `target_accept` if there are divergences.
    """

    needs_gradient = True

    def __init__(self, target_accept: float = 0.8, max_depth: int = 10) -> None:
        if not 0 < target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1: got {target_accept!r}.")
        self.target_accept = float(target_accept)
        self.max_depth = as_count(max_depth, "max_depth")

    def walker(self, target: Target, position: Array, rng: np.random.Generator) -> "NutsWalker":
        return NutsWalker(self, target, position, rng)

    def retune(self, walkers: Sequence[Any], window: Draws, last: bool) -> None:
        turn_to_draws(walkers, window, last)


class _State(NamedTuple):
    """A point of a trajectory. The momentum and the force are whitened by the metric."""

    position: Array
    momentum: Array
    force: Array
    gradient: Array
    lp: float
    energy: float


class _Tree(NamedTuple):
    near: _State
    far: _State
    chosen: _State
    log_weight: float
    momentum: Array  # summed over its points


class NutsWalker(Walker):
    gradient: Array
    root: Array

    def __init__(self, sampler: NUTS, target: Target, position: Array, rng: np.random.Generator):
        self.sampler = sampler
        super().__init__(target, position, rng)
        self.turn(target.guess(len(position)).root)

    def place(self, target: Target, position: Array) -> None:
        self.target, self.position = target, position
        self.lp, self.gradient = target.value_and_gradient(position)

    def turn(self, root: Array) -> None:
        """Take a new metric, and find a step size at which one leapfrog step is likely accepted."""
        self.root, size = root, 2.0
        start = self._launch()
        while size > 1e-100 and not self._leap(start, size).energy < start.energy + 0.5:
            size /= 2
        self.step_size = StepSize(size, self.sampler.target_accept)

    def step(self, warming: bool) -> dict[str, Any]:
        size, start = self.step_size.current(warming), self._launch()
        self.energy, self.leaps, self.accepted, self.diverged = start.energy, 0, 0.0, False
        tree, forward = _Tree(start, start, start, 0.0, start.momentum), True
        depth, stopped = 0, False
        while not stopped and depth < self.sampler.max_depth:
            if (self.rng.random() < 0.5) != forward:
                tree, forward = tree._replace(near=tree.far, far=tree.near), not forward
            new = self._grow(tree.far, size if forward else -size, depth)
            if new is None:
                stopped = True
                break
            depth += 1
            # Favouring the new half moves further, and leaves the same distribution.
            take = -self.rng.exponential() < new.log_weight - tree.log_weight
            tree, stopped = _merge(tree, new, take), _turned(tree, new)
        chosen, acceptance = tree.chosen, self.accepted / self.leaps
        self.position, self.lp, self.gradient = chosen.position, chosen.lp, chosen.gradient
        if warming:
            self.step_size.learn(acceptance)
        return self.record(
            diverging=self.diverged,
            energy=chosen.energy,
            acceptance_rate=acceptance,
            step_size=size,
            tree_depth=depth,
            n_steps=self.leaps,
            reached_max_treedepth=not stopped,
        )

    def _launch(self) -> _State:
        momentum = self.rng.standard_normal((self.root.shape[1],))
        energy = 0.5 * float(momentum @ momentum) - self.lp
        force = self.gradient @ self.root
        return _State(self.position, momentum, force, self.gradient, self.lp, energy)

    def _leap(self, state: _State, size: float) -> _State:
        with np.errstate(all="ignore"):
            momentum = state.momentum + 0.5 * size * state.force
            position = state.position + self.root @ (size * momentum)
            if not np.isfinite(position).all():
                return state._replace(energy=math.inf)
            lp, gradient = self.target.value_and_gradient(position)
            force = gradient @ self.root
            momentum += 0.5 * size * force
            energy = 0.5 * float(momentum @ momentum) - lp
        return _State(position, momentum, force, gradient, lp, energy)

    def _grow(self, state: _State, size: float, depth: int) -> _Tree | None:
        """2^depth further points, or None if they diverge or turn back among themselves."""
        if depth == 0:
            new = self._leap(state, size)
            gain = self.energy - new.energy
            self.leaps += 1
            if not gain > -DIVERGENCE:
                self.diverged = True
                return None
            self.accepted += math.exp(min(gain, 0.0))
            return _Tree(new, new, new, gain, new.momentum)
        first = self._grow(state, size, depth - 1)
        second = first and self._grow(first.far, size, depth - 1)
        if first is None or second is None or _turned(first, second):
            return None
        total = np.logaddexp(first.log_weight, second.log_weight)
        return _merge(first, second, -self.rng.exponential() < second.log_weight - total)


def _merge(first: _Tree, second: _Tree, take_second: bool) -> _Tree:
    chosen = second.chosen if take_second else first.chosen
    log_weight = float(np.logaddexp(first.log_weight, second.log_weight))
    return _Tree(first.near, second.far, chosen, log_weight, first.momentum + second.momentum)


def _turned(first: _Tree, second: _Tree) -> bool:
    """Whether the whole has turned back, or either half together with its neighbour's nearest."""
    spans = (
        (first.near, second.far, first.momentum + second.momentum),
        (first.near, second.near, first.momentum + second.near.momentum),
        (first.far, second.far, first.far.momentum + second.momentum),
    )
    return any(a.momentum @ total <= 0 or b.momentum @ total <= 0 for a, b, total in spans)
