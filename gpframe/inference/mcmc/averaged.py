"""Knowledge of f as a mixture over posterior draws."""

from abc import abstractmethod
from collections.abc import Callable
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

PIECES = 8  # that the components are cut into, whatever the number of workers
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
        self, compute: Callable[..., Array], components: Array, points: int, *shared: Any
    ) -> Array:
        """compute(conditional, a run of one owner's components, *shared), a row per component."""
        plan, starts = (
            self.problem.plan,
            np.flatnonzero(np.diff(self.owner[components], prepend=-1)),
        )
        seconds = len(starts) * plan.seconds * (1 + points / len(plan.X))
        cuts = [starts[piece.start] for piece in chunks(len(starts), -(-len(starts) // PIECES))]
        tasks = [(compute, piece, shared) for piece in np.split(components, cuts[1:])]
        return np.concatenate(list(spread(self._compute, tasks, seconds, 2 * plan.footprint)))

    def _runs(self, components: Array) -> list[Array]:
        ends = [0, *(1 + np.flatnonzero(np.diff(self.owner[components]))), len(components)]
        return [components[first:last] for first, last in pairwise(ends)]

    def _compute(
        self, compute: Callable[..., Array], components: Array, shared: tuple[Any, ...]
    ) -> Array:
        return np.concatenate(
            [
                compute(self.conditional(self.values[self.owner[run[0]]], run), run, *shared)
                for run in self._runs(components)
            ]
        )

    def integrate(self, marginals: Marginals) -> Marginals:
        return MixedMarginals(marginals, self.weights[:, None])

    def moments(self, X: Array, part: Part) -> tuple[Array, Array]:
        moments = self.each(_moments, np.arange(len(self.owner)), len(X), X, part)
        return moments[:, 0], moments[:, 1]

    def mean(self, X: Array, part: Part) -> Array:
        everything, pieces = np.arange(len(self.owner)), chunks(len(X), self.most_rows or 1)
        means = (self.each(_mean, everything, len(X[rows]), X[rows], part) for rows in pieces)
        return np.hstack([np.einsum("s,sp->p", self.weights, each) for each in means])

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
        draws[order] = self.each(sample, components[order], len(X), X, part, known)
        return draws


def _moments(conditional: Conditional, run: Array, X: Array, part: Part) -> Array:
    moments = np.empty((len(run), 2, len(X)))
    moments[:, 0], moments[:, 1] = conditional.moments(X, part)
    return moments


def _mean(conditional: Conditional, run: Array, X: Array, part: Part) -> Array:
    return np.atleast_2d(conditional.mean(X, part))


def _sample(
    conditional: Conditional, run: Array, X: Array, part: Part, known: Known | None, seed: int
) -> Array:
    return conditional.sample(X, part, known, len(run), np.random.default_rng([seed, run[0]]))


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The rows that differ from the one before, and which of those each row is."""
    new = np.append(True, np.any(values[1:] != values[:-1], axis=1))
    return values[new], np.cumsum(new) - 1
