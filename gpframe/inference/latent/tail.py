"""f at the last rows of a series, given the filter's state after the rows before them.

It is fixed-lag smoothing: the sites of the earlier rows are held, and those of the last are found
again. The cost does not depend on how many rows came before.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.inference.latent.base import Marginalised
from gpframe.inference.problem import Problem
from gpframe.solvers.conditioned import Coefficients, Conditioned
from gpframe.solvers.state_space.kalman import Checkpoint

ACCURACY = 1e-4  # nats, of an evidence that is found by iteration


class Tail(NamedTuple):
    """At one value of the parameters. Each method's `latent` is for the last rows alone."""

    values: Array
    starts: list[Checkpoint]  # one for each latent function
    state: Array
    log_evidence: float = np.nan  # of the last rows, given the earlier ones

    @classmethod
    def of(cls, gps: list[Conditioned], state: Array, time: float, rows: Array) -> Self:
        """For the `rows` of these GPs that lie at `time` or later."""
        solutions: list[Any] = [gp.solution for gp in gps]
        starts = [solution.before(time) for solution in solutions]
        return cls(gps[0].values, starts, state[..., rows] if state.size else state)

    def settled(self, latent: Marginalised) -> Self:
        """With its evidence, and its sites converged. Further rows may follow those that it had."""
        zeros = [one.mixed(0 * one.gram)._replace(log_det=0.0) for one in self.starts]
        given, problem = _after(latent.problem, zeros), _after(latent.problem, self.starts)
        for function, own in zip(given.functions, problem.functions, strict=True):
            vars(function)["trend"] = _forecast(own, self.values)
        start, tolerance = latent.extended(self.state), latent.tolerance_for(ACCURACY)
        found = latent.on(given).evaluate(self.values, start=start, tolerance=tolerance)
        if not (found.converged and np.isfinite(found.log_evidence)):
            raise NotPositiveDefinite("The sites of the last rows did not converge.")
        return self._replace(state=found.state, log_evidence=found.log_evidence)

    def conditioned(self, latent: Marginalised) -> list[Conditioned]:
        """Each latent function given all the rows, at times after the starts."""
        problem = _after(latent.problem, self.starts)
        pairs = zip(problem.functions, problem.split(self.state), strict=True)
        return [latent.on(function).condition(self.values, state) for function, state in pairs]


def _after(problem: Problem, starts: list[Checkpoint]) -> Problem:
    plans: list[Any] = problem.plans
    other = problem.with_plans([p.after(start) for p, start in zip(plans, starts, strict=True)])
    for function, old in zip(other.functions, problem.functions, strict=True):
        vars(function)["trend"] = old.trend
    return other


def _forecast(function: Problem, values: Array) -> Any:
    """The trend, moved to the forecast from the plan's start, with its coefficients as known then.

    What is left of f is a GP of mean 0, whose state has the start's covariance.
    """
    plan: Any = function.plan
    trend, (gram, count) = function.trend, (plan.start.gram, len(plan.X))
    unseen = np.full(count, np.inf), np.zeros((len(gram), count))
    means = plan.solve(function.kernel.bind(values), *unseen).fitted_means()
    (mean, root, *_), gap = Coefficients.given(gram, trend), trend.regressors - means[1:]
    offset = trend.offset + means[0] + mean[0] @ gap
    return replace(trend, offset=offset, regressors=root @ gap, prior_mean=0 * trend.prior_mean)
