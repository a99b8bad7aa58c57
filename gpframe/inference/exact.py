"""Exact inference under Gaussian noise."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpframe.data import Data
from gpframe.inference.base import Belief, Conditional, Fit, Inference, Known, if_dense
from gpframe.inference.objective import NOTHING, Objective
from gpframe.inference.optimiser import maximise, refuse_jeffreys
from gpframe.inference.point import PointFit
from gpframe.kernels import Kernel
from gpframe.kernels.derivative import Part
from gpframe.kernels.pairs import Pairs
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.linalg import LOG_2PI, Array
from gpframe.marginals import Marginals, NormalMarginals, StudentMarginals
from gpframe.means import Mean
from gpframe.priors import Jeffreys
from gpframe.problem import Problem, Trend
from gpframe.repeats import Merged, Repeats
from gpframe.solvers import Solver
from gpframe.solvers.base import Factor, Process

# While parameters are learned, noise counts as at least this share of the prior variance. Below
# it the evidence is mostly rounding error, which no optimiser or sampler can follow.
RESOLUTION = 1e-13


class Exact(Inference):
    """The closed-form posterior under Gaussian noise, at the parameters of greatest evidence.

    With `integrate_scale`, the amplitude is τσ and p(σ²) ∝ 1/σ². Then σ² integrates out, leaving
    p(y) ∝ |C|^(−1/2) (yᵀC⁻¹y)^(−n/2) with C = τ²R + I, and every distribution is Student-t with n
    degrees of freedom. It needs `Gaussian(noise_sd=Jeffreys())`, and the amplitude left out.
    """

    def __init__(self, *, integrate_scale: bool = False) -> None:
        self.integrate_scale = bool(integrate_scale)

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        if not isinstance(likelihood, Gaussian):
            raise ValueError(
                f"Exact() needs Gaussian noise, not {type(likelihood).__name__}. "
                f"Use {'Laplace(), EP() or ' * likelihood.log_concave}MCMC(){if_dense(solver)}."
            )
        if not self.integrate_scale:
            refuse_jeffreys(kernel, likelihood)
        elif not isinstance(likelihood.noise_sd, Jeffreys) or not kernel.freedom():
            raise ValueError(_NEEDS)
        else:
            refuse_jeffreys(kernel)

    def objective(self, problem: Problem) -> "GaussianObjective":
        return (ScaleFreeObjective if self.integrate_scale else GaussianObjective)(problem)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        objective, layout = self.objective(problem), problem.layout
        values = layout.values(maximise(objective))
        if len(problem.data) <= len(problem.trend.places):
            # The mean passes through every row, and a scale of 0 would claim certainty from that.
            idle = [
                place for place in objective.scale_places if layout.entries[place].is_unconstrained
            ]
            values[idle] = layout.start_values[idle]
        fit = self.restore(problem.planned_at(values), {"values": values})
        fit.belief  # noqa: B018 (a covariance that cannot be factored fails here, not later)
        return fit

    def restore(self, problem: Problem, state: dict[str, Array]) -> "ExactFit":
        return (ScaleFreeFit if self.integrate_scale else ExactFit)(problem, state["values"])

    def at_fixed_parameters(self) -> Inference:
        return Exact()


_NEEDS = (
    "Exact(integrate_scale=True) needs Gaussian(noise_sd=Jeffreys()), no error_sd, and an "
    "amplitude left out in every term of the kernel. Otherwise use Exact() or MCMC()."
)


def merge(problem: Problem, likelihood: Any, repeats: Repeats | None = None) -> Merged:
    noise = np.full(len(problem.data), likelihood.variance(**problem.data.known))
    return Merged(repeats or problem.repeats, problem.data.y, noise)


class GaussianObjective(Objective):
    """log p(y) = −½ (rᵀC⁻¹r + log det C + n log 2π), with r = y − mean."""

    def __init__(self, problem: Problem, for_sampling: bool = False) -> None:
        super().__init__(problem, for_sampling)
        self.noise_place = problem.likelihood.free.get("noise_sd")
        # Unless noise is both learned and partly known, merging repeats need only be done once.
        self.scales_noise = self.noise_place is not None and not problem.data.known
        self.merged = merge(problem, Gaussian(1.0) if self.scales_noise else problem.likelihood)
        self.merged.check()
        variance = problem.kernel.variance(problem.distinct)
        self.widest = problem.distinct[None, np.argmax(variance)]
        self.faint = 1e6 * RESOLUTION * float(variance.max())  # the floor may be near below this
        self.least_noise = float(self.merged.noise.min()) if not problem.data.known else 0.0

    @cached_property
    def scale_places(self) -> Array:
        """The values which, all times c, make C c² times itself. Empty if there are none."""
        slots = self.problem.kernel.scale_slots()
        if not slots or not (self.scales_noise or not self.merged.row_noise.any()):
            return NOTHING
        places = np.arange(len(self.layout.entries))
        return np.hstack(
            [places[slot] for slot in [*slots, *self.problem.likelihood.free.values()]]
        )

    def closed_forms(self, strict: bool) -> Array:
        def allowed(places: Array) -> bool:
            entries = [self.layout.entries[place] for place in places]
            if strict:
                return not self.for_sampling and all(entry.is_unconstrained for entry in entries)
            return all(entry.is_free for entry in entries)

        groups = (self.problem.trend.places, self.scale_places)
        return np.hstack([NOTHING, *filter(allowed, groups)])

    def factor_at(self, values: Array, for_gradient: bool = False) -> tuple[Factor, Merged, float]:
        """The factor, the merged rows, and the variance that their noise is in units of."""
        problem, merged, unit = self.problem, self.merged, 1.0
        if self.scales_noise:
            unit = float(values[self.noise_place] ** 2)
        elif self.noise_place is not None:
            merged = merge(problem, problem.likelihood.bind(values))
        factor = problem.plan.factor_for_gradient if for_gradient else problem.plan.factor
        kernel, noise = problem.kernel.bind(values), unit * merged.noise
        if self.layout.learned and unit * self.least_noise < self.faint:
            noise = np.maximum(noise, RESOLUTION * kernel.variance(self.widest)[0])
        return factor(kernel, noise), merged, unit

    def evidence(
        self, values: Array, gradient: Array | None = None, solved: Array = NOTHING
    ) -> float:
        trend = self.problem.trend
        factor, merged, unit = self.factor_at(values, gradient is not None)
        residual = merged.y - trend(values)
        if len(solved) and len(trend.places) and solved[0] == trend.places[0]:
            step = self._least_squares(factor, trend, residual)
            values[trend.places] += step
            residual = residual - trend.basis @ step
        weights = NOTHING if gradient is None else factor.solve(residual)
        quadratic = factor.quadratic(residual) if gradient is None else float(residual @ weights)
        quadratic += merged.quadratic / unit
        log_det = (
            factor.log_det
            + merged.log_det
            + (merged.count - len(residual)) * math.log(unit or math.nan)
        )
        rescale = len(solved) and len(self.scale_places) and solved[-1] == self.scale_places[-1]
        value, scale = self.log_density(quadratic, log_det, merged.count, bool(rescale))
        if gradient is not None:
            noise_gradient = factor.gradient(
                residual if scale == 1 else residual / scale, residual, gradient
            )
            if (floored := factor.noise > unit * merged.noise).any():
                pull_back = factor.kernel.differentiate(Pairs(self.widest, self.widest))[1]
                pull_back(np.array([RESOLUTION * noise_gradient[floored].sum()]), gradient)
                noise_gradient[floored] = 0.0
            gradient[trend.places] = weights @ trend.basis / scale
            if self.noise_place is not None:
                rows = merged.noise_gradient(noise_gradient * unit, weights * unit, scale * unit)
                gradient[self.noise_place] = 2 * values[self.noise_place] ** 2 / unit * rows.sum()
        if rescale:
            values[self.scale_places] *= np.sqrt(scale)
        return float(value)

    def log_density(
        self, quadratic: float, log_det: float, count: int, rescale: bool
    ) -> tuple[float, float]:
        """The evidence, and the factor on C at which it is taken."""
        scale = max(quadratic / count, 1e-40) if rescale else 1.0
        return -0.5 * (quadratic / scale + log_det + count * (LOG_2PI + math.log(scale))), scale

    def _least_squares(self, factor: Factor, trend: Trend, residual: Array) -> Array:
        """The change in the mean's coefficients that minimises rᵀC⁻¹r."""
        units = self.layout.units[trend.positions]
        basis = trend.basis * units
        solved = factor.solve(basis).T
        if len(units) == 1:
            return units * (solved @ residual) / (float(solved[0] @ basis[:, 0]) or np.inf)
        return units * np.linalg.lstsq(solved @ basis, solved @ residual, rcond=1e-12)[0]


class ScaleFreeObjective(GaussianObjective):
    """The evidence with the overall scale integrated out. It depends on amplitude / noise_sd."""

    def __init__(self, problem: Problem, for_sampling: bool = False) -> None:
        super().__init__(problem)
        scales = [self.layout.entries[place] for place in self.scale_places]
        if not scales or not all(entry.is_unconstrained for entry in scales):
            raise ValueError(_NEEDS)
        # Jeffreys's prior has been integrated over, so it is not a term to add.
        del self.log_prior.priors[self.names.index("noise_sd")]

    def log_density(
        self, quadratic: float, log_det: float, count: int, rescale: bool
    ) -> tuple[float, float]:
        scale = max(quadratic / count, 1e-40)
        return scale_free_evidence(count * scale, log_det, count), scale


def scale_free_evidence(quadratic: float, log_det: float, count: int) -> float:
    """log ∫ N(y | 0, σ²C) dσ² / σ²."""
    return math.lgamma(count / 2) - 0.5 * (log_det + count * math.log(math.pi * quadratic))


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

    @cached_property
    def residual(self) -> Array:
        return self.merged.y - self.mean.evaluate(self.problem.data.X[self.merged.repeats.first])

    @cached_property
    def terms(self) -> tuple[float, float, int]:
        """rᵀC⁻¹r, log det C, and the number of rows that count."""
        factor, merged = self.factor, self.merged
        quadratic = factor.quadratic(self.residual) + merged.quadratic
        return quadratic, factor.log_det + merged.log_det, merged.count

    @property
    def log_marginal_likelihood(self) -> float:
        quadratic, log_det, count = self.terms
        return -0.5 * (quadratic + log_det + count * LOG_2PI)

    def left_out(self) -> tuple[Array, Array]:
        weights = self.factor.solve(self.residual)
        mean, variance = self.merged.leave_one_out(weights, self.factor.inverse_diagonal())
        return mean, variance + self.factor.unmodelled_variance()[self.merged.repeats.group]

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


class ScaleFreeFit(ExactFit):
    @cached_property
    def belief(self) -> Belief:
        process = self.factor.condition(self.residual)
        return StudentProcess(self.merged.count, process, self.mean, self.likelihood)

    @property
    def log_marginal_likelihood(self) -> float:
        quadratic, log_det, count = self.terms
        return scale_free_evidence(max(quadratic, 1e-40), log_det, count)

    def loo(self) -> Callable[[slice], Marginals]:
        quadratic, _, count = self.terms
        if count < 2:
            raise ValueError("With the scale integrated out, loo() needs at least two rows.")
        mean, variance = self.left_out()
        rest = np.maximum(quadratic - (self.problem.data.y - mean) ** 2 / variance, 0)
        variance = variance * rest / (count - 1)
        return lambda rows: StudentMarginals(mean[rows], variance[rows], count - 1)

    def notes(self) -> list[str]:
        scale = f"the scale is integrated out: Student-t, {self.merged.count} degrees of freedom"
        return [*super().notes(), scale]


class StudentProcess(Conditional):
    """A Gaussian process whose overall variance is scaled by dof / χ²."""

    def __init__(self, dof: int, process: Process, mean: Mean, likelihood: Likelihood) -> None:
        super().__init__(process, mean, likelihood)
        self.dof = dof

    def integrate(self, marginals: Marginals) -> Marginals:
        return StudentMarginals(marginals.mean, marginals.variance, self.dof)

    def covariance(self, X: Array, part: Part) -> Array:
        if self.dof <= 2:
            raise ValueError(
                "With the scale integrated out, a covariance needs three rows or more."
            )
        return super().covariance(X, part) * (self.dof / (self.dof - 2))

    def sample(
        self, X: Array, part: Part, known: Known | None, count: int, rng: np.random.Generator
    ) -> Array:
        mean, draws = self.mean(X, part), super().sample(X, part, known, count, rng)
        return mean + (draws - mean) * np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
