"""MCMC under Gaussian noise: f is integrated out, and only the parameters are sampled."""

import numpy as np

from gpframe.inference.latent.base import Marginalised
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.mcmc.warps import warps_for
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem
from gpframe.inference.search.modes import ROUGH, modes, with_neighbours
from gpframe.inference.target import PosteriorTarget
from gpframe.samplers import Sampler
from gpframe.samplers.driver import Draws, Schedule

NEGLIGIBLE = 25.0  # nats below the highest mode


def posterior_target(latent: Marginalised) -> PosteriorTarget:
    """With every mode that the search finds, and those that lie beside the best."""
    objective, peaks = modes(Objective(latent, bayesian=True), ROUGH)
    peaks = with_neighbours(objective, peaks)
    peaks = [peak for peak in peaks if peak.value > peaks[0].value - NEGLIGIBLE]
    return PosteriorTarget(objective, peaks, warps_for(objective.problem, peaks[0].vector))


def sample_parameters(
    problem: Problem, sampler: Sampler, schedule: Schedule, rng: np.random.Generator
) -> tuple[Problem, Draws]:
    """The problem as its solver was planned, and the draws."""
    latent, layout = ExactLatent(problem), problem.layout
    if not layout.learned:
        shape = (schedule.chains, schedule.draws)
        lp = np.full(shape, latent.evaluate(layout.start_values).log_evidence)
        return problem, {"lp": lp, "values": layout.values(np.zeros((*shape, 0)))}
    target = posterior_target(latent)
    problem = target.objective.problem
    draws = sampler.run(target, target.origins(), schedule, rng, 2 * problem.plan.footprint)
    values = layout.values(target.space.vector(draws.pop("position"))[0])
    draws["values"] = latent.in_effect(values)
    return problem, draws
