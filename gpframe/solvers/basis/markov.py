"""A stationary kernel on a large lattice, with a banded precision.

The nodes are taken row by row, and each is regressed on a stencil of the nearest earlier ones
(Vecchia, 1988). Nodes whose stencils the edges cut alike share one regression.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.basis import loops
from gpframe.solvers.basis.band import NO_BORDER
from gpframe.solvers.basis.priors import Kriged, Prior
from gpframe.solvers.basis.terms import Term


class Stencils:
    """A node's `kind` is how the sides cut its stencil, and then how many rows lie above it.

    A stencil runs from the node itself backwards, so the top edge leaves a leading part of it. One
    factorisation then serves every number of rows above. A line is a lattice that is one node wide.
    """

    def __init__(self, term: Term) -> None:
        offsets, self.across = term.offsets(term.depth), math.prod(term.shape[1:])
        row, column = np.divmod(np.arange(term.width), self.across)
        side, columns = offsets[:, 1].max(), np.arange(self.across)
        self.varies = len(term.shape) > 1 and bool(term.roles.latitudes)
        cut = np.minimum(columns, side) + np.maximum(columns - self.across + side + 1, 0)
        _, first, sides = np.unique(columns if self.varies else cut, True, True)
        self.kind = sides[column] * (term.depth + 1) + np.minimum(row, term.depth)
        self.beside = (first[:, None] + offsets[:, 1]) // self.across == 0  # (sides, stencil)
        self.above = np.arange(term.depth + 1)[:, None] + offsets[:, 0] >= 0  # (rows, stencil)
        steps = offsets[::-1] @ [self.across, 1]
        self.index = (np.arange(term.width)[:, None] + steps).clip(0).astype("u4")
        self.pairs = _within(term, first if self.varies else first[:1], offsets)
        inner = [np.minimum(p, n - 1 - p) for p, n in zip((row, column), term.shape, strict=False)]
        self.frame = np.flatnonzero(np.min(inner, axis=0) < term.depth - 1)


def _within(term: Term, columns: Array, offsets: Array) -> Pairs:
    """For a node in each of these columns, the pairs among the nodes at some offsets from it."""
    points = np.vstack([term.around(np.array([0, column]), offsets) for column in columns])
    own = np.arange(len(points)).reshape(len(columns), -1, 1)
    return Pairs(points, points, own, own.mT)


class Markov(Prior):
    """Q = Rᵀ R. With K the covariance of a node's stencil, its row of R is K⁻¹ e₀ / √(K⁻¹)₀₀."""

    def __init__(self, kernel: Kernel, term: Term, stencils: Stencils) -> None:
        super().__init__(kernel, term)
        self.stencils, beside = stencils, stencils.beside
        present = beside[:, :, None] & beside[:, None, :] | np.eye(beside.shape[1], dtype=bool)
        self.roots, self.jitter = self._root(kernel.evaluate(stencils.pairs) * present)
        white = self.roots[:, None, :, 0] * stencils.above
        self.rows = white @ self.roots / np.linalg.norm(white, axis=-1, keepdims=True)
        self.value = self.rows.reshape(-1, beside.shape[1])[:, ::-1].take(stencils.kind, axis=0)
        self.log_det = -2 * float(np.log(self.value[:, -1]).sum())

    @lazy
    def _band(self) -> Array:
        band, (place, *others) = np.zeros((self.term.width, self.term.reach + 1)), NO_BORDER
        loops.add_gram(self.stencils.index, self.value, place, np.ones(len(band)), band, *others)
        return band

    def add_precision(self, band: Array) -> None:
        width = min(band.shape[1], self._band.shape[1])
        band[:, :width] += self._band[:, :width]

    def whiten(self, vectors: Array) -> Array:
        return loops.times(self.stencils.index, self.value, np.ascontiguousarray(vectors))

    def gradient(self, band: Array, left: Array, right: Array, out: Array) -> None:
        # For a row r of R, dr = −K⁻¹ dK r + ½ r (rᵀ dK r), and d log r₀ = −½ rᵀ dK r.
        stencils, r = self.stencils, self.rows
        totals = np.zeros((r.shape[0] * r.shape[1], r.shape[2]))
        vectors = np.vstack([left, right])
        white = np.roll(self.whiten(vectors), len(left), axis=0) / 2
        loops.add_moments(stencils.index, self.value, stencils.kind, band, vectors, white, totals)
        counts = np.bincount(stencils.kind, minlength=len(totals)).reshape(r.shape[:2])
        totals = totals[:, ::-1].reshape(r.shape) * stencils.beside[:, None]
        pull = (totals @ self.roots.mT * stencils.above) @ self.roots
        pull -= (np.vecdot(totals, r) + counts)[..., None] * r / 2
        G = pull.mT @ r * (1 + self.jitter * np.eye(r.shape[2]))
        G = G if stencils.varies else G.sum(axis=0, keepdims=True)
        self.kernel.differentiate(stencils.pairs)[1](G, out)

    def krige(self, X: Array, of: Functional) -> Iterator[Kriged]:
        """From the four nearest nodes along each axis, or beyond the lattice from all its edge."""
        term, stencils = self.term, self.stencils
        cells, shares = map(np.array, zip(*(axis.locate(X) for axis in term.axes), strict=True))
        inside = np.all(np.abs(shares - 0.5) < 1, axis=0)
        if len(rows := np.flatnonzero(inside)):
            strides = np.array([stencils.across, 1])[: len(cells)]
            window, corners = np.indices([4] * len(cells)).reshape(len(cells), -1).T, cells[:, rows]
            columns, kind = np.unique(corners[-1] * stencils.varies, return_inverse=True)
            roots = self._root(self.kernel.evaluate(_within(term, columns, window)))[0]
            roots = roots[kind] if len(roots) > 1 else roots
            index = (strides @ corners)[:, None] + window @ strides
            cross = of.with_f(self.kernel, Pairs(term.nodes, X, index, rows[:, None]))
            white = np.einsum("...ij,...j->...i", roots, cross)
            weights = np.einsum("...ij,...i->...j", roots, white)
            yield Kriged(rows, index, weights, white, index[:, 0])
        if len(rows := np.flatnonzero(~inside)):
            cross = of.cross_covariance(self.kernel, term.nodes[stencils.frame], X[rows])
            white = cross.T @ self._frame_root.T
            yield Kriged(rows, stencils.frame, white @ self._frame_root, white, 0 * rows)

    @lazy
    def _frame_root(self) -> Array:
        return self._root(self.kernel.matrix(self.term.nodes[self.stencils.frame]))[0]
