"""What Laplace, EP and variational inference share: a Gaussian *site* for each row's likelihood.

Their state is a (2, n) array: the precision and the shift of exp(shift · f − precision · f² / 2).
With several latent functions each has sites of its own, and the state is (2, functions, n).
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.base import NOTHING, TIGHT, Evaluation, Marginalised
from gpframe.inference.problem import Problem
from gpframe.likelihoods import Likelihood
from gpframe.solvers.conditioned import Conditioned, Sites

STEP = 1e-4  # of the central difference in a likelihood's parameter
MOST_SWEEPS = 400
CLOSE = 0.01  # in sds: near enough, where the data leave a ridge that the sites only crawl along
LEAST_SHARE = 1e-4  # of a step


class Approximation:
    """The GP of each latent function given its sites, at the training rows."""

    converged = True
    integrals: tuple[Array, ...] = ()  # of each row's likelihood, once `FixedPoint` has needed them

    def __init__(self, problem: Problem, gps: Sequence[Conditioned], sites: Array) -> None:
        self.problem, self.gps, self.gp, self.sites = problem, gps, gps[0], sites

    def with_sites(self, sites: Array) -> "Approximation":
        problem = self.problem
        pairs = zip(self.gps, problem.split(sites), strict=True)
        return Approximation(problem, [gp.with_sites(merge(problem, s)) for gp, s in pairs], sites)

    def _by_row(self, compute: Callable[[Conditioned], Array]) -> Array:
        group = self.problem.repeats.group
        return self.problem.stack([compute(gp)[group] for gp in self.gps])

    @lazy
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood.bind(self.gp.values)

    @lazy
    def mean(self) -> Array:
        """Of f, at every row."""
        return self._by_row(lambda gp: gp.prior_mean + gp.fitted_offset[0])

    @lazy
    def variance(self) -> Array:
        """Of f, at every row."""
        return self._by_row(Conditioned.fitted_variance)

    @lazy
    def unmodelled(self) -> Array:
        """The share of `variance` that an approximate solver leaves out of the GP."""
        return self._by_row(lambda gp: gp.solution.unmodelled_variance())

    @lazy
    def log_dets(self) -> Array:
        """log det(I + K W), for each function."""
        return np.array([gp.log_det - np.log(gp.solution.noise).sum() for gp in self.gps])

    @lazy
    def quadratic(self) -> float:
        """fᵀ K⁻¹ f, at the mean of f less the prior's."""
        return sum(float(gp.weights[0] @ gp.fitted_offset[0]) for gp in self.gps)

    @lazy
    def cavity(self) -> tuple[Array, Array]:
        """The mean and variance of each row's f without its own site."""
        precision, shift = self.sites
        variance = self.variance - self.unmodelled
        variance /= np.maximum(1 - precision * variance, 1e-15)
        return self.mean - variance * (shift - precision * self.mean), variance + self.unmodelled

    def differentiate(self, function: Callable[[Any], float], gradient: Array) -> None:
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

    def widened(self, approximation: Approximation) -> Approximation:
        """What is kept for predictions, once the evidence has been found."""
        return approximation

    def condition(self, values: Array, state: Array) -> Conditioned:
        return self.approximation(values, state).gp

    def approximation(self, values: Array, sites: Array) -> Approximation:
        problem, gps = self.problem, list[Conditioned]()
        for function, own in zip(problem.functions, problem.split(sites), strict=True):
            trend, merged = function.trend, merge(problem, own)
            if gps and function.kernel is problem.kernel:  # the solutions may share its matrix
                gps.append(Conditioned(gps[-1].solution, trend, values).with_sites(merged))
            else:
                kernel = function.kernel.bind(values)
                gps.append(Conditioned.of(function.plan, kernel, trend, values, merged))
        return Approximation(problem, gps, sites)

    def evaluate(
        self,
        values: Array,
        gradient: Array | None = None,
        solved: Array = NOTHING,
        start: Array | None = None,
        tolerance: float = TIGHT,
    ) -> Evaluation:
        likelihood, data = self.problem.likelihood, self.problem.data
        with np.errstate(all="ignore"):  # a step that overflows is taken back
            if start is None:
                start = likelihood.bind(values).first_sites(data.y, **data.known)
            found = self.iterate(self.approximation(values, start), tolerance)
            log_evidence, kept = self.log_evidence(found, gradient), self.widened(found)
        return Evaluation(log_evidence, kept.gp, kept.sites, found.converged, kept.gps[1:])

    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        return Approximation(self.problem, [gp], state).cavity


class FixedPoint(SiteLatent):
    """All sites move at once toward those that `matched` asks for, with damping if they overshoot.

    Where they come to rest the evidence is stationary in them, so its gradient takes them as fixed.
    """

    @lazy
    def dimensions(self) -> Array:
        """How much each function's log determinant counts in the evidence."""
        return np.ones(len(self.problem.functions))

    @abstractmethod
    def matched(self, approximation: Approximation) -> Array:
        """The sites that each row would have, if the others stayed as they are."""

    @abstractmethod
    def integrate(self, approximation: Approximation, likelihood: Likelihood) -> tuple[Array, ...]:
        """Each row's term in the evidence, and then whatever else `matched` needs of it."""

    def integrals(self, approximation: Approximation) -> tuple[Array, ...]:
        if not approximation.integrals:
            approximation.integrals = self.integrate(approximation, approximation.likelihood)
        return approximation.integrals

    @abstractmethod
    def site_terms(self, approximation: Approximation) -> float:
        """What else the evidence has beside those terms, the quadratic and the determinants."""

    def is_worse(self, trial: Approximation, current: Approximation) -> bool:
        """Whether a step has plainly failed, where there is an objective to tell by."""
        return False

    def tolerance_for(self, nats: float) -> float:
        """The error of the evidence is of second order in that of the sites."""
        return 0.4 * nats**0.5

    def iterate(self, current: Approximation, tolerance: float) -> Approximation:
        share, before, previous = 1.0, 0 * current.sites, np.inf
        moved = len(self.problem.trend.places)
        for sweep in range(MOST_SWEEPS):
            change = self.matched(current) - current.sites
            # What the change would do to each marginal's variance and mean, in its own units.
            effect = np.array([change[0], change[1] - change[0] * current.mean])
            # A coefficient that is not integrated out moves f as well, however small its variance.
            variance = current.variance + moved / (1 + current.sites[0].sum())
            effect *= np.array([variance, np.sqrt(variance)])
            distance = float(np.linalg.norm(effect))
            if distance < tolerance or previous <= distance < 1e-5:  # the second: rounding error
                return current
            if not np.isfinite(distance):
                break
            if sweep:  # the secant step: shorter after an overshoot, longer after a crawl
                repeated = np.vdot(effect, before) / np.vdot(before, before)
                share = float(np.clip(share / max(1 - repeated, 0.5), 0.05, 1.0))
            trial = current.with_sites(current.sites + share * change)
            while self.is_worse(trial, current) and (share := share / 3) > LEAST_SHARE:
                trial = current.with_sites(current.sites + share * change)
            current, before = trial, effect
            previous = distance if sweep % 5 == 4 else np.inf
        current.converged = distance < CLOSE
        return current

    def log_evidence(self, approximation: Approximation, gradient: Array | None) -> float:
        value = self.site_terms(approximation) + float(self.integrals(approximation)[0].sum())
        value -= 0.5 * (approximation.quadratic + float(self.dimensions @ approximation.log_dets))
        if gradient is not None:
            approximation.differentiate(
                lambda other: self.integrate(approximation, other)[0].sum(), gradient
            )
            for gp, dimension in zip(approximation.gps, self.dimensions, strict=True):
                gp.gradient(own := np.zeros(len(gradient)), left=np.array([1 / dimension]))
                gradient += dimension * own
                gradient[gp.trend.places] = gp.trend.basis @ gp.weights[0]
        return value
