"""The Laplace approximation."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.problem import Problem
from gpframe.inference.sites import Approximation, SiteInference, Sites, expand, first_sites
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals, average, integrate

MOST_STEPS = 200
MOST_HALVINGS = 60
POOR_FROM, POOR_PER_ROW = 1.5, 0.02  # nats


class Laplace(SiteInference):
    """The Gaussian at the posterior's mode, with the curvature there.

    Rasmussen and Williams's algorithms 3.1, 3.2 and 5.1. A Newton step is halved while the
    objective, −½ aᵀf + log p(y | f), falls or is not finite.
    """

    def settle(
        self, problem: Problem, values: Array, start: Sites | None, tolerance: float
    ) -> Approximation:
        likelihood, trend = problem.likelihood.bind(values), problem.trend(values)
        y, known, group = problem.data.y, problem.data.known, problem.repeats.group

        def height(weights: Array, offset: Array) -> float:
            log_density = likelihood.log_density(y, (trend + offset)[group], **known)
            return float(log_density.sum() - 0.5 * weights @ offset)

        kernel = problem.kernel.bind(values)
        current = Approximation(problem, values, kernel, start or first_sites(problem, values))
        weights, offset = current.weights, current.offset
        if not height(weights, offset) > height(0 * weights, 0 * offset):
            weights, offset = 0 * weights, 0 * offset
        best, previous = height(weights, offset), np.inf
        for _ in range(MOST_STEPS):
            del current  # one factor at a time
            sites = expand(likelihood, problem.data, (trend + offset)[group])
            current = Approximation(problem, values, kernel, sites)
            towards, across = current.weights - weights, current.offset - offset
            # Newton's decrement: the squared length of the step, in posterior standard deviations.
            decrement = abs(towards @ across) + across @ (across / current.factor.noise)
            stalled = previous / 2 < decrement < 1e-6  # on rounding error
            if decrement < tolerance**2 or stalled:
                return current
            previous, slack = decrement, 1e-6 * (decrement < 1e-4)
            for _ in range(MOST_HALVINGS):
                if (trial := height(weights + towards, offset + across)) >= best - slack:
                    break
                towards, across = towards / 2, across / 2
            else:
                break
            weights, offset, best = weights + towards, offset + across, trial
        current.settled = False
        return current

    def evidence(self, approximation: Approximation, gradient: Array | None = None) -> float:
        problem, factor, f = approximation.problem, approximation.factor, approximation.mean
        y, known, likelihood = problem.data.y, problem.data.known, approximation.likelihood
        if gradient is not None:
            # The mode moves with the parameters, and log det(I + K W) with it (5.23).
            variance, third = approximation.variance, likelihood.derivatives(y, f, **known)[2]
            nudge = factor.noise * problem.repeats.total(0.5 * variance * third)
            implicit = factor.solve(nudge)
            if likelihood.free:
                shift = factor.fitted_mean(nudge, implicit)[problem.repeats.group]

                def terms(other: Likelihood) -> float:
                    first, second, _ = other.derivatives(y, f, **known)
                    explicit = other.log_density(y, f, **known) + 0.5 * variance * second
                    return float(explicit.sum() + shift @ first)

                approximation.likelihood_slopes(terms, gradient)
            trend = problem.trend
            gradient[trend.places] = (approximation.weights + implicit) @ trend.basis
            factor.gradient(approximation.residual + 2 * nudge, approximation.residual, gradient)
        return approximation.log_prior + float(likelihood.log_density(y, f, **known).sum())

    def is_poor(self, approximation: Approximation) -> bool:
        """Whether, over its own Gaussian, the log likelihood falls far below the parabola assumed.

        A count of 0 bounds f from above alone. The Gaussian spreads both ways, and exp(f) explodes.
        """
        data, likelihood = approximation.problem.data, approximation.likelihood
        f, variance = approximation.mean, approximation.variance

        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            return [average(part.log_density(nodes), log_weights)]

        found = integrate(compute, Integrals(likelihood, data.y, f, variance, data.known), False)
        assumed = likelihood.log_density(data.y, f, **data.known)
        assumed = assumed - 0.5 * approximation.sites.precision * variance
        return not np.sum(assumed - found) < POOR_FROM + POOR_PER_ROW * len(f)
