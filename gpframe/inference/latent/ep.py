"""Expectation propagation."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.latent.sites import Approximation, SiteLatent
from gpframe.likelihoods import Likelihood

MOST_SWEEPS = 400


class EPLatent(SiteLatent):
    """All sites are updated at once, with as much damping as stops them overshooting."""

    def iterate(self, current: Approximation, tolerance: float) -> Approximation:
        share, before, previous = 0.9, 0 * current.sites, np.inf
        for sweep in range(MOST_SWEEPS):
            change = _matched(current) - current.sites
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
            current, before = current.with_sites(current.sites + share * change), effect
            previous = distance if sweep % 5 == 4 else np.inf
        current.converged = False
        return current

    def log_evidence(self, approximation: Approximation, gradient: Array | None) -> float:
        problem, gp, (mean, variance) = self.problem, approximation.gp, approximation.cavity()
        precision, shift = approximation.sites

        def log_normalisers(likelihood: Likelihood) -> float:
            return float(
                likelihood.tilted(problem.data.y, mean, variance, **problem.data.known)[0].sum()
            )

        # Rasmussen and Williams (3.65), with each site expanded about the posterior mean.
        pull = shift - precision * approximation.mean
        corrections = 0.5 * float(np.sum(pull**2 * variance + np.log1p(precision * variance)))
        value = approximation.log_prior + log_normalisers(approximation.likelihood) + corrections
        if gradient is not None:  # converged sites are stationary, so they count as constants
            approximation.differentiate(log_normalisers, gradient)
            gradient[gp.trend.places] = gp.trend.basis @ gp.weights[0]
            gp.gradient(gradient)
        return value


def _matched(approximation: Approximation) -> Array:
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
    return np.array([precision, pull + precision * tilted_mean])
