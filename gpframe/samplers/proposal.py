"""A heavy-tailed mixture that is fitted to a density, for importance sampling and for chains.

Each part is a Student-t copula. Its *scores* u are Student-t with unit scales, and each coordinate
is a piecewise linear function of its own score, so that it can have a long tail or a steep side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.samplers.target import Mode

SIDE = 3  # knots on either side of the median, one score apart
SCORES = np.arange(-SIDE, SIDE + 1.0)
FLAT_SHARE, HEAT = 0.2, 5.0  # of a flattened target in the fit, and how flat it is
FIRST_SHARE, LEAST_SHARE = 0.05, 0.02  # for each part: before it is fitted, and after
PRIOR_SHARE = 0.2  # of the heaviest mode's
STRAIGHTNESS = 5.0  # effective points between two knots, from which their distance is trusted
EM_STEPS = 4


@dataclass(frozen=True)
class StudentMixture:
    """Parts with `shares` (k,), `knots` (k, d, scores) and `roots` (k, d, d) of correlations."""

    shares: Array
    knots: Array
    roots: Array

    @classmethod
    def around(cls, modes: Sequence[Mode], prior: Mode | None = None) -> Self:
        """The `prior` has the shape of any plateau where a parameter ceases to matter."""
        if prior is not None:
            modes = [*modes, prior._replace(log_mass=modes[0].log_mass + math.log(PRIOR_SHARE))]
        centres, roots, log_masses = map(np.array, zip(*modes, strict=True))
        shares = np.maximum(special.softmax(log_masses), FIRST_SHARE)
        sds = np.linalg.norm(roots, axis=2, keepdims=True)
        return cls(shares / shares.sum(), centres[..., None] + sds * SCORES, roots / sds)

    @property
    def size(self) -> int:
        return self.knots.shape[1]

    @property
    def dof(self) -> float:
        """Tails as heavy in many dimensions as in few would waste most points."""
        return max(6.0, self.size)

    def joined(self, other: "StudentMixture", share: float) -> "StudentMixture":
        return StudentMixture(
            np.append((1 - share) * self.shares, share * other.shares),
            np.concatenate([self.knots, other.knots]),
            np.concatenate([self.roots, other.roots]),
        )

    def widened(self, factors: Sequence[float]) -> "StudentMixture":
        """With the distances between knots multiplied by these, from the median outward."""
        gaps = np.diff(self.knots) * [*factors[::-1], *factors]
        return StudentMixture(self.shares, _knots(self.knots[..., SIDE], gaps), self.roots)

    def flanks(self) -> "StudentMixture":
        """The heaviest part, moved two sds either way along its longest axis.

        Tails are longest where many coordinates move together, which no one's knots can show.
        """
        part = self.shares.argmax()
        root, knots = self.roots[part], self.knots[part]
        steps = np.outer([-2, 2], np.linalg.svd(root)[2][0])
        shifts = self._points(np.array([part, part]), steps) - knots[:, SIDE]
        return StudentMixture(np.full(2, 0.5), knots + shifts[..., None], np.array([root, root]))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.transform(rng.random((count, self.size + 2)))

    def transform(self, uniform: Array) -> Array:
        """A point for each row of d + 2 uniform numbers, which may be quasi-random."""
        uniform = uniform.clip(1e-12, 1 - 1e-12)
        radii = np.sqrt(self.dof / special.chdtri(self.dof, uniform[:, -2:-1]))
        parts = np.searchsorted(np.cumsum(self.shares[:-1]), uniform[:, -1])
        return self._points(parts, radii * special.ndtri(uniform[:, :-2]))

    def near(self, point: Array, angles: Array, rng: np.random.Generator) -> Array:
        """For each angle, a step from the point that is reversible for this mixture.

        It turns the whitened scores toward a fresh draw of their own scale, in a part chosen by its
        density there: preconditioned Crank–Nicolson for a Student-t (tpCN, of Grumitt and others).
        """
        log_parts, scores, distances, _ = (each[..., 0] for each in self._parts(point[None]))
        parts = np.argmax(log_parts + rng.gumbel(size=(len(angles), len(log_parts))), axis=1)
        white = np.vecdot(self._inverses, scores[:, None])[parts]
        variances = (self.dof + distances[parts]) / rng.chisquare(self.dof + self.size, len(parts))
        fresh = (np.sin(angles) * np.sqrt(variances))[:, None] * rng.standard_normal(white.shape)
        return self._points(parts, np.cos(angles)[:, None] * white + fresh)

    def log_density(self, points: Array) -> Array:
        log_parts = self._parts(points)[0]
        top = log_parts.max(axis=0)
        return top + np.log(np.exp(log_parts - top).sum(axis=0))

    def gradient(self, points: Array) -> Array:
        """Of the log density."""
        log_parts, scores, distances, slopes = self._parts(points)
        pulls = special.softmax(log_parts, axis=0) * (self.dof + self.size) / (self.dof + distances)
        return -np.einsum("kn,kdn->nd", pulls, self._inverses.mT @ self._inverses @ scores / slopes)

    @lazy
    def _inverses(self) -> Array:
        return np.linalg.inv(self.roots)

    @lazy
    def _log_weights(self) -> Array:
        dof, size = self.dof, self.size
        constant = math.lgamma((dof + size) / 2) - math.lgamma(dof / 2)
        constant += (dof * math.log(dof) - size * math.log(math.pi)) / 2
        return (constant + np.log(self.shares) - np.linalg.slogdet(self.roots)[1])[:, None]

    @lazy
    def _rows(self) -> Array:
        """(k, d): where each coordinate's knots begin, among all the knots."""
        return np.arange(0, self.knots.size, len(SCORES)).reshape(-1, self.size)

    def _points(self, parts: Array, white: Array) -> Array:
        places = np.vecdot(self.roots[parts], white[:, None]) + SIDE
        pieces = places.clip(0, 2 * SIDE - 1).astype(int)
        lower, upper = (self.knots.take(self._rows[parts] + pieces + step) for step in (0, 1))
        return lower + (places - pieces) * (upper - lower)

    def _parts(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Each part's weighted log density, the scores, their squared distance, and dx / du.

        Their shapes are (k, n), (k, d, n), (k, n) and (k, d, n).
        """
        x = np.ascontiguousarray(points.T)
        pieces = (x[:, None] > self.knots[..., 1:-1, None]).sum(axis=2, dtype=np.int8)
        lower = self.knots.take(places := self._rows[..., None] + pieces)
        slopes = self.knots.take(places + 1) - lower
        scores = (x - lower) / slopes + (pieces - SIDE)
        distances = np.square(self._inverses @ scores).sum(axis=1)
        log_parts = self._log_weights - (self.dof + self.size) / 2 * np.log(self.dof + distances)
        return log_parts - np.log(slopes).sum(axis=1), scores, distances, slopes

    def refit(
        self,
        points: Array,
        log_target: Array,
        log_source: Array,
    ) -> "StudentMixture":
        """Fit to importance-weighted points by EM, with a new part where the target outweighs it.

        A share of the weight goes to a flattened target, so that the fit follows ridges and
        plateaus further than their own mass would take it.
        """
        size, flattened = self.size, log_target / (1 + HEAT / self.size)
        weights = (1 - FLAT_SHARE) * _tempered(log_target - log_source, 10 + 5 * size)
        weights += FLAT_SHARE * _tempered(flattened - log_source, 10 + 5 * size)
        count, kept = 1 / (weights @ weights), weights > 0.05 / len(weights)
        points, log_target, weights, mixture = points[kept], log_target[kept], weights[kept], self
        if count >= size * (size + 3) * (len(self.shares) + 1):
            worst = np.argmax(log_target - mixture.log_density(points))
            mixture = mixture._with_part(points[worst])
        order = np.argsort(points.T)
        for _ in range(EM_STEPS):
            mixture = mixture._improved(points, order, count * weights)
        return mixture

    def _with_part(self, centre: Array) -> "StudentMixture":
        nearest = np.argmax(self._parts(centre[None])[0])
        # Not all the way: a point that lay on a knot would have its density decided by rounding.
        knots = self.knots[nearest] + 0.99 * (centre - self.knots[nearest, :, SIDE])[:, None]
        return self.joined(StudentMixture(np.ones(1), knots[None], self.roots[nearest, None]), 0.1)

    def _improved(self, points: Array, order: Array, counts: Array) -> "StudentMixture":
        """One EM step, in which each part's present shape counts as a few points."""
        log_parts, scores, distances, _ = self._parts(points)
        owned = special.softmax(log_parts, axis=0) * counts
        totals, inertia = owned.sum(axis=1)[:, None, None], 2.0 + self.size
        pull = (owned * (self.dof + self.size) / (self.dof + distances))[:, None]
        scores -= (pull * scores).sum(axis=2, keepdims=True) / (pull.sum(axis=2)[..., None] + 1)
        roots = np.linalg.cholesky(
            (scores * pull) @ scores.mT + inertia * self.roots @ self.roots.mT
        )

        levels = special.stdtr(self.dof, SCORES)
        cumulative = owned[:, order].cumsum(axis=2)[:, :, None]
        ranks = np.count_nonzero(cumulative < (levels * totals)[..., None], axis=3)
        columns = np.arange(self.size)[:, None]
        quantiles = points[order[columns, ranks], columns]
        between, gaps, before = totals * np.diff(levels), np.diff(quantiles), np.diff(self.knots)
        central = before[..., SIDE - 1 : SIDE + 1].mean(axis=2)
        usual = (between * gaps).sum(axis=2) + inertia * central
        usual /= between.sum(axis=2) + inertia
        gaps = (between * gaps + STRAIGHTNESS * usual[..., None]) / (between + STRAIGHTNESS)
        knots = _knots(((totals * quantiles + self.knots) / (totals + 1))[..., SIDE], gaps)

        shares = np.maximum(totals.ravel() / totals.sum(), LEAST_SHARE)
        roots /= np.linalg.norm(roots, axis=2, keepdims=True)
        return StudentMixture(shares / shares.sum(), knots, roots)


def _knots(medians: Array, gaps: Array) -> Array:
    knots = np.concatenate([0 * gaps[..., :1], gaps.cumsum(axis=2)], axis=2)
    return knots + (medians - knots[..., SIDE])[..., None]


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
