"""What the optimiser maximises: the log marginal likelihood plus the log priors."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import how_many_fit
from gpframe.foundation.parallel import configured_workers, in_threads, one_thread
from gpframe.inference.latent.base import NOTHING, TIGHT, Evaluation, Marginalised
from gpframe.inference.problem import Problem
from gpframe.parameters import Role
from gpframe.parameters.log_prior import LogPrior
from gpframe.solvers import StateSpace
from gpframe.solvers.state_space.chain import has_states

THREADS_FROM = 4e-4  # seconds for one factorisation; less is mostly Python, which holds the GIL
FEW_ROWS = 120  # a filter that beats dense algebra on so few serves every subset


class Point(NamedTuple):
    vector: Array
    value: float
    gradient: Array = np.zeros(0)  # empty unless it was asked for
    sites: Array | None = None  # each row's precision, if f was found by iteration


class Objective:
    """A function of the unconstrained vector: learned parameters, the positive ones as logs.

    It counts the priors that the user wrote, each a density on the parameter's own scale. If
    `bayesian`, it is instead the log posterior density of the vector: every parameter has a prior,
    with its Jacobian. Where the covariance cannot be factored, the value is −inf.
    """

    def __init__(self, latent: Marginalised, bayesian: bool = False) -> None:
        self.latent, self.problem, self.layout = latent, latent.problem, latent.problem.layout
        self.bayesian, self.log_prior = bayesian, LogPrior(self.layout, bayesian)
        self.tolerance = TIGHT
        self.state: Array | None = None  # each iteration for f starts where the last one ended
        if latent.dof:  # the noise's prior has been integrated over, so it is not a term to add
            del self.log_prior.priors[int(self.layout.positions(self.layout.places(Role.NOISE))[0])]

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.layout.learned]

    @property
    def start(self) -> Array:
        return self.layout.start.copy()

    def value(self, vector: Any) -> float:
        with one_thread:
            return self.evaluate(self._read(vector)).value

    def value_and_gradient(self, vector: Any) -> tuple[float, Array]:
        with one_thread:
            point = self.evaluate(self._read(vector), gradient=True)
        return point.value, point.gradient

    def given(
        self, values: Array, gradient: Array | None = None, solved: Array = NOTHING
    ) -> Evaluation | None:
        """f at these values of the parameters, or None if it cannot be found."""
        try:
            found = self.latent.evaluate(values, gradient, solved, self.state, self.tolerance)
        except np.linalg.LinAlgError:
            return None
        if not (found.converged and -np.inf < found.log_evidence < np.inf):
            return None
        self.state = found.state
        return found

    def closed_forms(self, strict: bool) -> Array:
        return NOTHING if strict and self.bayesian else self.latent.closed_forms(strict)

    def evaluate(self, vector: Array, gradient: bool = False, solved: Array = NOTHING) -> Point:
        values = self.layout.values(vector)
        slopes = np.zeros(len(values)) if gradient else None
        with np.errstate(all="ignore"):  # a wild trial point is rejected, not reported
            found = self.given(values, slopes, solved)
            if len(solved):
                vector = self.layout.vector(values)
            if found is None or (slopes is not None and not np.isfinite(slopes).all()):
                return Point(vector, -np.inf, np.zeros(len(vector)))
            value = found.log_evidence + float(self.log_prior(vector))
            sites = found.state[0] if found.state.size else None
            if slopes is None:
                return Point(vector, value, sites=sites)
            slopes = slopes[self.layout.free] + self.log_prior.gradient(vector)
            return Point(vector, value, slopes, sites)

    def on(self, problem: Problem) -> "Objective":
        return Objective(self.latent.on(problem), self.bayesian)

    def on_rows(self, rows: Array) -> "Objective":
        problem = self.problem
        if problem.plan.solver == StateSpace() and has_states(problem.kernel, FEW_ROWS):
            problem = replace(problem, solver=StateSpace())  # it is loaded anyway
        return self.on(problem.with_data(problem.data.take(rows)))

    def planned_at(self, vector: Array, draft: bool = False, sites: Any = None) -> "Objective":
        problem = self.problem.planned_at(self.layout.values(vector), draft, sites)
        return self if problem is self.problem else self.on(problem)

    def refined_at(self, vector: Array, sites: Any, draft: bool = False) -> "Objective":
        """On a finer plan, if this one is too coarse to show f there; or else this objective."""
        other = self.planned_at(vector, draft, sites) if self.problem.plan.is_refinable else self
        return self if other.problem.plan is self.problem.plan else other

    def require_suited(self, vector: Array) -> None:
        values = self.layout.values(vector)
        self.problem.plan.require_suited(lambda: self.latent.evaluate(values).gp.predictor)

    def to_within(self, nats: float) -> "Objective":
        """This objective with no memory of earlier calls, and good to about this many nats."""
        fresh = copy.copy(self)
        fresh.state, fresh.tolerance = None, max(TIGHT, self.latent.tolerance_for(nats))
        return fresh

    def each(self, compute: Callable[["Objective", Any], Any], items: Iterable[Any]) -> list[Any]:
        """compute(a copy of it, item) for each item, in threads if one evaluation is costly.

        Every copy begins at the present state, so the results do not depend on the threads.
        """
        plan = self.problem.plan
        threaded = plan.seconds >= THREADS_FROM and not configured_workers()  # solvers use those
        most = how_many_fit(5 * plan.footprint) if threaded else 1
        return in_threads(lambda item: compute(copy.copy(self), item), items, most)

    def _read(self, vector: Any) -> Array:
        array = np.array(vector, dtype=float)
        if array.shape != self.layout.start.shape:
            raise ValueError(f"Expected one number for each of {self.names}: got {array.shape}.")
        return array
