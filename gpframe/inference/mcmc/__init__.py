"""Fully Bayesian inference by Markov chain Monte Carlo."""

import numpy as np

from gpframe.inference.base import Fit, Inference
from gpframe.inference.exact import GaussianObjective
from gpframe.inference.mcmc.collapsed import sample_parameters
from gpframe.inference.objective import Objective
from gpframe.problem import Problem
from gpframe.samplers import FittedProposal, Sampler
from gpframe.samplers.driver import Schedule


class MCMC(Inference):
    """Draws from the exact posterior. Left to itself it chooses its moves, and needs no tuning.

    Under Gaussian noise f is integrated out, and `sampler` moves the parameters. Those without a
    prior get a weak one scaled to the data, which the printed posterior shows.
    """

    def __init__(
        self,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        *,
        sampler: Sampler | None = None,
        latent_sampler: Sampler | None = None,
    ) -> None:
        self.schedule = Schedule(draws, warmup, chains)
        self.draws, self.warmup, self.chains = int(draws), int(warmup), int(chains)
        for name, given in (("sampler", sampler), ("latent_sampler", latent_sampler)):
            if given is not None and not isinstance(given, Sampler):
                raise TypeError(f"{name} must be a Sampler, such as NUTS(): got {given!r}.")
        self.sampler, self.latent_sampler = sampler, latent_sampler

    def objective(self, problem: Problem) -> Objective:
        return GaussianObjective(problem)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        fit = sample_parameters(problem, self.sampler or FittedProposal(), self.schedule, rng)
        fit.diagnostics.warn(*fit.limits_reached())
        return fit
