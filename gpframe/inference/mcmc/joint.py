"""Chains over the latent values and the parameters together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.inference.mcmc.rows import log_likelihood, stacked_likelihood
from gpframe.inference.mcmc.sites import MovingSites
from gpframe.inference.mcmc.whitening import Lockstep, Whitened, Whitening
from gpframe.inference.problem import Problem
from gpframe.inference.space import Space
from gpframe.inference.target import Noted, PriorTarget
from gpframe.samplers import Sampler
from gpframe.samplers.driver import Chain, Draws
from gpframe.samplers.split import SplitWalker
from gpframe.samplers.step_size import StepSize
from gpframe.samplers.target import Mode

MOST_KICKS = 64
ACCEPTANCE = 0.95  # high, since one step size must serve at every value of the parameters
# A parameter's mean squared jump given z, over its variance, below which it moves given v as well.
# Independent draws have 2.
STUCK = 0.7
COSTLY_EFFORT = 0.6  # on many rows the factors are all the cost, and a draw gets fewer of them
BRANCHES = 32  # draws of the parameters under which f moves on in lockstep, if the rows are few


@dataclass(frozen=True)
class Shared:
    """What all the chains share."""

    space: Space
    modes: Sequence[Mode]
    sampler: Sampler
    latent_sampler: Sampler | None


class GivenZ(PriorTarget):
    """The parameters' posterior given z. It is scaled to estimate their marginal posterior.

    That leaves each move exact, and lets a sampler learn from its proposals across moves of z. The
    factors do not depend on z, so on few rows `prepare` finds them ahead, for many points at once.
    """

    has_gradient, most_tries = False, 3  # more gain little, since z stays as it is

    def __init__(self, shared: Shared, whitening: Whitening, z: Array) -> None:
        super().__init__(shared.space)
        self.whitening, self.z, self.modes = whitening, z, shared.modes
        self.effort = 1.0 if whitening.roots.stacks else COSTLY_EFFORT

    def prepare(self, points: Array) -> Any:
        rows = self.space.prepare(points)
        return _whitened(self.whitening, rows) if self.whitening.roots.stacks else rows

    def value_prepared(self, row: Any) -> float:
        there = row if isinstance(row, Whitened) else _whitened(self.whitening, row[None])[0]
        if there.log_scale == -np.inf:
            return -np.inf
        if (lp := there.log_scale + float(there.remainder(self.z))) < np.inf:
            return Noted.of(lp, there)
        return self.checked_at(lp, there.values)


def _whitened(whitening: Whitening, rows: Array) -> list[Whitened]:
    return whitening.at(_harmless(whitening.roots.problem, rows), rows[:, 0])


def _harmless(problem: Problem, rows: Array) -> Array:
    """The values in prepared rows, with a stand-in for any that the prior rules out."""
    return np.where(rows[:, :1] == -np.inf, problem.layout.start_values, rows[:, 1:])


class JointChains(Chain):
    """Moves z given the parameters, then the parameters given z; and, if need be, given v.

    There is a chain for each position. They move in lockstep, which shares the cost of Python's
    calls. Under a `latent_sampler` there is just one.
    """

    def __init__(
        self,
        shared: Shared,
        whitening: Whitening,
        positions: Sequence[Array],
        streams: Sequence[np.random.Generator],
    ) -> None:
        self.shared, self.whitening, self.rng = shared, whitening, streams[0]
        self.positions, self.rows = np.array(positions), len(positions)
        self.here = Lockstep(_whitened(whitening, shared.space.prepare(self.positions)))
        self.z = np.array(list(map(Whitened.first_z, self.here.each, streams)))
        if shared.latent_sampler:
            self.latent: Any = shared.latent_sampler.walker(self.here.each[0], self.z[0], self.rng)
        else:
            self.latent = SplitWalker(self.here, self.z, self.rng, MOST_KICKS, ACCEPTANCE)
        self.walkers: list[Any] = [
            shared.sampler.walker(GivenZ(shared, whitening, z), position, rng)
            for z, position, rng in zip(self.z, positions, streams, strict=True)
        ]
        self.strides: list[StepSize] = []

    def step(self, warming: bool) -> dict[str, Any]:
        if self.strides:
            self._move_given_v(warming)
        statistics = self._move_z(warming)
        normal, moves = -0.5 * np.vecdot(self.z, self.z), []
        each = self.walkers, self.positions, self.z, self.here.each, statistics["lp"] - normal
        for walker, position, z, here, remainder in zip(*each, strict=True):
            walker.target.z = z
            walker.resume(position, Noted.of(here.log_scale + remainder, here))
            moves.append(walker.step(warming))
        statistics |= {name: np.array([move[name] for move in moves]) for name in moves[0]}
        statistics["jump"] = statistics["position"] - self.positions
        self.positions = statistics["position"]
        self.here = Lockstep([walker.lp.note for walker in self.walkers])
        statistics["lp"] += normal + [here.log_det for here in self.here.each]
        return statistics | self._state()

    def _state(self) -> dict[str, Array]:
        v = self.here.v(self.z)
        return {"values": self.here.values, "z": self.z, "white": v, "f": self.here.f(v)}

    def _move_z(self, warming: bool) -> dict[str, Any]:
        if self.shared.latent_sampler:
            self.latent.place(self.here.each[0], self.z[0])
            statistics = {name: np.array([v]) for name, v in self.latent.step(warming).items()}
        else:
            self.latent.place(self.here, self.z)
            statistics = self.latent.step(warming)
        self.z = statistics["position"]
        return statistics

    def _move_given_v(self, warming: bool) -> None:
        """A random-walk step in each parameter, as v holds some far more tightly than others.

        Their posterior given v is wide where the data only bound f from one side.
        """
        roots, positions, v = self.whitening.roots, self.positions, self.here.v(self.z)
        problem, prepare = roots.problem, self.shared.space.prepare
        lp = log_likelihood(problem, self.here.likelihood, self.here.f(v))
        lp += [here.log_scale + here.log_det for here in self.here.each]
        for axis, stride in zip(np.eye(len(self.strides)), self.strides, strict=True):
            trial = positions + axis * stride.current(warming) * self.rng.normal(size=(len(v), 1))
            values = _harmless(problem, rows := prepare(trial))
            f = roots.trend(values) + (v[:, None] @ roots.at(values))[:, 0]
            trial_lp = rows[:, 0] + log_likelihood(problem, stacked_likelihood(problem, values), f)
            acceptance = np.exp(np.minimum(np.fmax(trial_lp - lp, -np.inf), 0))
            accept = self.rng.random(len(v)) < acceptance
            positions = np.where(accept[:, None], trial, positions)
            lp = np.where(accept, trial_lp, lp)
            if warming:
                stride.learn(float(acceptance.mean()))
        if np.any(positions != self.positions):
            self.place(positions, v)

    def place(self, positions: Array, v: Array) -> None:
        self.positions = positions
        self.here = Lockstep(_whitened(self.whitening, self.shared.space.prepare(positions)))
        self.z = self.here.z(v)

    def adopt(self, sites: MovingSites) -> None:
        """Change the coordinates, and keep f."""
        self.whitening = Whitening(self.whitening.roots, sites)
        self.place(self.positions, self.here.v(self.z))
        for walker in self.walkers:
            walker.target.whitening = self.whitening

    def branches(self, values: Array, v: Array, count: int) -> dict[str, Array]:
        """Each of these draws, and then those that follow it while its parameters are held."""
        together = self.whitening.roots.stacks and not self.shared.latent_sampler
        pieces: dict[str, list[Array]] = {"values": [], "white": [], "f": []}
        for some in chunks(len(values), BRANCHES if together else len(self.walkers)):
            self.here = Lockstep(self.whitening.at(values[some]))
            self.z = self.here.z(v[some])
            states = [self._state()]
            while len(states) < count:
                self._move_z(False)
                states.append(self._state())
            for name, found in pieces.items():
                found.extend(np.stack([state[name] for state in states], axis=1))
        return {name: np.vstack(found) for name, found in pieces.items()}


def retune(groups: Sequence[JointChains], window: Draws, last: bool) -> None:
    shared, whitening, positions = groups[0].shared, groups[0].whitening, window["position"]
    shared.sampler.retune([walker for group in groups for walker in group.walkers], window, last)
    if shared.latent_sampler:
        walkers = [group.latent for group in groups]
        shared.latent_sampler.retune(walkers, {**window, "position": window["z"]}, last)
    if last or positions.shape[1] < 10:
        return
    problem = whitening.roots.problem
    jumps = np.square(window["jump"]).mean(axis=(0, 1))
    least = STUCK * groups[0].walkers[0].target.effort * positions.var(axis=(0, 1))
    stuck = whitening.sites.is_separable or np.any(jumps < least)
    sites = None if problem.likelihood.one_sided else whitening.sites.fitted(problem, window)
    for group in groups:
        if not stuck:
            group.strides = []
        elif not group.strides:
            group.strides = [StepSize(0.3, 0.4, 5) for _ in range(positions.shape[2])]
        if sites is not None:
            group.adopt(sites)
