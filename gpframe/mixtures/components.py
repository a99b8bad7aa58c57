"""Mixtures given a partition: the clusters' posteriors, their densities, and draws from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from gpframe.linalg import Array, chunks
from gpframe.mixtures import layout as at
from gpframe.parallel import one_thread

CHUNK = 2**18  # numbers in the largest array of one pass over clusters and points


@dataclass(frozen=True)
class Clusters:
    """Normal-inverse-Wishart distributions, one a row, in order of the `draw` that they belong to.

    A draw's first row is its base, which stands for all the clusters yet to be seen. `seats` is
    the concentration there and the number of rows elsewhere. `excess` is dof − d + 1.
    """

    draw: Array
    seats: Array
    mean_count: Array
    excess: Array
    mean: Array
    scale: Array

    @classmethod
    def given(cls, X: Array, partitions: Array, theta: Array, coupling: Array) -> Self:
        """The posterior under each partition and its theta. Clusters go by first appearance."""
        from gpframe.mixtures.loops.clusters import count_up

        X, d = np.array(X, order="C"), X.shape[1]
        tallies = [count_up(X, labels.astype(np.int32) + 1) for labels in partitions]
        draw = np.repeat(np.arange(len(tallies)), [len(tally) for tally in tallies])
        tally, theta = np.concatenate(tallies), theta[draw]
        count, lower = tally[:, at.NUMBERS, at.COUNT], tally[:, at.TRIANGLE :, :d]
        centre, kappa = theta[:, at.MEANS : at.MEANS + d], theta[:, at.MEAN_COUNT]
        offset, share = tally[:, at.MEAN, :d] - centre, count / (kappa + count)
        scale = coupling + lower + np.tril(lower, -1).mT
        scale += theta[:, at.MEANS + d :, None] * np.eye(d)
        scale += (kappa * share)[:, None, None] * offset[:, :, None] * offset[:, None, :]
        seats = np.where(count > 0, count, theta[:, at.CONCENTRATION])
        excess = theta[:, at.DOF] + count - d + 1
        return cls(draw, seats, kappa + count, excess, centre + share[:, None] * offset, scale)

    def take(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))

    def marginal(self, columns: Array) -> Self:
        scale = self.scale[:, columns][:, :, columns]
        return replace(self, mean=self.mean[:, columns], scale=scale)

    @cached_property
    def is_base(self) -> Array:
        return np.diff(self.draw, prepend=-1) > 0

    @cached_property
    def weights(self) -> Array:
        """The chance that a new row joins each, within its draw."""
        return self.seats / np.bincount(self.draw, self.seats)[self.draw]

    @cached_property
    def whitener(self) -> Array:
        """W, with Wᵀ W = scale⁻¹."""
        diagonal = np.eye(self.mean.shape[1]) * self.scale
        return np.linalg.inv(np.linalg.cholesky(self.scale + 1e-14 * diagonal))

    def log_terms(self, X: Array) -> Iterator[tuple[slice, Array]]:
        """For each chunk of X, log(weight × Student-t density), of shape (clusters, rows)."""
        d, shrink = X.shape[1], self.mean_count / (self.mean_count + 1)
        heights = np.log(self.weights) + np.linalg.slogdet(self.whitener)[1]
        heights += special.gammaln((self.excess + d) / 2) - special.gammaln(self.excess / 2)
        heights += d / 2 * np.log(shrink / np.pi)
        for rows, q in distances(X, self.mean, self.whitener * np.sqrt(shrink)[:, None, None], 0):
            np.log1p(q, out=q)
            q *= -(self.excess[:, None] + d) / 2
            yield rows, np.add(q, heights[:, None], out=q)

    def log_density(self, X: Array) -> Array:
        """The log of the predictive density, averaged over the draws."""
        values = np.empty(len(X))
        with one_thread:
            for rows, terms in self.log_terms(X):
                top = terms.max(axis=0)
                values[rows] = top + np.log(np.exp(terms - top, out=terms).sum(axis=0))
        return values - np.log(self.is_base.sum())

    def gaussians(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A draw from each, as (R, z): a row x is drawn when R (x − mean) − z is standard normal.

        The precision RᵀR is Wishart, by Bartlett's decomposition.
        """
        count, d = self.mean.shape
        bartlett = np.triu(rng.standard_normal((count, d, d)), 1)
        squares = rng.chisquare(self.excess[:, None] + np.arange(d)[::-1])
        bartlett[:, range(d), range(d)] = np.sqrt(np.maximum(squares, 1e-200))
        shift = rng.standard_normal((count, d)) / np.sqrt(self.mean_count)[:, None]
        return bartlett @ self.whitener, shift

    def draw_rows(self, members: Array, rng: np.random.Generator) -> Array:
        """Draw a Gaussian from each, then a row from the Gaussian of each of the `members`."""
        root, shift = self.gaussians(rng)
        white = shift[members] + rng.standard_normal((len(members), shift.shape[1]))
        inverse = np.linalg.inv(root)
        for rows in chunks(len(members), CHUNK // root[0].size):
            white[rows] = (inverse[members[rows]] @ white[rows, :, None])[..., 0]
        return self.mean[members] + white

    def draw_predictive(self, count: int, rng: np.random.Generator) -> Array:
        """Independent rows from the mixture of Student-t distributions."""
        members = rng.choice(len(self.draw), count, p=self.weights / self.weights.sum())
        excess, white = self.excess[members], rng.standard_normal((count, self.mean.shape[1]))
        squares = np.maximum(rng.chisquare(excess), 1e-200)
        white *= np.sqrt((1 + 1 / self.mean_count[members]) / squares)[:, None]
        root = np.linalg.inv(self.whitener)
        for rows in chunks(count, CHUNK // root[0].size):
            white[rows] = (root[members[rows]] @ white[rows, :, None])[..., 0]
        return self.mean[members] + white


def distances(
    X: Array, mean: Array, root: Array, shift: Array | float
) -> Iterator[tuple[slice, Array]]:
    """|root (x − mean) − shift|² for each cluster and row of a chunk, by one matrix product."""
    origin = np.median(mean, axis=0)
    offset = (root @ (mean - origin)[:, :, None] + shift).transpose(1, 0, 2)
    stacked = np.concatenate([root.transpose(1, 0, 2), -offset], axis=2).reshape(mean.size, -1)
    for rows in chunks(len(X), max(16, CHUNK // mean.size)):
        points = np.vstack([(X[rows] - origin).T, np.ones(rows.stop - rows.start)])
        white = (stacked @ points).reshape(*mean.T.shape, -1)
        yield rows, np.minimum(np.einsum("jkm,jkm->km", white, white), 1e300)
