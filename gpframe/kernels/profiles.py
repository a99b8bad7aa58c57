"""The usual stationary kernels: the squared exponential, the Matérns and the rational quadratic."""

from typing import ClassVar

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels.markov import Markov, matern
from gpframe.kernels.stationary import FAR, Stationary


def decay(x: Array) -> Array:
    """exp(x), in place, held above 1e-150: underflow slows exp, and LAPACK after it, tenfold."""
    if x.size < 2000 or x.min() < -345:  # on few numbers, looking costs more than doing
        np.maximum(x, -345.0, out=x)
    return np.exp(x, out=x)


def _scaled(r2: Array, factor: float) -> tuple[Array, Array]:
    """s = √(factor r²) and exp(−s), with s held where `decay` stops, so that s² exp(−s) is tiny."""
    s = np.sqrt(factor * r2)
    if s.size < 2000 or s.max() > 345:
        np.minimum(s, 345.0, out=s)
    return s, np.exp(-s)


class SquaredExponential(Stationary):
    """k(r) = amplitude² exp(−r² / 2), with r in lengthscales. Its draws are infinitely smooth."""

    def profile(self, r2: Array) -> Array:
        return decay(-0.5 * r2)

    def profile_slope(self, r2: Array) -> Array:
        return -0.5 * decay(-0.5 * r2)

    def _profile_and_slope(self, r2: Array) -> tuple[Array, Array]:
        profile = decay(-0.5 * r2)
        return profile, -0.5 * profile

    def _bend(self, r2: Array) -> Array:
        return np.minimum(r2, FAR) / 4 * decay(-0.5 * r2)


class Matern12(Stationary):
    """k(r) = amplitude² exp(−r), with r in lengthscales. Its draws are continuous but rough."""

    def profile(self, r2: Array) -> Array:
        return decay(-np.sqrt(r2))

    def profile_slope(self, r2: Array) -> Array:
        r = np.sqrt(r2)
        return -0.5 * decay(-r) / r

    def state_space(self, start: float) -> Markov:
        return matern(1, self.amplitude, self.lengthscale)


class Matern32(Stationary):
    """k(r) = amplitude² (1 + s) exp(−s), with s = √3 r. Its draws have one derivative."""

    def profile(self, r2: Array) -> Array:
        s, tail = _scaled(r2, 3)
        return (1 + s) * tail

    def profile_slope(self, r2: Array) -> Array:
        return -1.5 * _scaled(r2, 3)[1]

    def _profile_and_slope(self, r2: Array) -> tuple[Array, Array]:
        s, tail = _scaled(r2, 3)
        return (1 + s) * tail, -1.5 * tail

    def _bend(self, r2: Array) -> Array:
        return 0.75 * np.multiply(*_scaled(r2, 3))

    def state_space(self, start: float) -> Markov:
        return matern(2, self.amplitude, self.lengthscale)


class Matern52(Stationary):
    """k(r) = amplitude² (1 + s + s²/3) exp(−s), with s = √5 r. Its draws have two derivatives."""

    def profile(self, r2: Array) -> Array:
        s, tail = _scaled(r2, 5)
        return (1 + s + s * s * (1 / 3)) * tail

    def profile_slope(self, r2: Array) -> Array:
        s, tail = _scaled(r2, 5)
        return -5 / 6 * (1 + s) * tail

    def _profile_and_slope(self, r2: Array) -> tuple[Array, Array]:
        s, tail = _scaled(r2, 5)
        shared = (1 + s) * tail
        return shared + s * s * (1 / 3) * tail, -5 / 6 * shared

    def _bend(self, r2: Array) -> Array:
        s, tail = _scaled(r2, 5)
        return 5 / 12 * s * s * tail

    def state_space(self, start: float) -> Markov:
        return matern(3, self.amplitude, self.lengthscale)


class RationalQuadratic(Stationary):
    """k(r) = amplitude² (1 + r² / (2 shape))^(−shape): a mixture of squared exponentials."""

    shapes: ClassVar = {"shape": 1.0}
    shape: float

    def profile(self, r2: Array) -> Array:
        return decay(-self.shape * np.log1p(r2 * (0.5 / self.shape)))

    def profile_slope(self, r2: Array) -> Array:
        return self.profile(r2) / (-2 - r2 / self.shape)

    def _profile_and_slope(self, r2: Array) -> tuple[Array, Array]:
        profile = self.profile(r2)
        return profile, profile / (-2 - r2 / self.shape)

    def shape_slope(self, name: str, r2: Array, K: Array) -> Array:
        u = r2 * (0.5 / self.shape)
        return self.shape * K * (u / (1 + u) - np.log1p(u))
