"""Expectation propagation."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.latent.sites import Approximation, FixedPoint
from gpframe.likelihoods import Likelihood


class EPLatent(FixedPoint):
    """Each site gives its cavity the moments that the true likelihood would."""

    def matched(self, approximation: Approximation) -> Array:
        likelihood, data = approximation.likelihood, self.problem.data
        mean, variance = approximation.cavity()
        _, tilted_mean, tilted_variance = self.integrals(approximation)
        precision = np.maximum(1 / tilted_variance - 1 / variance, 0)
        pull = (tilted_mean - mean) / variance
        if (slight := ~(precision * variance > 1e-7)).any():  # there the differences cancel
            first, second, _ = likelihood.derivatives(data.y, tilted_mean, **data.known)
            slight &= ~(variance * (np.abs(second) + first**2) > 1e-5)
            precision, pull = np.where(slight, (np.maximum(-second, 0), first), (precision, pull))
        if likelihood.is_relative:  # the prior alone holds the classes' average, too weakly to wait
            offsets = np.mean([gp.fitted_offset[0] for gp in approximation.gps], axis=0)
            tilted_mean = tilted_mean - offsets[self.problem.repeats.group]
        return np.array([precision, pull + precision * tilted_mean])

    def coupling(self, approximation: Approximation) -> float:
        """The data inform only the k − 1 differences between the functions of k classes.

        Independent sites spread that information over k directions, and this restores it.
        """
        return 1 / (1 - 1 / len(self.problem.functions))

    def integrate(self, approximation: Approximation, likelihood: Likelihood) -> tuple[Array, ...]:
        data = self.problem.data
        return likelihood.tilted(data.y, *approximation.cavity(), **data.known)

    def site_terms(self, approximation: Approximation) -> float:
        """Rasmussen and Williams (3.65), with each site expanded about the posterior mean."""
        (precision, shift), variance = approximation.sites, approximation.cavity()[1]
        pull = shift - precision * approximation.mean
        return 0.5 * float(np.sum(pull**2 * variance + np.log1p(precision * variance)))
