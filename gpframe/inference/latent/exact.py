"""f under Gaussian noise, where the observations themselves are the sites."""

import copy
import math
from typing import Any, Self

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import LOG_2PI, Array
from gpframe.inference.latent.base import NOTHING, TIGHT, Evaluation, Marginalised
from gpframe.inference.latent.merged import Merged
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers.conditioned import Conditioned, Sites

# While parameters are unknown, noise counts as at least this share of the prior variance. Below
# it the evidence is mostly rounding error, which no optimiser or sampler can follow.
RESOLUTION = 1e-13
STEP = 1e-5  # of the central difference in Box and Cox's power
LEAST_SCALE = 1e-40  # stands for 0, where y equals its mean
SCALE_FREE_NEEDS = (
    "Exact(integrate_scale=True) needs Gaussian(noise_sd=Jeffreys()), no error_sd or transform, "
    "and an amplitude left out in every term of the kernel. Otherwise use Exact() or MCMC()."
)


class ExactLatent(Marginalised):
    """log p(y) = −½ (rᵀC⁻¹r + log det C + n log 2π), with r = y − mean."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        likelihood: Any = problem.likelihood
        self.noise_slot = likelihood.free.get("noise_sd")
        self.level: Array | int = 0  # of each distinct input, where each level has its own noise
        variance = problem.kernel.variance(problem.distinct)
        self.widest = problem.distinct[None, np.argmax(variance)]  # one row for each level
        if likelihood.index is not None:
            self.level = problem.distinct[:, likelihood.index].astype(int)
            levels = np.arange(len(likelihood.by_level))[:, None]
            self.widest = problem.distinct[np.argmax((self.level == levels) * variance, axis=1)]
        # Unless noise is both learned and partly known, merging repeats need only be done once.
        self.scales_noise = self.noise_slot is not None and not problem.data.known
        if self.scales_noise and isinstance(self.noise_slot, slice):  # unless some are fixed
            self.scales_noise = all(entry.is_free for entry in problem.layout.at(self.noise_slot))
        self.power_slot = likelihood.free.get("power")
        self.merged = self._merge(
            likelihood.replace(noise_sd=1.0) if self.scales_noise else likelihood
        )
        self.log_jacobian = self._log_jacobian(likelihood)
        self.merged.check()
        self.resolution = RESOLUTION if problem.layout.learned else 0.0
        self.faint = 1e6 * RESOLUTION * float(variance.max())  # the floor may be near below this

    def _merge(self, likelihood: Any) -> Merged:
        data = self.problem.data
        noise = np.full(len(data), likelihood.variance(**data.known))
        return Merged(self.problem.repeats, likelihood.scale.forward(data.y), noise)

    def _log_jacobian(self, likelihood: Any) -> float:
        return float(np.sum(likelihood.scale.log_slope(self.problem.data.y)))

    def _observations(self, values: Array) -> tuple[Merged, float]:
        """The merged rows, and the variance that their noise is in units of."""
        if self.power_slot is None and self.scales_noise and isinstance(self.noise_slot, int):
            return self.merged, float(values[self.noise_slot] ** 2)
        if self.power_slot is None and self.noise_slot is None:
            return self.merged, 1.0
        return self._merge(self.problem.likelihood.bind(values)), 1.0

    def _sites(self, kernel: Kernel, merged: Merged, unit: float) -> Sites:
        noise = unit * merged.noise
        if self.resolution and noise.min() < self.faint:
            noise = np.maximum(noise, self.resolution * kernel.variance(self.widest)[self.level])
        return Sites(noise, merged.y)

    def stacked_noise(self, values: Array, variances: Array) -> Array:
        """Each row's noise variance for stacked values, floored as in `_sites` by `variances`."""
        units = 1.0 if self.noise_slot is None else values[:, self.noise_slot, None] ** 2
        noise = units * self.merged.noise
        is_faint = noise.min(axis=-1, keepdims=True) < self.faint
        return np.maximum(noise, is_faint * self.resolution * variances[:, None])

    def condition(self, values: Array, state: Array) -> Conditioned:
        problem, kernel = self.problem, self.problem.kernel.bind(values)
        sites = self._sites(kernel, *self._observations(values))
        return Conditioned.of(problem.plan, kernel, problem.trend, values, sites)

    def extend(self, gp: Conditioned) -> Evaluation:
        """At fixed parameters, given `gp`, which has the same ones and the first of these rows."""
        problem, old = self.problem, gp.solution.noise
        values, sites = problem.layout.start_values, Sites(self.merged.noise, self.merged.y)
        if not np.array_equal(sites.noise[: len(old)], old):  # a new row repeats an old one
            return self.evaluate(values)
        few = np.vstack([problem.distinct[:8], self.widest])
        if not np.array_equal(problem.kernel.variance(few), gp.solution.kernel.variance(few)):
            return self.evaluate(values)  # the kernel took a centre or a horizon from the rows
        gp = gp.with_more_rows(problem.plan, problem.trend, values, sites)
        return Evaluation(float(self.log_evidences(values, gp.quadratic, gp.log_det)), gp)

    def evaluate(
        self,
        values: Array,
        gradient: Array | None = None,
        solved: Array = NOTHING,
        start: Array | None = None,
        tolerance: float = TIGHT,
    ) -> Evaluation:
        problem, trend = self.problem, self.problem.trend
        if len(solved) and len(trend.places) and solved[0] == trend.places[0]:
            trend = self.profiled_trend
        rescale = bool(len(solved) and len(self.scales) and solved[-1] == self.scales[-1])
        given = values.copy()  # the GP keeps them, and closed forms change `values` in place
        kernel, (merged, unit) = problem.kernel.bind(given), self._observations(given)
        sites = self._sites(kernel, merged, unit)
        gp = Conditioned.of(problem.plan, kernel, trend, given, sites, gradient is not None)
        quadratic, log_det = self._within(given)
        quadratic, log_det = float(gp.quadratic + quadratic), float(gp.log_det + log_det)
        value, scale = self.log_density(quadratic, log_det, merged.count, rescale)
        if gradient is not None:
            self._differentiate(gp, merged, unit, scale, gradient)
        if trend.profiled:
            values[trend.solved] = gp.coefficients.estimates(trend)[0]
        if rescale:
            values[self.scales] *= math.sqrt(scale)
        return Evaluation(float(value), gp)

    def best_scales(self, values: Array, quadratics: Array) -> Array:
        """For stacked values and each one's rᵀC⁻¹r, the factor on the scales that fits best."""
        spare = max(self.merged.count - len(self.problem.trend.solved), 1)
        return np.sqrt(np.maximum((quadratics + self._within(values)[0]) / spare, LEAST_SCALE))

    def log_evidences(self, values: Array, quadratics: Any, log_dets: Any) -> Array:
        """For stacked values, from the terms of the merged rows."""
        quadratic, log_det = self._within(values)
        return -0.5 * (quadratics + quadratic + log_dets + log_det + self.merged.count * LOG_2PI)

    def _within(self, values: Array) -> tuple[Any, Any]:
        """What repeated rows' scatter and a transform's Jacobian add to rᵀC⁻¹r and log det C."""
        if not self.problem.repeats.any and self.power_slot is None:
            return 0.0, -2 * self.log_jacobian
        if values.ndim > 1:
            return tuple(np.transpose([self._within(one) for one in values]))
        merged, unit = self._observations(values)
        if not unit > 0:
            return math.nan, math.nan
        extra = merged.count - len(merged.y)
        jacobian = self.log_jacobian
        if self.power_slot is not None:
            jacobian = self._log_jacobian(self.problem.likelihood.bind(values))
        return merged.quadratic / unit, merged.log_det + extra * math.log(unit) - 2 * jacobian

    def _differentiate(
        self, gp: Conditioned, merged: Merged, unit: float, scale: float, gradient: Array
    ) -> None:
        """For the evidence with C multiplied by `scale`."""
        trend, noise = gp.trend, gp.solution.noise
        is_needed = len(trend.places) or merged.repeats.any or self.power_slot is not None
        weights = gp.weights[0] if is_needed else NOTHING
        in_noise = gp.gradient(gradient, None if scale == 1 else np.array([1 / scale]))
        if (floored := noise > unit * merged.noise).any():
            pull_back = gp.solution.kernel.differentiate(Pairs(self.widest, self.widest))[1]
            pull_back(self.resolution * self._by_level(in_noise * floored), gradient)
            in_noise[floored] = 0.0
        if len(trend.places):
            gradient[trend.places] = trend.basis @ weights / scale
        if (slot := self.noise_slot) is not None:
            rows = merged.noise_gradient(in_noise * unit, weights * unit, scale * unit)
            totals = self._by_level(merged.repeats.total(rows))
            gradient[slot] = 2 * gp.values[slot] ** 2 / unit * totals.squeeze()
        if self.power_slot is not None:
            bound: Any = self.problem.likelihood.bind(gp.values)
            above, below = (bound.replace(power=bound.power + step) for step in (STEP, -STEP))
            y = self.problem.data.y
            moved = merged.row_weights(weights) @ (above.scale.forward(y) - below.scale.forward(y))
            stretched = self._log_jacobian(above) - self._log_jacobian(below)
            gradient[self.power_slot] = (stretched - moved / scale) / (2 * STEP)

    def _by_level(self, values: Array) -> Array:
        if isinstance(self.level, int):
            return values.sum(keepdims=True)
        return np.bincount(self.level, values, len(self.widest))

    def log_density(
        self, quadratic: float, log_det: float, count: int, rescale: bool
    ) -> tuple[float, float]:
        """The log evidence, and the factor on C at which it is taken."""
        scale = max(quadratic / count, LEAST_SCALE) if rescale else 1.0
        return -0.5 * (quadratic / scale + log_det + count * (math.log(scale) + LOG_2PI)), scale

    @lazy
    def profiled_trend(self) -> MeanAtRows:
        return self.problem.trend.profiling(self.problem.layout)

    @lazy
    def scales(self) -> Array:
        """The places of the values which, all times c, make C c² times itself, if there are any."""
        slots = self.problem.kernel.scale_slots()
        if not slots or not (self.scales_noise or not self.merged.row_noise.any()):
            return NOTHING
        places = np.arange(len(self.problem.layout.entries))
        noise = [] if self.noise_slot is None else [self.noise_slot]
        return np.hstack([places[slot] for slot in [*slots, *noise]])

    def closed_forms(self, strict: bool) -> Array:
        def allowed(places: Array) -> bool:
            entries = [self.problem.layout.entries[place] for place in places]
            return all(entry.is_unconstrained if strict else entry.is_free for entry in entries)

        trend = self.problem.trend
        groups = (NOTHING if len(trend.solved) else trend.places, self.scales)
        return np.hstack([NOTHING, *filter(allowed, groups)])

    def in_effect(self, values: Array) -> Array:
        values = super().in_effect(values)
        if not self.scales_noise:
            return values
        raised = values.reshape(-1, values.shape[-1]).copy()
        noise = raised[:, self.noise_slot].reshape(len(raised), -1)  # a view
        for row in np.flatnonzero(noise.min(axis=1) ** 2 * self.merged.noise.min() < self.faint):
            floor = RESOLUTION * self.problem.kernel.bind(raised[row]).variance(self.widest)
            noise[row] = np.maximum(noise[row], np.sqrt(floor))
        return raised.reshape(values.shape)

    def at_best_value(self) -> Self:
        other = copy.copy(self)
        other.resolution = 0.0
        return other

    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        mean, variance, noise = self._y_left_out(gp)
        return mean, np.maximum(variance - noise, 0.0)

    def _y_left_out(self, gp: Conditioned) -> tuple[Array, Array, Array]:
        """The mean and variance of each y given the others, and its noise."""
        merged = self._merge(self.problem.likelihood.bind(gp.values))
        mean, variance = merged.leave_one_out(gp.weights[0], gp.inverse_diagonal())
        unmodelled = gp.solution.unmodelled_variance()[merged.repeats.group]
        return mean, variance + unmodelled, merged.row_noise

    def notes(self, gp: Conditioned, state: Array) -> list[str]:
        merged, unit = self._observations(gp.values)
        if np.any(gp.solution.noise > 2 * unit * merged.noise):
            return [f"jitter: the noise variance counts as {self.resolution:g} of the prior's"]
        return super().notes(gp, state)


class ScaleFreeLatent(ExactLatent):
    """With p(σ²) ∝ 1/σ² integrated out, the evidence depends on amplitude / noise_sd alone."""

    dof: int

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        scales = [problem.layout.entries[place] for place in self.scales]
        if not scales or not all(entry.is_unconstrained for entry in scales):
            raise ValueError(SCALE_FREE_NEEDS)
        self.dof = self.merged.count

    def log_density(
        self, quadratic: float, log_det: float, count: int, rescale: bool
    ) -> tuple[float, float]:
        """log ∫ N(y | 0, σ²C) dσ² / σ²."""
        scale = max(quadratic / count, LEAST_SCALE)
        value = math.lgamma(count / 2) - 0.5 * (log_det + count * math.log(math.pi * count * scale))
        return value, scale

    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        """The other rows set the scale of the noise too, so f takes up the change in it."""
        if self.dof < 2:
            raise ValueError("With the scale integrated out, loo() needs at least two rows.")
        mean, variance, noise = self._y_left_out(gp)
        whole = gp.quadratic + self._within(gp.values)[0]
        rest = np.maximum(whole - (self.problem.data.y - mean) ** 2 / variance, 0)
        return mean, variance * rest / (self.dof - 1) - noise

    def notes(self, gp: Conditioned, state: Array) -> list[str]:
        scale = f"the scale is integrated out: Student-t, {self.dof} degrees of freedom"
        return [*super().notes(gp, state), scale]
