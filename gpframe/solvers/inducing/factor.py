"""Titsias's (2009) collapsed bound, as a factor.

With Λ = diag(noise), C is Q + Λ, and `log_det` is log det C + Σ (K − Q)ᵢᵢ / Λᵢᵢ. All of it follows
from the m × m matrix B = I + V Λ⁻¹ Vᵀ, the precision of the whitened inducing values.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_solve, solve_triangular

from gpframe.kernels import Kernel
from gpframe.kernels.base import TILE
from gpframe.kernels.pairs import Grid, Pairs
from gpframe.linalg import EPSILON, Array, NotPositiveDefinite, chunks, mirror
from gpframe.parallel import threads_for
from gpframe.solvers.base import Factor, Plan
from gpframe.solvers.inducing.basis import Basis, cpu, squares
from gpframe.solvers.inducing.process import InducingProcess

LEAST_NOISE = 1e-13  # as a share of the prior variance: the bound divides by the noise
CANCELS = 1e7  # a difference this many times smaller than its terms is found another way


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
    """Each pass over the rows evaluates K(Z, X) again, so passes are few.

    B is gathered in the pass that projects the first residuals; the last two solutions are kept.
    """

    def __init__(self, plan: Plan, kernel: Kernel, noise: Array, Z: Array) -> None:
        self.plan, self.kernel, self.noise, self.basis = plan, kernel, noise, Basis(kernel, Z)
        self.prior = kernel.variance(plan.X)
        least = LEAST_NOISE * np.where(self.prior > 0, self.prior, self.prior.max())
        self.raised = noise < least
        self.precision = 1 / np.maximum(noise, least)
        self.jitter = LEAST_NOISE if self.raised.any() else 0.0
        self._gathered: tuple[Array, Array, Array] | None = None
        self._recent: list[Solution] = []

    def _project(self, residuals: Array) -> Array:
        """V Λ⁻¹ residuals."""
        first, rows = self._gathered is None, (self.plan.X, self.precision, residuals)
        projection, gram, explained = 0.0, 0.0, []
        for found in self.basis.stream(_gather, rows, first, products=1 + first):
            projection, gram = projection + found[0], gram + found[1]
            explained.append(found[2])
        if first:
            R = gram + np.eye(len(self.basis.Z))
            with threads_for(len(R)):
                if not (np.isfinite(R).all() and cpu.cholesky(R)):
                    raise NotPositiveDefinite(
                        f"The noise is too small for inducing points, with {self.kernel!r}. "
                        "Add noise, or use another solver."
                    )
            leftover = np.maximum(self.prior - np.concatenate(explained), 0.0)
            self._gathered = mirror(np.asarray(gram)), R, leftover
        return np.asarray(projection)

    def _gather(self) -> tuple[Array, Array, Array]:
        """B − I, its factor Rᵀ R = B, and the diagonal of K − Q."""
        if self._gathered is None:
            self._project(np.zeros(len(self.noise)))
        assert self._gathered is not None
        return self._gathered

    @property
    def R(self) -> Array:
        return self._gather()[1]

    def unmodelled_variance(self) -> Array:
        return self._gather()[2]

    @cached_property
    def log_det(self) -> float:  # type: ignore[override]
        log_det = 2 * np.log(self.R.diagonal()).sum() - np.log(self.precision).sum()
        return float(log_det + (self.unmodelled_variance() * self.precision).sum())

    def _solution(self, residual: Array) -> Solution:
        for known in self._recent:
            if known.residual.shape == residual.shape:
                place = np.abs(known.residual).argmax()
                ratio = residual.flat[place] / (known.residual.flat[place] or 1.0)
                if np.allclose(ratio * known.residual, residual, rtol=4 * EPSILON, atol=0):
                    return known if ratio == 1 else known.times(ratio)
        projection = self._project(residual)
        solution = Solution(residual.copy(), projection, cpu.solve(self.R, projection))
        self._recent = [solution, *self._recent[:1]]
        return solution

    def _weights(self, white: Array) -> Array:
        """The mean of f is K(X, Z) times these."""
        return solve_triangular(self.basis.U, white, check_finite=False)

    def _fitted(self, solution: Solution) -> Array:
        if solution.fitted is None:
            solution.fitted = self.basis.expand(self.plan.X, self._weights(solution.white))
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
                error = cpu.solve(self.R, self._project(misfit) - solution.white)
                misfit -= self.basis.expand(self.plan.X, self._weights(error))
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

    @cached_property
    def _doubt(self) -> Array:
        """The variance that f has at each row from the inducing values."""
        return self.basis.variances(self.plan.X, self.R)[1]

    def fitted_variance(self) -> Array:
        return self._doubt + self.unmodelled_variance()

    def inverse_diagonal(self) -> Array:
        return self.precision * np.maximum(1 - self.precision * self._doubt, EPSILON)

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        # With a = K(Z, Z)⁻¹ K(Z, X) C⁻¹ r for each side, and T = U⁻¹ (I − B⁻¹), the gradient is
        #   in K(Z, X):  T V Λ⁻¹ + ½ (a_left (C⁻¹ right)ᵀ + a_right (C⁻¹ left)ᵀ)
        #   in K(Z, Z):  −½ (a_left a_rightᵀ + U⁻¹ (B − 2I + B⁻¹) U⁻ᵀ)
        basis, X, precision = self.basis, self.plan.X, self.precision
        solved = np.column_stack([self.solve(side) for side in (right, left)])
        white = np.column_stack([self._solution(side).white for side in (right, left)])
        weights = self._weights(white)
        gram, R, _ = self._gather()
        with threads_for(len(R)):
            share = np.eye(len(R)) - cho_solve((R, False), np.eye(len(R)), check_finite=False)
            T = solve_triangular(basis.U, share, check_finite=False)
            G = solve_triangular(basis.U, gram - share, check_finite=False)
            G = solve_triangular(basis.U, G.T, check_finite=False)
        G = -0.5 * (G + np.outer(*weights.T))
        G[np.diag_indices_from(G)] *= 1 + basis.nugget
        self.kernel.differentiate(Grid(basis.Z, basis.Z))[1](G, out)

        rows, explained = (X, precision, solved), []
        for slopes, found in basis.stream(_pull_back, rows, weights, T, len(out), products=3):
            out += slopes
            explained.append(found)
        variance = self.prior - np.concatenate(explained)
        in_noise = 0.5 * (solved.prod(axis=1) - precision * (1 - precision * variance))
        in_prior = self.raised * LEAST_NOISE * in_noise - 0.5 * precision
        self.kernel.differentiate(Pairs(X, X))[1](in_prior, out)
        return np.where(self.raised, 0.0, in_noise)

    def condition(self, residual: Array) -> InducingProcess:
        weights = self._weights(self._solution(residual).white)
        return InducingProcess(self.basis, self.R, weights)


def _gather(
    basis: Basis, X: Array, precision: Array, residuals: Array, first: bool
) -> tuple[Array, Array | float, Array]:
    """V Λ⁻¹ residuals; and if this is the `first` pass, V Λ⁻¹ Vᵀ's upper triangle and diag Q."""
    size = len(basis.Z)
    projection, weighted = np.zeros((size, *residuals.shape[1:])), (residuals.T * precision).T
    gram, explained = np.zeros((first * size, size)), np.empty(first * len(X))
    for block in basis.blocks(len(X)):
        V = basis.features(X[block])
        projection += V @ weighted[block]
        if first:
            explained[block] = squares(V)
            V *= np.sqrt(precision[block])
            blas.dsyrk(1.0, V.T, beta=1.0, c=gram.T, trans=1, lower=1, overwrite_c=1)
    return projection, gram if first else 0.0, explained


def _pull_back(
    basis: Basis, X: Array, precision: Array, solved: Array, weights: Array, T: Array, entries: int
) -> tuple[Array, Array]:
    """The gradient through K(Z, X). Also, the variance that the data remove at each row."""
    slopes, explained = np.zeros(entries), np.empty(len(X))
    for block in basis.blocks(len(X)):
        K, pulls = np.empty((len(basis.Z), block.stop - block.start)), []
        for some in chunks(len(K), TILE // K.shape[1]):
            K[some], pull = basis.kernel.differentiate(Grid(basis.Z[some], X[block]))
            pulls.append((some, pull))
        G = T @ cpu.whiten(basis.U, K.copy())
        explained[block] = np.einsum("ij,ij->j", G, K)
        G *= precision[block]
        blas.dgemm(0.5, solved[block, ::-1], weights.T, beta=1.0, c=G.T, overwrite_c=1)
        for some, pull in pulls:
            pull(G[some], slopes)
    return slopes, explained
