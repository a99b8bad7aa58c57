"""MCMC as users name it: which moves it makes, and under which solver."""

from dataclasses import replace

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.base import Inference
from gpframe.inference.deterministic import best_approximation, serving
from gpframe.inference.fit import Fit
from gpframe.inference.latent.base import Marginalised
from gpframe.inference.mcmc import chains
from gpframe.inference.mcmc.collapsed import sample_parameters
from gpframe.inference.mcmc.latent import sample_latent
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels import Kernel
from gpframe.likelihoods import Likelihood
from gpframe.samplers import NUTS, FittedProposal, Sampler
from gpframe.samplers.driver import Schedule
from gpframe.solvers import Dense, Solver, StateSpace
from gpframe.solvers.base import Ability
from gpframe.solvers.state_space.chain import has_states

STATE_SPACE_FROM = 200  # rows: with thousands of factorisations to do, it pays early
NUTS_FROM = 50  # parameters, among which a gradient repays its cost


class MCMC(Inference):
    """Draws from the exact posterior. Left to itself it chooses its moves, and needs no tuning.

    Under Gaussian noise f is integrated out, and `sampler` moves the parameters. Otherwise
    `latent_sampler` moves f as well; by default it is split Hamiltonian Monte Carlo. Parameters
    without a prior get the default one, as under every inference.
    """

    needs = Ability.LIKELIHOOD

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
        return self.latent_sampler is not None or not likelihood.is_gaussian

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        if not self.samples_f(likelihood):
            return
        if solver is not None and solver != Dense():
            has_default = any(kind.needs in solver.abilities for kind in serving(likelihood))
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
        if getattr(likelihood, "noise_sd", None) == 0:
            raise ValueError("With noise_sd=0, f cannot move. Leave latent_sampler out.")

    def latent(self, problem: Problem) -> Marginalised:
        return best_approximation(problem)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        self.schedule.require_room(len(problem.layout.start_values))
        problem = self._with_solver(problem)
        if self.samples_f(problem.likelihood):
            if problem.data.slopes:
                raise ValueError(f"gradients= cannot go with {self!r}. Use Exact() or MCMC().")
            samplers = self.sampler or FittedProposal(), self.latent_sampler
            records = sample_latent(problem, *samplers, self.schedule, rng)
        else:
            integrated = problem.integrating()
            many = len(integrated.layout.learned) >= NUTS_FROM
            sampler = self.sampler or (NUTS() if many else FittedProposal())
            planned, records = sample_parameters(integrated, sampler, self.schedule, rng)
            problem = planned.integrating(False)
        fit = chains.restore(problem, records | {"seed": np.array(rng.integers(2**63))})
        chains.diagnose(fit).warn(*fit.limits_reached())
        return fit

    def restore(self, problem: Problem, records: dict[str, Array]) -> Fit:
        return chains.restore(self._with_solver(problem), records)

    def update(self, fit: Fit, problem: Problem) -> Fit:
        """Draws cannot be reweighted and stay a chain, so it samples again."""
        return self.fit(problem, np.random.default_rng([int(fit.records["seed"]), 3]))

    def for_loo(self, fit: Fit) -> WeightedGPs:
        gps = chains.every_draw(fit.problem, fit.records)
        return gps.under(gps.latent.on(fit.problem.integrating()))

    def _with_solver(self, problem: Problem) -> Problem:
        if self.samples_f(problem.likelihood):
            return replace(problem, solver=Dense())
        many = problem.layout.learned and len(problem.distinct) >= STATE_SPACE_FROM
        if problem.solver is None and many and has_states(problem.kernel, len(problem.distinct)):
            return replace(problem, solver=StateSpace())
        return problem
