"""Integrals over f ~ N(mean, variance), right for any mean and variance.

No one rule is. Each integral gets the cheapest that suits it: a few Gauss–Hermite nodes where the
likelihood barely changes across the Gaussian, the trapezoid rule where it changes smoothly, and
graded Gauss–Legendre panels where it is a wall or a spike.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import hermite_e, legendre

from gpframe.linalg import LOG_2PI, Array, chunks

if TYPE_CHECKING:
    from gpframe.likelihoods.base import Likelihood

REACH = 7.0  # standard deviations, beyond which there is no mass to speak of
TRAPEZOIDS = (22, 32, 48, 72, 110, 180)
# Each Gauss–Hermite rule, after the width of likelihood, in standard deviations, that it needs.
_HERMITE = [(width, hermite_e.hermegauss(count)) for width, count in ((6, 7), (50, 3), (1000, 2))]
_LEGENDRE = legendre.leggauss(8)


@dataclass(frozen=True)
class Integrals:
    """A column of integrals: every array, the likelihood's parameters too, has shape (k, 1)."""

    likelihood: "Likelihood"
    y: Array
    mean: Array
    variance: Array
    known: dict[str, Array]

    def map(self, change: Callable[[Any], Array]) -> "Integrals":
        parameters = {name: getattr(self.likelihood, name) for name in self.likelihood.free}
        varied = {name: change(value) for name, value in parameters.items() if np.ndim(value)}
        known = {name: change(values) for name, values in self.known.items()}
        moments = change(self.y), change(self.mean), change(self.variance)
        return Integrals(self.likelihood.replace(**varied), *moments, known)

    def take(self, rows: Any) -> "Integrals":
        return self.map(lambda values: values[rows])

    def log_density(self, f: Array) -> Array:
        return self.likelihood.log_density(self.y, f, **self.known)


# compute(integrals, nodes, log weights) gives a list of results, each with one value per integral.
Compute = Callable[[Integrals, Array, Array], list[Array]]


def integrate(compute: Compute, whole: Integrals, tilted: bool) -> Array:
    """Apply a rule to each integral, for arrays that broadcast together.

    The weights include the Gaussian. With `tilted`, the nodes follow its product with p(y | f).
    """
    shape = np.broadcast_shapes(np.shape(whole.y), np.shape(whole.mean), np.shape(whole.variance))
    whole = whole.map(lambda values: np.broadcast_to(values, shape).reshape(-1, 1))
    pieces, places = [], []
    with np.errstate(all="ignore"):  # far nodes overflow, to a density of 0
        for block in chunks(len(whole.y), 2**14):
            for rows, part, nodes, log_weights in _rules(whole.take(block), tilted):
                pieces.append(compute(part, nodes, log_weights))
                places.append(block.start + rows)
    results = np.empty((len(pieces[0]), len(whole.y)))
    results[:, np.concatenate(places)] = np.hstack(pieces)
    return results.reshape(-1, *shape)


def _rules(block: Integrals, tilted: bool) -> Iterator[tuple[Array, Integrals, Array, Array]]:
    sd = np.sqrt(block.variance)
    if not sd.any():
        yield np.arange(len(sd)), block, block.mean, np.zeros_like(sd)
        return
    sd = np.maximum(sd, 1e-100)
    edge, width = (v + 0 * sd for v in block.likelihood.landmark(block.y, **block.known))
    # From here on, lengths are in the Gaussian's standard deviations, from its mean.
    edge, width = (edge - block.mean) / sd, width / sd
    peak, spread = _peak(block, sd, edge, width) if tilted else (0 * sd, 1 + 0 * sd)
    needed = 2 * REACH / np.minimum(0.8 * spread, 0.6 * width)
    tiers = np.searchsorted(TRAPEZOIDS, needed).ravel()
    for tier, (least_width, _) in enumerate(_HERMITE, 1):
        tiers[((width > least_width) & (spread > 0.99)).ravel()] = -tier
    for tier in np.unique(tiers):
        members = np.flatnonzero(tiers == tier)
        count = 7 if tier < 0 else (*TRAPEZOIDS, 350)[tier]
        for rows in (members[piece] for piece in chunks(len(members), 2**16 // count)):
            if tier < 0:
                grid, weights = _HERMITE[-tier - 1][1]
                z, log_steps = grid[None], np.log(weights) + grid**2 / 2
                if tilted:
                    z, log_steps = peak[rows] + spread[rows] * z, log_steps + np.log(spread[rows])
            elif tier < len(TRAPEZOIDS):
                grid, step = np.linspace(-REACH, REACH, count + 1, retstep=True)
                z, log_steps = (peak[rows] if tilted else 0.0) + grid[None], np.log(step)
            else:
                z, log_steps = _panels(peak[rows], spread[rows], edge[rows], width[rows])
            part = block.take(rows)
            yield rows, part, part.mean + sd[rows] * z, log_steps - 0.5 * (z * z + LOG_2PI)


def _peak(block: Integrals, sd: Array, edge: Array, width: Array) -> tuple[Array, Array]:
    """The integrand's mode and its width there, by Newton's method with step halving."""

    def height(z: Array) -> Array:
        return block.log_density(block.mean + sd * z) - 0.5 * z * z

    z, other = 0 * sd, edge / (1 + width**2)
    z = np.where(height(z) >= height(other), z, other)
    best, length = height(z), 1 + 0 * sd
    for _ in range(100):
        first, second = block.likelihood.derivatives(block.y, block.mean + sd * z, **block.known)[
            :2
        ]
        curvature = 1 + np.maximum(-second, 0) * sd**2
        step = length * (first * sd - z) / curvature
        if not np.any(step**2 * curvature > 1e-2):
            break
        trial = height(z + step)
        better = trial > best
        z, best = np.where(better, (z + step, trial), (z, best))
        length = np.where(better, 1.0, length / 4)
    return z, curvature**-0.5


def _panels(peak: Array, spread: Array, edge: Array, width: Array) -> tuple[Array, Array]:
    """Panels that widen away from the peak, the likelihood's landmark and the Gaussian's centre."""
    around_peak = spread * (8 / spread) ** np.linspace(0, 1, 7)
    around_edge = width * np.maximum(32, 4 / width) ** np.linspace(0, 1, 9)
    around_mean = np.broadcast_to([-8, -5, -3, -1.5, 0, 1.5, 3, 5, 8], (len(peak), 9))
    ends = np.hstack([peak, peak - around_peak, peak + around_peak, around_mean])
    ends = np.hstack([ends, edge, edge - around_edge, edge + around_edge])
    ends = np.sort(np.clip(ends, np.minimum(peak, 0) - 8, np.maximum(peak, 0) + 8), axis=1)
    halves = np.diff(ends, axis=1)[..., None] / 2
    z = ends[:, :-1, None] + halves * (1 + _LEGENDRE[0])
    return z.reshape(len(z), -1), np.log(halves * _LEGENDRE[1]).reshape(len(z), -1)


def tilt(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
    """The log of ∫ p(y | f) N(f) df, and the mean and variance of f under that product."""
    terms = np.fmax(log_weights + part.log_density(nodes), -1e300)
    top = terms.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(terms - top, -100))
    total = weights.sum(axis=1)
    mean = np.vecdot(weights, nodes) / total
    variance = np.vecdot(weights, (nodes - mean[:, None]) ** 2) / total
    return [np.where(top[:, 0] > -1e300, top[:, 0] + np.log(total), -np.inf), mean, variance]


def average(values: Array, log_weights: Array) -> Array:
    weights = np.exp(log_weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return values @ weights[0] if len(weights) == 1 else np.vecdot(weights, values)
