"""The features that inducing points give each row, made a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import how_many_fit
from gpframe.foundation.parallel import share
from gpframe.kernels import Kernel
from gpframe.kernels.base import TILE
from gpframe.kernels.functional import VALUE, Functional
from gpframe.kernels.pairs import Grid
from gpframe.solvers.base import with_least_jitter
from gpframe.solvers.cpu import Cpu

BLOCK = 2**17  # entries of K(Z, X) that are worked on at once
CHUNK = 2**18  # the fewest that make a task
MOST_CHUNKS = 64
LEAST_NUGGET = 1e-13

cpu = Cpu()


class InducingValues:
    """Uᵀ U = K(Z, Z), so that V = U⁻ᵀ K(Z, X) gives the low-rank kernel Q = Vᵀ V.

    A `nugget`, as a share of its diagonal, makes K(Z, Z) factor. It makes the inducing values a
    little noisy, which lowers the bound and leaves it a bound.
    """

    def __init__(self, kernel: Kernel, Z: Array) -> None:
        self.kernel, self.Z = kernel, Z
        self.U, self.nugget = with_least_jitter(self._factor, kernel, LEAST_NUGGET)

    def _factor(self, nugget: float) -> Array | None:
        U = np.triu(self.kernel.matrix(self.Z, self.Z))
        diagonal = U.reshape(-1)[:: len(U) + 1]
        diagonal += nugget * diagonal + (diagonal == 0)  # a point where f is 0 does nothing
        return U if cpu.cholesky(U) and np.isfinite(diagonal).all() else None

    def features(self, X: Array, of: Functional) -> Array:
        """V, of shape (inducing points, rows)."""
        return cpu.whiten(self.U, of.cross_covariance(self.kernel, self.Z, X))

    def unwhiten(self, white: Array) -> Array:
        """U⁻¹ white."""
        return solve_triangular(self.U, white, check_finite=False)


class RowFeatures:
    """V at many rows, in chunks that can be worked on anywhere. Its first entries may be `kept`.

    The division depends on the sizes alone, so the answer is the same wherever the chunks run.
    """

    def __init__(
        self, basis: InducingValues, X: Array, of: Functional = VALUE, kept: int = 0
    ) -> None:
        size = len(basis.Z)
        count = min(-(-len(X) * size // max(CHUNK, 2 * size**2)), MOST_CHUNKS)
        if count > 1:
            count += count % 2  # cores come in pairs
        self.basis, self.rows = basis, chunks(len(X), -(-len(X) // count))
        self.chunks = [Chunk(basis, X[rows], of, rows.stop * size <= kept) for rows in self.rows]

    def each(
        self, method: Callable[..., Any], by_row: tuple[Array, ...], *shared: Any
    ) -> Iterator[Any]:
        """method(chunk, *its rows of `by_row`, *shared) for each chunk."""
        tasks = [
            (chunk, *(array[rows] for array in by_row), *shared)
            for chunk, rows in zip(self.chunks, self.rows, strict=True)
        ]
        return share(method, tasks, how_many_fit(6 * len(self.basis.Z) ** 2))

    def expand(self, white: Array) -> Array:
        """Vᵀ white."""
        return np.concatenate(list(self.each(Chunk.expand, (), white)))

    def leftover(self) -> Array:
        """What the inducing values leave of the prior variance: the diagonal of K − Q."""
        return np.concatenate(list(self.each(Chunk.leftover, ())))

    def moments(self, white: Array, R: Array) -> Array:
        """A row for each column of `white`, from `expand`; then `leftover`; then each ‖R⁻ᵀ v‖²."""
        return np.hstack(list(self.each(Chunk.moments, (), white, R)))


class Chunk:
    """Some rows' share of each sum over the rows."""

    def __init__(self, basis: InducingValues, X: Array, of: Functional, keeps: bool) -> None:
        self.basis, self.X, self.of, self.keeps = basis, X, of, keeps
        self.blocks = chunks(len(X), max(BLOCK // len(basis.Z), 256))
        self.kept: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunk, (self.basis, self.X, self.of, self.keeps)

    def features(self, block: slice) -> Array:
        if block.start in self.kept:
            return self.kept[block.start]
        V = self.basis.features(self.X[block], self.of)
        if self.keeps:
            self.kept[block.start] = V
        return V

    def expand(self, white: Array) -> Array:
        if self.keeps:
            return np.concatenate([self.features(block).T @ white for block in self.blocks])
        basis, weights = self.basis, self.basis.unwhiten(white)  # a product cheaper than making V
        crosses = (self.of.cross_covariance(basis.kernel, basis.Z, self.X[b]) for b in self.blocks)
        return np.concatenate([cross.T @ weights for cross in crosses])

    def leftover(self) -> Array:
        explained = np.hstack([squares(V) for V in map(self.features, self.blocks)])
        return self.of.variance(self.basis.kernel, self.X) - explained

    def moments(self, white: Array, R: Array) -> Array:
        found = np.hstack(
            [
                np.vstack([white.T @ V, squares(V), squares(cpu.whiten(R, V.copy()))])
                for V in map(self.features, self.blocks)
            ]
        )
        found[-2] = np.maximum(self.of.variance(self.basis.kernel, self.X) - found[-2], 0.0)
        return found

    def project(self, weighted: Array) -> Array:
        """V weighted."""
        return np.sum([self.features(block) @ weighted[block] for block in self.blocks], axis=0)

    def gather(self, weighted: Array, precision: Array) -> tuple[Array, Array, Array]:
        """In one pass: V weighted, the upper triangle of V diag(precision) Vᵀ, and diag Q."""
        size = len(self.basis.Z)
        projection, gram = np.zeros((size, *weighted.shape[1:])), np.zeros((size, size))
        explained = np.empty(len(self.X))
        for block in self.blocks:
            V = self.features(block)
            projection += V @ weighted[block]
            explained[block] = squares(V)
            scaled = V * np.sqrt(precision[block])
            gram += scaled @ scaled.T
        return projection, np.triu(gram), explained

    def pull_back(
        self, precision: Array, right: Array, left: Array, T: Array, entries: int
    ) -> tuple[Array, Array]:
        """The kernel's gradient, if that in K(Z, X) is T V diag(precision) + left rightᵀ.

        Also the diagonal of K(X, Z) T V.
        """
        slopes, explained, Z = np.zeros(entries), np.empty(len(self.X)), self.basis.Z
        for block in self.blocks:
            K, pulls = np.empty((len(Z), block.stop - block.start)), []
            for some in chunks(len(K), TILE // K.shape[1]):
                K[some], pull = self.basis.kernel.differentiate(Grid(Z[some], self.X[block]))
                pulls.append((some, pull))
            G = T @ (self.features(block) if self.keeps else cpu.whiten(self.basis.U, K.copy()))
            explained[block] = np.einsum("ij,ij->j", G, K)
            G *= precision[block]
            G += np.matmul(left, right[block].T, out=K)
            for some, pull in pulls:
                pull(G[some], slopes)
        return slopes, explained


def squares(V: Array) -> Array:
    return np.einsum("ij,ij->j", V, V)
