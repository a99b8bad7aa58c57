"""A patch of nearby rows, each with its neighbours: the unit of work."""

from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Columns, Pairs
from gpframe.solvers.vecchia import loops
from gpframe.solvers.vecchia.loops import LANES


class ListedPairs(Pairs):
    """Pairs from a list. They keep no differences, which would treble a plan's memory."""

    def __init__(self, X: Array, left: Array, right: Array) -> None:
        self.X, self.Z, self.left, self.right, self.shape = X, X, left, right, left.shape

    def squared_distance(self, columns: Columns, weights: Any) -> Array:
        X, weights = self.X.take(columns, axis=1), np.full(len(columns), weights)
        return loops.squared_distances(X, self.left, self.right, weights)

    def distance_gradient(self, columns: Columns, G: Array) -> Array:
        return loops.distance_gradient(self.X.take(columns, axis=1), self.left, self.right, G)


class Patch:
    """Blocks that overlap, so that the kernel is evaluated once for each pair that they share.

    `ranks` is (blocks, size), as `Ordering.earlier_neighbors` gives it. Point 0 stands for all
    padding, and its noise is infinite, so it says nothing. `rows` are the other points' rows.
    """

    def __init__(self, X: Array, rows: Array, ranks: Array) -> None:
        self.blocks, size = ranks.shape
        padded = np.full((-(-self.blocks // LANES) * LANES, size), -1, dtype=ranks.dtype)
        padded[: self.blocks] = ranks
        points, members = np.unique(np.append(-1, padded), return_inverse=True)
        self.members = _narrow(members[1:].reshape(-1, LANES, size).swapaxes(1, 2), len(points))
        index, left, right = loops.distinct_pairs(self.members, len(points))
        self.index, self.rows = _narrow(index, len(left)), rows[points[1:]]
        sides = (_narrow(side, len(points)) for side in (left, right))
        self.pairs = ListedPairs(X[np.append(self.rows[0], self.rows)], *sides)

    def columns(self) -> Array:
        """(blocks, size): the rows in each block."""
        return np.append(self.rows[0], self.rows)[self._by_block(self.members)]

    def whiten(self, kernel: Kernel, noise: Array) -> Array:
        """(blocks, size): for each block the u that makes uᵀy its last row's standard residual."""
        u = np.zeros(self.members.shape)
        u[:, -1] = 1
        if not loops.whiteners(kernel.evaluate(self.pairs), *self._layout(noise), u):
            raise NotPositiveDefinite
        return self._by_block(u)

    def gradient(
        self, kernel: Kernel, u: Array, by_row: Array, mixing: Array, slots: int
    ) -> tuple[Array, Array]:
        """Of Σ −½ aᵀ M a + log u_last, in the kernel's slots and in each row's noise.

        `by_row` is the noise and then the targets T, M is `mixing`, and a = T u. A block's gradient
        in its covariance is u gᵀ, where g = C_N⁻¹ (Tᵀ M a)_N + ½ (aᵀ M a − 1) u, and N are the
        neighbours. Blocks are factored again: keeping their factors would take 4 kB a row.
        """
        noise, out = by_row[0], np.zeros(slots)
        lanes = np.zeros((len(self.members) * LANES, u.shape[1]))
        lanes[: self.blocks] = u
        u = lanes.reshape(-1, LANES, u.shape[1]).swapaxes(1, 2).copy()
        targets = np.pad(by_row[1:], ((0, 0), (1, 0))).take(self.members, axis=1)
        a = np.einsum("bil,kbil->kbl", u, targets)
        mixed = np.tensordot(mixing, a, 1)
        g, last = np.einsum("kbl,kbil->bil", mixed, targets), 0.5 * ((a * mixed).sum(axis=0) - 1)
        K, pull_back = kernel.differentiate(self.pairs)
        G, by_point = loops.block_gradients(K, *self._layout(noise), u, g, last)
        pull_back(G, out)
        return out, by_point[1:]

    def _by_block(self, lanes: Array) -> Array:
        return lanes.swapaxes(1, 2).reshape(-1, lanes.shape[1])[: self.blocks]

    def _layout(self, noise: Array) -> tuple[Array, Array, Array]:
        return np.append(np.inf, noise), self.index, self.members


def _narrow(numbers: Array, count: int) -> Array:
    return numbers.astype(np.uint16 if count <= 2**16 else np.uint32, order="C")
