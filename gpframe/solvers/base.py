"""The one job of a solver: condition a GP on Gaussian observations, each with its own noise.

A `Solver` is the user's choice. Its `Plan` holds what depends on the inputs alone. A `Factor` is
C = K + diag(noise) at given parameters, and conditioning it on residuals gives a `Process`.

Inputs reach a solver encoded and with repeats merged. Noise is a variance: 0 for an exact value,
and up to about 1e60 for a row that says nothing.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array, pivoted_root
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import one_thread
from gpframe.kernels import Kernel

VAGUE = 1e4  # noise this many times the prior variance makes the short formulas below cancel


class Solver(Immutable, ABC):
    """An `approximate` solver's plan may depend on the parameters, and is remade as they move."""

    approximate: ClassVar[bool] = False
    serves: ClassVar[tuple[str, ...]] = ("Exact", "Laplace", "EP", "MCMC")

    def check(self, kernel: Kernel) -> None:
        """Raise a ValueError, naming a solver that works, if it cannot take this kernel."""

    @abstractmethod
    def plan(self, kernel: Kernel, X: Array) -> "Plan":
        """Prepare for these rows, given the resolved kernel at its starting values."""


class Plan(ABC):
    solver: Solver
    X: Array

    @abstractmethod
    def factor(self, kernel: Kernel, noise: Array) -> "Factor":
        """Raises NotPositiveDefinite if no small jitter helps."""

    def factor_for_gradient(self, kernel: Kernel, noise: Array) -> "Factor":
        """`factor`, when `gradient` is to follow: it may keep what that would compute again."""
        return self.factor(kernel, noise)

    @property
    @abstractmethod
    def footprint(self) -> float:
        """About how many float64 values one factor holds; inf if workers cannot each hold one."""

    @property
    @abstractmethod
    def seconds(self) -> float:
        """About how long one factor takes, from the size alone. It decides how work is divided."""


class Process(ABC):
    """A zero-mean GP after conditioning. `part` is one term of the kernel; by default, all."""

    kernel: Kernel

    @abstractmethod
    def mean(self, X: Array, part: Kernel | None = None) -> Array: ...

    @abstractmethod
    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        """The mean and the variance, in memory that does not grow as rows × points."""

    @abstractmethod
    def covariance(self, X: Array, part: Kernel | None = None) -> Array: ...

    def joint(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        """The mean and the covariance."""
        return self.mean(X, part), self.covariance(X, part)

    def sample(
        self, X: Array, count: int, rng: np.random.Generator, part: Kernel | None = None
    ) -> Array:
        """(count, m) joint draws."""
        require_joint_memory(len(X), 3)
        scale = float((part or self.kernel).variance(X).max())
        with one_thread:
            mean, covariance = self.joint(X, part)
            root, _ = pivoted_root(covariance, scale)
            return mean + rng.standard_normal((count, root.shape[1])) @ root.T


class Prior(Process):
    """A GP conditioned on nothing."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def mean(self, X: Array, part: Kernel | None = None) -> Array:
        return np.zeros(len(X))

    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        return self.mean(X), (part or self.kernel).variance(X)

    def covariance(self, X: Array, part: Kernel | None = None) -> Array:
        with one_thread:
            return (part or self.kernel).matrix(X)


class Factor(ABC):
    """C = K + diag(noise), factored. `jitter` is the share of K's diagonal that had to be added."""

    plan: Plan
    kernel: Kernel
    noise: Array
    log_det: float
    jitter: float = 0.0

    @abstractmethod
    def solve(self, B: Array) -> Array:
        """C⁻¹ B, for a vector or a matrix."""

    def quadratic(self, residual: Array) -> float:
        """residualᵀ C⁻¹ residual."""
        return float(residual @ self.solve(residual))

    @abstractmethod
    def inverse_diagonal(self) -> Array:
        """The diagonal of C⁻¹."""

    @abstractmethod
    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        """Differentiate −½ leftᵀ C⁻¹ right − ½ log det C. This may use the factor up.

        Adds the kernel's gradient to `out`, and returns the gradient in each row's noise.
        """

    @abstractmethod
    def condition(self, residual: Array) -> Process: ...

    def extend(self, X: Array, noise: Array) -> "Factor":
        """The factor of these rows and further ones."""
        plan = self.plan.solver.plan(self.kernel, np.vstack([self.plan.X, X]))
        return plan.factor(self.kernel, np.append(self.noise, noise))

    def fitted_mean(self, residual: Array, weights: Array) -> Array:
        """The mean of f at the rows themselves, given weights = C⁻¹ residual."""
        mean = residual - self.noise * weights
        if (vague := self._vague()).any():
            mean[vague] = self.condition(residual).mean(self.plan.X[vague])
        return mean

    def fitted_variance(self) -> Array:
        """The variance of f at the rows themselves."""
        variance = self.noise * (1 - self.noise * self.inverse_diagonal())
        if (vague := self._vague()).any():
            variance[vague] = self.condition(0 * variance).moments(self.plan.X[vague])[1]
        return np.maximum(variance, 0.0)

    def unmodelled_variance(self, residual: Array | None = None) -> Array:
        """The share of `fitted_variance` that C leaves out, and so no row can reduce.

        Given the residuals, it may also count what they show C to miss.
        """
        return np.zeros(len(self.noise))

    def _vague(self) -> Array:
        return self.noise > VAGUE * self.kernel.variance(self.plan.X)


def require_joint_memory(points: int, matrices: float, rows: int = 0) -> None:
    require_memory(
        points * (matrices * points + rows),
        f"The joint distribution of {points:,} points",
        "Use fewer points. Their mean, variance and intervals need no such matrix.",
    )
