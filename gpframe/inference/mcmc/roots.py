"""The prior of f at the distinct inputs as mean + L v, for stacked values of the parameters."""

from contextlib import suppress

import numpy as np
from scipy.linalg import block_diag, helmert

from gpframe.foundation.linalg import Array, pivoted_root
from gpframe.inference.latent.sampled import JITTER, kernel_is_learned
from gpframe.inference.latent.stacked import StackedKernel
from gpframe.inference.mcmc.stacked import MOST_ROWS
from gpframe.inference.problem import Problem
from gpframe.solvers import Dense
from gpframe.solvers.dense import Cholesky, DensePlan


class Roots:
    """Square roots L of the covariance of the distinct inputs, lower triangular at `anchors`.

    A fixed kernel gets a pivoted root of its numerical rank. One whose parameters move needs a
    root that moves smoothly with them: it keeps one order of the rows, and a little jitter. The
    first columns of L are the mean's regressors.
    """

    def __init__(self, problem: Problem, values: Array) -> None:
        self.problem, X = problem, problem.distinct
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
        self.regressors = np.concatenate(np.tensordot(self.mixing @ self.mixing.T, each, 1)).T
        root, anchors = pivoted_root(kernel.matrix(X), float(kernel.variance(X).max()))
        if not len(anchors):
            raise ValueError(f"{kernel.outline()} gives f no variance at these inputs.")
        # Whether many values of the parameters are best taken at once.
        self.stacks = sum(self.regressors.shape) <= MOST_ROWS
        if not self.moves:
            self.anchors, self.fixed = anchors, np.vstack([self.regressors, root.T])
            return
        self.anchors = np.append(anchors, np.setdiff1d(np.arange(len(X)), anchors))
        self.plan, self.unsort = DensePlan(Dense(), X[self.anchors]), np.argsort(self.anchors)
        self.kernels = [StackedKernel(one.kernel, self.plan.X) for one in problem.functions]

    def at(self, values: Array) -> Array:
        """Lᵀ at each of the values: (values, entries of v, entries of f). NaN if there is none."""
        if not self.moves:
            return np.broadcast_to(self.fixed, (len(values), *self.fixed.shape))
        first, *others = self.kernels
        root = self._of(first, values)
        if others:
            rest = (root if one.kernel is first.kernel else self._of(one, values) for one in others)
            root = np.einsum("jk,jsba->sbkja", self.mixing, [root, *rest], order="C")
            root = root.reshape(len(values), -1, self.regressors.shape[1])
        if not len(self.regressors):
            return root
        return np.concatenate([np.tile(self.regressors, (len(values), 1, 1)), root], axis=1)

    def trend(self, values: Array) -> Array:
        """The prior mean of f at each of the values."""
        functions = self.problem.functions
        trends = np.empty((len(values), len(functions), len(self.problem.distinct)))
        for index, function in enumerate(functions):
            trends[:, index] = function.trend(values)
        mixed = self.mixing @ self.mixing.T @ trends
        return mixed.reshape(len(values), -1) + self.prior_mean @ self.regressors

    def completed(self, values: Array, v: Array) -> Array:
        """These values, with the coefficients that v holds. Both may be stacked."""
        values = values + np.zeros((*v.shape[:-1], 1))
        own = self.prior_mean + v[..., : len(self.solved)]
        values[..., self.solved] = self.centre + self.scale * own
        return values

    def _of(self, kernel: StackedKernel, values: Array) -> Array:
        """One kernel's Cholesky factors, with their columns in the order of the inputs."""
        X = self.plan.X
        if self.stacks and self.plan.keeps_pairs:
            K = kernel(values, len(X))
            diagonal = np.einsum("sii->si", K)
            diagonal += JITTER * diagonal.max(axis=1, keepdims=True)
            with suppress(np.linalg.LinAlgError):  # then some need more jitter
                return np.linalg.cholesky(K).take(self.unsort, axis=1).mT
        roots = np.empty((len(values), len(X), len(X)))
        for root, bound in zip(roots, map(kernel.kernel.bind, values), strict=True):
            jitter = np.full(len(X), JITTER * bound.variance(X).max())
            try:
                U = Cholesky(self.plan, bound, jitter, for_gradient=False).U
                U.take(self.unsort, axis=1, out=root, mode="clip")  # "clip" spares a copy
            except np.linalg.LinAlgError:
                root[:] = np.nan
        return roots
