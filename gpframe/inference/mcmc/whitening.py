"""Coordinates in which the posterior of f is nearly N(0, I).

f = mean + L v, where L Lᵀ = K, so that v is N(0, I) beforehand. Given Gaussian sites, v has
precision RᵀR and mean μ, and v = μ + R⁻¹ z. The sites only choose the coordinates: the density of
z uses the true likelihood. As the parameters move, z is nearly independent of them.

The first entries of v are the mean's coefficients, wherever their priors are normal. Several latent
functions lie end to end in one f.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.inference.mcmc.roots import Roots
from gpframe.inference.mcmc.rows import by_input, by_row, log_likelihood, stacked_likelihood
from gpframe.inference.mcmc.sites import MovingSites, predictors
from gpframe.inference.problem import Problem
from gpframe.likelihoods import Likelihood
from gpframe.samplers.target import Target

UNREACHED = 0.02  # the precision that the data may give to the last entries of v, all together


@dataclass(frozen=True, eq=False)
class Whitening:
    """The coordinates at any values of the parameters. They depend on those values alone."""

    roots: Roots
    sites: MovingSites

    def at(self, values: Array, log_priors: Any = 0.0) -> list["Whitened"]:
        """For stacked values. Where a matrix cannot be factored, `log_scale` is −inf."""
        roots, log_priors = self.roots, np.full(len(values), log_priors, dtype=float)
        if len(values) > 1 and not roots.stacks:
            return [self.at(v[None], p)[0] for v, p in zip(values, log_priors, strict=True)]
        problem, Lt, trends = roots.problem, roots.at(values), roots.trend(values)
        precision, shift, gains = self.sites.at(predictors(roots, values, Lt))
        seen = _differences(Lt, precision, problem) if problem.likelihood.is_relative else Lt
        # The last entries of v hardly reach the data, so they are left as they are.
        reach = (np.square(seen) @ precision[..., None])[..., 0]
        log_priors[np.isnan(reach).any(axis=1)] = -np.inf
        reached = np.cumsum(reach[:, ::-1], axis=1)[:, ::-1] > UNREACHED
        rank = max(1, reached.sum(axis=1).max())
        pulls = (seen[:, :rank] @ (shift - precision * trends)[..., None])[..., 0]
        leading, beyond = seen[:, :rank] * np.sqrt(precision)[:, None], ~reached[:, :rank]
        leading[beyond], pulls[beyond] = 0.0, 0.0
        precisions = leading @ leading.mT
        np.einsum("sii->si", precisions)[:] += 1
        # As the posterior of f widens, the walls that one-sided rows put around it get steeper.
        stiffness = gains ** (-0.5 * problem.likelihood.one_sided)
        each = values, log_priors.tolist(), trends, Lt, precisions, pulls, stiffness.tolist()
        return [Whitened(problem, *one) for one in zip(*each, strict=True)]


def _differences(Lt: Array, precision: Array, problem: Problem) -> Array:
    """Lᵀ less its weighted average over the classes, of which a row of data says nothing."""
    each = Lt.reshape(*Lt.shape[:2], len(problem.functions), -1)
    weights = precision.reshape(len(Lt), len(problem.functions), -1) + 1e-300
    average = np.einsum("smki,ski->smi", each, weights / weights.sum(axis=1, keepdims=True))
    return (each - average[:, :, None]).reshape(Lt.shape)


class _PosteriorOfZ(ABC):
    """The density of z as a remainder over N(0, I), from the linear maps from z to v and to f."""

    problem: Problem
    likelihood: Likelihood

    @abstractmethod
    def v(self, z: Array) -> Array: ...

    @abstractmethod
    def f(self, v: Array) -> Array: ...

    @abstractmethod
    def _pulled_back(self, slope: Array, v: Array) -> Array:
        """R⁻ᵀ (Lᵀ slope − v): the gradient in z, given the log likelihood's in f."""

    def remainder(self, z: Array) -> Array:
        v = self.v(z)
        prior = 0.5 * (np.vecdot(z, z) - np.vecdot(v, v))
        return log_likelihood(self.problem, self.likelihood, self.f(v)) + prior

    def remainder_gradient(self, z: Array) -> Array:
        problem, data, v = self.problem, self.problem.data, self.v(z)
        slope = self.likelihood.slope(data.y, by_row(problem, self.f(v)), **data.known)
        return self._pulled_back(by_input(problem, slope), v) + z


class Whitened(_PosteriorOfZ, Target):
    """The posterior of z, at one value of the parameters. z may be stacked.

    The log of the joint density is `log_scale` + `remainder(z)` − ½ zᵀz.
    """

    has_gradient = True

    def __init__(
        self,
        problem: Problem,
        values: Array,
        log_prior: float,
        trend: Array,
        Lt: Array,
        precision: Array,
        pull: Array,
        stiffness: float,
    ) -> None:
        self.problem, self.values, self.trend, self.Lt = problem, values, trend, Lt
        self.likelihood, self.stiffness = problem.likelihood.bind(values), stiffness
        self.Rt, failed = lapack.dpotrf(precision.T, lower=1, clean=0, overwrite_a=1)
        self.white_mean = np.zeros(len(Lt))  # R μ
        self.white_mean[: len(pull)] = blas.dtrsv(self.Rt, pull, lower=1)
        self.log_det = np.nan if failed else float(np.log(self.Rt.diagonal()).sum())
        self.log_scale = log_prior - self.log_det if self.log_det < np.inf else -np.inf

    def _solve(self, x: Array, trans: int) -> Array:
        """R⁻¹ x or, unless `trans`, R⁻ᵀ x. R is the identity beyond its rows, and x is changed."""
        if x.ndim == 1:
            return blas.dtrsv(self.Rt, x, lower=1, trans=trans, overwrite_x=1)
        leading = x[:, : len(self.Rt)]
        leading[:] = blas.dtrsm(1.0, self.Rt, leading.T, lower=1, trans_a=trans).T
        return x

    def v(self, z: Array) -> Array:
        return self._solve(z + self.white_mean, 1)

    def z(self, v: Array) -> Array:
        self._require_factor()
        return blas.dtrmv(self.Rt, v, lower=1, trans=1) - self.white_mean

    def _require_factor(self) -> None:
        if not self.log_det < np.inf:
            raise NotPositiveDefinite("The amplitude is too large for the noise.")

    def f(self, v: Array) -> Array:
        return self.trend + v.dot(self.Lt)

    def _pulled_back(self, slope: Array, v: Array) -> Array:
        return self._solve(slope.dot(self.Lt.T) - v, 0)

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

    def first_z(self, rng: np.random.Generator) -> Array:
        """A start that is wider than the Gaussian, drawn in if the likelihood rules that out."""
        self._require_factor()
        z, centre = 1.5 * rng.standard_normal(len(self.Lt)), np.zeros(len(self.Lt))
        if (peak := self.value(centre)) == -np.inf:
            raise ValueError(
                f"The start is impossible: the density is 0 at {self.describe(centre)}."
            )
        while self.value(z) < peak - 10 - 3 * len(z):
            z /= 2
        return z


class Lockstep(_PosteriorOfZ):
    """A row of z at each of several values of the parameters. One call serves every likelihood."""

    def __init__(self, each: Sequence[Whitened]) -> None:
        self.each, self.problem = each, each[0].problem
        self.values = np.array([one.values for one in each])
        self.likelihood = stacked_likelihood(self.problem, self.values)
        self.stiffness = max(one.stiffness for one in each)

    def v(self, z: Array) -> Array:
        return np.array(list(map(Whitened.v, self.each, z)))

    def z(self, v: Array) -> Array:
        return np.array(list(map(Whitened.z, self.each, v)))

    def f(self, v: Array) -> Array:
        return np.array(list(map(Whitened.f, self.each, v)))

    def _pulled_back(self, slope: Array, v: Array) -> Array:
        return np.array(list(map(Whitened._pulled_back, self.each, slope, v)))
