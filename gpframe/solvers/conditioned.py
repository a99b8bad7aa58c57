"""A GP conditioned on Gaussian sites: the one result that every solver gives."""

from typing import Any, NamedTuple, Self

import numpy as np

from gpframe.distributions.sums import Asked, Sums
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, NotPositiveDefinite
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers.base import Plan, Solution
from gpframe.solvers.summed import Summed

LEAST_PRECISION = 1e-60  # stands for 0: Cholesky's accuracy does not depend on a row's scale


class Sites(NamedTuple):
    """For each row, the factor exp(−(f − location)² / (2 noise)). Noise may be 0.

    Several rows of locations, such as draws of f, share one factorisation.
    """

    noise: Array
    location: Array

    @classmethod
    def natural(cls, precision: Array, shift: Array) -> Self:
        """The factors exp(shift · f − precision · f² / 2). Precision may be 0."""
        noise = 1 / np.maximum(precision, LEAST_PRECISION)
        return cls(noise, shift * noise)


class Coefficients(NamedTuple):
    """The posterior of the trend's b, and what integrating it out does to the evidence."""

    mean: Array  # (locations, p)
    root: Array  # (p, p), with rootᵀ root the covariance; no rows if b is profiled
    quadratic: Any
    log_det: Any

    @classmethod
    def given(cls, gram: Array, trend: MeanAtRows) -> Self:
        """From the targets' Gram matrix. Unless b is profiled, that may be a stack of them."""
        prior, count = trend.prior_mean, gram.shape[-1] - len(trend.solved)
        precision, alone = gram[..., count:, count:], gram[..., 0, 0]
        if not len(prior):
            return cls(gram[..., :count, count:], precision, alone, 0.0)
        pull = gram[..., :count, count:] + prior
        if len(prior) == 1 and not trend.profiled:  # the usual case, at a third of the cost
            root = (1 + precision) ** -0.5
            white, log_det = pull * root, np.log1p(precision[..., 0, 0])
        elif not np.isfinite(precision).all():
            raise NotPositiveDefinite("The mean's coefficients have no finite precision.")
        elif trend.profiled:
            mean = np.linalg.lstsq(precision, pull.T, rcond=1e-12)[0].T
            return cls(mean, precision[:0], alone - mean[0] @ pull[0], 0.0)
        else:
            # With collinear columns, the data may outweigh the prior by more than rounding holds.
            margin = 1e3 * EPSILON * np.abs(precision)
            factor = np.linalg.cholesky(precision + (1 + margin) * np.eye(len(prior)))
            root = np.linalg.inv(factor)
            white, log_det = pull @ root.mT, 2 * np.log(factor.diagonal(0, -2, -1)).sum(axis=-1)
        first = white[..., 0, :]
        return cls(white @ root, root, alone + prior.dot(prior) - np.vecdot(first, first), log_det)

    def estimates(self, trend: MeanAtRows) -> tuple[Array, Array]:
        """The mean and the sd of the coefficients, in their own units."""
        sd = np.sqrt(np.square(self.root).sum(axis=-2))
        return trend.centre + trend.scale * self.mean[..., 0, :], trend.scale * sd

    def moments(self, regressors: Array, means: Array, variance: Array) -> tuple[Array, Array]:
        """What f adds to the trend at b = 0, from the solver's moments for the targets."""
        count = self.mean.shape[-2]
        gap = regressors - means[..., count:, :]
        added = np.square(self.root @ gap).sum(axis=-2)
        return means[..., :count, :] + self.mean @ gap, variance + added


class Conditioned:
    """f ~ GP(trend, kernel), given sites. The trend's coefficients b are integrated out.

    With H the regressors, the covariance of the sites' locations is C + Hᵀ H. Everything follows
    from solving with C alone, for the residual and for each regressor (Rasmussen and Williams,
    2.7). Means have a row for each row of locations.
    """

    def __init__(self, solution: Solution, trend: MeanAtRows, values: Array) -> None:
        self.solution, self.trend, self.values = solution, trend, values
        self.count = len(solution.targets) - len(trend.regressors)

    @classmethod
    def of(
        cls,
        plan: Plan,
        kernel: Kernel,
        trend: MeanAtRows,
        values: Array,
        sites: Sites,
        for_gradient: bool = False,
    ) -> Self:
        targets = _targets(trend, values, sites.location)
        return cls(plan.solve(kernel, sites.noise, targets, for_gradient), trend, values)

    def with_sites(self, sites: Sites) -> "Conditioned":
        targets = _targets(self.trend, self.values, sites.location)
        return Conditioned(self.solution.with_noise(sites.noise, targets), self.trend, self.values)

    def with_locations(self, location: Array) -> "Conditioned":
        targets = _targets(self.trend, self.values, location)
        return Conditioned(self.solution.with_targets(targets), self.trend, self.values)

    def with_more_rows(
        self, plan: Plan, trend: MeanAtRows, values: Array, sites: Sites
    ) -> "Conditioned":
        """For the same kernel, and rows that begin with these, with the noise that they had."""
        targets = _targets(trend, values, sites.location)
        return Conditioned(self.solution.with_more_rows(plan, sites.noise, targets), trend, values)

    # The evidence, for the first row of locations.

    @lazy
    def coefficients(self) -> Coefficients:
        return Coefficients.given(self.solution.gram, self.trend)

    @property
    def quadratic(self) -> float:
        """rᵀ (C + Hᵀ H)⁻¹ r, where r is the locations less the prior mean."""
        return self.coefficients.quadratic

    @property
    def log_det(self) -> float:
        """log det (C + Hᵀ H)."""
        return self.coefficients.log_det + self.solution.log_det

    def gradient(self, out: Array, left: Array | None = None) -> Array:
        """Add the kernel's gradient of −½ (quadratic + log_det) to `out`. Returns each noise's.

        `left`, if given, combines the rows of locations to replace one r in the quadratic.
        """
        if self.trend.curves is not None:
            own = self.weights[0]
            pull = own if left is None else (left @ self.weights + left.sum() * own) / 2
            self.trend.curves.pull_back(self.values, pull, out)
        first = right = self._combinations
        if self.count > 1:
            first = right = np.delete(right, np.s_[1 : self.count], axis=0)
        if left is not None:
            first = right.copy()
            first[0] = left @ self._combinations[: self.count]
        return self.solution.gradient(first, right, out)

    @lazy
    def _combinations(self) -> Array:
        """Of the targets: each residual at the mean of b, then the regressors times b's root."""
        mean, root, *_ = self.coefficients
        combinations = np.eye(self.count + len(root), len(self.solution.targets))
        combinations[:, self.count :] = np.vstack([-mean, root])
        return combinations

    def _combined(self, by_target: Array) -> Array:
        return np.dot(self._combinations, by_target) if len(self.trend.solved) else by_target

    # At the rows themselves.

    @property
    def prior_mean(self) -> Array:
        return self.trend(self.values) + np.dot(self.trend.prior_mean, self.trend.regressors)

    @lazy
    def _weights(self) -> Array:
        return self._combined(self.solution.weights)

    @lazy
    def _fitted(self) -> Array:
        return self._combined(self.solution.fitted_means())

    @property
    def weights(self) -> Array:
        """(C + Hᵀ H)⁻¹ r."""
        return self._weights[: self.count]

    @property
    def fitted_offset(self) -> Array:
        """The posterior mean of f, less the prior's."""
        if not len(self.trend.solved):
            return self._fitted
        moved = self.coefficients.mean - self.trend.prior_mean
        return self._fitted[: self.count] + np.dot(moved, self.trend.regressors)

    def fitted_variance(self) -> Array:
        variance = self.solution.fitted_variance()
        if not len(self.trend.solved):
            return variance
        return variance + np.square(self._spread(self.trend, self._fitted)).sum(axis=0)

    def inverse_diagonal(self) -> Array:
        """The diagonal of (C + Hᵀ H)⁻¹."""
        alone = self.solution.inverse_diagonal()
        explained = np.square(self._weights[self.count :]).sum(axis=0)
        return np.maximum(alone - explained, EPSILON * alone)

    # At new points, where `trend` is the functional of the mean.

    @lazy
    def predictor(self) -> Solution:
        if not len(self.trend.solved):
            return self.solution
        return self.solution.combined(self._combinations)

    def _for(self, X: Asked) -> Any:
        return Summed(self.predictor) if isinstance(X, Sums) else self.predictor

    def mean(self, X: Asked, of: Functional, trend: MeanAtRows) -> Array:
        return self._mean(trend, self._for(X).means(X, of))

    def moments(self, X: Asked, of: Functional, trend: MeanAtRows) -> tuple[Array, Array]:
        means, variance = self._for(X).moments(X, of)
        if len(trend.solved):
            variance = variance + np.square(self._spread(trend, means)).sum(axis=0)
        return self._mean(trend, means), variance

    def joint(self, X: Asked, of: Functional, trend: MeanAtRows) -> tuple[Array, Array]:
        """The means and the covariance."""
        covariance, means = self._for(X).covariance(X, of), self._for(X).means(X, of)
        if len(trend.solved):
            spread = self._spread(trend, means)
            covariance += spread.T @ spread
        return self._mean(trend, means), covariance

    def sample(
        self, X: Asked, of: Functional, trend: MeanAtRows, rows: Array, rng: np.random.Generator
    ) -> Array:
        """One joint draw for each of these `rows` of locations."""
        draws, means = self._for(X).deviations(X, of, len(rows), rng), self._for(X).means(X, of)
        if len(trend.solved):
            spread = self._spread(trend, means)
            draws += np.dot(rng.standard_normal((len(rows), len(spread))), spread)
        mean = self._mean(trend, means)
        draws += mean if self.count == 1 else mean[rows]
        return draws

    def _mean(self, trend: MeanAtRows, means: Array) -> Array:
        mean = trend(self.values) + means[: self.count]
        return (
            mean + np.dot(self.coefficients.mean, trend.regressors) if len(trend.solved) else mean
        )

    def _spread(self, trend: MeanAtRows, means: Array) -> Array:
        """A square root of the covariance that the uncertainty in b adds."""
        return np.dot(self.coefficients.root, trend.regressors) - means[self.count :]


def _targets(trend: MeanAtRows, values: Array, location: Array) -> Array:
    residuals = (location - trend(values)).reshape(-1, location.shape[-1])
    return np.concatenate([residuals, trend.regressors]) if len(trend.solved) else residuals
