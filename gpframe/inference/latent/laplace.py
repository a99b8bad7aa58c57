"""The Laplace approximation."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.latent.sites import Approximation, SiteLatent, merge
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals, average, integrate
from gpframe.solvers.conditioned import Conditioned

MOST_STEPS = 200
MOST_HALVINGS = 60
POOR_FROM, POOR_PER_ROW = 1.5, 0.02  # nats


class LaplaceLatent(SiteLatent):
    """Rasmussen and Williams's algorithms 3.1, 3.2 and 5.1.

    A Newton step is halved while the objective, −½ aᵀf + log p(y | f), falls or is not finite.
    """

    def iterate(self, current: Approximation, tolerance: float) -> Approximation:
        likelihood, trend, data = current.likelihood, current.gp.prior_mean, self.problem.data
        group = self.problem.repeats.group

        def height(weights: Array, offset: Array) -> float:
            log_density = likelihood.log_density(data.y, (trend + offset)[group], **data.known)
            return float(log_density.sum() - 0.5 * weights @ offset)

        weights, offset = current.gp.weights[0], current.gp.fitted_offset[0]
        if not height(weights, offset) > height(0 * weights, 0 * offset):
            weights, offset = 0 * weights, 0 * offset
        best, previous = height(weights, offset), np.inf
        for _ in range(MOST_STEPS):
            f = (trend + offset)[group]
            first, second, _third = likelihood.derivatives(data.y, f, **data.known)
            precision = np.maximum(-second, 0)
            current = current.with_sites(np.array([precision, first + precision * f]))
            towards, across = current.gp.weights[0] - weights, current.gp.fitted_offset[0] - offset
            # Newton's decrement: the squared length of the step, in posterior standard deviations.
            decrement = abs(towards @ across) + across @ (across / current.gp.solution.noise)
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
        current.converged = False
        return current

    def log_evidence(self, approximation: Approximation, gradient: Array | None) -> float:
        problem, gp, f = self.problem, approximation.gp, approximation.mean
        y, known, likelihood = problem.data.y, problem.data.known, approximation.likelihood
        value = float(likelihood.log_density(y, f, **known).sum())
        value -= 0.5 * (approximation.quadratic + float(approximation.log_dets[0]))
        if gradient is None:
            return value
        # The mode moves with the parameters, and log det(I + K W) with it (5.23). That acts as a
        # change in the sites' locations.
        variance, third = approximation.variance, likelihood.derivatives(y, f, **known)[2]
        noise, location = merge(problem, approximation.sites)
        moved = location + noise * problem.repeats.total(0.5 * variance * third)
        both = gp.with_locations(np.array([location, moved]))
        if likelihood.free:
            shift = np.diff(both.fitted_offset, axis=0)[0, problem.repeats.group]

            def terms(other: Likelihood) -> float:
                first, second, _ = other.derivatives(y, f, **known)
                explicit = other.log_density(y, f, **known) + 0.5 * variance * second
                return float(explicit.sum() + shift @ first)

            approximation.differentiate(terms, gradient)
        gradient[gp.trend.places] = gp.trend.basis @ both.weights[1]
        both.gradient(gradient, left=np.array([-1.0, 2.0]))
        return value

    def is_poor(self, gp: Conditioned, state: Array) -> bool:
        """Whether, over its own Gaussian, the log likelihood falls far below the parabola assumed.

        A count of 0 bounds f from above alone. The Gaussian spreads both ways, and exp(f) explodes.
        """
        approximation = Approximation(self.problem, [gp], state)
        data, likelihood = self.problem.data, approximation.likelihood
        f, variance = approximation.mean, approximation.variance

        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            return [average(part.log_density(nodes), log_weights)]

        found = integrate(compute, Integrals(likelihood, data.y, f, variance, data.known), False)
        assumed = likelihood.log_density(data.y, f, **data.known)
        assumed = assumed - 0.5 * state[0] * variance
        return not np.sum(assumed - found) < POOR_FROM + POOR_PER_ROW * len(f)
