"""Titsias's (2009) collapsed bound, as a factor.

With Λ = diag(noise), C is Q + Λ, and `log_det` is log det C + Σ (K − Q)ᵢᵢ / Λᵢᵢ. All of it follows
from the m × m matrix B = I + V Λ⁻¹ Vᵀ, the precision of the whitened inducing values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, NotPositiveDefinite, mirror
from gpframe.foundation.parallel import one_thread
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Grid, Pairs
from gpframe.solvers.base import Factor, Plan
from gpframe.solvers.inducing.basis import Chunk, Features, cpu
from gpframe.solvers.inducing.process import InducingProcess

LEAST_NOISE = 1e-13  # as a share of the prior variance: the bound divides by the noise
CANCELS = 1e7  # a difference this many times smaller than its terms is found another way


class Gathered(NamedTuple):
    gram: Array  # B − I
    R: Array  # Rᵀ R = B
    leftover: Array  # the diagonal of K − Q


@dataclass
class Solution:
    """For some residuals: V Λ⁻¹ r, the mean of the whitened inducing values and of f; C⁻¹ r."""

    residual: Array
    projection: Array
    white: Array
    fitted: Array | None = None
    solved: Array | None = None

    def times(self, ratio: float) -> "Solution":
        return Solution(**{name: ratio * a for name, a in vars(self).items() if a is not None})


class InducingFactor(Factor):
    """On many rows each pass evaluates K(Z, X) again, so passes are few.

    B is gathered in the pass that projects the first residuals; the last two solutions are kept.
    """

    def __init__(self, plan: Plan, kernel: Kernel, noise: Array, features: Features) -> None:
        self.plan, self.kernel, self.noise, self.features = plan, kernel, noise, features
        self.prior = kernel.variance(plan.X)
        least = LEAST_NOISE * np.where(self.prior > 0, self.prior, self.prior.max())
        self.raised = noise < least
        self.precision = 1 / np.maximum(noise, least)
        self.jitter = LEAST_NOISE if self.raised.any() else 0.0
        self._recent: list[Solution] = []

    @lazy
    def gathered(self) -> Gathered:
        return self._gather(np.zeros(len(self.noise)))[1]

    def _gather(self, weighted: Array) -> tuple[Array, Gathered]:
        size = len(self.features.basis.Z)
        projection, gram = np.zeros((size, *weighted.shape[1:])), np.zeros((size, size))
        explained = []
        for found in self.features.each(Chunk.gather, (weighted, self.precision)):
            projection += found[0]
            gram += found[1]
            explained.append(found[2])
        R = gram + np.eye(size)
        if not (np.isfinite(R).all() and cpu.cholesky(R)):
            raise NotPositiveDefinite(
                f"The noise is too small for inducing points, with {self.kernel!r}. "
                "Add noise, or use another solver."
            )
        leftover = np.maximum(self.prior - np.concatenate(explained), 0.0)
        return projection, Gathered(gram, R, leftover)

    def _project(self, residual: Array) -> Array:
        """V Λ⁻¹ residual."""
        weighted = (residual.T * self.precision).T
        if "gathered" in vars(self):
            return np.sum(list(self.features.each(Chunk.project, (weighted,))), axis=0)
        projection, self.gathered = self._gather(weighted)
        return projection

    @lazy
    def log_det(self) -> float:  # type: ignore[override]
        log_det = 2 * np.log(self.gathered.R.diagonal()).sum() - np.log(self.precision).sum()
        return float(log_det + (self.gathered.leftover * self.precision).sum())

    def _solution(self, residual: Array) -> Solution:
        for known in self._recent:
            if known.residual.shape == residual.shape:
                place = np.abs(known.residual).argmax()
                ratio = residual.flat[place] / (known.residual.flat[place] or 1.0)
                if np.allclose(ratio * known.residual, residual, rtol=4 * EPSILON, atol=0):
                    return known if ratio == 1 else known.times(ratio)
        projection = self._project(residual)
        solution = Solution(residual.copy(), projection, cpu.solve(self.gathered.R, projection))
        self._recent = [solution, *self._recent[:1]]
        return solution

    def _fitted(self, solution: Solution) -> Array:
        if solution.fitted is None:
            solution.fitted = self.features.expand(solution.white)
        return solution.fitted

    def _quadratic(self, solution: Solution) -> tuple[Array, bool]:
        """rᵀΛ⁻¹r less what the inducing values explain, and whether those two nearly cancel."""
        whole = (solution.residual.T**2 * self.precision).sum(axis=-1)
        quadratic = whole - (solution.projection * solution.white).sum(axis=0)
        return quadratic, bool(np.any(whole > CANCELS * quadratic))

    def solve(self, B: Array) -> Array:
        solution = self._solution(B)
        if solution.solved is None:
            misfit = B - self._fitted(solution)
            if self._quadratic(solution)[1]:
                # Tiny noise magnifies the misfit's rounding error. Refine, so that V C⁻¹ B = white.
                error = cpu.solve(self.gathered.R, self._project(misfit) - solution.white)
                misfit -= self.features.expand(error)
            solution.solved = (misfit.T * self.precision).T
        return solution.solved.copy()

    def quadratic(self, residual: Array) -> float:
        solution = self._solution(residual)
        quadratic, cancels = self._quadratic(solution)
        if cancels:
            misfit = residual - self._fitted(solution)
            quadratic = (misfit**2 * self.precision).sum() + solution.white @ solution.white
        return float(quadratic)

    def fitted_mean(self, residual: Array, weights: Array) -> Array:
        return self._fitted(self._solution(residual)).copy()

    @lazy
    def _doubt(self) -> Array:
        """The variance that f has at each row from the inducing values."""
        return self.features.moments(np.zeros(len(self.gathered.R)), self.gathered.R)[2]

    def fitted_variance(self) -> Array:
        return self._doubt + self.gathered.leftover

    def unmodelled_variance(self, residual: Array | None = None) -> Array:
        return np.maximum(self.gathered.leftover, 0 if residual is None else self._missed(residual))

    def _missed(self, residual: Array) -> float:
        """The variance by which the mean misses the rows, beyond their noise.

        K − Q is no guide to it when the noise is small, since the bound then rewards parameters
        that shrink K − Q. It counts only where an exact fit would follow the rows more closely:
        where the variance left out, in units of the noise, is over 1 for each inducing point.
        """
        if (self.gathered.leftover * self.precision).sum() < len(self.gathered.R):
            return 0.0
        excess = np.square(self.solve(residual)).sum() - self.precision.sum()
        return max(float(excess / np.square(self.precision).sum()), 0.0)

    def inverse_diagonal(self) -> Array:
        return self.precision * np.maximum(1 - self.precision * self._doubt, EPSILON)

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        # With a = K(Z, Z)⁻¹ K(Z, X) C⁻¹ r for each side, and T = U⁻¹ (I − B⁻¹), the gradient is
        #   in K(Z, X):  T V Λ⁻¹ + ½ (a_left (C⁻¹ right)ᵀ + a_right (C⁻¹ left)ᵀ)
        #   in K(Z, Z):  −½ (a_left a_rightᵀ + U⁻¹ (B − 2I + B⁻¹) U⁻ᵀ)
        basis, X, precision = self.features.basis, self.plan.X, self.precision
        solved = np.column_stack([self.solve(side) for side in (right, left)])
        white = np.column_stack([self._solution(side).white for side in (left, right)])
        with one_thread:
            inverse = self.gathered.R.copy()
            cpu.invert(inverse)
            learned = np.eye(len(inverse)) - mirror(inverse)
            weights, T = basis.unwhiten(white), basis.unwhiten(learned)
            G = basis.unwhiten(basis.unwhiten(mirror(self.gathered.gram) - learned).T)
            G = -0.5 * (G + np.outer(*weights.T))
            G[np.diag_indices_from(G)] *= 1 + basis.nugget
            self.kernel.differentiate(Grid(basis.Z, basis.Z))[1](G, out)

        rows, explained = (precision, solved), []
        for slopes, found in self.features.each(Chunk.pull_back, rows, weights / 2, T, len(out)):
            out += slopes
            explained.append(found)
        variance = self.prior - np.concatenate(explained)
        in_noise = 0.5 * (solved.prod(axis=1) - precision * (1 - precision * variance))
        in_prior = self.raised * LEAST_NOISE * in_noise - 0.5 * precision
        self.kernel.differentiate(Pairs(X, X))[1](in_prior, out)
        return np.where(self.raised, 0.0, in_noise)

    def condition(self, residual: Array) -> InducingProcess:
        white, basis = self._solution(residual).white, self.features.basis
        return InducingProcess(basis, self.gathered.R, white, self._missed(residual))
