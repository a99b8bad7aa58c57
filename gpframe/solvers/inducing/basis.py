"""The features that inducing points give each row, made a block at a time and never kept."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpframe.kernels import Kernel
from gpframe.linalg import Array, NotPositiveDefinite, chunks
from gpframe.parallel import spread, threads_for
from gpframe.solvers.cpu import Cpu

BLOCK = 2**17  # entries of K(Z, X) that are held at once
TASK = 2**23  # and that one task streams through
PASSES_AHEAD = 8  # no pass comes alone, so workers repay starting them sooner than one suggests
NUGGETS = (1e-13, 1e-11, 1e-9, 1e-7)

cpu = Cpu()


class Basis:
    """Uᵀ U = K(Z, Z), so that V = U⁻ᵀ K(Z, X) gives the low-rank kernel Q = Vᵀ V.

    A `nugget`, as a share of its diagonal, makes K(Z, Z) factor. It makes the inducing values a
    little noisy, which lowers the bound and leaves it a bound.
    """

    def __init__(self, kernel: Kernel, Z: Array) -> None:
        self.kernel, self.Z = kernel, Z
        for nugget in NUGGETS:
            self.U, self.nugget = np.triu(kernel.matrix(Z)), nugget
            diagonal = self.U.reshape(-1)[:: len(Z) + 1]
            diagonal += nugget * diagonal + (diagonal == 0)  # a point where f is 0 does nothing
            with threads_for(len(Z)):
                if cpu.cholesky(self.U) and np.isfinite(diagonal).all():
                    return
        raise NotPositiveDefinite(
            f"The covariance of the inducing points is not positive definite, for {kernel!r}. "
            "Check that the kernel is valid."
        )

    def blocks(self, rows: int) -> list[slice]:
        return chunks(rows, max(BLOCK // len(self.Z), 256))

    def features(self, X: Array, part: Kernel | None = None) -> Array:
        """V, of shape (inducing points, rows)."""
        return cpu.whiten(self.U, (part or self.kernel).matrix(self.Z, X))

    def stream(
        self, function: Callable[..., Any], by_row: tuple[Array, ...], *shared: Any, products: int
    ) -> Iterator[Any]:
        """function(self, *some rows of `by_row`, *shared) for all the rows, in their order.

        `products` is how many triangular matrix products it takes. The division into tasks depends
        on the sizes alone, so the answer is the same wherever they run.
        """
        rows, size = len(by_row[0]), len(self.Z)
        count = -(-rows * size // max(TASK, 16 * size**2))
        count += count % 2 * (count > 1)  # cores come in pairs
        tasks = [
            (self, *(array[some] for array in by_row), *shared)
            for some in chunks(rows, -(-rows // count))
        ]
        return spread(function, tasks, PASSES_AHEAD * seconds(rows, size, products), 8 * size**2)

    def expand(self, X: Array, weights: Array, part: Kernel | None = None) -> Array:
        """K(X, Z) weights."""
        return np.concatenate(list(self.stream(_expand, (X,), weights, part, products=0)))

    def variances(self, X: Array, R: Array | None = None, part: Kernel | None = None) -> Array:
        """Two rows: what the inducing values leave of the prior variance, and each ‖R⁻ᵀ v‖²."""
        return np.hstack(list(self.stream(_variances, (X,), R, part, products=1 + (R is not None))))


def seconds(rows: int, size: int, products: int) -> float:
    return 1e-4 + rows * size * (4e-9 + products * size / 8e10)


def squares(V: Array) -> Array:
    return np.einsum("ij,ij->j", V, V)


def _expand(basis: Basis, X: Array, weights: Array, part: Kernel | None) -> Array:
    kernel = part or basis.kernel
    return np.concatenate([kernel.matrix(basis.Z, X[b]).T @ weights for b in basis.blocks(len(X))])


def _variances(basis: Basis, X: Array, R: Array | None, part: Kernel | None) -> Array:
    found = np.array([(part or basis.kernel).variance(X), np.zeros(len(X))])
    for block in basis.blocks(len(X)):
        V = basis.features(X[block], part)
        found[0, block] -= squares(V)
        if R is not None:
            found[1, block] = squares(cpu.whiten(R, V))
    return np.maximum(found, 0.0)
