"""MCMC under Gaussian noise: f is integrated out, and only the parameters are sampled."""

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import spread
from gpframe.inference.base import Conditional
from gpframe.inference.exact.fit import ExactFit
from gpframe.inference.exact.objective import RESOLUTION, GaussianObjective
from gpframe.inference.mcmc.averaged import Averaged, distinct_rows
from gpframe.inference.mcmc.fit import SampledFit
from gpframe.inference.mcmc.space import EvidenceTarget
from gpframe.inference.problem import Problem
from gpframe.samplers import Sampler
from gpframe.samplers.driver import Schedule


def sample_parameters(
    problem: Problem, sampler: Sampler, schedule: Schedule, rng: np.random.Generator
) -> "CollapsedFit":
    objective, layout = GaussianObjective(problem, for_sampling=True), problem.layout
    if layout.learned:
        target = EvidenceTarget(objective)
        problem = target.objective.problem
        draws = sampler.run(target, target.origins(), schedule, rng, 2 * problem.plan.footprint)
        draws["values"] = layout.values(target.space.vector(draws.pop("position"))[0])
    else:
        shape = (schedule.chains, schedule.draws)
        lp = np.full(shape, objective.evidence(layout.start_values))
        draws = {"lp": lp, "values": layout.values(np.zeros((*shape, 0)))}
    return CollapsedFit(problem, draws, int(rng.integers(2**63)))


class _Mixture(Averaged):
    @lazy
    def objective(self) -> GaussianObjective:
        return GaussianObjective(self.problem)

    def conditional(self, values: Array, components: Array) -> Conditional:
        problem = self.problem
        factor, merged, _ = self.objective.factor_at(values)
        process = factor.condition(merged.y - problem.trend(values))
        return Conditional(process, problem.mean.bind(values), problem.likelihood.bind(values))


class CollapsedFit(SampledFit):
    @lazy
    def belief(self) -> Averaged:
        values, component = distinct_rows(self.flat)
        return _Mixture(self.problem, values, np.arange(len(values)), component)

    @lazy
    def _left_out(self) -> Array:
        values, plan = self.belief.values, self.problem.plan
        what = f"Leaving out each of {len(self.problem.data):,} rows in {len(values):,} draws"
        require_memory(4 * len(values) * len(self.problem.data), what, "Keep fewer draws.")
        tasks = [(self.problem, values[piece]) for piece in chunks(len(values), len(values) // 8)]
        seconds = 4 * len(values) * plan.seconds
        return np.vstack(list(spread(_leave_out, tasks, seconds, 3 * plan.footprint)))

    def given_others(self, rows: slice) -> tuple[Array, Array]:
        moments = self._left_out[:, :, rows][self.belief.component]
        return moments[:, 0], moments[:, 1]

    def notes(self) -> list[str]:
        factor, merged, unit = GaussianObjective(self.problem).factor_at(self.values)
        floored = np.any(factor.noise > unit * merged.noise)
        notes = super().notes()
        if share := max(factor.jitter, RESOLUTION if floored else 0.0):
            notes.append(f"jitter: up to {share:g} of the prior variance")
        return notes

    def training_f(self) -> Array:
        X, rng = self.problem.distinct, np.random.default_rng([self.seed, 0])
        f = self.belief.sample_from(self.belief.component, X, None, None, rng)
        return f[:, self.problem.repeats.group]


def _leave_out(problem: Problem, values: Array) -> Array:
    moments = np.empty((len(values), 2, len(problem.data)))
    for row, one in zip(moments, values, strict=True):
        fit = ExactFit(problem, one)
        mean, variance = fit.left_out()
        row[:] = mean, np.maximum(variance - fit.merged.row_noise, 0.0)
    return moments
