"""Exact inference under Gaussian noise."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.base import Fit, Inference, if_dense, refuse_jeffreys
from gpframe.inference.exact.fit import ExactFit
from gpframe.inference.exact.objective import GaussianObjective
from gpframe.inference.exact.scale_free import NEEDS, ScaleFreeFit, ScaleFreeObjective
from gpframe.inference.optimiser import maximise
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.priors import Jeffreys
from gpframe.solvers import Solver


class Exact(Inference):
    """The closed-form posterior under Gaussian noise, at the parameters of greatest evidence.

    With `integrate_scale`, the amplitude is τσ and p(σ²) ∝ 1/σ². Then σ² integrates out, leaving
    p(y) ∝ |C|^(−1/2) (yᵀC⁻¹y)^(−n/2) with C = τ²R + I, and every distribution is Student-t with n
    degrees of freedom. It needs `Gaussian(noise_sd=Jeffreys())`, and the amplitude left out.
    """

    def __init__(self, *, integrate_scale: bool = False) -> None:
        self.integrate_scale = bool(integrate_scale)

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        if not isinstance(likelihood, Gaussian):
            others = "Laplace(), EP() or MCMC()" if likelihood.log_concave else "MCMC()"
            raise ValueError(
                f"Exact() needs Gaussian noise, not {type(likelihood).__name__}. "
                f"Use {others}{if_dense(solver)}."
            )
        if not self.integrate_scale:
            refuse_jeffreys(kernel, likelihood)
        elif not isinstance(likelihood.noise_sd, Jeffreys) or not kernel.freedom():
            raise ValueError(NEEDS)
        else:
            refuse_jeffreys(kernel)

    def objective(self, problem: Problem) -> GaussianObjective:
        return (ScaleFreeObjective if self.integrate_scale else GaussianObjective)(problem)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        objective, layout = self.objective(problem), problem.layout
        values = layout.values(maximise(objective))
        if len(problem.data) <= len(problem.trend.places):
            # The mean passes through every row, and a scale of 0 would claim certainty from that.
            for place in objective.scale_places:
                if layout.entries[place].is_unconstrained:
                    values[place] = layout.start_values[place]
        fit = self.restore(problem.planned_at(values), {"values": values})
        fit.belief  # noqa: B018 (a covariance that cannot be factored fails here, not later)
        return fit

    def restore(self, problem: Problem, state: dict[str, Array]) -> ExactFit:
        return (ScaleFreeFit if self.integrate_scale else ExactFit)(problem, state["values"])

    def at_fixed_parameters(self) -> Inference:
        return Exact()
