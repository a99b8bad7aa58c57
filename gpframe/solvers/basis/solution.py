"""What the basis solver finds for a kernel, a noise and some targets, by Woodbury's identity."""

from collections.abc import Iterator

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, chunks
from gpframe.kernels.functional import Functional
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import LEAST_NOISE, Plan, Solution, require_joint_memory
from gpframe.solvers.basis.points import KrigedPoints, Shift
from gpframe.solvers.basis.system import System

BLOCK = 2**22  # points × nodes that are kriged at once


class BasisSolution(Solution):
    per_target = ("coefficients", "shared", "weights")

    def __init__(self, plan: Plan, system: System, targets: Array) -> None:
        super().__init__(plan, system.kernel, system.noise, targets)
        self.system, self.design = system, system.design

    def with_noise(self, noise: Array, targets: Array) -> "BasisSolution":
        return BasisSolution(self.plan, self.system.with_noise(noise), targets)

    @property
    def log_det(self) -> float:
        return self.system.log_det

    @property
    def jitter(self) -> float:
        return LEAST_NOISE if self.noise.min() + self.system.own < self.system.least / 2 else 0.0

    @lazy
    def coefficients(self) -> Array:
        """The mean of u, for each target."""
        pull = self.design.transposed_times(self.targets * self.system.weight)
        return self.system.factor.solve(pull)

    @lazy
    def shared(self) -> Array:
        """The mean of A u."""
        return self.design.times(self.coefficients)

    @lazy
    def weights(self) -> Array:  # type: ignore[override]
        return (self.targets - self.shared) * self.system.weight

    @property
    def gram(self) -> Array:
        # As two sums of squares, whose error is of second order in that of the coefficients.
        each = zip(self.system.priors, self.design.spans, strict=True)
        white = np.hstack([prior.whiten(self.coefficients[:, span]) for prior, span in each])
        return self.weights @ (self.targets - self.shared).T + white @ white.T

    def fitted_means(self) -> Array:
        return self.shared + self.system.own * self.weights if self.system.own else self.shared

    def fitted_variance(self) -> Array:
        if not self.system.own:
            return self.system.variance
        share = self.noise * self.system.weight
        return share * (share * self.system.variance + self.system.own)

    def inverse_diagonal(self) -> Array:
        weight = self.system.weight
        return weight * np.maximum(1 - weight * self.system.variance, EPSILON)

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        first, second, system = left @ self.coefficients, right @ self.coefficients, self.system
        each = zip(system.priors, self.design.spans, system.factor.covariances(), strict=True)
        for prior, span, band in each:
            if prior.kernel.free_slots():
                prior.gradient(band, first[:, span], second[:, span], out)
        squares = np.einsum("kn,kn->n", (right.T @ left) @ self.weights, self.weights)
        in_noise, row = (squares - self.inverse_diagonal()) / 2, self.plan.X[:1]
        if system.setup.own is not None:
            pull_back = system.summands[system.setup.own].differentiate(Pairs(row, row))[1]
            pull_back(in_noise.sum(keepdims=True), out)
        return in_noise

    def _in_blocks(self, X: Array, of: Functional) -> Iterator[KrigedPoints]:
        width = sum(64 if term.is_markov else term.width for term in self.system.setup.terms)
        shift, most = Shift(self.system, of), BLOCK // (width + self.design.border)
        return (KrigedPoints(self.system, X[rows], of, shift) for rows in chunks(len(X) or 1, most))

    def means(self, X: Array, of: Functional) -> Array:
        given = self.coefficients, self.targets
        return np.hstack([points.means(*given) for points in self._in_blocks(X, of)])

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        given = self.coefficients, self.targets
        found = [(points.means(*given), points.variance()) for points in self._in_blocks(X, of)]
        means, variance = map(np.hstack, zip(*found, strict=True))
        return means, variance

    def covariance(self, X: Array, of: Functional) -> Array:
        lead = self.design.lead
        require_joint_memory(len(X), 4, 2 * self.design.border + 2 * lead.size * (not lead.groups))
        return KrigedPoints(self.system, X, of, Shift(self.system, of)).covariance()

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        points = KrigedPoints(self.system, X, of, Shift(self.system, of))
        draws = np.empty((count, len(X)))
        for some in chunks(count, BLOCK // self.design.size):
            draws[some] = points.values(self.system.factor.draw(some.stop - some.start, rng))
        for rows, residuals in points.residual_draws(count, rng):
            draws[:, rows] += residuals
        return draws
