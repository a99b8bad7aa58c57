"""The dense solver: one n × n array, filled, factored and inverted in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gpframe.distributions.sums import Sums
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, ROUNDING, Array, chunks, mirror
from gpframe.foundation.parallel import in_threads
from gpframe.kernels import Kernel
from gpframe.kernels.base import tiles
from gpframe.kernels.functional import VALUE, Functional
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import Plan, Solution, Solver, require_joint_memory
from gpframe.solvers.cholesky import Cholesky, Kept
from gpframe.solvers.cpu import Cpu

WHOLE = slice(None)
SUMMED = 180  # rows of a sum that are taken at once: their pairs then stay in the cache
CURE = (
    "Use solver=Basis() for groups, additive terms and maps, Vecchia() for a few columns, or "
    "InducingPoints(500) for many, which approximate. For one column, a Matérn kernel is "
    "exact at any size."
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
        return DensePlan(self, X, keeps_pairs=bool(kernel.free_slots()))

    def primitives(self) -> Cpu:
        if self.device == "cpu":
            return Cpu()
        try:
            from gpframe.solvers.cuda import Cuda
        except ImportError as error:
            raise ImportError(
                f'Dense(device="cuda") needs CuPy 14 or later, and CUDA\'s libraries ({error}). '
                'For CUDA 13, pip install "cupy-cuda13x[ctk]>=14" brings both. Or use Dense().'
            ) from error
        return Cuda()


class DensePlan(Plan):
    """With `keeps_pairs`, a small problem keeps its differences for the next parameters."""

    def __init__(self, solver: Solver, X: Array, keeps_pairs: bool = True) -> None:
        self.solver, self.X = solver, X
        self.device = solver.primitives() if isinstance(solver, Dense) else Cpu()
        self.device.require(1.1 * len(X) ** 2, f"A dense GP on {len(X):,} rows", CURE)
        self.rows, self.ones = self.device.array(X), self.device.array(np.ones(len(X)))
        small = len(X) ** 2 * max(X.shape[1], 12) <= 2 * self.device.packed
        self.keeps_pairs = keeps_pairs and small

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.solver, self.X, self.keeps_pairs)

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

    def fill(self, kernel: Kernel, kept: Kept | None = None) -> Array:
        """K's upper triangle. What its gradient will need is put in `kept`, if that is given."""

        def formula(rows: slice, columns: slice, pairs: Pairs) -> Array:
            if kept is None:
                return kernel.evaluate(pairs)
            values, kept[rows.start, columns.start] = kernel.differentiate(pairs)
            return values

        size = len(self.X)
        if self.triangle:
            return lapack.dtpttr(size, formula(WHOLE, WHOLE, self.triangle), uplo="L")[0].T
        K = self.device.zeros(size, size)

        def write(rows: slice, columns: slice, pairs: Pairs) -> None:
            K[rows, columns] = formula(rows, columns, pairs)
            if columns.start == rows.start:
                K[rows, rows] = np.triu(K[rows, rows])

        self.over_tiles(write)
        return K

    def pull_back(self, kernel: Kernel, G: Array, size: int, kept: Kept | None) -> Array:
        """The gradient of Σ G ∘ K over the upper triangle, among `size` values."""

        def pulled(rows: slice, columns: slice, pairs: Pairs) -> Array:
            pull = kept[rows.start, columns.start] if kept else kernel.differentiate(pairs)[1]
            own = lapack.dtrttp(G.T, uplo="L")[0] if self.triangle else G[rows, columns].copy()
            pull(own, gradient := np.zeros(size))
            return gradient

        if self.triangle:
            return pulled(WHOLE, WHOLE, self.triangle)
        return np.sum(self.over_tiles(pulled), axis=0)

    def cross(self, kernel: Kernel, X: Array, of: Functional) -> Array:
        """The covariance of f at the rows, down, with a functional at other points, across."""
        points = self.device.array(X)
        if len(self.X) * len(X) <= self.device.tile:
            return of.with_f(kernel, self.device.grid(self.rows, points))
        K = np.empty_like(points, shape=(len(self.X), len(X)), order="C")

        def write(rows: slice, columns: slice, pairs: Pairs) -> None:
            K[rows, columns] = of.with_f(kernel, pairs)

        self.over_tiles(write, points)
        return K

    def expand(self, kernel: Kernel, weights: Any, X: Array, of: Functional) -> Array:
        """Σᵢ weightsᵢ cov(f(xᵢ), Lf(x)), for each row of weights and each row x of X."""

        def at(points: Array) -> Array:
            return self.device.host(weights @ self.cross(kernel, points, of))

        return self.in_blocks(at, X, max(32, self.device.tile // len(self.X)))

    def in_blocks(self, function: Callable[[Array], Array], X: Array, most: int) -> Array:
        if len(X) <= most:
            return function(X)
        blocks = [X[rows] for rows in chunks(len(X), most)]
        return np.hstack(self.device.each(function, blocks, 2 * most * len(self.X)))

    def factor(self, K: Array, noise: Array, jitter: float, explained: Any = None) -> Array | None:
        """In place, the U with Uᵀ U = K + diag(noise) − explained. None if there is none."""
        diagonal = K.reshape(-1)[:: len(K) + 1]
        if jitter:
            diagonal *= 1 + jitter
        diagonal += self.device.array(noise)
        before = diagonal.copy()
        if explained is not None:
            K -= explained
        if not self.device.cholesky(K):
            return None
        # LAPACK also passes NaN, and pivots that are nothing but rounding error.
        shares = diagonal * diagonal / before
        return K if shares[shares.argmin()] > EPSILON else None  # argmin costs a fifth of min

    def solve(
        self, kernel: Kernel, noise: Array, targets: Array, for_gradient: bool = False
    ) -> "DenseSolution":
        return DenseSolution(self, Cholesky(self, kernel, noise, for_gradient), targets)


class DenseSolution(Solution):
    """Rasmussen and Williams's algorithm 2.1."""

    plan: DensePlan
    per_target = ("solved",)
    batch = 160

    def __init__(self, plan: DensePlan, cholesky: Cholesky, targets: Array) -> None:
        super().__init__(plan, cholesky.kernel, cholesky.noise, targets)
        self.cholesky = cholesky

    @property
    def log_det(self) -> float:
        return self.cholesky.log_det

    @property
    def jitter(self) -> float:
        return self.cholesky.jitter

    @lazy
    def solved(self) -> Array:
        """The weights, on the device."""
        device = self.plan.device
        return device.solve(self.cholesky.U, device.array(self.targets).T).T

    @property
    def weights(self) -> Array:
        return self.plan.device.host(self.solved)

    @property
    def gram(self) -> Array:
        device = self.plan.device
        white = device.whiten(self.cholesky.U, device.array(self.targets.T.copy()))
        return device.host(white.T @ white)

    def inverse_diagonal(self) -> Array:
        size, device = len(self.noise), self.plan.device
        device.require(size**2, f"Inverting the covariance of {size:,} rows", CURE)
        inverse = self.cholesky.U.copy()
        device.invert_triangle(inverse)
        sums = [np.einsum("ij,ij->i", inverse[rows], inverse[rows]) for rows in chunks(size, 4096)]
        return device.host(np.concatenate(sums))

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        # Rasmussen and Williams (5.9): the gradient in C is ½ (u vᵀ − C⁻¹).
        device = self.plan.device
        u, v = device.array(left) @ self.solved, device.array(right) @ self.solved
        A = self.cholesky.take_inverse()
        device.subtract_outer(A, u, v)
        diagonal = A.reshape(-1)[:: len(A) + 1]
        noise_gradient = device.host(-0.5 * diagonal)
        diagonal *= 0.5 * (1 + self.jitter)  # each entry off it stands for two
        out -= self.plan.pull_back(self.kernel, A, len(out), self.cholesky.kept)
        return noise_gradient

    def means(self, X: Array, of: Functional) -> Array:
        return self.mean_function()(X, of)

    def mean_function(self) -> Callable[[Array, Functional], Array]:
        return partial(self.plan.expand, self.kernel, self.solved)

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        device, solved, U = self.plan.device, self.solved, self.cholesky.U

        def at(points: Array) -> Array:
            cross = self.plan.cross(self.kernel, points, of)
            means, white = device.host(solved @ cross), device.whiten(U, cross)
            explained = device.host(np.einsum("ij,ij->j", white, white))
            prior = of.variance(self.kernel, points)
            variance = np.maximum(prior - explained, ROUNDING * prior)
            return np.concatenate([means, variance[None]])

        found = self.plan.in_blocks(at, X, max(512, device.block // max(len(U), 4096)))
        return found[:-1], found[-1]

    def covariance(self, X: Array, of: Functional) -> Array:
        require_joint_memory(len(X), 2, len(self.noise))
        device, covariance = self.plan.device, of.covariance(self.kernel, X)
        white = device.whiten(self.cholesky.U, self.plan.cross(self.kernel, X, of))
        least = ROUNDING * covariance.diagonal()
        covariance -= device.host(white.T @ white)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), least))
        return mirror(covariance)

    def summed_covariance(self, sums: Sums, of: Functional) -> Array:
        """The kernel is summed first, which leaves one solve for each sum."""
        device, X, blocks = self.plan.device, sums.X, chunks(len(sums.X), SUMMED)
        weights = [sums.weights[:, block].toarray() for block in blocks]

        def prior(i: int) -> Array:
            """Block i with the later ones, and half of it with itself."""
            each = zip(blocks[i:], [weights[i] / 2, *weights[i + 1 :]], strict=True)
            later = (of.covariance(self.kernel, X[blocks[i]], X[b]) @ w.T for b, w in each)
            return weights[i] @ sum(later)

        half: Any = sum(in_threads(prior, range(len(blocks))))
        each = zip(blocks, weights, strict=True)
        cross = sum(self.plan.cross(self.kernel, X[b], of) @ device.array(w.T) for b, w in each)
        white = device.whiten(self.cholesky.U, cross)
        return half + half.T - device.host(white.T @ white)

    def with_noise(self, noise: Array, targets: Array) -> "DenseSolution":
        plan, other, K = self.plan, self.plan.solve(self.kernel, noise, targets), self.cholesky.K
        if len(noise) ** 2 <= 4 * plan.device.packed:
            other.cholesky.K = plan.fill(self.kernel) if K is None else K
        return other

    def with_more_rows(self, plan: Plan, noise: Array, targets: Array) -> Solution:
        """O(n²) a row: U gains the columns U⁻ᵀ k, and the factor of what they leave unexplained."""
        other = plan.solve(self.kernel, noise, targets)
        old, device = self.cholesky.U, self.plan.device
        if isinstance(other, DenseSolution) and len(noise) > (size := len(old)):
            more = DensePlan(plan.solver, plan.X[size:], keeps_pairs=False)
            border = device.whiten(old, self.plan.cross(self.kernel, more.X, VALUE))
            corner = more.fill(self.kernel)
            # If that fails, the old rows need more jitter too, and all are factored again.
            if more.factor(corner, noise[size:], self.jitter, device.gram(border)) is not None:
                U = other.cholesky.U = device.zeros(len(noise), len(noise))
                U[:size, :size], U[:size, size:], U[size:, size:] = old, border, corner
                other.cholesky.jitter = self.jitter
        return other
