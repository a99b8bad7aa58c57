"""Titsias's (2009) collapsed bound, and its predictions.

With Λ = diag(noise), C is Q + Λ, and `log_det` is log det C + Σ (K − Q)ᵢᵢ / Λᵢᵢ. All of it follows
from the m × m matrix B = I + V Λ⁻¹ Vᵀ, the precision of the whitened inducing values.
"""

from typing import NamedTuple

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, NotPositiveDefinite, mirror
from gpframe.kernels.functional import Functional
from gpframe.kernels.pairs import Grid, Pairs
from gpframe.solvers.base import LEAST_NOISE, Plan, Solution, require_joint_memory
from gpframe.solvers.inducing.basis import Chunk, RowFeatures, cpu
from gpframe.solvers.inducing.draws import JOINT_POINTS, anchored_deviations

CANCELS = 1e7  # a difference this many times smaller than its terms is found another way


class Gathered(NamedTuple):
    gram: Array  # B − I
    R: Array  # Rᵀ R = B
    leftover: Array  # the diagonal of K − Q


class InducingSolution(Solution):
    """On many rows each pass evaluates K(Z, X) again, so B and the projections share one pass."""

    per_target = ("projection", "white", "fitted", "weights")

    def __init__(self, plan: Plan, features: RowFeatures, noise: Array, targets: Array) -> None:
        super().__init__(plan, features.basis.kernel, noise, targets)
        self.features, self.basis = features, features.basis
        self.prior = self.kernel.variance(plan.X)
        least = LEAST_NOISE * np.where(self.prior > 0, self.prior, self.prior.max())
        self.raised = noise < least
        self.precision = 1 / np.maximum(noise, least)

    @lazy
    def gathered(self) -> Gathered:
        size, weighted = len(self.basis.Z), (self.targets * self.precision).T
        projection, gram = np.zeros((size, len(self.targets))), np.zeros((size, size))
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
        self.projection = projection
        return Gathered(gram, R, np.maximum(self.prior - np.concatenate(explained), 0.0))

    @lazy
    def projection(self) -> Array:
        """V Λ⁻¹ Tᵀ."""
        return self._project(self.targets)

    def _project(self, targets: Array) -> Array:
        weighted = (targets * self.precision).T
        return np.sum(list(self.features.each(Chunk.project, (weighted,))), axis=0)

    @lazy
    def white(self) -> Array:
        """(m, k): the means of the whitened inducing values."""
        return cpu.solve(self.gathered.R, self.projection)

    @lazy
    def fitted(self) -> Array:
        return self.features.expand(self.white).T

    @lazy
    def from_inducing_values(self) -> Array:
        """The variance that f has at each row from the inducing values."""
        return self.features.moments(self.white[:, :0], self.gathered.R)[-1]

    @property
    def jitter(self) -> float:
        return LEAST_NOISE if self.raised.any() else 0.0

    @property
    def log_det(self) -> float:
        log_det = 2 * np.log(self.gathered.R.diagonal()).sum() - np.log(self.precision).sum()
        return float(log_det + (self.gathered.leftover * self.precision).sum())

    def _cancels(self) -> bool:
        """Whether the inducing values explain nearly all of rᵀΛ⁻¹r, for the first target."""
        whole = self.targets[0] ** 2 @ self.precision
        return bool(whole > CANCELS * (whole - self.white[:, 0] @ self.projection[:, 0]))

    @lazy
    def weights(self) -> Array:
        misfit = self.targets - self.fitted
        if self._cancels():
            # Tiny noise magnifies the misfit's rounding error. Refine, so that V C⁻¹ Tᵀ = white.
            error = cpu.solve(self.gathered.R, self._project(misfit) - self.white)
            misfit -= self.features.expand(error).T
        return misfit * self.precision

    @property
    def gram(self) -> Array:
        if self._cancels():
            misfit = self.targets - self.fitted
            return (misfit * self.precision) @ misfit.T + self.white.T @ self.white
        return (self.targets * self.precision) @ self.targets.T - self.white.T @ self.projection

    def fitted_means(self) -> Array:
        return self.fitted

    def fitted_variance(self) -> Array:
        return self.from_inducing_values + self.gathered.leftover

    def unmodelled_variance(self) -> Array:
        return self.gathered.leftover

    def inverse_diagonal(self) -> Array:
        return self.precision * np.maximum(1 - self.precision * self.from_inducing_values, EPSILON)

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        # With a = K(Z, Z)⁻¹ K(Z, X) C⁻¹ r for each side, and T = U⁻¹ (I − B⁻¹), the gradient is
        #   in K(Z, X):  T V Λ⁻¹ + ½ (a_left (C⁻¹ right)ᵀ + a_right (C⁻¹ left)ᵀ)
        #   in K(Z, Z):  −½ (a_left a_rightᵀ + U⁻¹ (B − 2I + B⁻¹) U⁻ᵀ)
        basis, X, precision = self.basis, self.plan.X, self.precision
        mixing = (left.T @ right + right.T @ left) / 2
        solved, a = self.weights, basis.unwhiten(self.white)
        inverse = self.gathered.R.copy()
        cpu.invert(inverse)
        learned = np.eye(len(inverse)) - mirror(inverse)
        G = basis.unwhiten(basis.unwhiten(mirror(self.gathered.gram) - learned).T)
        G = -0.5 * (G + a @ mixing @ a.T)
        G[np.diag_indices_from(G)] *= 1 + basis.nugget
        self.kernel.differentiate(Grid(basis.Z, basis.Z))[1](G, out)

        shared, explained = (a @ mixing, basis.unwhiten(learned), len(out)), []
        for slopes, found in self.features.each(Chunk.pull_back, (precision, solved.T), *shared):
            out += slopes
            explained.append(found)
        variance = self.prior - np.concatenate(explained)
        products = np.einsum("kn,kn->n", mixing @ solved, solved)
        in_noise = 0.5 * (products - precision * (1 - precision * variance))
        in_prior = self.raised * LEAST_NOISE * in_noise - 0.5 * precision
        self.kernel.differentiate(Pairs(X, X))[1](in_prior, out)
        return np.where(self.raised, 0.0, in_noise)

    def means(self, X: Array, of: Functional) -> Array:
        return RowFeatures(self.basis, X, of).expand(self.white).T

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        found = RowFeatures(self.basis, X, of).moments(self.white, self.gathered.R)
        return found[:-2], found[-1] + found[-2]

    def covariance(self, X: Array, of: Functional) -> Array:
        """K − Vᵀ V + Vᵀ B⁻¹ V."""
        require_joint_memory(len(X), 2, len(self.basis.Z))
        V, covariance = self.basis.features(X, of), of.covariance(self.kernel, X)
        covariance -= cpu.gram(V)
        covariance += cpu.gram(cpu.whiten(self.gathered.R, V))
        return mirror(covariance)

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        if len(X) <= JOINT_POINTS:
            return super().deviations(X, of, count, rng)
        return anchored_deviations(self.basis, self.gathered.R, X, of, count, rng)

    def with_noise(self, noise: Array, targets: Array) -> "InducingSolution":
        return InducingSolution(self.plan, self.features, noise, targets)
