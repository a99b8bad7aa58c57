"""The evidence under Gaussian noise, with its gradient and its closed forms."""

import math
from typing import Any

import numpy as np

from gpframe.data.repeats import Merged, Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import LOG_2PI, Array
from gpframe.inference.objective import NOTHING, Objective
from gpframe.inference.problem import Problem, Trend
from gpframe.kernels.pairs import Pairs
from gpframe.likelihoods import Gaussian
from gpframe.solvers.base import Factor

# While parameters are learned, noise counts as at least this share of the prior variance. Below
# it the evidence is mostly rounding error, which no optimiser or sampler can follow.
RESOLUTION = 1e-13
LEAST_SCALE = 1e-40  # stands for 0, where y equals its mean


def gaussian_evidence(quadratic: float, log_det: float, count: int) -> float:
    """log N(r | 0, C), given rᵀC⁻¹r and log det C."""
    return -0.5 * (quadratic + log_det + count * LOG_2PI)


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

    @lazy
    def scale_places(self) -> Array:
        """The values which, all times c, make C c² times itself. Empty if there are none."""
        slots = self.problem.kernel.scale_slots()
        if not slots or not (self.scales_noise or not self.merged.row_noise.any()):
            return NOTHING
        places = np.arange(len(self.layout.entries))
        return np.hstack(
            [places[slot] for slot in [*slots, *self.problem.likelihood.free.values()]]
        )

    @lazy
    def scale_power(self) -> float:
        """The power of c in a point estimate's prior."""
        if self.for_sampling:
            return 0.0
        return float(self.log_prior.powers[self.layout.positions(self.scale_places)].sum())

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
        # A plan may keep the kernel, and `evidence` goes on to rescale the values in place.
        kernel, noise = problem.kernel.bind(values.copy()), unit * merged.noise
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
        log_det = factor.log_det + merged.log_det
        log_det += (merged.count - len(residual)) * math.log(unit or math.nan)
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
        if not rescale:
            return gaussian_evidence(quadratic, log_det, count), 1.0
        scale = max(quadratic / (count - self.scale_power), LEAST_SCALE)
        return gaussian_evidence(quadratic / scale, log_det + count * math.log(scale), count), scale

    def _least_squares(self, factor: Factor, trend: Trend, residual: Array) -> Array:
        """The change in the mean's coefficients that minimises rᵀC⁻¹r."""
        units = self.layout.units[trend.positions]
        basis = trend.basis * units
        solved = factor.solve(basis).T
        if len(units) == 1:
            return units * (solved @ residual) / (float(solved[0] @ basis[:, 0]) or np.inf)
        return units * np.linalg.lstsq(solved @ basis, solved @ residual, rcond=1e-12)[0]
