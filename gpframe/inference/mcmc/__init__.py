"""Fully Bayesian inference by Markov chain Monte Carlo."""

from dataclasses import replace

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.base import Fit, Inference
from gpframe.inference.ep import approximation_for
from gpframe.inference.exact.objective import GaussianObjective
from gpframe.inference.mcmc.collapsed import CollapsedFit, sample_parameters
from gpframe.inference.mcmc.fit import DRAWS, SampledFit
from gpframe.inference.mcmc.latent import LatentFit, sample_latent
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.samplers import NUTS, FittedProposal, Sampler
from gpframe.samplers.driver import Schedule
from gpframe.solvers import Dense, Solver, StateSpace
from gpframe.solvers.choice import has_states

STATE_SPACE_FROM = 200  # rows: with thousands of factorisations to do, it pays early
NUTS_FROM = 50  # parameters, among which a gradient repays its cost


class MCMC(Inference):
    """Draws from the exact posterior. Left to itself it chooses its moves, and needs no tuning.

    Under Gaussian noise f is integrated out, and `sampler` moves the parameters. Otherwise
    `latent_sampler` moves f as well; by default it is split Hamiltonian Monte Carlo. Parameters
    without a prior get a weak one scaled to the data, which the printed posterior shows.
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

    def samples_f(self, likelihood: Likelihood) -> bool:
        return self.latent_sampler is not None or not isinstance(likelihood, Gaussian)

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        if not self.samples_f(likelihood):
            return
        if solver is not None and solver != Dense():
            has_default = likelihood.log_concave and "Laplace" in solver.serves
            raise ValueError(
                f"MCMC on the latent values needs solver=Dense(), not {solver!r}. "
                f"Leave the solver out{', or the inference' if has_default else ''}."
            )
        if self.sampler and self.sampler.needs_gradient:
            raise ValueError(
                f"With f sampled, the parameters have no gradient for sampler={self.sampler!r}. "
                "Leave sampler out or use Slice(); latent_sampler=NUTS() moves f."
            )
        if isinstance(self.latent_sampler, FittedProposal):
            raise ValueError("FittedProposal is for few parameters. Leave latent_sampler out.")
        if isinstance(likelihood, Gaussian) and likelihood.noise_sd == 0:
            raise ValueError("With noise_sd=0, f cannot move. Leave latent_sampler out.")

    def objective(self, problem: Problem) -> Objective:
        likelihood = problem.likelihood
        if isinstance(likelihood, Gaussian):
            return GaussianObjective(problem)
        if not likelihood.log_concave:
            raise ValueError(f"{type(likelihood).__name__} has no marginal likelihood to compute.")
        return approximation_for(likelihood).objective(problem)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        problem = self._with_solver(problem)
        fit: SampledFit
        if self.samples_f(problem.likelihood):
            sampler = self.sampler or FittedProposal()
            fit = sample_latent(problem, sampler, self.latent_sampler, self.schedule, rng)
        else:
            many = len(problem.layout.learned) >= NUTS_FROM
            sampler = self.sampler or (NUTS() if many else FittedProposal())
            fit = sample_parameters(problem, sampler, self.schedule, rng)
        fit.diagnostics.warn(*fit.limits_reached())
        return fit

    def restore(self, problem: Problem, state: dict[str, Array]) -> Fit:
        problem = self._with_solver(problem)
        draws = {name.removeprefix(DRAWS): v for name, v in state.items() if name.startswith(DRAWS)}
        if self.samples_f(problem.likelihood):
            return LatentFit(problem, draws, int(state["seed"]), state["anchors"])
        return CollapsedFit(problem, draws, int(state["seed"]))

    def _with_solver(self, problem: Problem) -> Problem:
        if self.samples_f(problem.likelihood):
            return replace(problem, solver=Dense(), latest=[])
        many = problem.layout.learned and len(problem.distinct) >= STATE_SPACE_FROM
        if problem.solver is None and many and has_states(problem.kernel):
            return replace(problem, solver=StateSpace(), latest=[])
        return problem
