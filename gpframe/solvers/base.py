"""What a solver supplies: linear algebra with C = K + diag(noise).

A `Solver` is the user's choice. Its `Plan` holds what depends on the inputs alone, and gives a
`Solution` for a kernel, a noise and some right-hand sides. `Conditioned` builds the GP on that.

Inputs reach a solver encoded and with repeats merged. Noise is a variance: 0 for an exact value,
and up to about 1e60 for a row that says nothing.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Flag, auto
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from gpframe.data import Schema
from gpframe.distributions.sums import Sums
from gpframe.foundation.immutable import Immutable, lazy
from gpframe.foundation.linalg import Array, NotPositiveDefinite, chunks, normal_draws
from gpframe.foundation.memory import require_memory
from gpframe.kernels import Kernel
from gpframe.kernels.functional import VALUE, Functional

Factor = TypeVar("Factor")

VAGUE = 1e4  # noise this many times the prior variance makes the short formulas below cancel
LEAST_NOISE = 1e-13  # of the prior variance, for a solver that divides by the noise
BLOCK = 2048  # rows of a long sum that are taken at once
DRAWS = 2000  # which give an sd to within 1.6%
JITTERS = (0.0, *(10.0**power for power in range(-15, -5)))


class Ability(Flag):
    """What an inference may need of a solver, beyond conditioning on Gaussian noise."""

    SITES = auto()  # rows of vanishing precision, as Laplace and EP make
    CAVITIES = auto()  # each row's distribution without its own site, accurately enough for EP
    LIKELIHOOD = auto()  # an evidence that is a density of y and no mere bound, as MCMC samples


class Solver(Immutable, ABC):
    """An `approximate` solver's plan may depend on the parameters, and is remade as they move."""

    approximate: ClassVar[bool] = False
    abilities: ClassVar[Ability] = Ability.SITES | Ability.CAVITIES | Ability.LIKELIHOOD

    def check(self, kernel: Kernel) -> None:
        """Raise a ValueError, naming a solver that works, if it cannot take this kernel."""

    @abstractmethod
    def plan(self, kernel: Kernel, X: Array) -> "Plan":
        """Prepare for these rows, given the kernel at likely values of its parameters."""


class Fitted(NamedTuple):
    """What a plan may judge itself by, after a fit. Each of the two functions costs a solve."""

    named: Solver | None  # the solver that the user asked for
    solution: Callable[[], "Solution"]  # at the parameters' point of greatest weight
    subset_loss: Callable[[], float]  # in nats a row, beside an exact fit to some of the rows
    notes: list[str]  # for the printed posterior


class Plan(ABC):
    solver: Solver
    X: Array
    has_cheap_mean = True  # whether a predicted mean costs much less than its variance
    is_refinable = False  # whether `revised` makes it finer, until it serves and stays as it is

    @abstractmethod
    def solve(
        self, kernel: Kernel, noise: Array, targets: Array, for_gradient: bool = False
    ) -> "Solution":
        """`targets` is (k, n). With `for_gradient`, it may keep what the gradient will need."""

    @property
    @abstractmethod
    def footprint(self) -> float:
        """About how many float64 values a solution holds; inf if workers cannot each hold one."""

    @property
    @abstractmethod
    def seconds(self) -> float:
        """About how long a solution takes, from the size alone. It decides how work is divided."""

    def revised(self, kernel: Kernel, precision: Array, draft: bool) -> "Plan":
        """An approximate solver's plan for these parameters, and each row's rough precision.

        A `draft` only guides the search.
        """
        return self.solver.plan(kernel, self.X)

    def better_solver(self, fitted: Fitted) -> Solver | None:
        """The solver to fit again with if this one does not serve; or a ValueError."""
        return None

    def require_suited(self, solution: Callable[[], "Solution"]) -> None:
        """Before a long search, raise the error that `better_solver` would, at a subset's mode."""
        return None

    def observed(self, function: Callable[[Array], Array]) -> Array:
        """What the rows observe of a function: its values, unless some observe slopes."""
        return function(self.X)

    def notes(self, schema: Schema) -> list[str]:
        """What a printed posterior should say about it."""
        return []

    def choices(self) -> dict[str, Array]:
        """What an approximate solver chose, such as its points or its order of the rows."""
        return {}

    def restore(self, choices: dict[str, Array]) -> None:
        """Take up the `choices` of a saved plan."""
        raise KeyError("its solver makes no choices")


class Solution(ABC):
    """A zero-mean GP, conditioned in turn on each of k `targets`, all with the same noise.

    With T the (k, n) targets, whatever depends on them has k rows. The first is the residual of the
    data. Every quantity is computed when it is first read, and reading one changes no other. Where
    C cannot be factored, that raises NotPositiveDefinite.
    """

    batch = 512  # points whose covariance costs about as much as the call for it does

    def __init__(self, plan: Plan, kernel: Kernel, noise: Array, targets: Array) -> None:
        self.plan, self.kernel, self.noise, self.targets = plan, kernel, noise, targets

    @property
    @abstractmethod
    def log_det(self) -> float:
        """log det C."""

    @property
    @abstractmethod
    def jitter(self) -> float:
        """The share of K's diagonal that had to be added to factor C."""

    @property
    @abstractmethod
    def weights(self) -> Array:
        """T C⁻¹."""

    @property
    def gram(self) -> Array:
        """T C⁻¹ Tᵀ."""
        return self.weights @ self.targets.T

    @abstractmethod
    def inverse_diagonal(self) -> Array:
        """The diagonal of C⁻¹."""

    @abstractmethod
    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        """Differentiate −½ trace(left T C⁻¹ Tᵀ rightᵀ) − ½ log det C, where both are (j, k).

        Adds the kernel's gradient to `out`, and returns the gradient in each row's noise.
        """

    @abstractmethod
    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        """The (k, m) means and the (m,) variance, in memory that does not grow as rows × points."""

    def means(self, X: Array, of: Functional) -> Array:
        return self.moments(X, of)[0]

    @abstractmethod
    def covariance(self, X: Array, of: Functional) -> Array: ...

    def summed_covariance(self, sums: Sums, of: Functional) -> Array:
        """The covariance of weighted sums over rows, in memory that does not grow as rows²."""
        blocks = chunks(len(sums.X), BLOCK)
        if len(blocks) > 2 and self.plan.solver.approximate:  # draws take linear time
            rng, pieces = np.random.default_rng(0), chunks(DRAWS, 2**24 // len(sums.X))
            draws = (self.deviations(sums.X, of, one.stop - one.start, rng) for one in pieces)
            summed = np.vstack(list(map(sums.apply, draws)))
            return summed.T @ summed / DRAWS
        weights = [sums.weights[:, block] for block in blocks]
        pairs = zip(weights, blocks, strict=True)
        total: Any = sum(w @ (w @ self.covariance(sums.X[block], of)).T for w, block in pairs)
        for (one, first), (other, second) in combinations(zip(weights, blocks, strict=True), 2):
            joint = self.covariance(np.vstack([sums.X[first], sums.X[second]]), of)
            between = other @ (one @ joint[: one.shape[1], one.shape[1] :]).T
            total += between + between.T
        return total

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        """(count, m) joint draws, less their mean."""
        require_joint_memory(len(X), 3)
        return normal_draws(self.covariance(X, of), of.variance(self.kernel, X), count, rng)

    def outline(self, X: Array) -> tuple[float, Array, Array, Array, float]:
        """`log_det`, `gram`, f's `moments` at a few points, and its prior variance at the first.

        Averaging asks for no more than this, at the same points for each value of the parameters.
        """
        if not np.isfinite(gram := self.gram).all():
            raise NotPositiveDefinite("The solution is not finite.")
        return self.log_det, gram, *self.moments(X, VALUE), self.kernel.variance(X[:1])[0]

    def mean_function(self) -> Callable[[Array, Functional], Array]:
        """`means`, as a function that holds no more than it needs."""
        return self.means

    def fitted_means(self) -> Array:
        """The means of f at the rows themselves."""
        means = self.targets - self.noise * self.weights
        if len(self._vague):
            means[:, self._vague] = self.means(self.plan.X[self._vague], VALUE)
        return means

    def fitted_variance(self) -> Array:
        """The variance of f at the rows themselves."""
        variance = self.noise * (1 - self.noise * self.inverse_diagonal())
        if len(self._vague):
            variance[self._vague] = self.moments(self.plan.X[self._vague], VALUE)[1]
        return np.maximum(variance, 0.0)

    def unmodelled_variance(self) -> Array:
        """The share of `fitted_variance` that C leaves out, and so no row can reduce."""
        return np.zeros(len(self.noise))

    def with_targets(self, targets: Array) -> Self:
        """The solution for other targets. It shares the factorisation, once that is made."""
        other = copy.copy(self)
        other.targets = targets
        for name in self.per_target:
            other.__dict__.pop(name, None)
        return other

    def combined(self, mixing: Array) -> Self:
        """The solution for the targets mixing · T."""
        return self.with_targets(np.dot(mixing, self.targets))

    per_target: ClassVar[tuple[str, ...]] = ("weights",)  # lazy attributes that depend on them

    def with_noise(self, noise: Array, targets: Array) -> "Solution":
        """The solution for the same kernel. It may share what depends on the kernel alone."""
        return self.plan.solve(self.kernel, noise, targets)

    def with_more_rows(self, plan: Plan, noise: Array, targets: Array) -> "Solution":
        """The solution under a plan whose rows, and their noise, begin with this one's."""
        return plan.solve(self.kernel, noise, targets)

    @lazy
    def _vague(self) -> Array:
        return np.flatnonzero(self.noise > VAGUE * self.kernel.variance(self.plan.X))


def with_least_jitter(
    attempt: Callable[[float], Factor | None], kernel: Kernel, least: float = 0.0
) -> tuple[Factor, float]:
    """attempt(jitter) at the least jitter at which it succeeds, and that jitter."""
    for jitter in JITTERS:
        if jitter >= least and (factor := attempt(jitter)) is not None:
            return factor, jitter
    raise NotPositiveDefinite(
        f"The covariance matrix is not positive definite, even with a jitter of {jitter:g} of its "
        f"diagonal, for {kernel!r}. Add noise, or check that the kernel is valid."
    )


def require_joint_memory(points: int, matrices: float, rows: int = 0) -> None:
    require_memory(
        points * (matrices * points + rows),
        f"The joint distribution of {points:,} points",
        "Use fewer points. Their mean, variance and intervals need no such matrix.",
    )
