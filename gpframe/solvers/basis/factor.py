"""The posterior precision P = Q + Aᵀ W A of the coefficients, assembled and factored.

One term leads, with a block B that is banded, or block-diagonal for groups. The others are a dense
border D, and E lies between the two. Eliminating B leaves S = D − Eᵀ T with T = B⁻¹ E, so no
general sparse Cholesky is needed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks, mirror
from gpframe.foundation.parallel import in_threads
from gpframe.solvers.basis import loops
from gpframe.solvers.basis.axes import compact
from gpframe.solvers.basis.band import FEW, NO_BORDER, BandCholesky, as_blocks, singular
from gpframe.solvers.basis.priors import TermPrior
from gpframe.solvers.basis.terms import Term
from gpframe.solvers.cpu import Cpu

THREAD_WORK = 3 * 10**6  # products, from which a thread repays its start

cpu = Cpu()


class Design:
    """A, as `loops` takes it, for terms of which the first leads."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.lead, self.reach = (lead := terms[0]), lead.reach
        ends = np.cumsum([0, *(term.size for term in terms)]).tolist()
        self.spans, self.size = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        self.border = self.size - lead.size
        indices, values = [], []
        for term, first in zip(terms, ends, strict=False):
            index, value = term.design()
            indices.append((index + first).astype("u4"))
            values.append(value)
        self.index, self.value = np.hstack(indices), np.hstack(values)
        others = self.index[:, indices[0].shape[1] :].astype(np.int64) - lead.size
        if lead.groups is None:
            self.place, self.crossings = (others * lead.size).astype("u4"), self.border * lead.size
            return
        # E is held only where a group meets a column of the border.
        group = lead.groups.codes[:, None]
        met, pair = compact(group * self.border + others, lead.count * self.border)
        self.place = ((pair - group) * lead.width).astype("u4")
        self.crossings = len(met) * lead.width
        owners, columns = np.divmod(met, max(self.border, 1))
        self.starts = np.searchsorted(owners, np.arange(lead.count + 1)).astype("u8")
        self.columns = columns.astype("u4")
        rows = lead.width * owners[:, None] + np.arange(lead.width)
        entries = np.arange(self.crossings), (rows.ravel(), columns.repeat(lead.width))
        self.pattern = sparse.csr_array(entries, (lead.size, self.border))  # of E, into `cross`

    def times(self, vectors: Array) -> Array:
        return loops.times(self.index, self.value, np.ascontiguousarray(vectors))

    def transposed_times(self, vectors: Array) -> Array:
        out = np.zeros((len(vectors), self.size))
        loops.transposed_times(self.index, self.value, np.ascontiguousarray(vectors), out)
        return out

    def gram(self, weight: Array) -> list[Array]:
        """Aᵀ W A, in its three parts. The border is given as a band."""
        shapes = (self.lead.size, self.reach + 1), (self.crossings,), (self.border, self.border + 1)

        def of(rows: slice) -> list[Array]:
            band, cross, border = map(np.zeros, shapes)
            loops.add_gram(*self._take(rows), weight[rows], band, cross, _square(border))
            return [band, cross, border]

        # Each thread sums into its own copy, which must cost little beside its share of the rows.
        pieces = self._pieces(20 * sum(map(math.prod, shapes)))
        return [reduce(iadd, parts) for parts in zip(*in_threads(of, pieces), strict=True)]

    def quadratic(self, band: Array, cross: Array, border: Array) -> Array:
        """The diagonal of A Σ Aᵀ, from the three parts of Σ."""
        parts = band, cross, _square(border)
        each = in_threads(lambda rows: loops.quadratic(*self._take(rows), *parts), self._pieces(0))
        return np.concatenate(each)

    def _pieces(self, least: int) -> list[slice]:
        """Rows for each thread, with at least this many products. Only the sizes decide."""
        count = self.index.size * self.index.shape[1] // max(least, THREAD_WORK)
        return chunks(len(self.index), -(-len(self.index) // min(max(count // 2 * 2, 1), 8)))

    def _take(self, rows: slice) -> tuple[Array, Array, Array]:
        return self.index[rows], self.value[rows], self.place[rows]


class Factor(ABC):
    """A block Cholesky factorisation of the coefficients' posterior precision, P = Q + Aᵀ W A.

    W is diagonal, with `weight` for each row. U is the factor of the leading block, Uᵀ U = B, and
    `root` is that of its Schur complement, rootᵀ root = S. Subclasses factor B.
    """

    T: Any  # dense or sparse

    def __init__(self, design: Design, priors: Sequence[TermPrior], weight: Array) -> None:
        band, cross, border = design.gram(weight)
        self.design, self.root = design, _square(border)
        for prior, own in zip(priors, self._by_term(band, border), strict=True):
            prior.add_precision(own)
        self.log_det = self._eliminate(band, cross)
        if design.border and not cpu.cholesky(self.root):
            raise singular()
        self.log_det += 2 * float(np.log(self.root.diagonal()).sum())

    def _by_term(self, band: Array, border: Array) -> list[Array]:
        spans, first = self.design.spans[1:], len(band)
        return [band, *(border[span.start - first : span.stop - first] for span in spans)]

    @abstractmethod
    def _eliminate(self, band: Array, cross: Array) -> float:
        """Factor B, find T, and turn `root` from D into S. Gives log det B."""

    @abstractmethod
    def whiten(self, B: Any) -> Any:
        """U⁻ᵀ B. A sparse B may stay so."""

    @abstractmethod
    def colour(self, B: Array) -> Array:
        """U⁻¹ B."""

    @abstractmethod
    def _substitute(self, border: Array) -> tuple[Array, Array]:
        """The band and the cross of P⁻¹, given its border."""

    def solve(self, vectors: Array) -> Array:
        """vectors P⁻¹."""
        first, rest = np.split(vectors.T, [self.design.lead.size])
        solved = self.colour(self.whiten(first))
        if len(rest):
            rest = cpu.solve(self.root, rest - self.T.T @ first)
            solved -= self.T @ rest
        return np.hstack([solved.T, rest.T])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count, coefficients) draws from N(0, P⁻¹)."""
        white = rng.standard_normal((self.design.size, count))
        first, rest = np.split(white, [self.design.lead.size])
        rest = cpu.solve(self.root, self.root.T @ rest) if len(rest) else rest
        return np.vstack([self.colour(first) - self.T @ rest, rest]).T

    @lazy
    def inverse(self) -> tuple[Array, Array, Array]:
        """P⁻¹ wherever P is not 0, in its three parts. The border is given as a band."""
        size = self.design.border
        border = np.zeros((size, size + 1))
        square = _square(border)
        if size:
            square[:] = self.root
            cpu.invert(square)
        return *self._substitute(mirror(square)), border

    def covariances(self) -> list[Array]:
        """The band of P⁻¹ for each term."""
        return self._by_term(self.inverse[0], self.inverse[2])

    def leading_variances(self, rows: Any) -> Array:
        """The diagonal of rows B⁻¹ rowsᵀ, for sparse rows."""
        blocks = chunks(rows.shape[0], max(FEW, 2**22 // rows.shape[1]))
        return np.hstack([[], *((self.whiten(rows[some].T) ** 2).sum(axis=0) for some in blocks)])


class BandFactor(Factor):
    """For a leading term without groups. E is dense."""

    def _eliminate(self, band: Array, cross: Array) -> float:
        self.cholesky = BandCholesky(band)
        white = self.whiten(cross.reshape(-1, len(band)).T)
        self.root -= cpu.gram(white)
        self.T = self.colour(white)
        return self.cholesky.log_det

    def whiten(self, B: Any) -> Array:
        return self.cholesky.whiten(B.toarray() if sparse.issparse(B) else B)

    def colour(self, B: Array) -> Array:
        return self.cholesky.colour(B)

    def _substitute(self, border: Array) -> tuple[Array, Array]:
        product = self.T @ border
        return self.cholesky.inverse(product, self.T), -product.T.ravel()

    @lazy
    def _leading_inverse(self) -> Array:
        return self.cholesky.inverse(self.T[:, :0], self.T[:, :0])

    def leading_variances(self, rows: Any) -> Array:
        """Where many rows lie within one cell each, the band of B⁻¹ is cheaper to find."""
        width, (place, *others) = self.design.lead.stencil, NO_BORDER
        (local,) = np.nonzero(np.diff(rows.indptr) == width)
        if len(local) < self.design.reach:
            return super().leading_variances(rows)
        some = rows[local].sorted_indices()
        index, value = some.indices.reshape(-1, width), some.data.reshape(-1, width)
        near = index[:, -1] - index[:, 0] <= self.design.reach
        variances, rest = np.zeros(rows.shape[0]), np.diff(rows.indptr) > 0
        rest[local[near]] = False
        given = index[near].astype("u4"), value[near], place, self._leading_inverse
        variances[local[near]] = loops.quadratic(*given, *others)
        variances[rest] = super().leading_variances(rows[rest])
        return variances


class GroupFactor(Factor):
    """For a leading term with groups. E is sparse."""

    def _eliminate(self, band: Array, cross: Array) -> float:
        design, width = self.design, self.design.lead.width
        self.roots, self.inverses = loops.invert_blocks(band, width)
        if not np.isfinite(self.roots).all():
            raise singular()
        given = design.starts, design.columns, self.inverses, cross.reshape(-1, width)
        self.solved, pattern = loops.eliminate(*given, self.root), design.pattern
        entries = self.solved.ravel()[pattern.data], pattern.indices, pattern.indptr
        self.T = sparse.csr_array(entries, pattern.shape)
        return -2 * float(np.log(self.roots.diagonal(0, 1, 2)).sum())

    def whiten(self, B: Any) -> Any:
        if sparse.issparse(B):
            groups = np.arange(len(self.roots) + 1)
            return sparse.bsr_array((self.roots, groups[:-1], groups)).tocsr() @ B
        return _each_times(self.roots, B)

    def colour(self, B: Array) -> Array:
        return _each_times(self.roots.mT, B)

    def _substitute(self, border: Array) -> tuple[Array, Array]:
        design, blocks = self.design, self.inverses.copy()
        cross = loops.substitute(design.starts, design.columns, self.solved, border, blocks)
        band = np.zeros((design.lead.size, design.reach + 1))
        as_blocks(band, design.lead.width)[:] = blocks
        return band, cross.ravel()

    def leading_variances(self, rows: Any) -> Array:
        return (self.whiten(rows.T) ** 2).sum(axis=0)


def _square(band: Array) -> Array:
    """A view of a band of full width, as the matrix whose upper triangle it holds."""
    return band.ravel()[: len(band) ** 2].reshape(len(band), len(band))


def _each_times(blocks: Array, B: Array) -> Array:
    if blocks.shape[1] == 1:
        return blocks[:, 0] * B
    return (blocks @ B.reshape(*blocks.shape[:2], -1)).reshape(B.shape)
