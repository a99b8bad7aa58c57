"""Coordinates in which the posterior of f is nearly N(0, I).

f = mean + L v, where L Lᵀ = K, so that v is N(0, I) beforehand. Given Gaussian sites, v has
precision RᵀR and mean μ, and v = μ + R⁻¹ z. The sites only choose the coordinates: the density of
z uses the true likelihood. As the parameters move, z is nearly independent of them.

The first entries of v are the mean's coefficients, wherever their priors are normal. Several latent
functions lie end to end in one f.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, block_diag, helmert, lapack

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, NotPositiveDefinite, pivoted_root
from gpframe.inference.latent.sampled import JITTER, kernel_is_learned
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.likelihoods import Likelihood
from gpframe.samplers.target import Target
from gpframe.solvers import Dense
from gpframe.solvers.dense import Cholesky


class Roots:
    """Square roots L of the covariance of the distinct inputs, lower triangular at `anchors`.

    A fixed kernel gets a pivoted root of its numerical rank. One whose parameters move needs a
    root that moves smoothly with them: it keeps one order of the rows, and a little jitter.
    """

    def __init__(self, problem: Problem, values: Array) -> None:
        self.problem, self.X = problem, (X := problem.distinct)
        self.moves, kernel = kernel_is_learned(problem), problem.kernel.bind(values)
        # How independent GPs make up the functions. Those of classes are made to add up to 0.
        count = len(problem.functions)
        self.mixing = helmert(count).T if problem.likelihood.is_relative else np.eye(count)
        trends = [function.trend for function in problem.functions]
        self.solved, self.centre, self.scale, self.prior_mean = (
            np.concatenate([getattr(trend, name) for trend in trends])
            for name in ("solved", "centre", "scale", "prior_mean")
        )
        each = block_diag(*(trend.regressors.T for trend in trends)).reshape(count, len(X), -1)
        self.regressors = np.concatenate(np.tensordot(self.mixing @ self.mixing.T, each, 1))
        root, anchors = pivoted_root(kernel.matrix(X), float(kernel.variance(X).max()))
        if not len(anchors):
            raise ValueError(f"{kernel.outline()} gives f no variance at these inputs.")
        if self.moves:
            self.anchors = np.append(anchors, np.setdiff1d(np.arange(len(X)), anchors))
            self.plan, self.unsort = Dense().plan(kernel, X[self.anchors]), np.argsort(self.anchors)
        else:
            self.anchors, self.fixed = anchors, np.hstack([self.regressors, root])

    def at(self, values: Array) -> Array:
        if not self.moves:
            return self.fixed
        first, *others = (function.kernel for function in self.problem.functions)
        root = self._of(first.bind(values))
        if others:
            roots = [
                root,
                *(root if one is first else self._of(one.bind(values)) for one in others),
            ]
            root = np.einsum("jk,jab->jabk", self.mixing, roots).reshape(len(self.regressors), -1)
        return np.hstack([self.regressors, root])

    def trend(self, values: Array) -> Array:
        """The prior mean of f."""
        trends = [function.trend(values) for function in self.problem.functions]
        return (self.mixing @ self.mixing.T @ trends).ravel() + self.regressors @ self.prior_mean

    def completed(self, values: Array, v: Array) -> Array:
        """These values, with the coefficients that v holds. Both may be stacked."""
        values = values + np.zeros((*v.shape[:-1], 1))
        own = self.prior_mean + v[..., : len(self.solved)]
        values[..., self.solved] = self.centre + self.scale * own
        return values

    def _of(self, kernel: Kernel) -> Array:
        jitter = np.full(len(self.X), JITTER * kernel.variance(self.X).max())
        return Cholesky(self.plan, kernel, jitter, for_gradient=False).U.T[self.unsort]


class Whitened(Target):
    """The posterior of z, at given values of the parameters."""

    has_gradient = True

    def __init__(
        self, problem: Problem, roots: Roots, sites: Array, values: Array, stiffness: float = 1.0
    ) -> None:
        self.stiffness = stiffness
        self.problem, self.values = problem, values
        self.likelihood, self.trend = problem.likelihood.bind(values), roots.trend(values)
        self.L = roots.at(values)
        self.precision, self.shift = (by_input(problem, rows) for rows in sites)
        # The last entries of v hardly reach the data, so R is left as the identity there.
        reach = np.cumsum((self.precision @ np.square(self.L))[::-1])
        self.rank = rank = max(1, len(reach) - int(np.searchsorted(reach, 1e-3)))
        scaled = self.L[:, :rank] * np.sqrt(self.precision)[:, None]
        P = blas.dsyrk(1.0, scaled.T, beta=1.0, c=np.eye(rank, order="F"), lower=1, overwrite_c=1)
        self.Rt, failed = lapack.dpotrf(P, lower=1, clean=0, overwrite_a=1)
        if failed:
            raise NotPositiveDefinite("The amplitude is too large for the noise.")
        pull = self.shift - self.precision * self.trend
        self.white_mean = self._on_leading(blas.dtrsv, pull @ self.L, trans=0)  # R μ
        self.log_det = float(np.log(self.Rt.diagonal()).sum())

    def _on_leading(self, routine: Any, vector: Array, trans: int) -> Array:
        leading = routine(self.Rt, vector[: self.rank], lower=1, trans=trans)
        return np.concatenate([leading, vector[self.rank :]])

    def v(self, z: Array) -> Array:
        if z.ndim == 1:
            return self._on_leading(blas.dtrsv, z + self.white_mean, trans=1)
        v = z + self.white_mean
        v[:, : self.rank] = blas.dtrsm(1.0, self.Rt, v[:, : self.rank].T, lower=1, trans_a=1).T
        return v

    def z(self, v: Array) -> Array:
        return self._on_leading(blas.dtrmv, v, trans=1) - self.white_mean

    def f(self, v: Array) -> Array:
        return self.trend + v @ self.L.T

    def joint(self, z: Array) -> float:
        """log p(y, z | parameters)."""
        v = self.v(z)
        return float(
            log_likelihood(self.problem, self.likelihood, self.f(v)) - 0.5 * v @ v - self.log_det
        )

    @lazy
    def linear(self) -> tuple[Array, Array, Array]:
        """f = centre + z Aᵀ. Gives the centre, Aᵀ, and the log sites' slope at the centre."""
        A = self.L.copy()
        A[:, : self.rank] = blas.dtrsm(1.0, self.Rt, A[:, : self.rank].T, lower=1).T
        At = A.T
        centre = self.trend + self.white_mean @ At
        return centre, At, self.shift - self.precision * centre

    def remainder(self, z: Array) -> Array:
        """The log of the likelihood over the sites."""
        centre, At, slope = self.linear
        offset = z @ At
        sites = np.vecdot(offset, slope - 0.5 * self.precision * offset)
        return log_likelihood(self.problem, self.likelihood, centre + offset) - sites

    def remainder_gradient(self, z: Array) -> Array:
        (centre, At, slope), problem, data = self.linear, self.problem, self.problem.data
        offset = z @ At
        true = self.likelihood.slope(data.y, by_row(problem, centre + offset), **data.known)
        return (by_input(problem, true) - slope + self.precision * offset) @ At.T

    def value(self, x: Array) -> float:
        with np.errstate(over="ignore"):
            return self.checked(float(self.remainder(x) - 0.5 * x @ x), x)

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value = float(self.remainder(x) - 0.5 * x @ x)
            return value if value < np.inf else -np.inf, self.remainder_gradient(x) - x

    def describe(self, x: Array) -> str:
        layout = self.problem.layout
        f = np.array2string(self.f(self.v(x)), separator=", ", threshold=8)
        return f"f={f} {layout.describe(layout.vector(self.values))}"


def log_likelihood(problem: Problem, likelihood: Likelihood, f: Array) -> Array:
    """Of all the rows, given f at the distinct inputs."""
    data = problem.data
    return likelihood.log_density(data.y, by_row(problem, f), **data.known).sum(axis=-1)


def by_row(problem: Problem, f: Array) -> Array:
    """f at the distinct inputs as the likelihood takes it: at every row, the functions first."""
    if (count := len(problem.functions)) > 1:
        f = np.moveaxis(f.reshape(*f.shape[:-1], count, -1), -2, 0)
    return f[..., problem.repeats.group] if problem.repeats.any else f


def by_input(problem: Problem, rows: Array) -> Array:
    """The transpose of `by_row`: totals at each distinct input, the functions end to end."""
    if problem.repeats.any:
        rows = np.apply_along_axis(problem.repeats.total, -1, rows)
    return np.concatenate(rows, axis=-1) if len(problem.functions) > 1 else rows
