"""A chain over the latent values and the parameters together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.mcmc.whitening import Roots, Whitened, by_row, log_likelihood
from gpframe.inference.problem import Problem
from gpframe.inference.space import Space
from gpframe.inference.target import PriorTarget
from gpframe.samplers import Sampler
from gpframe.samplers.driver import Chain, Draws
from gpframe.samplers.split import SplitWalker
from gpframe.samplers.step_size import StepSize
from gpframe.samplers.target import Mode

MOST_KICKS = 64
ACCEPTANCE = 0.95  # high, since one step size must serve at every value of the parameters
STUCK = 0.8  # the autocorrelation of the parameters above which a second kind of move is added
SEPARABLE = -0.85  # sites that weaken faster than this with the amplitude call for that move too


class Growth(NamedTuple):
    """How sites change with the size of f: as these powers of its ratio to `size`.

    Where classes are separable the data fix only the sign of f, so the posterior grows with the
    amplitude, and the walls around it get steeper in proportion.
    """

    size: float
    precision: float
    shift: float


def size_of_f(problem: Problem, values: Array) -> float:
    return math.sqrt(problem.kernel.bind(values).variance(problem.distinct).mean())


@dataclass(frozen=True)
class Setting:
    """What all the chains share."""

    problem: Problem
    space: Space
    roots: Roots
    modes: Sequence[Mode]
    sampler: Sampler
    latent_sampler: Sampler | None
    growth: Growth | None = None

    def whitened(self, sites: Array, values: Array) -> Whitened:
        if self.growth is None:
            return Whitened(self.problem, self.roots, sites, values)
        size, *powers = self.growth
        precision, shift = (size_of_f(self.problem, values) / size) ** np.array(powers)
        scaled = np.array([precision * sites[0], shift * sites[1]])
        return Whitened(self.problem, self.roots, scaled, values, stiffness=precision**-0.5)


class GivenZ(PriorTarget):
    """The parameters' posterior given z. It is scaled to estimate their marginal posterior.

    That leaves each move exact, and lets a sampler learn from its proposals across moves of z.
    """

    has_gradient, most_tries = False, 2  # each costs two factorisations, and z stays as it is

    def __init__(self, setting: Setting, sites: Array, here: Whitened, z: Array) -> None:
        super().__init__(setting.space)
        self.setting, self.sites, self.z, self.modes = setting, sites, z, setting.modes
        self.here = here
        self.offset = -0.5 * float(z @ z)  # leaves an importance-sampling estimate of the evidence

    def evidence(self, values: Array) -> tuple[float, Whitened]:
        there = self.here
        if (np.abs(there.values - values) > 1e-14 * np.abs(values)).any():
            there = self.setting.whitened(self.sites, values)
        return there.joint(self.z) - self.offset, there


class GivenV(PriorTarget):
    """The parameters' posterior given v. It is wide where the data only bound f from one side."""

    has_gradient = False

    def __init__(self, setting: Setting, v: Array) -> None:
        super().__init__(setting.space)
        self.problem, self.roots, self.v = setting.problem, setting.roots, v

    def evidence(self, values: Array) -> tuple[float, None]:
        problem = self.problem
        f = self.roots.trend(values) + self.roots.at(values) @ self.v
        return float(log_likelihood(problem, problem.likelihood.bind(values), f)), None


class JointChain(Chain):
    """Moves z given the parameters, then the parameters given z; and, if need be, given v."""

    def __init__(self, setting: Setting, sites: Array, position: Array, rng: np.random.Generator):
        self.setting, self.sites, self.rng = setting, sites, rng
        self.here = self._whitened(position)
        z = first_z(self.here, rng)
        if setting.latent_sampler:
            self.latent: Any = setting.latent_sampler.walker(self.here, z, rng)
        else:
            self.latent = SplitWalker(self.here, z[None], rng, MOST_KICKS, ACCEPTANCE)
        self.walker: Any = setting.sampler.walker(
            GivenZ(setting, sites, self.here, z), position, rng
        )
        self.strides: list[StepSize] = []

    @property
    def z(self) -> Array:
        return self.latent.position.ravel()

    def _whitened(self, position: Array) -> Whitened:
        values = self.setting.space.prepare(position)[1:]
        return self.setting.whitened(self.sites, values)

    def _settle(self, here: Whitened, z: Array) -> None:
        self.here = here
        self.latent.place(here, z.reshape(self.latent.position.shape))

    def step(self, warming: bool) -> dict[str, Any]:
        position = self.walker.position
        if self.strides:
            position = self._move_given_v(position, warming)
        statistics = {name: np.squeeze(v) for name, v in self.latent.step(warming).items()}
        target = GivenZ(self.setting, self.sites, self.here, self.z)
        self.walker.place(target, position)
        statistics |= self.walker.step(warming)
        if (here := self.walker.lp.note) is not self.here:
            self._settle(here, self.z)
        statistics["lp"] += target.offset + here.log_det
        return statistics | self._state()

    def _state(self) -> dict[str, Array]:
        v = self.here.v(self.z)
        values = self.setting.roots.completed(self.here.values, v)
        return {"values": values, "z": self.z, "white": v, "f": self.here.f(v)}

    def branch(self, values: Array, v: Array, count: int) -> list[dict[str, Array]]:
        """A draw that was made, and those that follow it while its parameters are held."""
        here = self.setting.whitened(self.sites, values)
        self._settle(here, here.z(v))
        states = [self._state()]
        while len(states) < count:
            self.latent.step(False)
            states.append(self._state())
        return states

    def _move_given_v(self, position: Array, warming: bool) -> Array:
        """One random-walk step in each parameter, as v holds some far more tightly than others."""
        v, start = self.here.v(self.z), position
        target = GivenV(self.setting, v)
        lp = target.value(position)
        for axis, stride in zip(np.eye(len(position)), self.strides, strict=True):
            trial = position + axis * stride.current(warming) * self.rng.normal()
            acceptance = math.exp(min((trial_lp := target.value(trial)) - lp, 0))
            if self.rng.random() < acceptance:
                position, lp = trial, trial_lp
            if warming:
                stride.learn(acceptance)
        if position is not start:
            here = self._whitened(position)
            self._settle(here, here.z(v))
        return position

    def adopt(self, sites: Array) -> None:
        """Change the coordinates, and keep f."""
        v, self.sites = self.here.v(self.z), sites
        here = self._whitened(self.walker.position)
        self._settle(here, here.z(v))


def retune(chains: Sequence[JointChain], window: Draws, last: bool) -> None:
    setting, positions = chains[0].setting, window["position"]
    setting.sampler.retune([chain.walker for chain in chains], window, last)
    if setting.latent_sampler:
        walkers = [chain.latent for chain in chains]
        setting.latent_sampler.retune(walkers, {**window, "position": window["z"]}, last)
    if last or positions.shape[1] < 10:
        return
    separable = setting.growth is not None and setting.growth.precision < SEPARABLE
    stuck = separable or lag_one(positions).max() > STUCK
    sites = None if setting.problem.likelihood.one_sided else learn_sites(setting.problem, window)
    for chain in chains:
        if not stuck:
            chain.strides = []
        elif not chain.strides:
            chain.strides = [StepSize(0.3, 0.4, 5) for _ in range(positions.shape[2])]
        if sites is not None:
            chain.adopt(sites)


def learn_sites(problem: Problem, window: Draws) -> Array:
    """Sites with the log likelihood's mean slope and curvature over the draws."""
    data = problem.data
    f, values = (window[name].reshape(-1, window[name].shape[2]) for name in ("f", "values"))
    f, likelihood = by_row(problem, f), problem.likelihood.bind(values.T[..., None])
    first, second, _ = likelihood.derivatives(data.y, f, **data.known)
    precision = np.maximum(-second.mean(axis=-2), 0)
    return np.array([precision, first.mean(axis=-2) + precision * f.mean(axis=-2)])


def lag_one(draws: Array) -> Array:
    """The autocorrelation of each column of (chains, draws, columns), about the overall mean."""
    offsets = draws - draws.mean(axis=(0, 1))
    lagged = np.einsum("cdk,cdk->k", offsets[:, 1:], offsets[:, :-1])
    return lagged / np.maximum(np.einsum("cdk,cdk->k", offsets, offsets), 1e-300)


def first_z(target: Whitened, rng: np.random.Generator) -> Array:
    """A start that is wider than the Gaussian, drawn in if the likelihood rules that out."""
    z, centre = 1.5 * rng.standard_normal(len(target.white_mean)), 0 * target.white_mean
    if target.value(centre) == -np.inf:
        raise ValueError(f"The start is impossible: the density is 0 at {target.describe(centre)}.")
    while target.value(z) < target.value(centre) - 10 - 3 * len(z):
        z /= 2
    return z
