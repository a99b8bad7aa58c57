"""Exact inference with the overall scale integrated out, which leaves Student's t."""

import math
from collections.abc import Callable

import numpy as np

from gpframe.distributions.marginals import Marginals, StudentMarginals
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.base import Belief, Conditional, Known
from gpframe.inference.exact.fit import ExactFit
from gpframe.inference.exact.objective import LEAST_SCALE, GaussianObjective
from gpframe.inference.problem import Problem
from gpframe.kernels.derivative import Part
from gpframe.likelihoods import Likelihood
from gpframe.means import Mean
from gpframe.solvers.base import Process

NEEDS = (
    "Exact(integrate_scale=True) needs Gaussian(noise_sd=Jeffreys()), no error_sd, and an "
    "amplitude left out in every term of the kernel. Otherwise use Exact() or MCMC()."
)


class ScaleFreeObjective(GaussianObjective):
    """The evidence with the overall scale integrated out. It depends on amplitude / noise_sd."""

    def __init__(self, problem: Problem, for_sampling: bool = False) -> None:
        super().__init__(problem)
        scales = [self.layout.entries[place] for place in self.scale_places]
        if not scales or not all(entry.is_unconstrained for entry in scales):
            raise ValueError(NEEDS)
        # Jeffreys's prior has been integrated over, so it is not a term to add.
        del self.log_prior.priors[self.names.index("noise_sd")]

    def log_density(
        self, quadratic: float, log_det: float, count: int, rescale: bool
    ) -> tuple[float, float]:
        return scale_free_evidence(quadratic, log_det, count), max(quadratic / count, LEAST_SCALE)


def scale_free_evidence(quadratic: float, log_det: float, count: int) -> float:
    """log ∫ N(y | 0, σ²C) dσ² / σ²."""
    quadratic = max(quadratic, count * LEAST_SCALE)
    return math.lgamma(count / 2) - 0.5 * (log_det + count * math.log(math.pi * quadratic))


class ScaleFreeFit(ExactFit):
    @lazy
    def belief(self) -> Belief:
        process = self.factor.condition(self.residual)
        return StudentProcess(self.merged.count, process, self.mean, self.likelihood)

    @property
    def log_marginal_likelihood(self) -> float:
        return scale_free_evidence(*self.terms)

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
