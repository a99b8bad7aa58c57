"""MCMC on the latent values, for any likelihood."""

import math

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import require_memory
from gpframe.inference.fit import Points
from gpframe.inference.latent.sampled import kernel_is_learned
from gpframe.inference.mcmc import joint
from gpframe.inference.mcmc.chains import named
from gpframe.inference.mcmc.collapsed import posterior_target
from gpframe.inference.mcmc.roots import Roots
from gpframe.inference.mcmc.sites import TOLERANCE, MovingSites, guide_for
from gpframe.inference.mcmc.stacked import MOST_ROWS
from gpframe.inference.mcmc.thinning import thinned
from gpframe.inference.mcmc.whitening import Whitening
from gpframe.inference.problem import Problem
from gpframe.samplers import Sampler
from gpframe.samplers.driver import Schedule
from gpframe.samplers.split import SplitWalker
from gpframe.samplers.target import starts_apart

MOST_KICKS = 256
LOCKSTEP_UP_TO = 300  # entries of f, beyond which each chain is worth a thread or a worker


def sample_latent(
    problem: Problem,
    sampler: Sampler,
    latent_sampler: Sampler | None,
    schedule: Schedule,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """The fit's records."""
    rows, layout = len(problem.distinct) * len(problem.functions), problem.layout.integrating()
    each = 300 if rows <= MOST_ROWS else 25  # a chain's matrices, with any that are found ahead
    matrices = 5 + (each * schedule.chains if layout.learned else 0)
    require_memory(
        rows * (matrices * rows + 6 * schedule.chains * schedule.draws),
        f"Sampling f at {rows:,} inputs",
        "Use inference=Laplace() with solver=InducingPoints(500).",
    )
    problem, streams = problem.integrating(), schedule.streams(rng)
    if layout.learned:
        return _sample_jointly(problem, sampler, latent_sampler, schedule, streams)
    return _sample_f(problem, latent_sampler, schedule, streams)


def _identified(problem: Problem, values: Array) -> Array:
    """These stacked values, with a set order of terms and a set average of the classes."""
    flat = problem.layout.relabelled(values.reshape(-1, values.shape[-1]))
    return Points(flat, np.ones(len(flat))).centred(problem).values.reshape(values.shape)


def _sample_f(
    problem: Problem,
    sampler: Sampler | None,
    schedule: Schedule,
    streams: list[np.random.Generator],
) -> dict[str, Array]:
    values, roots = problem.layout.start_values, Roots(problem, problem.layout.start_values)
    sites = guide_for(problem).evaluate(values, tolerance=TOLERANCE).state
    target = Whitening(roots, MovingSites.still(problem, sites)).at(values[None])[0]
    starts = np.array([target.first_z(rng) for rng in streams])
    if sampler:
        walkers = [sampler.walker(target, *pair) for pair in zip(starts, streams, strict=True)]
        draws = schedule.run(walkers, sampler.retune, 4 * target.Lt.size)
    else:
        draws = schedule.run([SplitWalker(target, starts, streams[0], MOST_KICKS)])
    z = draws.pop("position")
    v = target.v(np.concatenate(z)).reshape(z.shape)
    draws |= {"f": target.f(v), "values": _identified(problem, roots.completed(values, v))}
    return named(draws) | {"anchors": roots.anchors}


def _sample_jointly(
    problem: Problem,
    sampler: Sampler,
    latent_sampler: Sampler | None,
    schedule: Schedule,
    streams: list[np.random.Generator],
) -> dict[str, Array]:
    guide = posterior_target(guide_for(problem))
    space = guide.space
    roots = Roots(problem, space.prepare(guide.modes[0].centre)[1:])
    whitening = Whitening(roots, MovingSites.around(roots, space, guide.modes[0]))
    shared = joint.Shared(space, guide.modes, sampler, latent_sampler)
    starts, size = starts_apart(guide, guide.origins(), streams), roots.regressors.shape[1]
    together = len(streams) if size <= LOCKSTEP_UP_TO and not latent_sampler else 1
    groups = [
        joint.JointChains(shared, whitening, starts[some], streams[some])
        for some in chunks(len(streams), together)
    ]
    draws = schedule.run(groups, joint.retune, 25 * size**2)
    del draws["position"], draws["jump"], draws["z"]
    values, v = np.concatenate(draws["values"]), np.concatenate(draws["white"])
    draws["values"] = _identified(problem, roots.completed(draws["values"], draws.pop("white")))
    records = named(draws) | {"anchors": roots.anchors}
    if not kernel_is_learned(problem):  # then one factorisation serves every draw
        return records
    # Given the parameters f is cheap to draw, so each value that is kept gets several draws of it.
    chosen, shares = thinned(guide.objective, values, streams[0])
    if (count := math.ceil(len(values) / 2 / len(chosen))) == 1:
        return records
    with np.errstate(all="ignore"):
        states = groups[0].branches(values[chosen], v[chosen], count)
    return records | {
        "kept.values": _identified(problem, roots.completed(states["values"], states["white"])),
        "kept.f": states["f"],
        "kept.weights": shares.repeat(count) / count,
    }
