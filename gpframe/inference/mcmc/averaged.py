"""Knowledge of f as a mixture over posterior draws."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpframe.inference.base import Belief, Conditional, Known
from gpframe.kernels.derivative import Part
from gpframe.linalg import Array, chunks
from gpframe.marginals import Marginals, MixedMarginals
from gpframe.parallel import one_thread, spread
from gpframe.problem import Problem
from gpframe.solvers.base import require_joint_memory

HELD = 2**22  # components × points whose moments are held at once


class Averaged(Belief):
    """A mixture of Gaussian processes, the *components*, with `weights`.

    Component s has the parameters `values[owner[s]]`. Those of one owner are adjacent, and share
    a factorisation. `component` says which one each draw is, chain after chain.
    """

    def __init__(self, problem: Problem, values: Array, owner: Array, component: Array) -> None:
        self.problem, self.values, self.owner, self.component = problem, values, owner, component
        self.weights = np.bincount(component) / len(component)
        self.likelihood = problem.likelihood.bind(values[owner].T[..., None])
        self.most_rows = max(1, HELD // len(owner))

    @abstractmethod
    def conditional(self, values: Array, components: Array) -> Conditional:
        """f given these components, which share these values. Their means may be stacked."""

    def each(
        self, compute: Callable[..., Any], components: Array, points: int, *shared: Any
    ) -> Iterator[Any]:
        """compute(conditional, its components, *shared) for each run of components of one owner."""
        runs = self._runs(components)
        plan = self.problem.plan
        seconds = 2 * len(runs) * plan.seconds * (1 + points / len(plan.X))
        pieces = chunks(len(runs), int(len(runs) / min(16, 2 + 2 * seconds)))
        tasks = [(compute, runs[piece], shared) for piece in pieces]
        for results in spread(self._compute, tasks, seconds, 2 * plan.footprint):
            yield from results

    def _runs(self, components: Array) -> list[Array]:
        ends = [0, *(1 + np.flatnonzero(np.diff(self.owner[components]))), len(components)]
        return [components[first:last] for first, last in pairwise(ends)]

    def _compute(
        self, compute: Callable[..., Any], runs: list[Array], shared: tuple[Any, ...]
    ) -> list[Any]:
        return [
            compute(self.conditional(self.values[self.owner[run[0]]], run), run, *shared)
            for run in runs
        ]

    def integrate(self, marginals: Marginals) -> Marginals:
        return MixedMarginals(marginals, self.weights[:, None])

    def moments(self, X: Array, part: Part) -> tuple[Array, Array]:
        everything = np.arange(len(self.owner))
        mean, variance = np.empty((2, len(everything), len(X)))
        for run, moments in self.each(_moments, everything, len(X), X, part):
            mean[run], variance[run] = moments
        return mean, variance

    def mean(self, X: Array, part: Part) -> Array:
        everything, mean = np.arange(len(self.owner)), np.zeros(len(X))
        for rows in chunks(len(X), self.most_rows or 1):
            for run, means in self.each(_mean, everything, len(X[rows]), X[rows], part):
                mean[rows] += self.weights[run] @ means
        return mean

    def covariance(self, X: Array, part: Part) -> Array:
        """The mean of the covariances, plus the covariance of the means."""
        require_joint_memory(len(X), 4, 2 * len(self.owner))
        covariance, means = np.zeros((len(X), len(X))), np.empty((len(self.owner), len(X)))
        with one_thread:
            for run in self._runs(np.arange(len(means))):
                conditional = self.conditional(self.values[self.owner[run[0]]], run)
                means[run] = conditional.mean(X, part)
                covariance += self.weights[run].sum() * conditional.covariance(X, part)
        offsets = (means - self.weights @ means) * np.sqrt(self.weights)[:, None]
        return covariance + offsets.T @ offsets

    def sample(
        self, X: Array, part: Part, known: Known | None, count: int, rng: np.random.Generator
    ) -> Array:
        return self.sample_from(rng.choice(self.component, count), X, part, known, rng)

    def sample_from(
        self, components: Array, X: Array, part: Part, known: Known | None, rng: np.random.Generator
    ) -> Array:
        """One joint draw from each of these components."""
        order, draws = np.argsort(components, kind="stable"), np.empty((len(components), len(X)))
        sample = partial(_sample, seed=int(rng.integers(2**63)))
        draws[order] = np.vstack(list(self.each(sample, components[order], len(X), X, part, known)))
        return draws


def _moments(conditional: Conditional, run: Array, X: Array, part: Part) -> tuple[Array, Any]:
    return run, conditional.moments(X, part)


def _mean(conditional: Conditional, run: Array, X: Array, part: Part) -> tuple[Array, Array]:
    return run, np.atleast_2d(conditional.mean(X, part))


def _sample(
    conditional: Conditional, run: Array, X: Array, part: Part, known: Known | None, seed: int
) -> Array:
    return conditional.sample(X, part, known, len(run), np.random.default_rng([seed, run[0]]))


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The rows that differ from the one before, and which of those each row is."""
    new = np.append(True, np.any(values[1:] != values[:-1], axis=1))
    return values[new], np.cumsum(new) - 1
