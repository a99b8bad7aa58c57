"""A heavy-tailed mixture that is fitted to a density, to propose from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.samplers.target import Mode

DOF = 6.0
EXPLORING, SETTLED = (0.7, 8.5), (0.2, 5.0)  # the flattened target's share, and how flat it is
STRETCH, STRETCHED_SHARE = 3.0, 0.2  # posteriors tend to have a long tail in one parameter
LEAST_SHARE = 0.02


@dataclass(frozen=True)
class StudentMixture:
    """Parts with `shares` (k,), `centres` (k, d) and square `roots` (k, d, d) of their scale."""

    shares: Array
    centres: Array
    roots: Array
    stretched: float = STRETCHED_SHARE

    @classmethod
    def around(cls, modes: Sequence[Mode]) -> Self:
        centres, roots, log_masses = map(np.array, zip(*modes, strict=True))
        shares = np.maximum(np.exp(log_masses - log_masses.max()), 0.15)
        return cls(shares / shares.sum(), centres, 1.4 * roots)

    @lazy
    def _prepared(self) -> tuple[Array, Array, Array]:
        size = self.centres.shape[1]
        constant = math.lgamma((DOF + size) / 2) - math.lgamma(DOF / 2)
        constant += (DOF * math.log(DOF) - size * math.log(math.pi)) / 2
        log_weights = constant + np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        return np.linalg.inv(self.roots), log_weights, np.square(self.roots).sum(axis=2)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.transform(rng.random((count, self.centres.shape[1] + 3)))

    def transform(self, uniform: Array) -> Array:
        """A point for each row of d + 3 uniform numbers, which may be quasi-random."""
        count, size = len(uniform), self.centres.shape[1]
        uniform = uniform.clip(1e-12, 1 - 1e-12)
        radius, part, stretch = uniform[:, size:].T
        parts = np.searchsorted(np.cumsum(self.shares[:-1]), part)
        steps = np.einsum("nij,nj->ni", self.roots[parts], special.ndtri(uniform[:, :size]))
        if self.stretched:  # along one coordinate, the others following as they are correlated
            rows, axes = np.arange(count), (size * stretch / self.stretched).astype(int) % size
            covariances = (self.roots @ self.roots.mT)[parts, axes]
            more = (STRETCH - 1) * (stretch < self.stretched) * steps[rows, axes]
            steps += covariances * (more / covariances[rows, axes])[:, None]
        return self.centres[parts] + steps * np.sqrt(DOF / special.chdtri(DOF, radius))[:, None]

    def gradient(self, points: Array) -> Array:
        """Of the log density, for a mixture that is not stretched."""
        inverses, (log_parts, distances) = self._prepared[0], self._log_parts(points)
        pulls = special.softmax(log_parts, axis=0) * (DOF + points.shape[1]) / (DOF + distances)
        slopes = inverses.mT @ inverses @ (self.centres[:, :, None] - points.T)
        return np.einsum("kn,kdn->nd", pulls, slopes)

    def log_density(self, points: Array) -> Array:
        log_parts = self._log_parts(points)[0]
        top = log_parts.max(axis=0)
        return top + np.log(np.exp(log_parts - top).sum(axis=0))

    def _log_parts(self, points: Array) -> tuple[Array, Array]:
        """Each part's weighted log density, and each point's squared distance from it: (k, n)."""
        inverses, log_weights, variances = self._prepared
        offsets = points.T - self.centres[:, :, None]
        distances = np.square(inverses @ offsets).sum(axis=1)
        power, near = -(DOF + points.shape[1]) / 2, DOF + distances
        nearer = 1 - (1 - STRETCH**-2) * offsets**2 / (variances[:, :, None] * near[:, None])
        stretched = np.exp(power * np.log(nearer)).mean(axis=1) / STRETCH
        tails = np.log(1 + self.stretched * (stretched - 1))
        return log_weights[:, None] + power * np.log(near) + tails, distances

    def refit(
        self, points: Array, log_target: Array, log_source: Array, explore: bool, new_parts: int
    ) -> "StudentMixture":
        """Fit to importance-weighted points by EM, with new parts where the target outweighs it.

        A share of the weight goes to a flattened target, so that the fit follows ridges and
        shelves further than their own mass would take it.
        """
        size = points.shape[1]
        share, heat = EXPLORING if explore else SETTLED
        weights = (1 - share) * _tempered(log_target - log_source, 10 + 5 * size)
        weights += share * _tempered(log_target / (1 + heat / size) - log_source, 10 + 5 * size)
        count, kept = 1 / (weights @ weights), weights > 1e-3 / len(weights)
        points, log_target, weights, mixture = points[kept], log_target[kept], weights[kept], self
        for _ in range(min(new_parts, int(count / (size * (size + 3))) - len(self.shares))):
            worst = np.argmax(log_target - mixture.log_density(points))
            mixture = mixture._with_part(points[worst])
        for _ in range(2 + size):
            mixture = mixture._improved(points, count * weights)
        return mixture

    def _with_part(self, centre: Array) -> "StudentMixture":
        nearest = np.argmax(self._log_parts(centre[None])[0])
        return StudentMixture(
            np.append(0.9 * self.shares, 0.1),
            np.vstack([self.centres, centre]),
            np.concatenate([self.roots, self.roots[nearest, None]]),
        )

    def _improved(self, points: Array, counts: Array) -> "StudentMixture":
        """One EM step, in which each part's present shape counts as a few points."""
        log_parts, distances = self._log_parts(points)
        owned = np.exp(log_parts - log_parts.max(axis=0))
        owned *= counts / owned.sum(axis=0)
        size, totals = points.shape[1], owned.sum(axis=1)
        pull, inertia = owned * (DOF + size) / (DOF + distances), 2.0 + size
        centres = (pull @ points + self.centres) / (pull.sum(axis=1) + 1)[:, None]
        offsets = points.T - centres[:, :, None]
        scatter = (offsets * pull[:, None]) @ offsets.mT + inertia * self.roots @ self.roots.mT
        roots = np.linalg.cholesky(scatter / (totals + inertia)[:, None, None])
        shares = np.maximum(totals / totals.sum(), LEAST_SHARE)
        return StudentMixture(shares / shares.sum(), centres, roots)


def _tempered(log_weights: Array, least: float) -> Array:
    """Normalised weights, flattened as far as it takes for `least` points to count."""
    cap = np.sort(log_weights)[-1 - len(log_weights) // 500]  # lone spikes would rule the fit
    log_weights = np.minimum(log_weights - cap, 0)
    for power in 0.8 ** np.arange(40):
        weights = np.exp(power * log_weights)
        weights /= weights.sum()
        if weights @ weights * least <= 1:
            break
    return weights
