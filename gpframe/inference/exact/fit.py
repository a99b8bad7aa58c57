"""The exact posterior at given parameters."""

from collections.abc import Callable

from gpframe.data import Data
from gpframe.data.repeats import Merged
from gpframe.distributions.marginals import Marginals, NormalMarginals
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.base import Fit
from gpframe.inference.exact.objective import gaussian_evidence, merge
from gpframe.inference.point import PointFit
from gpframe.inference.problem import Problem
from gpframe.solvers.base import Factor


class ExactFit(PointFit):
    _factor: Factor | None

    def __init__(
        self,
        problem: Problem,
        values: Array,
        extended: tuple[Merged, Factor] | None = None,
    ) -> None:
        super().__init__(problem, values)
        self.merged, self._factor = extended or (merge(problem, self.likelihood), None)

    @property
    def factor(self) -> Factor:
        if self._factor is None:
            self._factor = self.problem.plan.factor(self.kernel, self.merged.noise)
        return self._factor

    @lazy
    def residual(self) -> Array:
        return self.merged.y - self.mean.evaluate(self.problem.data.X[self.merged.repeats.first])

    @lazy
    def terms(self) -> tuple[float, float, int]:
        """rᵀC⁻¹r, log det C, and the number of rows that count."""
        factor, merged = self.factor, self.merged
        quadratic = factor.quadratic(self.residual) + merged.quadratic
        return quadratic, factor.log_det + merged.log_det, merged.count

    @property
    def log_marginal_likelihood(self) -> float:
        return gaussian_evidence(*self.terms)

    def left_out(self) -> tuple[Array, Array]:
        weights = self.factor.solve(self.residual)
        mean, variance = self.merged.leave_one_out(weights, self.factor.inverse_diagonal())
        unmodelled = self.factor.unmodelled_variance(self.residual)
        return mean, variance + unmodelled[self.merged.repeats.group]

    def loo(self) -> Callable[[slice], Marginals]:
        mean, variance = self.left_out()
        return lambda rows: NormalMarginals(mean[rows], variance[rows])

    def update(self, problem: Problem, more: Data) -> Fit:
        repeats = self.merged.repeats.extend(self.problem.data.X, self.merged.noise == 0, more.X)
        merged, known = merge(problem, self.likelihood, repeats), len(self.merged.noise)
        merged.check()
        factor = self.factor
        if len(merged.noise) > known:
            factor = factor.extend(problem.data.X[repeats.first[known:]], merged.noise[known:])
        return ExactFit(problem, problem.layout.start_values, (merged, factor))
