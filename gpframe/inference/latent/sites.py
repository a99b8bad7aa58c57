"""What Laplace and EP share: each row's likelihood is replaced by a Gaussian *site*.

Their state is a (2, n) array: the precision and the shift of exp(shift · f − precision · f² / 2).
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from gpframe.data import Data
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.base import NOTHING, TIGHT, Evaluation, Marginalised
from gpframe.inference.problem import Problem
from gpframe.likelihoods import Likelihood
from gpframe.solvers.conditioned import Conditioned, Sites

STEP = 1e-4  # of the central difference in a likelihood's parameter


def expand(likelihood: Likelihood, data: Data, f: Array) -> Array:
    """The sites that match the log likelihood's slope and curvature at f."""
    first, second, _ = likelihood.derivatives(data.y, f, **data.known)
    precision = -second
    if not likelihood.log_concave:  # only MCMC comes here: reweighted least squares guides it
        gap = likelihood.rough_latent(data.y, **data.known) - f
        precision = np.maximum(np.maximum(precision, 0), first / np.where(gap == 0, np.inf, gap))
    return np.array([precision, first + precision * f])


class Approximation:
    """The GP given some sites, at the training rows."""

    converged = True

    def __init__(self, problem: Problem, gp: Conditioned, sites: Array) -> None:
        self.problem, self.gp, self.sites = problem, gp, sites

    def with_sites(self, sites: Array) -> "Approximation":
        return Approximation(self.problem, self.gp.with_sites(merge(self.problem, sites)), sites)

    @lazy
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood.bind(self.gp.values)

    @lazy
    def offset(self) -> Array:
        """The mean of f less the prior's, at the distinct inputs."""
        return self.gp.fitted_offset[0]

    @lazy
    def mean(self) -> Array:
        """Of f, at every row."""
        return (self.gp.prior_mean + self.offset)[self.problem.repeats.group]

    @lazy
    def variance(self) -> Array:
        """Of f, at every row."""
        return self.gp.fitted_variance()[self.problem.repeats.group]

    @property
    def log_prior(self) -> float:
        """−½ aᵀf − ½ log det(I + K W), the part of the evidence that Laplace and EP share."""
        log_det = self.gp.log_det - float(np.log(self.gp.solution.noise).sum())
        return -0.5 * (float(self.gp.weights[0] @ self.offset) + log_det)

    def cavity(self) -> tuple[Array, Array]:
        """The mean and variance of each row's f without its own site."""
        precision, shift = self.sites
        apart = self.gp.solution.unmodelled_variance()[self.problem.repeats.group]
        variance = self.variance - apart
        variance /= np.maximum(1 - precision * variance, 1e-15)
        return self.mean - variance * (shift - precision * self.mean), variance + apart

    def differentiate(self, function: Callable[[Likelihood], float], gradient: Array) -> None:
        """Add the central difference of `function` in each of the likelihood's parameters."""
        layout, values = self.problem.layout, self.gp.values
        for position in layout.positions(self.likelihood.free.values()):
            place, steps = layout.free[position], np.array([STEP, -STEP])
            moved = np.array([values, values])
            is_log = layout.positive[position]
            moved[:, place] = values[place] * np.exp(steps) if is_log else values[place] + steps
            above, below = (function(self.likelihood.bind(one)) for one in moved)
            gradient[place] += (above - below) / (2 * STEP)


def merge(problem: Problem, sites: Array) -> Sites:
    """The product of the sites at each distinct input."""
    return Sites.natural(problem.repeats.total(sites[0]), problem.repeats.total(sites[1]))


class SiteLatent(Marginalised):
    """A method that conditions on sites again and again, until they converge."""

    @abstractmethod
    def iterate(self, current: Approximation, tolerance: float) -> Approximation: ...

    @abstractmethod
    def log_evidence(self, approximation: Approximation, gradient: Array | None) -> float: ...

    def condition(self, values: Array, state: Array) -> Conditioned:
        problem, sites = self.problem, merge(self.problem, state)
        return Conditioned.of(
            problem.plan, problem.kernel.bind(values), problem.trend, values, sites
        )

    def evaluate(
        self,
        values: Array,
        gradient: Array | None = None,
        solved: Array = NOTHING,
        start: Array | None = None,
        tolerance: float = TIGHT,
    ) -> Evaluation:
        problem, data = self.problem, self.problem.data
        with np.errstate(all="ignore"):  # a step that overflows is taken back
            if start is None:
                likelihood = problem.likelihood.bind(values)
                start = expand(likelihood, data, likelihood.rough_latent(data.y, **data.known))
            found = self.iterate(
                Approximation(problem, self.condition(values, start), start), tolerance
            )
            return Evaluation(
                self.log_evidence(found, gradient), found.gp, found.sites, found.converged
            )

    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        return Approximation(self.problem, gp, state).cavity()
