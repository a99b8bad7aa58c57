"""A fit at one value of the parameters, which ends in one Gaussian conditioning."""

from abc import abstractmethod

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.base import Belief, Conditional, Fit
from gpframe.parameters.layout import Entry
from gpframe.priors import Prior
from gpframe.solvers.base import Factor, Solver


class PointFit(Fit):
    @property
    @abstractmethod
    def factor(self) -> Factor: ...

    @property
    @abstractmethod
    def residual(self) -> Array:
        """The Gaussian observations minus the mean, at the factor's rows."""

    @lazy
    def belief(self) -> Belief:
        return Conditional(self.factor.condition(self.residual), self.mean, self.likelihood)

    @property
    def solver(self) -> Solver:
        return self.factor.plan.solver

    def table(self) -> list[list[str]]:
        layout, rows = self.problem.layout, [["parameter", "value", ""]]
        widened = layout.free[self.problem.widening > 0]
        for place, (entry, value) in enumerate(zip(layout.entries, self.values, strict=True)):
            rows.append([entry.name, entry.show(value), _status(entry, value, place in widened)])
        return rows

    def notes(self) -> list[str]:
        notes = [f"log marginal likelihood {self.log_marginal_likelihood:.3f}"]
        if jitter := self.factor.jitter:
            notes.append(f"jitter: {jitter:g} of the covariance's diagonal was added to factor it")
        return notes


def _status(entry: Entry, value: float, widened: bool) -> str:
    if not entry.is_free:
        return "fixed"
    status = "learned"
    if isinstance(entry.setting, Prior):
        status += f" under {entry.setting!r}"
    elif entry.is_pooled:
        status += ", pooled"
    elif widened:
        status += ", widened"
    for side, bound in zip(("lower", "upper"), entry.bounds, strict=True):
        if abs(value - bound) <= 1e-6 * (bound if entry.default.positive else entry.default.unit):
            status += f", at its {side} bound"
    return status
