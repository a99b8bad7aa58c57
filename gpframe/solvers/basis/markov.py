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
from gpframe.solvers.basis.priors import Kriged, TermPrior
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
        self.pairs = _within(term, np.outer(first if self.varies else first[:1], [0, 1]), offsets)


def _within(term: Term, places: Array, offsets: Array) -> Pairs:
    """For the node at each of these places, the pairs among the nodes at some offsets from it."""
    points = np.vstack([term.around(place, offsets) for place in places])
    own = np.arange(len(points)).reshape(len(places), -1, 1)
    return Pairs(points, points, own, own.mT)


class BandedPrior(TermPrior):
    """A prior on too many nodes to krige from them all."""

    def krige(self, X: Array, of: Functional) -> Iterator[Kriged]:
        """From the four nearest nodes along each axis, or beyond the lattice from all its edge."""
        term, axes = self.term, self.term.axes
        cells, shares = map(np.array, zip(*(axis.locate(X) for axis in axes), strict=True))
        inside = np.all(np.abs(shares - 0.5) < 1, axis=0)
        if len(rows := np.flatnonzero(inside)):
            window, corners = np.indices([4] * len(axes)).reshape(len(axes), -1), cells[:, rows]
            varies = np.array([axis.columns[0] in term.roles.latitudes for axis in axes])
            latitudes, kind = np.unique(varies @ corners, return_inverse=True)
            K = self.kernel.evaluate(_within(term, np.outer(latitudes, varies), window.T))
            roots = self._root(K)[0][kind if len(K) > 1 else slice(None)]
            places = tuple(corners[..., None] + window[:, None])
            index = np.ravel_multi_index(places, term.shape, mode="wrap")
            cross = of.with_f(self.kernel, Pairs(term.nodes, X, index, rows[:, None]))
            white = np.einsum("...ij,...j->...i", roots, cross)
            weights = np.einsum("...ij,...i->...j", roots, white)
            yield Kriged(rows, index, weights, white, index[:, 0])
        if len(rows := np.flatnonzero(~inside)):
            frame, root = self._frame
            white = of.cross_covariance(self.kernel, term.nodes[frame], X[rows]).T @ root.T
            yield Kriged(rows, frame, white @ root, white, 0 * rows)

    @lazy
    def _frame(self) -> tuple[Array, Array]:
        """The nodes near the edge, and the `_root` of their covariance."""
        term = self.term
        each = zip(np.indices(term.shape), term.axes, strict=True)
        inner = [np.minimum(at, axis.count - 1 - at) for at, axis in each if not axis.wraps]
        frame = np.flatnonzero(np.min(inner, axis=0) < term.depth - 1)
        return frame, self._root(self.kernel.matrix(term.nodes[frame]))[0]


class MarkovPrior(BandedPrior):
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
        """Q on a short lattice, by row. Its middle row stands for all that are far from an end."""
        term, stencils, (place, *others) = self.term, self.stencils, NO_BORDER
        size = stencils.across * min(term.shape[0], 2 * term.depth + 1)
        band, given = np.zeros((size, term.reach + 1)), (stencils.index[:size], self.value[:size])
        loops.add_gram(*given, place, np.ones(size), band, *others)
        return band.reshape(-1, stencils.across, term.reach + 1)

    def add_precision(self, band: Array) -> None:
        short, depth, width = self._band, self.term.depth, min(band.shape[1], self.term.reach + 1)
        rows = band.reshape(-1, *short.shape[1:2], band.shape[1])[..., :width]
        end = depth + len(rows) - len(short)
        rows[:depth] += short[:depth, :, :width]
        rows[depth:end] += short[depth : depth + 1, :, :width]
        rows[end:] += short[depth:, :, :width]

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
