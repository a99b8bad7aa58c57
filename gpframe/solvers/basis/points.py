"""Lf at new points, as a linear function of the coefficients plus what they leave undetermined.

Each term is kriged from its nodes, which extrapolates, gives derivatives and new groups, and counts
the variance that a lattice leaves out.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import ROUNDING, Array, mirror, normal_draws
from gpframe.kernels.functional import VALUE, Functional
from gpframe.solvers.base import require_joint_memory
from gpframe.solvers.basis.factor import cpu
from gpframe.solvers.basis.priors import Kriged, TermPrior
from gpframe.solvers.basis.system import System

NEGLIGIBLE = 1e-8  # of a term's variance: a residual below this is the nugget's, and not drawn


class Entries(NamedTuple):
    """Weights on the coefficients at `index`, for some `rows`. They may all share one index."""

    rows: Array
    index: Array  # type: ignore[assignment]
    weights: Array


class Shift:
    """The averages that L adds to every point: their weights on u, and P⁻¹ times those."""

    def __init__(self, system: System, of: Functional) -> None:
        self.weights, setup = np.zeros(system.design.size), system.setup
        for place, kernel, average, sign in of.shifts(system.kernel):
            own, rows = setup.order.index(place), average.rows(kernel, setup.X.shape[1])
            for piece in system.priors[own].krige(rows, VALUE):
                weights = sign * average.weights[piece.rows, None] * piece.weights
                index = np.broadcast_to(piece.index, weights.shape)
                np.add.at(self.weights[system.design.spans[own]], index, weights)
        self.solved = system.factor.solve(self.weights[None]) if of.averages else None


class KrigedPoints:
    def __init__(self, system: System, X: Array, of: Functional, shift: Shift) -> None:
        self.system, self.X, self.shift, self.of = system, X, shift, Functional(column=of.column)
        self.entries: list[Entries] = []
        self.residuals: list[tuple[TermPrior, Kriged]] = []
        self.own: tuple[Array, Array] | None = None  # a training row, and the weight on its target
        setup, keeps = system.setup, of.keeps(system.kernel)
        for place, prior, span in zip(setup.order, system.priors, system.design.spans, strict=True):
            for piece in prior.krige(X, self.of) if keeps[place] and len(X) else ():
                self.entries.append(Entries(piece.rows, piece.index + span.start, piece.weights))
                self.residuals.append((prior, piece))
        if setup.own is not None and keeps[setup.own] and len(X):
            self._add_own(setup.prior(system.summands[setup.own], setup.own))

    def _add_own(self, prior: Any) -> None:
        """Given u, a row's own effect is a share of what A u leaves of its target."""
        system, design, (piece,) = self.system, self.system.design, prior.krige(self.X, self.of)
        row = np.argsort(prior.term.groups.codes)[piece.index[:, 0]]
        share = system.own * system.weight[row, None]
        self.own, (seen,) = (row, (share * piece.weights)[:, 0]), np.nonzero(piece.sets >= 0)
        self.residuals.append((prior, piece._replace(white=piece.white * np.sqrt(share))))
        index, weights = design.index[row[seen]], -self.own[1][seen, None] * design.value[row[seen]]
        for some in (np.s_[:, : design.lead.stencil], np.s_[:, design.lead.stencil :]):
            if index[some].size:
                self.entries.append(Entries(seen, index[some].astype(int), weights[some]))

    def values(self, vectors: Array) -> Array:
        """For each vector of coefficients."""
        values = np.tile((vectors @ self.shift.weights)[:, None], len(self.X))
        for rows, index, weights in self.entries:
            if index.ndim == 1:
                values[:, rows] += vectors[:, index] @ weights.T
            else:
                entries = weights.ravel(), index.ravel(), index.shape[1] * np.arange(len(rows) + 1)
                matrix = sparse.csr_array(entries, (len(rows), vectors.shape[1]))
                values[:, rows] += (matrix @ vectors.T).T
        return values

    def means(self, coefficients: Array, targets: Array) -> Array:
        means = self.values(coefficients)
        return means + targets[:, self.own[0]] * self.own[1] if self.own else means

    def variance(self) -> Array:
        variance = self.system.factor.leading_variances(self._leading)
        variance += np.square(self._through_border()).sum(axis=0)
        for prior, piece in self.residuals:
            variance[piece.rows] += self._left_out(prior, piece)[0]
        return np.maximum(variance + 2 * self._with_shift(), ROUNDING * variance)

    def covariance(self) -> Array:
        shared = self._with_shift()
        covariance = shared + shared[:, None]
        for white in (self.system.factor.whiten(self._leading.T), self._through_border()):
            covariance += _dense(white.T @ white)
        for prior, piece in self.residuals:
            residual = self.of.covariance(prior.kernel, self.X[piece.rows])
            residual -= piece.white @ piece.white.T
            residual *= piece.sets[:, None] == piece.sets
            covariance[np.ix_(piece.rows, piece.rows)] += residual
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        return mirror(covariance)

    def residual_draws(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Some rows, and draws of what one term's nodes leave undetermined there."""
        for prior, piece in self.residuals:
            left, whole = self._left_out(prior, piece)
            (kept,) = np.nonzero(left > NEGLIGIBLE * whole)
            kept = kept[np.argsort(piece.sets[kept], kind="stable")]
            for own in np.split(kept, np.flatnonzero(np.diff(piece.sets[kept])) + 1):
                if len(rows := piece.rows[own]) < 2:
                    yield rows, np.sqrt(left[own]) * rng.standard_normal((count, len(rows)))
                    continue
                require_joint_memory(len(rows), 3)
                residual = self.of.covariance(prior.kernel, self.X[rows])
                residual -= piece.white[own] @ piece.white[own].T
                yield rows, normal_draws(residual, whole[own], count, rng)

    def _left_out(self, prior: TermPrior, piece: Kriged) -> tuple[Array, Array]:
        """The residual's variance, and the term's."""
        whole = self.of.variance(prior.kernel, self.X[piece.rows])
        return np.maximum(whole - np.square(piece.white).sum(axis=1), 0.0), whole

    def _with_shift(self) -> Array:
        """Each point's covariance with the shift, which it includes, less half the shift's own."""
        if (solved := self.shift.solved) is None:
            return np.zeros(len(self.X))
        return self.values(solved)[0] - solved[0] @ self.shift.weights / 2

    @lazy
    def _leading(self) -> Any:
        """The weights on the leading term's coefficients, as a sparse matrix."""
        total = sparse.csr_array((len(self.X), self.system.design.lead.size))
        for rows, index, weights in self.entries:
            if index.flat[0] < total.shape[1]:
                counts = np.bincount(rows + 1, minlength=len(self.X) + 1) * weights.shape[1]
                index = np.broadcast_to(index, weights.shape).ravel()
                total += sparse.csr_array((weights.ravel(), index, counts.cumsum()), total.shape)
        return total

    def _through_border(self) -> Array:
        """A root of the covariance that the border brings: `root`⁻ᵀ (a₂ − a₁ T)ᵀ."""
        factor, first = self.system.factor, self.system.design.lead.size
        gap = -_dense(self._leading @ factor.T)
        for rows, index, weights in self.entries:
            if index.flat[0] >= first:
                gap[rows[:, None], index - first] += weights
        return cpu.whiten(factor.root, gap.T.copy()) if gap.size else gap.T


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
