"""Expectation propagation."""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.sites import Approximation, FixedPoint
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.quadrature import Integrals, hermite_count, product_rule

NODES = np.array([5, 6, 8, 11, 16, 24, 36, 54, 80, 120])  # the sizes of the Gauss–Hermite rules
SEARCH = 2**14  # about as many values of a density as a search for a few rows' peaks costs


class EPLatent(FixedPoint):
    """Each site gives its cavity the moments that the true likelihood would."""

    @lazy
    def dimensions(self) -> Array:
        """The data inform only the k − 1 differences between the functions of k classes.

        So the functions count for k − 1 in all, each less its share of the labels' variance, and
        their sites are that much more precise. It equals EP on the differences for two classes, and
        is close for more. The evidence stays stationary in the sites.
        """
        count = len(self.problem.functions)
        if not self.problem.likelihood.is_relative:
            return np.ones(count)
        rows = np.bincount(self.problem.data.y.astype(int), minlength=count) + 0.5
        variances = rows * (rows.sum() - rows)
        return 1 - variances / variances.sum()

    def matched(self, approximation: Approximation) -> Array:
        likelihood, data = approximation.likelihood, self.problem.data
        mean, variance = approximation.cavity
        _, tilted_mean, tilted_variance = self.integrals(approximation)
        precision = np.maximum(1 / tilted_variance - 1 / variance, 0)
        pull = (tilted_mean - mean) / variance
        if (slight := ~(precision * variance > 1e-7)).any():  # there the differences cancel
            first, second, _ = likelihood.derivatives(data.y, tilted_mean, **data.known)
            slight &= ~(variance * (np.abs(second) + first**2) > 1e-5)
            precision, pull = np.where(slight, (np.maximum(-second, 0), first), (precision, pull))
        if likelihood.is_relative:
            precision = self._for_differences(precision, variance)
            tilted_mean = tilted_mean - self._common_offset(approximation)
        return np.array([precision, pull + precision * tilted_mean])

    def _common_offset(self, approximation: Approximation) -> Array:
        """The classes' average, which the prior alone pulls to 0, too weakly to wait for.

        That leaves out the means' coefficients, if their priors differ between the classes.
        """
        gps = approximation.gps
        offsets = [gp.fitted_offset[0] for gp in gps]
        if not all(np.array_equal(gp.trend.regressors, gps[0].trend.regressors) for gp in gps):
            moved = ((gp.coefficients.mean[0] - gp.trend.prior_mean, gp.trend) for gp in gps)
            offsets += [-np.dot(b, trend.regressors) for b, trend in moved]
        return np.sum(offsets, axis=0)[self.problem.repeats.group] / len(gps)

    def _for_differences(self, precision: Array, variance: Array) -> Array:
        """Precisions that remove 1 / `dimensions` times as much of the cavity's variance.

        Knowing the differences exactly would remove the share `most`. That keeps a class that is
        much vaguer than the others from losing all of its variance.
        """
        curvature, total = precision / (1 + precision * variance), np.sum(1 / variance, axis=0)
        removed, most = curvature * variance, np.fmax(1 - 1 / (variance * total), 1e-9)
        dimensions = self.dimensions[:, None]
        kept = np.maximum(1 - removed / dimensions, np.maximum(1 - removed / most, 1e-3) / 2)
        return curvature / (dimensions * kept)

    def integrate(self, approximation: Approximation, likelihood: Likelihood) -> tuple[Array, ...]:
        """`Likelihood.tilted`, without its search for each peak where the marginal shows that."""
        y, known, cavity = self.problem.data.y, self.problem.data.known, approximation.cavity
        if likelihood.has_closed_tilt:
            return likelihood.tilted(y, *cavity, **known)
        rows, variance = Integrals(likelihood, y, *cavity, known), approximation.variance
        ratio = np.sqrt(variance) / approximation.likelihood.landmark(y, **known)[1]
        needed = hermite_count(ratio) + 10 * approximation.sites[0] * cavity[1]  # for wider tails
        is_smooth = needed <= np.clip(SEARCH / len(y), 24, NODES[-1])
        count = int(NODES[NODES.searchsorted(needed.max(initial=0, where=is_smooth))])
        found, is_near = _tilted_near(rows, approximation.mean, variance, count)
        if len(rest := np.flatnonzero(~(is_smooth & is_near))):
            part: Any = rows.take(rest)
            found[:, rest] = part.likelihood.tilted(part.y, part.mean, part.variance, **part.known)
        return tuple(found)

    def site_terms(self, approximation: Approximation) -> float:
        """Rasmussen and Williams (3.65), with each site expanded about the posterior mean."""
        (precision, shift), variance = approximation.sites, approximation.cavity[1]
        pull, logs = shift - precision * approximation.mean, np.log1p(precision * variance)
        return 0.5 * float(np.sum(pull**2 * variance + self.dimensions[:, None] * logs))


def _tilted_near(rows: Integrals, mean: Array, variance: Array, count: int) -> tuple[Array, Array]:
    """By Gauss–Hermite nodes on N(mean, variance); and whether each result is near that normal."""
    _, (z,), weights = product_rule((count,))
    powers, sd, ratio = z ** np.arange(3)[:, None], np.sqrt(variance), variance / rows.variance
    # The log of the cavity's density over that normal's is a parabola in z.
    gap = (mean - rows.mean) / np.sqrt(rows.variance)
    parabola = [(np.log(ratio) - gap**2) / 2, -gap * np.sqrt(ratio), (1 - ratio) / 2]
    terms = rows.log_density(mean + sd * z[:, None]) + powers.T @ np.array(parabola)
    top = terms.max(axis=0)
    mass, first, second = (weights * powers) @ np.exp(terms - top)
    moved = first / mass
    spread = second / mass - moved**2
    found = np.array([top + np.log(mass), mean + sd * moved, variance * spread])
    return found, (moved**2 < count / 4) & (spread > 0.25) & (spread < 2)
