"""Mixtures given a partition: the clusters' posteriors, their densities, and draws from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import in_threads
from gpframe.mixtures import layout as at
from gpframe.mixtures.hyperpriors import empty_tally
from gpframe.mixtures.levels import Levels

CHUNK = 2**16  # numbers in the largest array of one pass over clusters and points


@dataclass(frozen=True)
class Clusters:
    """Normal-inverse-Wishart distributions, one a row, in order of the `draw` that they belong to.

    A draw's first row is its base, which stands for all the clusters yet to be seen. `seats` is
    the concentration there and the number of rows elsewhere. `excess` is dof − d + 1.
    `counts` are those of the Dirichlet distributions over the cells of `levels`.
    A point is its Gaussian columns, followed by the whole row as `Levels.matches` takes it.
    """

    draw: Array
    seats: Array
    mean_count: Array
    excess: Array
    mean: Array
    scale: Array
    counts: Array
    levels: Levels

    @classmethod
    def given(
        cls, X: Array, partitions: Array, theta: Array, correlations: Array, levels: Levels
    ) -> Self:
        """The posterior under each partition and its base. Clusters go by first appearance."""
        from gpframe.mixtures.loops.clusters import count_up

        d, empty = X.shape[1], empty_tally(X.shape[1], levels.counts)
        X = np.ascontiguousarray(np.hstack([X, levels.codes]))
        tallies = [count_up(X, labels.astype(np.int32) + 1, empty) for labels in partitions]
        draw = np.repeat(np.arange(len(tallies)), [len(tally) for tally in tallies])
        tally, theta = np.concatenate(tallies), theta[draw]
        count, lower = tally[:, at.NUMBERS, at.COUNT], tally[:, at.TRIANGLE :, :d]
        centre, kappa = theta[:, at.MEANS : at.MEANS + d], theta[:, at.MEAN_COUNT]
        offset, share = tally[:, at.MEAN, :d] - centre, count / (kappa + count)
        scale = scale_of(theta[:, at.MEANS + d :], correlations[draw])
        scale += lower + np.tril(lower, -1).mT
        scale += (kappa * share)[:, None, None] * offset[:, :, None] * offset[:, None, :]
        seats = np.where(count > 0, count, theta[:, at.CONCENTRATION])
        excess = theta[:, at.DOF] + count - d + 1
        mean, counts = centre + share[:, None] * offset, tally[:, at.LEVELS, : len(levels.counts)]
        return cls(draw, seats, kappa + count, excess, mean, scale, counts @ levels.shares, levels)

    def take(self, rows: Array) -> Self:
        names = self.__dataclass_fields__.keys() - {"levels"}
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def marginal(self, columns: Array) -> Self:
        scale = self.scale[:, columns][:, :, columns]
        return replace(self, mean=self.mean[:, columns], scale=scale)

    @lazy
    def is_base(self) -> Array:
        return np.diff(self.draw, prepend=-1) > 0

    @lazy
    def weights(self) -> Array:
        """The chance that a new row joins each, within its draw."""
        return self.seats / np.bincount(self.draw, self.seats)[self.draw]

    @lazy
    def root(self) -> Array:
        """L, with L Lᵀ = scale."""
        return np.linalg.cholesky(self.scale * (1 + 1e-14 * np.eye(self.mean.shape[1])))

    @lazy
    def whitener(self) -> Array:
        return np.linalg.inv(self.root)

    @lazy
    def distances(self) -> "Distances":
        shrink = self.mean_count / (self.mean_count + 1)
        return Distances(self.mean, self.whitener * np.sqrt(shrink)[:, None, None])

    @lazy
    def heights(self) -> Array:
        d = self.mean.shape[1]
        gammas = special.gammaln((self.excess + d) / 2) - special.gammaln(self.excess / 2)
        return np.log(self.weights) + gammas + self.distances.log_det - d / 2 * np.log(np.pi)

    def log_terms(self, X: Array) -> Array:
        """(clusters, rows): log(weight × Student-t density × the chance of the row's levels)."""
        terms = self.distances.to(X)
        np.log1p(terms, out=terms)
        terms *= -(self.excess[:, None] + self.mean.shape[1]) / 2
        self.add_levels(terms, X)
        return np.add(terms, self.heights[:, None], out=terms)

    def add_levels(self, terms: Array, X: Array) -> None:
        """Add to (clusters, rows) terms the log chance of each row's levels."""
        matches = self.levels.matches(X[:, self.mean.shape[1] :])
        for span in self.levels.spans:
            chances = self.counts[:, span] / self.counts[:, span].sum(axis=1, keepdims=True)
            terms += np.log(chances @ matches[:, span].T + 1e-300)

    def log_density(self, X: Array) -> Array:
        """The log of the predictive density, averaged over the draws."""

        def log_sum(points: Array) -> Array:
            top, terms = scaled_exp(self.log_terms(points))
            return top + np.log(terms.sum(axis=0))

        return self.distances.in_chunks(log_sum, X) - np.log(self.is_base.sum())

    def average(self, X: Array, shares: Array) -> Array:
        """The clusters' rows of `shares`, weighted by how likely each is to have given each of X.

        A cluster whose shares are all zero has no weight.
        """
        counted = shares.any(axis=1)
        shares = shares[counted]

        def weighted(points: Array) -> Array:
            sums = scaled_exp(self.log_terms(points)[counted])[1].T @ shares
            return sums / sums.sum(axis=1, keepdims=True)

        return self.distances.in_chunks(weighted, X)

    def gaussians(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A draw from each, as (R, z): a row x is drawn when R (x − mean) − z is standard normal.

        The precision RᵀR is Wishart.
        """
        root = bartlett(self.excess, self.mean.shape[1], rng)
        shift = rng.standard_normal(self.mean.shape) / np.sqrt(self.mean_count)[:, None]
        return root @ self.whitener, shift

    def draw_rows(self, members: Array, rng: np.random.Generator) -> Array:
        """Draw a Gaussian from each, then a row from the Gaussian of each of the `members`."""
        whitener, shift = self.gaussians(rng)
        white = shift[members] + rng.standard_normal((len(members), shift.shape[1]))
        return self._colour(white, np.linalg.inv(whitener), members)

    def draw_predictive(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent rows from the mixture of Student-t distributions, and each one's cluster."""
        members = rng.choice(len(self.draw), count, p=self.weights / self.weights.sum())
        white = rng.standard_normal((count, self.mean.shape[1]))
        squares = np.maximum(rng.chisquare(self.excess[members]), 1e-200)
        white *= np.sqrt((1 + 1 / self.mean_count[members]) / squares)[:, None]
        return self._colour(white, self.root, members), members

    def _colour(self, white: Array, roots: Array, members: Array) -> Array:
        for rows in chunks(len(members), CHUNK // max(roots[0].size, 1)):
            white[rows] = np.einsum("mij,mj->mi", roots[members[rows]], white[rows])
        return self.mean[members] + white


class Distances:
    """|whitener (x − mean) − shift|² for many clusters and rows, by one matrix product.

    The whiteners are triangular.
    """

    def __init__(self, mean: Array, whitener: Array, shift: Array | float = 0.0) -> None:
        self.origin = np.median(mean, axis=0)
        offset = np.einsum("kij,kj->ki", whitener, mean - self.origin) + shift
        self.maps = np.concatenate([whitener, -offset[:, :, None]], axis=2)
        self.log_det = np.log(np.einsum("kii->ki", whitener)).sum(axis=1)

    def to(self, X: Array) -> Array:
        """(clusters, rows)."""
        points = np.vstack([(X[:, : len(self.origin)] - self.origin).T, np.ones(len(X))])
        squares = np.empty((len(self.maps), len(X)))
        for some in chunks(len(self.maps), CHUNK // max(points.size, 1)):
            maps = self.maps[some]
            white = (maps.reshape(-1, len(points)) @ points).reshape(*maps.shape[:2], len(X))
            np.einsum("kjm,kjm->km", white, white, out=squares[some])
        return np.minimum(squares, 1e300, out=squares)

    def in_chunks(self, function: Callable[[Array], Array], X: Array) -> Array:
        """function(X), for as many rows at a time as have room for their distances."""
        count = 1 + len(X) // max(64, CHUNK // len(self.maps))
        return np.concatenate(in_threads(function, np.array_split(X, count)))


def scale_of(diagonal: Array, correlation: Array) -> Array:
    """Matrices with these diagonals and correlations, of which the lower triangles are read."""
    sd = np.sqrt(diagonal)
    lower = np.tril(correlation, -1) * sd[..., :, None] * sd[..., None, :]
    return lower + lower.mT + diagonal[..., None] * np.eye(sd.shape[-1])


def bartlett(excess: Array, d: int, rng: np.random.Generator) -> Array:
    """A lower triangle B for each excess, where BᵀB is Wishart(excess + d − 1, I)."""
    root = np.tril(rng.standard_normal((len(excess), d, d)), -1)
    squares = rng.chisquare(excess[:, None] + np.arange(d))
    root[:, range(d), range(d)] = np.sqrt(np.maximum(squares, 1e-200))
    return root


def scaled_exp(terms: Array) -> tuple[Array, Array]:
    """Each column's maximum, and exp(terms − that) in place."""
    top = terms.max(axis=0)
    terms -= top
    # Results that underflow are slow to compute, and count for nothing.
    return top, np.exp(np.maximum(terms, -600, out=terms), out=terms)
