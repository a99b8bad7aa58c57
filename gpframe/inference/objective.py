"""What the optimiser maximises: the log marginal likelihood plus the log priors."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.inference.problem import Problem
from gpframe.parameters.log_prior import LogPrior

NOTHING = np.arange(0)


class Point(NamedTuple):
    vector: Array
    value: float
    gradient: Array = np.zeros(0)  # empty unless it was asked for


class Objective(ABC):
    """A function of the unconstrained vector: learned parameters, the positive ones as logs.

    Priors are densities on each parameter's own scale, with no Jacobian. With `for_sampling` it is
    instead the log posterior density of the vector: every prior is proper, and has its Jacobian.
    Where the covariance cannot be factored, the value is −inf.
    """

    def __init__(self, problem: Problem, for_sampling: bool = False) -> None:
        self.problem, self.layout, self.for_sampling = problem, problem.layout, for_sampling
        self.log_prior = LogPrior(self.layout, None if for_sampling else problem.widening)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.layout.learned]

    @property
    def start(self) -> Array:
        return self.layout.start.copy()

    def value(self, vector: Any) -> float:
        return self.evaluate(self._read(vector)).value

    def value_and_gradient(self, vector: Any) -> tuple[float, Array]:
        point = self.evaluate(self._read(vector), gradient=True)
        return point.value, point.gradient

    @abstractmethod
    def evidence(
        self, values: Array, gradient: Array | None = None, solved: Array = NOTHING
    ) -> float:
        """The log marginal likelihood. Its gradient is added to `gradient`, if that is given.

        The `values` at the places `solved` are first replaced by the best ones.
        """

    def closed_forms(self, strict: bool) -> Array:
        """The places among the values whose best can be solved for.

        Unless `strict`, they include those with a prior, for which it is only a good guess.
        """
        return NOTHING

    def evaluate(self, vector: Array, gradient: bool = False, solved: Array = NOTHING) -> Point:
        values = self.layout.values(vector)
        slopes = np.zeros(len(values)) if gradient else None
        with np.errstate(all="ignore"):  # a wild trial point is rejected, not reported
            try:
                value = self.evidence(values, slopes, solved)
            except NotPositiveDefinite:
                value = -np.inf
            if len(solved):
                vector = self.layout.unconstrain(values[self.layout.free])
            if not np.isfinite(value) or (slopes is not None and not np.isfinite(slopes).all()):
                return Point(vector, -np.inf, np.zeros(len(vector)))
            value += float(self.log_prior(vector))
            if slopes is None:
                return Point(vector, value)
            return Point(vector, value, slopes[self.layout.free] + self.log_prior.gradient(vector))

    def on_rows(self, rows: Array) -> Self:
        return self.on(self.problem.with_data(self.problem.data.take(rows)))

    def planned_at(self, vector: Array) -> Self:
        problem = self.problem.planned_at(self.layout.values(vector))
        return self if problem is self.problem else self.on(problem)

    def for_search(self, nats: float) -> Self:
        """This objective with no memory of earlier calls, and good to about this many nats."""
        return self

    def on(self, problem: Problem) -> Self:
        return type(self)(problem, self.for_sampling)

    def _read(self, vector: Any) -> Array:
        array = np.array(vector, dtype=float)
        if array.shape != self.layout.start.shape:
            raise ValueError(f"Expected one number for each of {self.names}: got {array.shape}.")
        return array
