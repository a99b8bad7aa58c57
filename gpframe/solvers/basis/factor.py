"""The posterior precision P = Q + Aᵀ W A of the coefficients, assembled and factored.

One term leads, with a block B that is banded, or block-diagonal for groups. The others are a dense
border D, and E lies between the two. Eliminating B leaves S = D − Eᵀ T with T = B⁻¹ E, so no general
sparse Cholesky is needed. MixedModels.jl does the same (Bates and others, 2025).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks, mirror
from gpframe.solvers.basis import loops
from gpframe.solvers.basis.axes import compact
from gpframe.solvers.basis.band import FEW, NO_BORDER, BandCholesky, as_blocks, singular
from gpframe.solvers.basis.priors import Prior
from gpframe.solvers.basis.terms import Term
from gpframe.solvers.cpu import Cpu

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
        self.place, self.crossings = (
            ((pair - group) * lead.width).astype("u4"),
            len(met) * lead.width,
        )
        owners, columns = np.divmod(met, max(self.border, 1))
        self.starts = np.searchsorted(owners, np.arange(lead.count + 1)).astype("u8")
        self.columns = columns.astype("u4")
        self.pattern = sparse.csr_array(
            (
                np.arange(self.crossings),
                (
                    (lead.width * owners[:, None] + np.arange(lead.width)).ravel(),
                    columns.repeat(lead.width),
                ),
            ),
            (lead.size, self.border),
        )

    def times(self, vectors: Array) -> Array:
        return loops.times(self.index, self.value, np.ascontiguousarray(vectors))

    def transposed_times(self, vectors: Array) -> Array:
        out = np.zeros((len(vectors), self.size))
        loops.transposed_times(self.index, self.value, np.ascontiguousarray(vectors), out)
        return out


class Factor(ABC):
    """P, for a weight at each row. Uᵀ U = B and `root`ᵀ `root` = S."""

    T: Any  # dense or sparse

    def __init__(self, design: Design, priors: Sequence[Prior], weight: Array) -> None:
        self.design, self.priors, lead, size = design, priors, design.lead.size, design.border
        band, cross = np.zeros((lead, design.reach + 1)), np.zeros(design.crossings)
        border = np.zeros((size, size + 1))
        self.root = border.ravel()[: size * size].reshape(size, size)
        loops.add_gram(design.index, design.value, design.place, weight, band, cross, self.root)
        for prior, own in zip(priors, self._by_term(band, border), strict=True):
            prior.add_precision(own)
        self.log_det = self._eliminate(band, cross)
        if size and not cpu.cholesky(self.root):
            raise singular()
        self.log_det += 2 * float(np.log(self.root.diagonal()).sum())

    def _by_term(self, band: Array, border: Array) -> list[Array]:
        spans, first = self.design.spans[1:], len(band)
        return [band, *(border[span.start - first : span.stop - first] for span in spans)]

    @abstractmethod
    def _eliminate(self, band: Array, cross: Array) -> float:
        """Factor B, find T, and turn the upper triangle of `root` from D into S. Gives log det B."""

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
        first, rest = np.split(
            rng.standard_normal((self.design.size, count)), [self.design.lead.size]
        )
        rest = cpu.solve(self.root, self.root.T @ rest) if len(rest) else rest
        return np.vstack([self.colour(first) - self.T @ rest, rest]).T

    @lazy
    def inverse(self) -> tuple[Array, Array, Array]:
        """P⁻¹ wherever P is not 0, in its three parts. The border is given as a band."""
        size = self.design.border
        border = np.zeros((size, size + 1))
        square = border.ravel()[: size * size].reshape(size, size)
        if size:
            square[:] = self.root
            cpu.invert(square)
        return *self._substitute(mirror(square)), border

    def row_variances(self) -> Array:
        """The diagonal of A P⁻¹ Aᵀ."""
        (band, cross, border), design = self.inverse, self.design
        square = border.ravel()[: len(border) ** 2].reshape(len(border), len(border))
        return loops.quadratic(design.index, design.value, design.place, band, cross, square)

    def covariances(self) -> list[Array]:
        """The band of P⁻¹ for each term."""
        return self._by_term(self.inverse[0], self.inverse[2])

    def leading_variances(self, rows: Any) -> Array:
        """The diagonal of rows B⁻¹ rowsᵀ, for sparse rows."""
        blocks = chunks(rows.shape[0], max(FEW, 2**22 // rows.shape[1]))
        return np.concatenate([(self.whiten(rows[some].T) ** 2).sum(axis=0) for some in blocks])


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
        """Where there are many rows that each lie within the band, B⁻¹ there is cheaper to find."""
        count, width = rows.shape[0], rows.indptr[1]
        if count < self.design.reach or not self.design.lead.is_markov or not 0 < width <= 16:
            return super().leading_variances(rows)
        index, (place, *others) = rows.indices.astype("u4").reshape(count, width), NO_BORDER
        return loops.quadratic(
            index, rows.data.reshape(count, -1), place, self._leading_inverse, *others
        )


class GroupFactor(Factor):
    """For a leading term with groups. E is sparse."""

    def _eliminate(self, band: Array, cross: Array) -> float:
        design, width = self.design, self.design.lead.width
        self.roots = _inverse_roots(as_blocks(band, width))
        self.inverses = self.roots.mT @ self.roots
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


def _inverse_roots(upper: Array) -> Array:
    """L⁻¹ with L Lᵀ = B, for each of a stack of upper triangles."""
    try:
        roots = upper**-0.5 if upper.shape[1] == 1 else np.linalg.inv(np.linalg.cholesky(upper.mT))
    except np.linalg.LinAlgError:
        raise singular() from None
    if not np.isfinite(roots).all():
        raise singular()
    return roots


def _each_times(blocks: Array, B: Array) -> Array:
    if blocks.shape[1] == 1:
        return blocks[:, 0] * B
    return (blocks @ B.reshape(*blocks.shape[:2], -1)).reshape(B.shape)
