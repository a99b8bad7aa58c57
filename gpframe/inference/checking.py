"""A solver checks itself at the parameters that a fit found, and may ask for another fit."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpframe.foundation.linalg import Seed
from gpframe.inference.base import Inference
from gpframe.inference.fit import Fit
from gpframe.inference.subset_check import subset_loss
from gpframe.inference.weighted import WeightedGPs
from gpframe.solvers.base import Fitted, Solution, Solver


def checked(
    inference: Inference, fit: Fit, named: Solver | None, rng: Seed = 0
) -> tuple[Fit, Solver | None]:
    """A fit that its solver accepts, and the solver that its model must then name."""
    solver = named
    while better := _better_solver(inference, fit, named):
        problem = replace(fit.problem, solver=(solver := better), planned=None)
        fit = inference.fit(problem, np.random.default_rng(rng))
    return fit, solver


def _better_solver(inference: Inference, fit: Fit, named: Solver | None) -> Solver | None:
    """The first that the plan of any latent function asks for."""
    loss = cache(partial(subset_loss, inference, fit))
    for gps in fit.gps.functions:
        fitted = Fitted(named, partial(_heaviest, gps), loss, fit.notes)
        if better := gps.problem.plan.better_solver(fitted):
            return better
    return None


def _heaviest(gps: WeightedGPs) -> Solution:
    return gps.heaviest().predictor
