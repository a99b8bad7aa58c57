"""The filter for a large state: a segment's rows are one observation, so BLAS does the work.

With x and x′ the state at the segment's two ends, f = H x + e and x′ = Φ x + w. Every process is
stationary, with the covariance Π, or else has no diffusion. Let M be the covariance of x given the
rows before, less Π, and Ω the prior's, less Π. With Uᵢ = Φ(end, i) Π h and the kernel's matrix K,

    cov(f) = K + H (M − Ω) Hᵀ        cov(x′, f) = Uᵀ + Φ M Hᵀ        cov(x′) = Π + Φ M Φᵀ.

So it is as accurate as dense algebra, and no more. A stationary state's rows of Ω are 0.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels.functional import VALUE, Functional
from gpframe.kernels.pairs import Grid
from gpframe.solvers.state_space.chain import StateChain, input_columns
from gpframe.solvers.state_space.kalman import Checkpoint, Kalman, Smoothed

BLOCKS_FROM = 100  # states


def filter_for(chain: StateChain) -> type[Kalman]:
    fits = all(stack.stationary or not stack.diffusion.any() for stack in chain.stacks)
    return BlockKalman if fits and chain.size >= BLOCKS_FROM else Kalman


class BlockKalman(Kalman):
    @property
    def record_size(self) -> int:
        return 20 * self.chain.size

    @lazy
    def stationary(self) -> Array:
        """For each state, whether it is."""
        counts = [own.size for own in self.chain.states]
        return np.repeat([stack.stationary for stack in self.chain.stacks], counts)

    @lazy
    def prior(self) -> Array:
        """Π."""
        return self.chain.covariance() * self.stationary

    @lazy
    def pairs(self) -> tuple[Array, Array, Array]:
        """The rows and columns of Φ's blocks, and each row's place in its process."""
        each = [
            np.broadcast_arrays(own[:, :, None], own[:, None, :], (own - own[:, :1])[:, :, None])
            for own in self.chain.states
        ]
        rows, columns, places = np.hstack([np.reshape(one, (3, -1)) for one in each])
        return rows, columns, places

    def _filter(self, start: Checkpoint, bands: Any, for_gradient: bool) -> tuple[Any, Checkpoint]:
        with np.errstate(all="ignore"):
            block = _Block(self, start, bands[0])
            return block, block.end(start)

    def smooth(self, variances: bool) -> Smoothed:
        r, N, _ = self._adjoints(len(self.targets))
        found = Smoothed(*np.empty((2, *self.targets.shape)), *np.empty((2, len(self.times))))
        for start, rows, block in self._backward():
            H, X, C, before = block.asked(self.of)
            weights, inverse, _, *earlier = block.retreat(r, N)
            found.weights[:, rows], found.inverse_diagonal[rows] = weights, inverse.diagonal()
            found.means[:, rows] = start.means @ H.T + weights @ C + r @ X
            if variances:
                rest, noise = X - block.gain @ C, self.noise[rows]
                variance = before - np.square(block.whitener @ C).sum(axis=0)
                variance -= np.einsum("ij,ij->j", rest, N @ rest)
                if self.of == VALUE:  # where the noise is small, that difference cancels
                    own = noise < before
                    variance[own] = noise[own] * (1 - noise[own] * inverse.diagonal()[own])
                found.variance[rows] = np.maximum(variance, 0.0)
            r, N = earlier
        return found

    def gradient(self, mixing: Array, out: Array) -> Array:
        from gpframe.solvers.state_space import loops

        chain, (left, right, places) = self.chain, self.pairs
        (r, N, _), moving = self._adjoints(len(self.targets)), np.flatnonzero(~self.stationary)
        in_noise, in_Omega = np.empty(len(self.times)), np.zeros((len(moving),) * 2)
        slopes, in_cross = chain.no_slopes(), np.zeros(chain.size)
        for start, rows, block in self._backward():
            weights, inverse, NG, *earlier = block.retreat(r, N)
            mixed, H, Phi, Omega = mixing @ r, block.H, block.Phi, block.Omega
            in_C, in_X = 0.5 * (weights.T @ mixing @ weights - inverse), mixed.T @ weights + NG
            in_noise[rows] = in_C.diagonal()
            chain.kernel.differentiate(Grid(block.inputs, block.inputs))[1](in_C, out)

            in_Z, in_U = np.zeros_like(block.Z), np.zeros_like(block.U)
            in_U[1:, 0] = in_X.T
            in_Z[1:, 0] = 2 * in_C @ block.MH.T + in_X.T @ block.PhiM
            in_Z[1:, 0] += weights.T @ mixing @ start.means
            in_Z[1:, 0, moving] -= 2 * in_C @ H[:, moving] @ Omega
            in_Phi = np.vecdot((r.T @ mixed - N)[left], block.PhiM.T[right])
            in_Phi += np.vecdot(in_X[left], block.MH[right])
            in_Phi += np.vecdot(mixed.T[left], start.means.T[right])
            own, through = Phi[moving][:, moving].toarray(), np.zeros_like(N)
            through[np.ix_(moving, moving)] = 2 * in_Omega @ own @ Omega
            in_Z[-1, places, right] += in_Phi + through[left, right]
            in_Omega = own.T @ in_Omega @ own - H[:, moving].T @ in_C @ H[:, moving]

            loops.carry(chain.shape, block.A, False, in_Z)
            loops.carry(chain.shape, block.A, True, in_U)
            in_cross += in_U[-1, 0]
            factors = np.hstack([block.Z[:-1], in_U[:-1]]), np.hstack([in_Z[1:], block.U[1:]])
            in_A, in_Q = self._no_bands(len(H))
            states = np.arange(chain.size)
            for band, shift in enumerate(np.arange(len(in_A)) - len(chain.shape.below)):
                shifted = factors[1].take(states + shift, axis=2, mode="clip")
                in_A[band] = np.einsum("nvi,nvi->in", factors[0], shifted)
            self._pull_back(rows, (in_A, in_Q), slopes)
            r, N = earlier
        in_prior = np.outer(in_cross * self.stationary, chain.shape.observed)
        in_moving = 0.5 * (r.T @ mixing @ r - N)[np.ix_(moving, moving)]
        in_prior[np.ix_(moving, moving)] = in_moving + in_Omega
        chain.pull_back(slopes, in_prior, out)
        return in_noise


class _Block:
    """One segment, given the rows before it.

    The steps' transitions commute. So `Z` carries vectors forward, to give H and Φ, and `U` carries
    them backward. The last of each is for what is asked.
    """

    def __init__(self, kalman: BlockKalman, start: Checkpoint, A: Array) -> None:
        from gpframe.solvers.state_space import loops

        chain, (left, right, places) = kalman.chain, kalman.pairs
        self.kernel, self.prior, self.rows = chain.kernel, kalman.prior, kalman.rows_from(start.row)
        times, self.noise = kalman.times[self.rows], kalman.noise[self.rows]
        width = 1 + max(0, *input_columns(self.kernel), kalman.of.column or 0)
        self.inputs, self.time = np.repeat(times[:, None], width, axis=1), times[-1]
        self.A, count, asks = A, len(times) + 1, kalman.of != VALUE
        self.Z = np.zeros((count, places.max() + 1 + asks, chain.size))
        self.U = np.zeros((count, 1 + asks, chain.size))
        self.Z[0, places, left] = 1.0
        if asks:
            self.Z[0, -1] = kalman.readers[0]
        self.U[-1] = self.Z[0, [0, -1][: 1 + asks]] @ self.prior
        loops.carry(chain.shape, self.A, True, self.Z)
        loops.carry(chain.shape, self.A, False, self.U)
        self.H = self.Z[1:, 0].copy()
        self.Phi = csr_array((self.Z[-1, places, right], (left, right)))
        self.moving, self.M = np.flatnonzero(~kalman.stationary), start.covariance - self.prior
        prior = (
            StateChain(self.kernel, start.time, 0).covariance() if len(self.moving) else self.prior
        )
        self.Omega = prior[np.ix_(self.moving, self.moving)]
        self.MH, self.PhiM = self.M @ self.H.T, self.Phi @ self.M
        self.X, self.C = self._with(VALUE, self.H, self.MH, self.U[1:, 0])

        seen = np.flatnonzero(np.isfinite(self.noise))
        self.whitener, self.log_det = np.zeros((len(seen), len(times))), 0.0
        if len(seen):
            C = self.C[np.ix_(seen, seen)] + np.diag(self.noise[seen])
            L, failed = lapack.dpotrf(C, lower=1)
            usable = not failed and np.all(L.diagonal() ** 2 > kalman.least)
            self.log_det = 2 * np.log(L.diagonal()).sum() if usable else math.nan
            self.whitener[:, seen] = lapack.dtrtri(L, lower=1)[0]
        self.white = (kalman.targets[:, self.rows] - start.means @ self.H.T) @ self.whitener.T
        self.white_X = self.X @ self.whitener.T

    def _with(self, of: Functional, H: Array, MH: Array, U: Array) -> tuple[Array, Array]:
        """The covariances of x′, and of f, with what is asked at each row."""
        C = of.cross_covariance(self.kernel, self.inputs, self.inputs) + self.H @ MH
        C -= self.H[:, self.moving] @ self.Omega @ H[:, self.moving].T
        return U.T + self.Phi @ MH, C

    def asked(self, of: Functional) -> tuple[Array, Array, Array, Array]:
        """Its H, its covariances with x′ and with f, and its variance."""
        if of == VALUE:
            return self.H, self.X, self.C, self.C.diagonal()
        H = self.Z[1:, -1]
        MH, own = self.M @ H.T, H[:, self.moving]
        variance = of.variance(self.kernel, self.inputs) + np.vecdot(H, MH.T)
        variance -= np.vecdot(own @ self.Omega, own)
        return H, *self._with(of, H, MH, self.U[1:, -1]), variance

    def end(self, start: Checkpoint) -> Checkpoint:
        M = self.Phi @ self.PhiM.T - self.white_X @ self.white_X.T
        means = self.white @ self.white_X.T + (self.Phi @ start.means.T).T
        log_det, gram = start.log_det + self.log_det, start.gram + self.white @ self.white.T
        covariance = self.prior + (M + M.T) / 2
        return Checkpoint(self.rows.stop, self.time, means, covariance, log_det, gram)

    @lazy
    def gain(self) -> Array:
        return self.white_X @ self.whitener

    def retreat(self, r: Array, N: Array) -> tuple[Array, ...]:
        """From the adjoints of x′: its block of T C⁻¹ and of C⁻¹, N gain, and the adjoints of x."""
        NG, back = N @ self.gain, self.Phi.T
        weights = self.white @ self.whitener - r @ self.gain
        inverse = self.whitener.T @ self.whitener + self.gain.T @ NG
        half = (self.H.T @ inverse / 2 - back @ NG) @ self.H + back @ (back @ N).T / 2
        return weights, inverse, NG, (back @ r.T).T + weights @ self.H, half + half.T
