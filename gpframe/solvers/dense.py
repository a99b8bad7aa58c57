"""The dense solver: one n × n array, filled, factored and inverted in place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, NotPositiveDefinite, chunks, mirror
from gpframe.foundation.parallel import one_thread
from gpframe.kernels import Kernel
from gpframe.kernels.base import PullBack, tiles
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import Factor, Plan, Process, Solver, require_joint_memory
from gpframe.solvers.cpu import Cpu

JITTERS = (0.0, *(10.0**power for power in range(-15, -5)))
FEW_DIFFERENCES = 2**17  # between points and rows, which are worth keeping
CURE = (
    "Use solver=Vecchia() for a few columns or InducingPoints(500) for many, which approximate. "
    "For one column, a Matérn kernel is exact at any size."
)


class Dense(Solver):
    """Exact for any kernel, by Cholesky factorisation: O(n³) time, and one n × n array.

    With `device="cuda"` that array lives on a GPU, which needs CuPy. Results are NumPy arrays.
    """

    def __init__(self, *, device: str = "cpu") -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError(f'device must be "cpu" or "cuda": got {device!r}.')
        self.device = device

    def plan(self, kernel: Kernel, X: Array) -> "DensePlan":
        return DensePlan(self, X, keeps_pairs=any(leaf.free for leaf, _ in kernel.leaves()))

    def primitives(self) -> Cpu:
        if self.device == "cpu":
            return Cpu()
        try:
            from gpframe.solvers.cuda import Cuda
        except ImportError as error:
            raise ImportError(
                'Dense(device="cuda") needs CuPy. Install the build for your CUDA version, such as '
                "cupy-cuda13x, or use Dense() on the CPU."
            ) from error
        return Cuda()


class DensePlan(Plan):
    """With `keeps_pairs`, a small problem keeps its differences for the next parameters."""

    solver: Dense
    _points: tuple[Pairs, Pairs] | None = None
    _filled: tuple[Kernel | None, Array | None] = (None, None)

    def __init__(self, solver: Dense, X: Array, keeps_pairs: bool = True) -> None:
        self.solver, self.X, self.device = solver, X, solver.primitives()
        self.device.require(1.1 * len(X) ** 2, f"A dense GP on {len(X):,} rows", CURE)
        self.rows, self.ones = self.device.array(X), self.device.array(np.ones(len(X)))
        small = len(X) ** 2 * max(X.shape[1], 12) <= 2 * self.device.packed
        self.keeps_pairs = keeps_pairs and small

    def __reduce__(self) -> tuple[Any, ...]:
        return DensePlan, (self.solver, self.X, self.keeps_pairs)

    @property
    def footprint(self) -> float:
        return len(self.X) ** 2 if self.device.shares_work else np.inf

    @property
    def seconds(self) -> float:
        return 3e-5 + 2e-9 * len(self.X) ** 2 + len(self.X) ** 3 / 3 / self.device.flops

    @lazy
    def triangle(self) -> Pairs | None:
        """The upper triangle's pairs, in LAPACK's packed order, if they are kept."""
        return Pairs(self.X, self.X, *np.triu_indices(len(self.X))) if self.keeps_pairs else None

    def over_tiles(self, function: Callable[[slice, slice, Pairs], Any], Z: Any = None) -> list:
        """function(rows, columns, their pairs) for each tile of k(X, Z), or K's upper triangle."""
        device, others = self.device, self.rows if Z is None else Z

        def at(tile: tuple[slice, slice]) -> Any:
            rows, columns = tile
            return function(rows, columns, device.grid(self.rows[rows], others[columns]))

        return device.each(at, tiles(len(self.X), len(others), Z is None, device.tile))

    def fill(self, kernel: Kernel, packed: Array | None = None) -> Array:
        """K's upper triangle. `packed` is the kernel at `triangle`, if that is known."""
        size = len(self.X)
        if self.triangle:
            packed = kernel.evaluate(self.triangle) if packed is None else packed
            return lapack.dtpttr(size, packed, uplo="L")[0].T
        K = self.device.zeros(size, size)

        def write(rows: slice, columns: slice, pairs: Pairs) -> None:
            K[rows, columns] = kernel.evaluate(pairs)
            if columns.start == rows.start:
                K[rows, rows] = np.triu(K[rows, rows])

        self.over_tiles(write)
        return K

    def pull_back(self, kernel: Kernel, G: Array, size: int, kept: PullBack | None) -> Array:
        """The gradient of Σ G ∘ K over the upper triangle, among `size` values."""

        def pulled(pull: PullBack, weights: Array) -> Array:
            pull(weights, gradient := np.zeros(size))
            return gradient

        if self.triangle:
            with one_thread:
                pull = kept or kernel.differentiate(self.triangle)[1]
                return pulled(pull, lapack.dtrttp(G.T, uplo="L")[0])
        shares = self.over_tiles(
            lambda i, j, at: pulled(kernel.differentiate(at)[1], G[i, j].copy())
        )
        return np.sum(shares, axis=0)

    def refill(self, kernel: Kernel, packed: Array | None) -> Array:
        """`fill`, from a copy once one kernel has been asked for twice, as Laplace and EP do."""
        last, K = self._filled
        if kernel is not last or len(self.X) ** 2 > 4 * self.device.packed:
            self._filled = kernel, None
            return self.fill(kernel, packed)
        if K is None:
            K = self.fill(kernel, packed)
            self._filled = kernel, K
        return K.copy()

    def pairs_with(self, X: Array) -> tuple[Pairs, Pairs]:
        """The rows with these points, and they with each other. MCMC asks once for each draw."""
        kept, down, across = self._points, np.s_[:, None], np.s_[None, :]
        if kept is None or kept[0].Z is not X:
            kept = self._points = Pairs(self.X, X, down, across), Pairs(X, X, down, across)
        return kept

    def cross(self, kernel: Kernel, X: Array) -> Array:
        """The covariance of the training rows, down, with other points, across."""
        if self.keeps_pairs and len(self.X) * X.size <= FEW_DIFFERENCES:
            return kernel.evaluate(self.pairs_with(X)[0])
        points = self.device.array(X)
        if len(self.X) * len(X) <= self.device.tile:
            return kernel.evaluate(self.device.grid(self.rows, points))
        K = np.empty_like(points, shape=(len(self.X), len(X)), order="C")

        def write(rows: slice, columns: slice, pairs: Pairs) -> None:
            K[rows, columns] = kernel.evaluate(pairs)

        self.over_tiles(write, points)
        return K

    def among(self, kernel: Kernel, X: Array) -> Array:
        """The covariance of other points with each other."""
        few = self.keeps_pairs and len(X) * X.size <= FEW_DIFFERENCES
        if few and isinstance(kernel, Kernel):  # a derivative has another formula for this
            return kernel.evaluate(self.pairs_with(X)[1])
        return kernel.matrix(X)

    def factor_for_gradient(self, kernel: Kernel, noise: Array) -> "DenseFactor":
        if not self.triangle:
            return self.factor(kernel, noise)
        with one_thread:
            packed, pull_back = kernel.differentiate(self.triangle)
            factor = self.factor(kernel, noise, packed)
        factor.kept = pull_back
        return factor

    def factor(self, kernel: Kernel, noise: Array, packed: Array | None = None) -> "DenseFactor":
        for jitter in JITTERS:
            with one_thread:
                C = self.refill(kernel, packed)
                before = self.add_noise(C, noise, jitter)
                if self.device.cholesky(C) and _are_pivots(C.diagonal(), before):
                    return DenseFactor(self, kernel, noise, C, jitter)
            if not np.isfinite(before).all():
                break
            del C
        raise NotPositiveDefinite(
            f"The covariance matrix is not positive definite, even with a jitter of {jitter:g} of "
            f"its diagonal, for {kernel!r}. Add noise, or check that the kernel is valid."
        )

    def add_noise(self, K: Array, noise: Array, jitter: float) -> Array:
        """Add it to K's diagonal, and return a copy of that."""
        diagonal = K.reshape(-1)[:: len(K) + 1]
        if jitter:
            diagonal *= 1 + jitter
        diagonal += self.device.array(noise)
        return diagonal.copy()


def _are_pivots(roots: Array, diagonal: Array) -> bool:
    """LAPACK also passes NaN, and pivots that are nothing but rounding error."""
    shares = roots * roots / diagonal
    return bool(shares[shares.argmin()] > EPSILON)  # a fifth of the cost of min(), when small


class DenseFactor(Factor):
    """Uᵀ U = C."""

    plan: DensePlan
    kept: PullBack | None = None
    last_solve: tuple[Array, Array] | None = None

    def __init__(self, plan: DensePlan, kernel: Kernel, noise: Array, U: Array, jitter: float):
        self.plan, self.kernel, self.noise, self.U, self.jitter = plan, kernel, noise, U, jitter
        self.device = plan.device
        self.log_det = 2 * float(np.log(U.diagonal()).dot(plan.ones))

    def solve(self, B: Array) -> Array:
        return self.device.host(self._solve(B))

    def _solve(self, B: Array) -> Array:
        last = self.last_solve  # the evidence and its gradient ask for the same residual
        if last is None or not np.array_equal(last[0], B):
            last = self.last_solve = B.copy(), self.device.solve(self.U, self.device.array(B))
        return last[1].copy()

    def quadratic(self, residual: Array) -> float:
        white = self.device.whiten(self.U, self.device.array(residual))
        return float(white.dot(white))

    def inverse_diagonal(self) -> Array:
        size = len(self.U)
        self.device.require(size**2, f"Inverting the covariance of {size:,} rows", CURE)
        inverse = self.U.copy()
        self.device.invert_triangle(inverse)
        sums = [np.einsum("ij,ij->i", inverse[rows], inverse[rows]) for rows in chunks(size, 4096)]
        return self.device.host(np.concatenate(sums))

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        # Rasmussen and Williams (5.9): the gradient in C is ½ (u vᵀ − C⁻¹).
        v = self._solve(right)
        u = self._solve(left)
        A = self.U
        del self.U
        self.device.invert(A)
        self.device.subtract_outer(A, u, v)
        diagonal = A.reshape(-1)[:: len(A) + 1]
        noise_gradient = self.device.host(-0.5 * diagonal)
        diagonal *= 0.5 * (1 + self.jitter)  # each entry off it stands for two
        out -= self.plan.pull_back(self.kernel, A, len(out), self.kept)
        return noise_gradient

    def condition(self, residual: Array) -> "DenseProcess":
        return DenseProcess(self, residual)

    def extend(self, X: Array, noise: Array) -> Factor:
        """O(n²) a row: U gains the columns U⁻ᵀ k, and the factor of what they leave unexplained."""
        old, device = len(self.U), self.device
        plan = self.plan.solver.plan(self.kernel, np.vstack([self.plan.X, X]))
        with one_thread:
            corner = self.plan.solver.plan(self.kernel, X).fill(self.kernel)
            before = plan.add_noise(corner, noise, self.jitter)
            border = device.whiten(self.U, self.plan.cross(self.kernel, X))
            corner -= device.gram(border)
            if not (device.cholesky(corner) and _are_pivots(corner.diagonal(), before)):
                return super().extend(X, noise)  # more jitter is needed, on the old rows too
        U = device.zeros(len(plan.X), len(plan.X))
        U[:old, :old], U[:old, old:], U[old:, old:] = self.U, border, corner
        return DenseFactor(plan, self.kernel, np.append(self.noise, noise), U, self.jitter)


class DenseProcess(Process):
    """Rasmussen and Williams's algorithm 2.1."""

    def __init__(self, factor: DenseFactor, residual: Array) -> None:
        self.plan, self.kernel, self.U = factor.plan, factor.kernel, factor.U
        self.device = factor.device
        self.weights = self.device.solve(self.U, self.device.array(residual))

    def mean(self, X: Array, part: Kernel | None = None) -> Array:
        def at(points: Array) -> Array:
            return self.device.host(self.weights @ self.plan.cross(part or self.kernel, points))

        return self._in_blocks(at, X, max(32, self.device.tile // len(self.U)))

    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        kernel = part or self.kernel

        def at(points: Array) -> Array:
            mean, white = self._explain(kernel, points)
            explained = self.device.host(np.einsum("ij,ij->j", white, white))
            return np.array([mean, np.maximum(kernel.variance(points) - explained, 0.0)])

        most = max(512, self.device.block // max(len(self.U), 4096))
        mean, variance = self._in_blocks(at, X, most)
        return mean, variance

    def covariance(self, X: Array, part: Kernel | None = None) -> Array:
        return self.joint(X, part)[1]

    def joint(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        kernel = part or self.kernel
        require_joint_memory(len(X), 2, len(self.U))
        with one_thread:
            covariance, (mean, white) = self.plan.among(kernel, X), self._explain(kernel, X)
            covariance -= self.device.host(white.T @ white)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        return mean, mirror(covariance)

    def _explain(self, kernel: Kernel, X: Array) -> tuple[Array, Array]:
        """The mean, and U⁻ᵀ k(rows, X), whose square is the covariance that the rows explain."""
        cross = self.plan.cross(kernel, X)
        return self.device.host(self.weights @ cross), self.device.whiten(self.U, cross)

    def _in_blocks(self, function: Callable[[Array], Array], X: Array, most: int) -> Array:
        if len(X) <= most:
            with one_thread:
                return function(X)
        return np.hstack(self.device.each(function, [X[rows] for rows in chunks(len(X), most)]))
