"""The prior of a term's coefficients u, and the term at new points given those.

A prior gives its precision Q, and takes a covariance, as a band: entry (i, j) is at [i, j − i].
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.kernels.pairs import Grid
from gpframe.solvers.base import with_least_jitter
from gpframe.solvers.basis.band import as_blocks
from gpframe.solvers.basis.terms import Term


class Kriged(NamedTuple):
    """Lf at some `rows` is weights · u[index], plus a residual that is independent of u.

    Within each of the `sets`, the residual's covariance is that of Lf less `white` whiteᵀ. It is
    taken as independent between them. `index` has a row for each, or is one that they share.
    """

    rows: Array
    index: Array  # type: ignore[assignment]
    weights: Array
    white: Array
    sets: Array


class TermPrior(ABC):
    log_det: float  # of the covariance

    def __init__(self, kernel: Kernel, term: Term) -> None:
        self.kernel, self.term = kernel, term

    @abstractmethod
    def add_precision(self, band: Array) -> None: ...

    @abstractmethod
    def whiten(self, vectors: Array) -> Array:
        """R u for each u, where Rᵀ R = Q."""

    @abstractmethod
    def gradient(self, band: Array, left: Array, right: Array, out: Array) -> None:
        """Add that of −½ trace(Q (Σ + leftᵀ right)) + ½ log det Q, for the band of Σ."""

    @abstractmethod
    def krige(self, X: Array, of: Functional) -> Iterator[Kriged]: ...

    def _root(self, K: Array) -> tuple[Array, float]:
        """L⁻¹ with L Lᵀ = K, for one matrix or a stack, and the share added to the diagonal."""
        variances = K.diagonal(0, -2, -1)
        variances = np.maximum(variances, 1e-30 * variances.max() or 1.0)
        size, nugget = K.shape[-1], self.term.nugget

        def attempt(jitter: float) -> Array | None:
            roots = K.copy().reshape(-1, size, size)
            roots.reshape(len(roots), -1)[:, :: size + 1] += (nugget + jitter) * variances
            for root in roots:
                if lapack.dpotrf(root.T, overwrite_a=1)[1] or not np.isfinite(root[-1, -1]):
                    return None
                lapack.dtrtri(root.T, overwrite_c=1)
            return roots.reshape(K.shape)

        roots, jitter = with_least_jitter(attempt, self.kernel)
        return roots, nugget + jitter


class BlockPrior(TermPrior):
    """The exact covariance of the nodes, which is the same in each independent group."""

    def __init__(self, kernel: Kernel, term: Term) -> None:
        super().__init__(kernel, term)
        self.root, self.jitter = self._root(kernel.evaluate(Grid(term.nodes, term.nodes)))
        self.log_det = -2 * term.count * float(np.log(self.root.diagonal()).sum())

    @lazy
    def _band(self) -> Array:
        band = np.zeros((len(self.root), len(self.root) + 1))
        as_blocks(band, len(self.root))[0] = np.triu(self.root.T @ self.root)
        return band[:, :-1]

    def add_precision(self, band: Array) -> None:
        width = len(self.root)
        band.reshape(self.term.count, width, -1)[..., :width] += self._band

    def whiten(self, vectors: Array) -> Array:
        return (vectors.reshape(-1, len(self.root)) @ self.root.T).reshape(vectors.shape)

    def gradient(self, band: Array, left: Array, right: Array, out: Array) -> None:
        R, width, nodes = self.root, len(self.root), self.term.nodes
        total = np.zeros((width, width + 1))
        total[:, :-1] = band.reshape(self.term.count, width, -1)[..., :width].sum(axis=0)
        upper = np.triu(as_blocks(total, width)[0])
        left, right = (self.whiten(side).reshape(-1, width) for side in (left, right))
        # Q is huge for a smooth kernel, so the difference is taken between whitened matrices.
        excess = R @ (upper + np.triu(upper, 1).T) @ R.T + left.T @ right
        excess.flat[:: width + 1] -= self.term.count
        G = R.T @ excess @ R / 2
        G.flat[:: width + 1] *= 1 + self.jitter
        self.kernel.differentiate(Grid(nodes, nodes))[1](G, out)

    def krige(self, X: Array, of: Functional) -> Iterator[Kriged]:
        term, index, sets = self.term, np.arange(len(self.root)), np.zeros(len(X), dtype=int)
        if term.groups:
            sets, X = term.groups.find(X), X.copy()
            X[:, term.groups.columns] = term.X[0, term.groups.columns]
            index = index + len(index) * np.maximum(sets, 0)[:, None]
        white = of.cross_covariance(self.kernel, term.nodes, X).T @ self.root.T
        white[sets < 0] = 0.0  # a new group
        yield Kriged(np.arange(len(X)), index, white @ self.root, white, sets)
