"""The inferences that need no chain: Exact, Laplace, EP and Variational."""

from typing import ClassVar

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference import best_value
from gpframe.inference.averaging import average
from gpframe.inference.base import Inference, if_dense
from gpframe.inference.fit import Fit
from gpframe.inference.latent.base import Marginalised
from gpframe.inference.latent.ep import EPLatent
from gpframe.inference.latent.exact import SCALE_FREE_NEEDS, ExactLatent, ScaleFreeLatent
from gpframe.inference.latent.laplace import LaplaceLatent
from gpframe.inference.latent.variational import VariationalLatent
from gpframe.inference.problem import Problem
from gpframe.inference.slopes import SlopeLatent
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels import Kernel
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.parameters.layout import Component
from gpframe.priors import Jeffreys
from gpframe.solvers import Solver
from gpframe.solvers.base import Ability


class Deterministic(Inference):
    """It averages over the parameters, or with `average=False` takes each at its best value."""

    method: ClassVar[type[Marginalised]]

    def __init__(self, *, average: bool = True) -> None:
        if not isinstance(average, bool | np.bool_):
            raise TypeError(f"average must be True or False: got {average!r}.")
        self.average = bool(average)

    @property
    def is_bayesian(self) -> bool:
        return self.average

    def latent(self, problem: Problem) -> Marginalised:
        return (SlopeLatent if problem.data.slopes else self.method)(problem)

    def _averages(self, problem: Problem) -> bool:
        return self.is_bayesian and bool(problem.layout.learned)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        if self._averages(problem):
            return average.fit(self.latent(problem.integrating()))
        return best_value.fit(self.latent(problem))

    def restore(self, problem: Problem, records: dict[str, Array]) -> Fit:
        if self._averages(problem):
            return average.restore(self.latent(problem.integrating()), records)
        return best_value.restore(self.latent(problem), records)

    def update(self, fit: Fit, problem: Problem) -> Fit:
        if self._averages(problem):
            return average.update(fit, self.latent(problem.integrating()))
        return best_value.update(fit, self.latent(problem))

    def for_loo(self, fit: Fit) -> WeightedGPs:
        return average.at_every_point(fit)

    def _refuse_jeffreys(self, kernel: Kernel, *others: Component) -> None:
        for part in () if self.is_bayesian else (*(leaf for leaf, _ in kernel.leaves()), *others):
            for name, value in part.arguments().items():
                settings = value if isinstance(value, tuple) else (value,)
                if any(isinstance(setting, Jeffreys) for setting in settings):
                    raise ValueError(
                        f"Jeffreys() on {name} has no mode to find. Leave average=False out, or "
                        "give it a proper prior. For the noise, see Exact(integrate_scale=True)."
                    )


class Exact(Deterministic):
    """The closed-form posterior under Gaussian noise, averaged over the unknown parameters.

    With `average=False` each of them, the mean too, takes its best value: plain maximum likelihood,
    or the mode under the priors that you wrote.

    With `integrate_scale`, the amplitude is τσ and p(σ²) ∝ 1/σ². Then σ² integrates out, leaving
    p(y) ∝ |C|^(−1/2) (yᵀC⁻¹y)^(−n/2) with C = τ²R + I, and every distribution is Student-t with n
    degrees of freedom. The other parameters take their best values. It needs
    `Gaussian(noise_sd=Jeffreys())`, and the amplitude left out.
    """

    method = ExactLatent

    def __init__(self, *, average: bool = True, integrate_scale: bool = False) -> None:
        super().__init__(average=average)
        self.integrate_scale = bool(integrate_scale)

    @property
    def is_bayesian(self) -> bool:
        return self.average and not self.integrate_scale

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        if not likelihood.is_gaussian:
            raise ValueError(
                f"Exact() needs Gaussian noise, not {likelihood.outline()}. "
                f"Use {_others(likelihood)}{if_dense(solver)}."
            )
        assert isinstance(likelihood, Gaussian)
        if not self.integrate_scale:
            self._refuse_jeffreys(kernel, likelihood)
        elif (
            not isinstance(likelihood.noise_sd, Jeffreys)
            or not kernel.freedom()
            or likelihood.transform
        ):
            raise ValueError(SCALE_FREE_NEEDS)
        else:
            self._refuse_jeffreys(kernel)

    def latent(self, problem: Problem) -> Marginalised:
        if not self.integrate_scale:
            return super().latent(problem)
        if problem.data.slopes:
            raise ValueError(f"gradients= cannot go with {self!r}. Use Exact() or MCMC().")
        return ScaleFreeLatent(problem)

    def at_fixed_parameters(self) -> Inference:
        return self.replace(integrate_scale=False)


class _SiteInference(Deterministic):
    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        name = type(self).__name__
        if type(self) not in serving(likelihood):
            why = "has several functions" if likelihood.is_relative else "is not declared to be one"
            needs = "one latent function" if likelihood.is_relative else "a log-concave likelihood"
            raise ValueError(
                f"{name}() needs {needs}, and {likelihood.outline()} {why}. "
                f"Use {_others(likelihood)}{if_dense(solver)}."
            )
        if getattr(likelihood, "noise_sd", None) == 0:
            raise ValueError(f"{name}() cannot take noise_sd=0. Use Exact(), or allow some noise.")
        self._refuse_jeffreys(kernel, likelihood)


class Laplace(_SiteInference):
    """For f, the Gaussian at the posterior's mode, with the curvature there.

    The parameters are averaged over, or with `average=False` take their best values.
    """

    method = LaplaceLatent
    needs = Ability.SITES

    def is_poor(self, fit: Fit) -> bool:
        """Whether any component's Gaussian reaches values of f that the data rule out."""
        gps, latent = fit.gps, LaplaceLatent(fit.problem)
        return any(latent.is_poor(gps.conditioned(run), gps.states[run.start]) for run in gps.runs)

    def notes(self, fit: Fit) -> list[str]:
        poor = "Laplace's Gaussian reaches values of f that the data rule out. Use EP() or MCMC()."
        return [poor] if self.is_poor(fit) else []


class EP(_SiteInference):
    """For f, the Gaussian whose marginals match each row's likelihood times the rest (Minka 2001).

    The parameters are averaged over, or with `average=False` take their best values.
    """

    method = EPLatent
    needs = Ability.SITES | Ability.CAVITIES


class Variational(_SiteInference):
    """For f, the Gaussian that maximises a lower bound on the evidence (Opper and Archambeau 2009).

    The likelihood need not be log-concave, and its parameters may be latent functions too. The
    bound is then corrected for how they depend on f. The other parameters are averaged over, or
    with `average=False` take their best values.
    """

    method = VariationalLatent
    needs = Ability.SITES


def serving(likelihood: Likelihood) -> list[type[Deterministic]]:
    """The deterministic inferences that can take this likelihood, the best first.

    EP comes before Laplace where many rows are one-sided, as Bernoulli's are, since the mode of f
    then lies far from its mean.
    """
    if likelihood.is_relative:
        return [EP]
    if likelihood.varying or not likelihood.log_concave:
        return [Variational]
    kinds: list[type[Deterministic]] = [EP, Laplace] if likelihood.prefers_ep else [Laplace, EP]
    return [Exact] * likelihood.is_gaussian + [*kinds, Variational]


def _others(likelihood: Likelihood) -> str:
    return f"{', '.join(f'{kind.__name__}()' for kind in serving(likelihood))} or MCMC()"


def best_approximation(problem: Problem) -> Marginalised:
    """That of the best inference, or EP's if any row may be one-sided and EP can serve."""
    kinds = serving(problem.likelihood)
    return (EP if problem.likelihood.one_sided and EP in kinds else kinds[0])().latent(problem)
