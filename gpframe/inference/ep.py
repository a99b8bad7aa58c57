"""Expectation propagation."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.laplace import Laplace
from gpframe.inference.problem import Problem
from gpframe.inference.sites import Approximation, SiteInference, Sites, first_sites
from gpframe.likelihoods import Likelihood

MOST_SWEEPS = 400


class EP(SiteInference):
    """The Gaussian whose marginals match each row's likelihood times the rest (Minka 2001).

    All sites are updated at once, from one factorisation. The updates are damped as much as it
    takes to stop them overshooting.
    """

    def settle(
        self, problem: Problem, values: Array, start: Sites | None, tolerance: float
    ) -> Approximation:
        sites = np.array(start or first_sites(problem, values))
        kernel = problem.kernel.bind(values)
        share, before, previous = 0.9, 0 * sites, np.inf
        for sweep in range(MOST_SWEEPS):
            current = Approximation(problem, values, kernel, Sites(*sites))
            change = np.array(_matched(current)) - sites
            # What the change would do to each marginal's variance and mean, in its own units.
            effect = np.array([change[0], change[1] - change[0] * current.mean])
            effect *= np.array([current.variance, np.sqrt(current.variance)])
            distance = float(np.linalg.norm(effect))
            if distance < tolerance or previous <= distance < 1e-5:  # the second: rounding error
                return current
            if not np.isfinite(distance):
                break
            if sweep:  # the secant step: shorter after an overshoot, longer after a crawl
                repeated = np.vdot(effect, before) / np.vdot(before, before)
                share = float(np.clip(share / max(1 - repeated, 0.5), 0.05, 1.0))
            sites, before = sites + share * change, effect
            previous = distance if sweep % 5 == 4 else np.inf
            if sweep < MOST_SWEEPS - 1:
                del current  # one factor at a time
        current.settled = False
        return current

    def evidence(self, approximation: Approximation, gradient: Array | None = None) -> float:
        problem, (mean, variance) = approximation.problem, approximation.cavity()
        precision, shift = approximation.sites

        def log_normalisers(likelihood: Likelihood) -> float:
            return float(
                likelihood.tilted(problem.data.y, mean, variance, **problem.data.known)[0].sum()
            )

        # Rasmussen and Williams (3.65), with each site expanded about the posterior mean.
        pull = shift - precision * approximation.mean
        corrections = 0.5 * float(np.sum(pull**2 * variance + np.log1p(precision * variance)))
        if gradient is not None:  # settled sites are stationary, so they count as constants
            approximation.likelihood_slopes(log_normalisers, gradient)
            gradient[problem.trend.places] = approximation.weights @ problem.trend.basis
            approximation.factor.gradient(approximation.residual, approximation.residual, gradient)
        return approximation.log_prior + log_normalisers(approximation.likelihood) + corrections


def approximation_for(likelihood: Likelihood) -> SiteInference:
    """Laplace, unless the likelihood is a wall, whose foot says little about the mass behind it."""
    return EP() if likelihood.skewed else Laplace()


def _matched(approximation: Approximation) -> Sites:
    """The sites which give each cavity the moments that the true likelihood would."""
    likelihood, data = approximation.likelihood, approximation.problem.data
    mean, variance = approximation.cavity()
    _, tilted_mean, tilted_variance = likelihood.tilted(data.y, mean, variance, **data.known)
    precision = np.maximum(1 / tilted_variance - 1 / variance, 0)
    pull = (tilted_mean - mean) / variance
    if (slight := ~(precision * variance > 1e-7)).any():  # there the differences cancel
        first, second, _ = likelihood.derivatives(data.y, tilted_mean, **data.known)
        slight &= ~(variance * (np.abs(second) + first**2) > 1e-5)
        precision, pull = np.where(slight, (-second, first), (precision, pull))
    return Sites(precision, pull + precision * tilted_mean)
