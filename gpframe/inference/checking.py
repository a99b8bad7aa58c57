"""A solver checks itself at the parameters that a fit found, and may ask for another fit."""

from dataclasses import replace

import numpy as np

from gpframe.foundation.linalg import Seed
from gpframe.inference.base import Inference
from gpframe.inference.fit import Fit
from gpframe.inference.subset_check import more_points
from gpframe.solvers import Solver
from gpframe.solvers.inducing.solver import InducingPlan


def checked(
    inference: Inference, fit: Fit, named: Solver | None, rng: Seed = 0
) -> tuple[Fit, Solver | None]:
    """A fit that its solver accepts, and the solver that its model must then name."""
    solver = named
    while True:
        if not fit.problem.plan.checks_itself:
            return fit, solver
        if isinstance(fit.problem.plan, InducingPlan):
            better = more_points(inference, fit, named)
        else:
            each = (f.heaviest().predictor.better_solver(named) for f in fit.gps.functions)
            better = next(filter(None, each), None)
        if better is None:
            return fit, solver
        solver = better
        problem = replace(fit.problem, solver=solver, planned=None)
        fit = inference.fit(problem, np.random.default_rng(rng))
