"""MCMC on the latent values, for any likelihood."""

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import one_thread
from gpframe.inference.base import Conditional
from gpframe.inference.ep import approximation_for
from gpframe.inference.mcmc import joint
from gpframe.inference.mcmc.averaged import Averaged, distinct_rows
from gpframe.inference.mcmc.fit import SampledFit
from gpframe.inference.mcmc.space import EvidenceTarget
from gpframe.inference.mcmc.whitening import JITTER, GivenWhite, Roots, Whitened, kernel_is_learned
from gpframe.inference.problem import Problem
from gpframe.inference.sites import SiteObjective, Sites
from gpframe.samplers import Sampler
from gpframe.samplers.driver import Draws, Schedule
from gpframe.samplers.split import SplitWalker
from gpframe.samplers.target import starts_apart

MOST_KICKS = 256
WATCHED = 3  # latent values, those that mix worst


def sample_latent(
    problem: Problem,
    sampler: Sampler,
    latent_sampler: Sampler | None,
    schedule: Schedule,
    rng: np.random.Generator,
) -> "LatentFit":
    rows, layout = len(problem.distinct), problem.layout
    matrices = 5 + (25 * schedule.chains if layout.learned else 0)
    require_memory(
        rows * (matrices * rows + 6 * schedule.chains * schedule.draws),
        f"Sampling f at {rows:,} inputs",
        "Use inference=Laplace() with solver=InducingPoints(500).",
    )
    streams = schedule.streams(rng)
    if layout.learned:
        roots, draws = _sample_jointly(problem, sampler, latent_sampler, schedule, streams)
    else:
        roots, draws = _sample_f(problem, latent_sampler, schedule, streams)
    return LatentFit(problem, draws, int(rng.integers(2**63)), roots.anchors)


def _sites(problem: Problem, values: Array) -> Sites:
    """The best Gaussian stand-ins that come cheaply. Rough ones cannot bias a draw."""
    inference = approximation_for(problem.likelihood)
    with np.errstate(all="ignore"):
        return inference.settle(problem, values, None, 0.003).sites


def _growth(problem: Problem, values: Array, sites: Sites) -> joint.Growth | None:
    """Found by doubling the amplitude, where it is learned and the likelihood is a wall."""
    slots = problem.kernel.scale_slots()
    if not slots or not problem.likelihood.skewed:
        return None
    doubled = values.copy()
    for slot in slots:
        doubled[slot] *= 2
    before, after = (np.abs(one).sum(axis=1) + 1e-300 for one in (sites, _sites(problem, doubled)))
    precision, shift = np.clip(np.log2(after / before), [-2, -1], 0)
    return joint.Growth(joint.size_of_f(problem, values), precision, shift)


def _sample_f(
    problem: Problem,
    sampler: Sampler | None,
    schedule: Schedule,
    streams: list[np.random.Generator],
) -> tuple[Roots, Draws]:
    values, roots = problem.layout.start_values, Roots(problem, problem.kernel)
    target = Whitened(problem, roots, _sites(problem, values), values)
    starts = np.array([joint.first_z(target, rng) for rng in streams])
    if sampler:
        walkers = [sampler.walker(target, *pair) for pair in zip(starts, streams, strict=True)]
        draws = schedule.run(walkers, sampler.retune, 4 * target.L.size)
    else:
        draws = schedule.run([SplitWalker(target, starts, streams[0], MOST_KICKS)])
    z = draws.pop("position")
    draws["white"] = target.v(z.reshape(-1, z.shape[2])).reshape(z.shape)
    draws["f"] = target.f(draws["white"])
    draws["values"] = problem.layout.values(z[..., :0])
    return roots, draws


def _sample_jointly(
    problem: Problem,
    sampler: Sampler,
    latent_sampler: Sampler | None,
    schedule: Schedule,
    streams: list[np.random.Generator],
) -> tuple[Roots, Draws]:
    inference = approximation_for(problem.likelihood)
    guide = EvidenceTarget(SiteObjective(problem, for_sampling=True, inference=inference))
    space = guide.space
    values = space.prepare(guide.modes[0].centre)[1:]
    roots, sites = Roots(problem, problem.kernel.bind(values)), _sites(problem, values)
    growth = _growth(problem, values, sites)
    setting = joint.Setting(problem, space, roots, guide.modes, sampler, latent_sampler, growth)
    starts = starts_apart(guide, guide.origins(), streams)
    chains = [joint.JointChain(setting, sites, *pair) for pair in zip(starts, streams, strict=True)]
    draws = schedule.run(chains, joint.retune, 25 * len(problem.distinct) ** 2)
    del draws["position"], draws["z"]
    return roots, draws


class _Mixture(Averaged):
    def __init__(self, fit: "LatentFit") -> None:
        values, owner = distinct_rows(fit.flat)
        super().__init__(fit.problem, values, owner, np.arange(len(owner)))
        with one_thread:
            self.roots = Roots(fit.problem, fit.kernel, fit.anchors)
        self.white = fit.draws["white"].reshape(len(owner), -1)

    def conditional(self, values: Array, components: Array) -> Conditional:
        problem = self.problem
        process = GivenWhite(problem.kernel.bind(values), self.roots, self.white[components])
        return Conditional(process, problem.mean.bind(values), problem.likelihood.bind(values))


class LatentFit(SampledFit):
    """`draws` also holds "f" at the distinct inputs, and "white", the v that gives it."""

    samples_f = True

    def __init__(self, problem: Problem, draws: Draws, seed: int, anchors: Array) -> None:
        super().__init__(problem, draws, seed)
        self.anchors = anchors

    @lazy
    def belief(self) -> Averaged:
        return _Mixture(self)

    def training_f(self) -> Array:
        return self.given_others(slice(None))[0]

    def given_others(self, rows: slice) -> tuple[Array, Array]:
        f = self.draws["f"].reshape(len(self.flat), -1)[:, self.problem.repeats.group[rows]]
        return f, np.zeros(f.shape[1])

    def state(self) -> dict[str, Array]:
        return super().state() | {"anchors": self.anchors}

    def watched(self) -> dict[str, Array]:
        f, first = self.draws["f"], self.problem.repeats.first
        slowest = np.argsort(-joint.lag_one(f))[:WATCHED]
        return super().watched() | {f"f[{first[i]}]": f[..., i] for i in slowest}

    def notes(self) -> list[str]:
        names = list(self.diagnostics.ess)[len(self.problem.layout.learned) :]
        ess = min(self.diagnostics.ess[name] for name in names)
        rhat = max(self.diagnostics.rhat[name] for name in names)
        notes = [f"f, where it mixes worst: ESS {ess:.0f}, R-hat {rhat:.3f}"]
        if kernel_is_learned(self.problem):
            notes.append(f"jitter: {JITTER:g} of the largest variance was added to K's diagonal")
        return super().notes() + notes
