"""The GP as a linear model: f = A u at the rows, with u ~ N(0, Q⁻¹). So C = A Q⁻¹ Aᵀ + noise."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, ROUNDING, Array, chunks, mirror, normal_draws
from gpframe.kernels import Kernel
from gpframe.kernels.functional import VALUE, Functional
from gpframe.solvers.base import Solution, require_joint_memory
from gpframe.solvers.basis.factor import BandFactor, Design, Factor, GroupFactor, cpu
from gpframe.solvers.basis.markov import Markov, Stencils
from gpframe.solvers.basis.priors import Blocks, Kriged, Prior
from gpframe.solvers.basis.terms import Term

if TYPE_CHECKING:
    from gpframe.solvers.basis.solver import BasisPlan

LEAST_NOISE = 1e-13  # of the prior variance: an exact row would have an infinite weight
BLOCK = 2**21  # points × nodes that are kriged at once
NEGLIGIBLE = 1e-8  # of a term's variance: a residual below this is the nugget's, and not drawn


class Setup:
    """What a plan builds once it is first solved."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms, self.design = terms, Design(terms)
        self.stencils = [Stencils(term) if term.is_markov else None for term in terms]

    def priors(self, kernels: list[Kernel]) -> list[Prior]:
        return [
            Blocks(kernel, term) if stencils is None else Markov(kernel, term, stencils)
            for kernel, term, stencils in zip(kernels, self.terms, self.stencils, strict=True)
        ]


class System:
    """What the solutions for one kernel and one noise share."""

    def __init__(self, plan: "BasisPlan", kernel: Kernel, noise: Array) -> None:
        self.plan, self.kernel, self.noise = plan, kernel, noise

    @lazy
    def priors(self) -> list[Prior]:
        summands = self.kernel.summands()
        return self.plan.setup.priors([summands[place] for place in self.plan.order])

    @lazy
    def least(self) -> float:
        return LEAST_NOISE * float(self.kernel.variance(self.plan.X[:2]).max())

    @lazy
    def weight(self) -> Array:
        return 1 / np.maximum(self.noise, self.least)

    @lazy
    def factor(self) -> Factor:
        design = self.plan.setup.design
        return (GroupFactor if design.lead.groups else BandFactor)(design, self.priors, self.weight)

    @lazy
    def log_det(self) -> float:
        of_priors = sum(prior.log_det for prior in self.priors)
        return self.factor.log_det + of_priors - float(np.log(self.weight).sum())

    @lazy
    def variance(self) -> Array:
        return np.maximum(self.factor.row_variances(), 0.0)


class BasisSolution(Solution):
    """By Woodbury's identity, with P = Q + Aᵀ W A and W the reciprocals of the noise."""

    plan: "BasisPlan"
    per_target = ("coefficients", "fitted", "weights")

    def __init__(self, system: System, targets: Array) -> None:
        super().__init__(system.plan, system.kernel, system.noise, targets)
        self.system, self.design = system, system.plan.setup.design

    def with_noise(self, noise: Array, targets: Array) -> "BasisSolution":
        system = System(self.plan, self.kernel, noise)
        system.priors, system.least = self.system.priors, self.system.least
        return BasisSolution(system, targets)

    @property
    def log_det(self) -> float:
        return self.system.log_det

    @property
    def jitter(self) -> float:
        return LEAST_NOISE if self.noise.min() < self.system.least / 2 else 0.0

    @lazy
    def coefficients(self) -> Array:
        """The mean of u, for each target."""
        pull = self.design.transposed_times(self.targets * self.system.weight)
        return self.system.factor.solve(pull)

    @lazy
    def fitted(self) -> Array:
        return self.design.times(self.coefficients)

    @lazy
    def weights(self) -> Array:  # type: ignore[override]
        return (self.targets - self.fitted) * self.system.weight

    @property
    def gram(self) -> Array:
        # As two sums of squares, whose error is of second order in that of the coefficients.
        each = zip(self.system.priors, self.design.spans, strict=True)
        white = np.hstack([prior.whiten(self.coefficients[:, span]) for prior, span in each])
        return self.weights @ (self.targets - self.fitted).T + white @ white.T

    def fitted_means(self) -> Array:
        return self.fitted

    def fitted_variance(self) -> Array:
        return self.system.variance

    def inverse_diagonal(self) -> Array:
        weight = self.system.weight
        return weight * np.maximum(1 - weight * self.system.variance, EPSILON)

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        first, second, system = left @ self.coefficients, right @ self.coefficients, self.system
        each = zip(system.priors, self.design.spans, system.factor.covariances(), strict=True)
        for prior, span, band in each:
            if any(leaf.free for leaf, _ in prior.kernel.leaves()):
                prior.gradient(band, first[:, span], second[:, span], out)
        squares = np.einsum("kn,kn->n", (right.T @ left) @ self.weights, self.weights)
        return (squares - self.inverse_diagonal()) / 2

    # At new points, each term is kriged from its nodes. That counts the variance they leave out.

    def _kriged(self, X: Array, of: Functional) -> Iterator[tuple[Prior, slice, Kriged]]:
        keeps, plain = of.keeps(self.kernel), Functional(column=of.column)
        for place, prior, span in zip(
            self.plan.order, self.system.priors, self.design.spans, strict=True
        ):
            if keeps[place]:
                yield from ((prior, span, piece) for piece in prior.krige(X, plain))

    def _shift(self, of: Functional) -> Array:
        """The weights on u of the averages that L adds."""
        shift = np.zeros(self.design.size)
        for place, kernel, average, sign in of.shifts(self.kernel):
            own, rows = self.plan.order.index(place), average.rows(kernel, self.plan.X.shape[1])
            for piece in self.system.priors[own].krige(rows, VALUE):
                weights = sign * average.weights[piece.rows, None] * piece.weights
                index = np.broadcast_to(piece.index, weights.shape)
                np.add.at(shift[self.design.spans[own]], index, weights)
        return shift

    def _blocks(self, X: Array) -> list[Array]:
        width = sum(64 if term.is_markov else term.width for term in self.plan.terms)
        return [X[rows] for rows in chunks(len(X), BLOCK // (width + self.design.border))] or [X]

    def means(self, X: Array, of: Functional) -> Array:
        u = self.coefficients
        found = [_applied(u, len(some), self._kriged(some, of)) for some in self._blocks(X)]
        return np.hstack(found) + (u @ self._shift(of))[:, None]

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        shift, vectors = self._shift(of), self.coefficients
        if of.averages:  # one more solve gives each point's covariance with the averages
            vectors = np.vstack([vectors, self.system.factor.solve(shift[None])])
        at = partial(self._moments, vectors, of)
        means, variance = map(np.hstack, zip(*map(at, self._blocks(X)), strict=True))
        offsets = (vectors @ shift)[:, None]
        if of.averages:
            variance = np.maximum(variance + 2 * means[-1] + offsets[-1], ROUNDING * variance)
        return (means + offsets)[: len(self.targets)], variance

    def _moments(self, vectors: Array, of: Functional, X: Array) -> tuple[Array, Array]:
        pieces = list(self._kriged(X, of))
        variance = np.square(self._through_border(len(X), pieces)).sum(axis=0)
        for prior, span, piece in pieces:
            variance[piece.rows] += _left_out(prior, piece, X, of)[0]
            if span.start == 0:
                variance[piece.rows] += self.system.factor.leading_variances(_sparse(piece, span))
        return _applied(vectors, len(X), pieces), variance

    def _through_border(self, count: int, pieces: list[tuple[Prior, slice, Kriged]]) -> Array:
        """A root of the covariance that the border brings: `root`⁻ᵀ (a₂ − a₁ T)ᵀ."""
        factor, gap = self.system.factor, np.zeros((count, self.design.border))
        if not gap.size:
            return gap.T
        for _, span, piece in pieces:
            if span.start:
                columns = piece.index + span.start - self.design.lead.size
                gap[piece.rows[:, None], columns] += piece.weights
            else:
                gap[piece.rows] -= _dense(_sparse(piece, span) @ factor.T)
        return cpu.whiten(factor.root, gap.T.copy())

    def covariance(self, X: Array, of: Functional) -> Array:
        lead = self.design.lead
        require_joint_memory(len(X), 4, 2 * self.design.border + 2 * lead.size * (not lead.groups))
        pieces, factor = list(self._kriged(X, of)), self.system.factor
        white = self._through_border(len(X), pieces)
        covariance = white.T @ white
        if leading := [piece for _, span, piece in pieces if span.start == 0]:
            stacked = sparse.vstack([_sparse(piece, self.design.spans[0]) for piece in leading])
            rows = np.argsort(np.concatenate([piece.rows for piece in leading]))
            white = factor.whiten(stacked[rows].T)
            covariance += _dense(white.T @ white)
        for prior, _, piece in pieces:
            residual = _residual(prior, piece.white, X[piece.rows], of)
            covariance[np.ix_(piece.rows, piece.rows)] += residual * (
                piece.sets[:, None] == piece.sets
            )
        if of.averages:
            solved = factor.solve((shift := self._shift(of))[None])
            shared = _applied(solved, len(X), pieces) + solved @ shift / 2
            covariance += shared + shared.T
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        return mirror(covariance)

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        pieces, shift, draws = list(self._kriged(X, of)), self._shift(of), np.empty((count, len(X)))
        for some in chunks(count, max(1, 2 * BLOCK // self.design.size)):
            u = self.system.factor.draw(some.stop - some.start, rng)
            draws[some] = _applied(u, len(X), pieces) + (u @ shift)[:, None]
        for prior, _, piece in pieces:
            left, whole = _left_out(prior, piece, X, of)
            (kept,) = np.nonzero(left > NEGLIGIBLE * whole)
            kept = kept[np.argsort(piece.sets[kept], kind="stable")]
            for own in np.split(kept, np.flatnonzero(np.diff(piece.sets[kept])) + 1):
                if len(rows := piece.rows[own]) == 1:
                    draws[:, rows] += left[own] ** 0.5 * rng.standard_normal((count, 1))
                elif len(rows):
                    require_joint_memory(len(rows), 3)
                    residual = _residual(prior, piece.white[own], X[rows], of)
                    draws[:, rows] += normal_draws(residual, whole[own], count, rng)
        return draws


def _applied(vectors: Array, count: int, pieces: Any) -> Array:
    """Each vector of coefficients, as values at the points."""
    values = np.zeros((len(vectors), count))
    for _, span, piece in pieces:
        if piece.index.ndim == 1:
            values[:, piece.rows] += vectors[:, span][:, piece.index] @ piece.weights.T
        else:
            values[:, piece.rows] += (_sparse(piece, span) @ vectors[:, span].T).T
    return values


def _sparse(piece: Kriged, span: slice) -> Any:
    count, width = piece.weights.shape
    index = np.broadcast_to(piece.index, (count, width)).ravel()
    entries = piece.weights.ravel(), index, width * np.arange(count + 1)
    return sparse.csr_array(entries, (count, span.stop - span.start))


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _left_out(prior: Prior, piece: Kriged, X: Array, of: Functional) -> tuple[Array, Array]:
    """The residual's variance, and the term's."""
    whole = Functional(column=of.column).variance(prior.kernel, X[piece.rows])
    return np.maximum(whole - np.square(piece.white).sum(axis=1), 0.0), whole


def _residual(prior: Prior, white: Array, X: Array, of: Functional) -> Array:
    return Functional(column=of.column).covariance(prior.kernel, X) - white @ white.T
