"""What Laplace and EP share: each row's likelihood is replaced by a Gaussian *site*."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gpframe.data import Data, take_known
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.alerts import warn_user
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread
from gpframe.inference.base import Fit, Inference, if_dense, refuse_jeffreys
from gpframe.inference.objective import NOTHING, Objective
from gpframe.inference.optimiser import maximise
from gpframe.inference.point import PointFit
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.solvers import Solver
from gpframe.solvers.base import Factor

LEAST_PRECISION = 1e-60  # stands for 0: Cholesky's accuracy does not depend on a row's scale
TIGHT = 1e-8  # in standard deviations, how far the sites may be from settled


class ConvergenceWarning(UserWarning):
    """An approximation's iterations stopped before they settled."""


class Sites(NamedTuple):
    """For each row, exp(shift · f − precision · f² / 2)."""

    precision: Array
    shift: Array


def expand(likelihood: Likelihood, data: Data, f: Array) -> Sites:
    """The sites that match the log likelihood's slope and curvature at f."""
    first, second, _ = likelihood.derivatives(data.y, f, **data.known)
    precision = -second
    if not likelihood.log_concave:  # only MCMC comes here: reweighted least squares guides it
        gap = likelihood.rough_latent(data.y, **data.known) - f
        precision = np.maximum(np.maximum(precision, 0), first / np.where(gap == 0, np.inf, gap))
    return Sites(precision, first + precision * f)


def first_sites(problem: Problem, values: Array) -> Sites:
    likelihood, data = problem.likelihood.bind(values), problem.data
    return expand(likelihood, data, likelihood.rough_latent(data.y, **data.known))


class Approximation:
    """The GP at given `values`, conditioned on sites. Its arrays are over the distinct inputs."""

    settled = True

    def __init__(self, problem: Problem, values: Array, kernel: Kernel, sites: Sites) -> None:
        """`kernel` is bound to the values. Given the same one again, a solver may reuse K."""
        self.problem, self.values, self.sites = problem, values, sites
        self.likelihood, self.trend = problem.likelihood.bind(values), problem.trend(values)
        precision = np.maximum(problem.repeats.total(sites.precision), LEAST_PRECISION)
        self.residual = problem.repeats.total(sites.shift) / precision - self.trend
        self.factor = problem.plan.factor(kernel, 1 / precision)
        self.weights = self.factor.solve(self.residual)
        self.offset = self.factor.fitted_mean(self.residual, self.weights)  # from the trend
        self.log_det = self.factor.log_det + float(np.log(precision).sum())  # of I + K W

    @lazy
    def mean(self) -> Array:
        """Of f, at every row."""
        return (self.trend + self.offset)[self.problem.repeats.group]

    @lazy
    def variance(self) -> Array:
        """Of f, at every row."""
        return self.factor.fitted_variance()[self.problem.repeats.group]

    @property
    def log_prior(self) -> float:
        """−½ aᵀf − ½ log det(I + K W), the part of the evidence that Laplace and EP share."""
        return -0.5 * (float(self.weights @ self.offset) + self.log_det)

    def cavity(self) -> tuple[Array, Array]:
        """The mean and variance of each row's f without its own site."""
        precision, shift = self.sites
        apart = self.factor.unmodelled_variance()[self.problem.repeats.group]
        variance = self.variance - apart
        variance /= np.maximum(1 - precision * variance, 1e-15)
        return self.mean - variance * (shift - precision * self.mean), variance + apart

    def likelihood_slopes(self, function: Callable[[Likelihood], float], gradient: Array) -> None:
        """Add the central difference of `function` in the log of each likelihood parameter."""
        for name, slot in self.likelihood.free.items():
            value, step = getattr(self.likelihood, name), 1e-4
            above, below = (
                self.likelihood.replace(**{name: value * np.exp(s)}) for s in (step, -step)
            )
            gradient[slot] += (function(above) - function(below)) / (2 * step)


class SiteInference(Inference):
    """An inference that conditions on sites again and again, until they settle."""

    @abstractmethod
    def settle(
        self, problem: Problem, values: Array, start: Sites | None, tolerance: float
    ) -> Approximation: ...

    @abstractmethod
    def evidence(self, approximation: Approximation, gradient: Array | None = None) -> float:
        """The approximate log marginal likelihood. Asking for its gradient uses the factor up."""

    def is_poor(self, approximation: Approximation) -> bool:
        """Whether the result shows that EP would do much better."""
        return False

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        name = type(self).__name__
        if not likelihood.log_concave:
            raise ValueError(
                f"{name}() needs a log-concave likelihood, and {type(likelihood).__name__} is not "
                f"declared to be one. Use inference=MCMC(){if_dense(solver)}."
            )
        if isinstance(likelihood, Gaussian) and likelihood.noise_sd == 0:
            raise ValueError(f"{name}() cannot take noise_sd=0. Use inference=Exact().")
        refuse_jeffreys(kernel, likelihood)

    def objective(self, problem: Problem) -> "SiteObjective":
        return SiteObjective(problem, inference=self)

    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit:
        values = problem.layout.values(maximise(self.objective(problem)))
        return self.fit_at(problem.planned_at(values), values, None)

    def restore(self, problem: Problem, state: dict[str, Array]) -> Fit:
        sites = Sites(state["site_precision"], state["site_shift"])
        return SiteFit(problem, state["values"], self, sites, bool(state["settled"]))

    def fit_at(self, problem: Problem, values: Array, start: Sites | None) -> "SiteFit":
        with np.errstate(all="ignore"), one_thread:
            approximation = self.settle(problem, values, start, TIGHT)
        fit = SiteFit(problem, values, self, approximation.sites, approximation.settled)
        fit.approximation = approximation
        if not approximation.settled:
            warn_user(fit.failure, ConvergenceWarning)
        return fit


class SiteObjective(Objective):
    """Each evaluation starts from the sites of the one before."""

    def __init__(self, problem: Problem, for_sampling: bool = False, *, inference: SiteInference):
        super().__init__(problem, for_sampling)
        self.inference, self.tolerance = inference, TIGHT
        self.sites: Sites | None = None

    def on(self, problem: Problem) -> Self:
        return type(self)(problem, self.for_sampling, inference=self.inference)

    def for_search(self, nats: float) -> Self:
        fresh = copy.copy(self)
        fresh.sites, fresh.tolerance = None, max(TIGHT, min(0.05, 0.1 * nats**0.5))
        return fresh

    def evidence(
        self, values: Array, gradient: Array | None = None, solved: Array = NOTHING
    ) -> float:
        with one_thread:
            approximation = self.inference.settle(self.problem, values, self.sites, self.tolerance)
            value = self.inference.evidence(approximation, gradient)
        if not (approximation.settled and np.isfinite(value)):
            return -np.inf
        self.sites = approximation.sites
        return value


class SiteFit(PointFit):
    def __init__(
        self, problem: Problem, values: Array, inference: SiteInference, sites: Sites, settled: bool
    ) -> None:
        super().__init__(problem, values)
        self.inference, self.sites, self.settled = inference, sites, settled

    @lazy
    def approximation(self) -> Approximation:
        return Approximation(self.problem, self.values, self.kernel, self.sites)

    @property
    def factor(self) -> Factor:
        return self.approximation.factor

    @property
    def residual(self) -> Array:
        return self.approximation.residual

    @lazy
    def log_marginal_likelihood(self) -> float:
        with np.errstate(all="ignore"):
            return self.inference.evidence(self.approximation)

    def loo(self) -> Callable[[slice], Marginals]:
        (mean, variance), known = self.approximation.cavity(), self.problem.data.known
        return lambda r: self.likelihood.predict(mean[r], variance[r], **take_known(known, r))

    def update(self, problem: Problem, more: Data) -> Fit:
        start = Sites(*(np.append(old, np.zeros(len(more))) for old in self.sites))
        return self.inference.fit_at(problem, problem.layout.start_values, start)

    @lazy
    def is_poor(self) -> bool:
        return self.inference.is_poor(self.approximation)

    def state(self) -> dict[str, Array]:
        sites = {"site_precision": self.sites.precision, "site_shift": self.sites.shift}
        return super().state() | sites | {"settled": np.array(self.settled)}

    @property
    def failure(self) -> str:
        return (
            f"{type(self.inference).__name__} did not converge, so this posterior is unreliable. "
            "Check the mean and the amplitude against the scale of f, or use MCMC()."
        )

    def notes(self) -> list[str]:
        notes = super().notes()
        if not self.settled:
            notes.append(self.failure)
        if self.is_poor:
            notes.append(
                "Laplace's Gaussian reaches values of f that the data rule out. Use EP() or MCMC()."
            )
        return notes
