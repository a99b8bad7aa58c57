"""Integrals over f ~ N(mean, variance), right for any mean and variance.

No one rule is. Each integral gets the cheapest that suits it: a few Gauss–Hermite nodes where the
likelihood barely changes across the Gaussian, the trapezoid rule where it changes smoothly, and
graded Gauss–Legendre panels where it is a wall or a spike.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, legendre

from gpframe.foundation.linalg import LOG_2PI, Array, chunks
from gpframe.likelihoods.density import Density

REACH = 7.0  # standard deviations, beyond which there is no mass to speak of
# Gauss–Hermite rules, by the width of likelihood, in standard deviations, from which each serves.
HERMITES = {2.5: 9, 5.0: 5, 15.0: 3, 150.0: 2}
TRAPEZOIDS = (22, 32, 48, 72, 110, 180)
PANEL_NODES = 336
_LEGENDRE = legendre.leggauss(8)


@dataclass(frozen=True)
class Integrals:
    """One integral for each entry of arrays that broadcast, the likelihood's parameters too."""

    likelihood: Density
    y: Array
    mean: Array
    variance: Array
    known: dict[str, Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast(self.y, self.mean, self.variance).shape

    def column(self) -> "Integrals":
        """The same integrals, with every array of shape (k, 1). Nodes go along the second axis."""
        shape = self.shape
        return self.map(lambda values: np.broadcast_to(values, shape).reshape(-1, 1))

    def map(self, change: Callable[[Any], Array]) -> "Integrals":
        known = {name: change(values) for name, values in self.known.items()}
        moments = change(self.y), change(self.mean), change(self.variance)
        return Integrals(self.likelihood.mapped(change), *moments, known)

    def take(self, rows: Any) -> "Integrals":
        return self.map(lambda values: values[rows])

    def log_density(self, f: Array) -> Array:
        return self.likelihood.log_density(self.y, f, **self.known)

    def derivatives(self, f: Array) -> tuple[Array, ...]:
        return self.likelihood.derivatives(self.y, f, **self.known)


# compute(integrals, nodes, log weights) gives a list of results, each with one value per integral.
Compute = Callable[[Integrals, Array, Array], list[Array]]


def integrate(compute: Compute, whole: Integrals, tilted: bool) -> Array:
    """Apply a rule to each integral, for arrays that broadcast together.

    The weights include the Gaussian. With `tilted`, the nodes follow its product with p(y | f).
    """
    shape, whole = whole.shape, whole.column()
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
    """Groups of rows that share a rule: the rows, their integrals, nodes and log weights."""
    sd = np.sqrt(block.variance)
    if not sd.any():
        yield np.arange(len(sd)), block, block.mean, np.zeros_like(sd)
        return
    sd = np.maximum(sd, 1e-100)
    edge, width = block.likelihood.landmark(block.y, **block.known)
    # From here on, lengths are in the Gaussian's standard deviations, from its mean.
    edge, width = (edge - block.mean) / sd, width / sd
    peak, spread = _peak(block, sd, edge, width) if tilted else (0 * sd, 1 + 0 * sd)
    counts = _node_counts(spread.ravel(), width.ravel())
    for count in np.flatnonzero(np.bincount(counts)).tolist():
        members = np.flatnonzero(counts == count)
        for piece in chunks(len(members), 2**16 // count):
            rows = members[piece]
            centre, scale = (peak[rows], spread[rows]) if tilted else (0.0, 1.0)
            if count == PANEL_NODES:
                z, steps = _panels(peak[rows], spread[rows], edge[rows], width[rows])
                log_steps = np.log(steps)
            elif count in TRAPEZOIDS:
                grid, step = np.linspace(-REACH, REACH, count + 1, retstep=True)
                z, log_steps = centre + grid[None], np.log(step)
            else:
                grid, log_steps = _hermite(count)
                z, log_steps = centre + scale * grid[None], log_steps + np.log(scale)
            part = block.take(rows)
            yield rows, part, part.mean + sd[rows] * z, log_steps - 0.5 * (z * z + LOG_2PI)


def _node_counts(spread: Array, width: Array) -> Array:
    """The size of the cheapest rule that suits each integral. No two rules have the same size."""
    needed = 2 * REACH / np.minimum(0.8 * spread, 0.6 * width)
    counts = np.take((*TRAPEZOIDS, PANEL_NODES), np.searchsorted(TRAPEZOIDS, needed))
    for least_width, count in HERMITES.items():
        counts[(width > least_width) & (spread > 0.99)] = count
    return counts


@cache
def _hermite(count: int) -> tuple[Array, Array]:
    """Nodes, and the logs of their weights in a plain integral."""
    grid, weights = hermite_e.hermegauss(count)
    return grid, np.log(weights) + grid**2 / 2


@cache
def product_rule(counts: tuple[int, ...]) -> tuple[tuple[Array, ...], Array, Array]:
    """Gauss–Hermite nodes for independent standard normals, with these counts, and their weights.

    The nodes come twice: as axes that broadcast, and as one (normals, nodes) array.
    """
    nodes, weights = zip(*map(hermite_e.hermegauss, counts), strict=True)
    axes, each = np.meshgrid(*nodes, indexing="ij", sparse=True), reduce(np.outer, weights).ravel()
    return axes, np.reshape(np.broadcast_arrays(*axes), (len(counts), -1)), each / each.sum()


def hermite_count(ratio: Any) -> Any:
    """How many Gauss–Hermite nodes average a likelihood, if f's sd is `ratio` times its width."""
    return np.ceil(4 + 27 * ratio**2)


def _peak(block: Integrals, sd: Array, edge: Array, width: Array) -> tuple[Array, Array]:
    """The integrand's mode and its width there, by Newton's method with step halving."""

    def height(z: Array) -> Array:
        return block.log_density(block.mean + sd * z) - 0.5 * z * z

    z, other = 0 * sd, edge / (1 + width**2)
    z = np.where(height(z) >= height(other), z, other)
    best, length = height(z), 1 + 0 * sd
    for _ in range(100):
        first, second, _third = block.derivatives(block.mean + sd * z)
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
    return z.reshape(len(z), -1), (halves * _LEGENDRE[1]).reshape(len(z), -1)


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
    return np.einsum("ij,ij->i", weights, values) / weights.sum(axis=1)
