"""MCMC under Gaussian noise, where f and the mean's coefficients are integrated out."""

from collections.abc import Iterator

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.deterministic import Exact
from gpframe.inference.latent.base import Marginalised
from gpframe.inference.latent.stacked import StackedSolver
from gpframe.inference.mcmc.chains import named
from gpframe.inference.mcmc.stacked import MOST_ROWS, StackedTarget
from gpframe.inference.mcmc.thinning import thinned
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem
from gpframe.inference.search.modes import ROUGH, modes, with_neighbours
from gpframe.inference.target import PosteriorTarget
from gpframe.parameters import Role
from gpframe.samplers import FittedProposal, Sampler
from gpframe.samplers.driver import Schedule
from gpframe.samplers.target import Mode, Target

NEGLIGIBLE = 25.0  # nats below the highest mode
FAR_BELOW = 3.0  # in logs


def posterior_target(latent: Marginalised) -> PosteriorTarget:
    """With every mode that the search finds, and those that lie beside the best."""
    objective, peaks = modes(Objective(latent, bayesian=True), ROUGH)
    peaks = with_neighbours(objective, peaks)
    stacks = len(latent.problem.distinct) <= MOST_ROWS and StackedSolver.serves(objective.latent)
    kind = StackedTarget if stacks else PosteriorTarget
    return kind(objective, [p for p in peaks if p.value > peaks[0].value - NEGLIGIBLE])


class _HeldLow(Target):
    """The posterior, times a normal density that holds some positions far below their mode."""

    has_gradient = True

    def __init__(self, target: PosteriorTarget, places: Array) -> None:
        self.target, self.held = target, np.isin(np.arange(len(target.modes[0].centre)), places)
        self.low = target.modes[0].centre - FAR_BELOW * self.held

    def value(self, x: Array) -> float:
        return self.value_and_gradient(x)[0]

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.target.value_and_gradient(x)
        offset = self.held * (x - self.low)
        return value - offset @ offset, gradient - 2 * offset


def _plateaus(target: PosteriorTarget) -> Iterator[Mode]:
    """Where there is hardly any noise, and where there is hardly any f.

    Few rows seldom rule those out. They have no mode to find, and other lengthscales than the mode.
    """
    layout, kernel = target.space.layout, target.objective.problem.kernel
    noise, amplitudes = layout.places(Role.NOISE), kernel.scale_slots() or []
    for places in filter(len, (layout.positions(noise), layout.positions(amplitudes))):
        held = _HeldLow(target, places)
        peak = held.ascend(held.low)
        if held.value(peak) > target.value(target.modes[0].centre) - NEGLIGIBLE:
            yield held.mode_at(peak)


def sample_parameters(
    problem: Problem, sampler: Sampler, schedule: Schedule, rng: np.random.Generator
) -> tuple[Problem, dict[str, Array]]:
    """The problem as its solver was planned, and the fit's records."""
    latent, layout = Exact().latent(problem), problem.layout
    shape = schedule.chains, schedule.draws
    if layout.learned:
        target = posterior_target(latent)
        origins = target.origins()
        if isinstance(sampler, FittedProposal):  # other samplers find them by their own steps
            target.modes = [*target.modes, *_plateaus(target)]
        problem = target.objective.problem
        draws = sampler.run(target, origins, schedule, rng, 2 * problem.plan.footprint)
        values = latent.in_effect(layout.values(target.space.vector(draws.pop("position"))[0]))
        chosen, shares = thinned(target.objective, np.concatenate(values), rng)
        coefficients = draws.pop("coefficients", 0.0)
    else:
        found = latent.evaluate(layout.start_values)
        draws = {"lp": np.full(shape, found.log_evidence)}
        values = layout.values(np.zeros((*shape, 0)))
        chosen, shares, (mean, root, *_) = np.arange(1), np.ones(1), found.gp.coefficients
        coefficients = mean[0] + rng.standard_normal((*shape, len(root))) @ root
    values[..., problem.trend.solved] = problem.trend.centre + problem.trend.scale * coefficients
    kept = {"kept.values": np.concatenate(values)[chosen], "kept.weights": shares}
    return problem, named(draws | {"values": values}) | kept
