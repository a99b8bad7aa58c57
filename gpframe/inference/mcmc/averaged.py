"""Knowledge of f as a mixture over posterior draws."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from gpframe.distributions.marginals import Marginals, MixedMarginals
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import one_thread, spread
from gpframe.inference.base import Belief, Conditional, Known
from gpframe.inference.problem import Problem
from gpframe.kernels.derivative import Part
from gpframe.solvers.base import require_joint_memory

PIECES = 8  # that the components are cut into, whatever the number of workers
HELD = 2**22  # components × points whose moments are held at once

Runs = Iterator[tuple[Array, Conditional]]  # the components of one owner, and f given them


class Averaged(Belief):
    """A mixture of Gaussian processes, the *components*, with `weights`.

    Component s has the parameters `values[owner[s]]`. Those of one owner are adjacent, and share
    a factorisation. `component` says which one each draw is, chain after chain.
    """

    most_rows: int

    def __init__(self, problem: Problem, values: Array, owner: Array, component: Array) -> None:
        self.problem, self.values, self.owner, self.component = problem, values, owner, component
        self.weights = np.bincount(component) / len(component)
        self.likelihood = problem.likelihood.bind(values[owner].T[..., None])
        self.most_rows = max(1, HELD // len(owner))

    @abstractmethod
    def conditional(self, values: Array, components: Array) -> Conditional:
        """f given these components, which share these values. Their means may be stacked."""

    def _pieces(
        self, compute: Callable[..., Any], components: Array, points: int, room: int, *shared: Any
    ) -> Iterator[Any]:
        """compute(a piece's runs, *shared) for each piece of these components, maybe on workers.

        A piece needs `room` for that many numbers, beside its factors.
        """
        plan, starts = self.problem.plan, self._starts(components)
        seconds = len(starts) * plan.seconds * (1 + points / max(len(plan.X), 100))
        cuts = [starts[piece.start] for piece in chunks(len(starts), -(-len(starts) // PIECES))]
        tasks = [(compute, piece, *shared) for piece in np.split(components, cuts[1:])]
        return spread(self._compute, tasks, seconds, 2 * plan.footprint + room)

    def _starts(self, components: Array) -> Array:
        return np.flatnonzero(np.diff(self.owner[components], prepend=-1))

    def _compute(self, compute: Callable[..., Any], components: Array, *shared: Any) -> Any:
        ends = pairwise([*self._starts(components).tolist(), len(components)])
        runs = (components[first:last] for first, last in ends)
        given = ((run, self.conditional(self.values[self.owner[run[0]]], run)) for run in runs)
        return compute(given, *shared)

    def integrate(self, marginals: Marginals) -> Marginals:
        return MixedMarginals(marginals, self.weights[:, None])

    def moments(self, X: Array, part: Part) -> tuple[Array, Array]:
        pieces = self._pieces(_moments, np.arange(len(self.owner)), len(X), HELD, X, part)
        means, variances = map(np.vstack, zip(*pieces, strict=True))
        return means, variances

    def mean(self, X: Array, part: Part) -> Array:
        everything, means = np.arange(len(self.owner)), []
        for rows in chunks(len(X), self.most_rows):
            shared = X[rows], part, self.weights
            means.append(sum(self._pieces(_mean, everything, len(X[rows]), HELD, *shared)))
        return np.hstack(means)

    def covariance(self, X: Array, part: Part) -> Array:
        """The mean of the covariances, plus the covariance of the means."""
        require_joint_memory(len(X), 5, 2 * len(self.owner))
        everything, work = np.arange(len(self.owner)), len(X) + len(X) ** 2 // 100
        covariance, means = np.zeros((len(X), len(X))), []
        pieces = self._pieces(_joint, everything, work, 6 * len(X) ** 2, X, part, self.weights)
        for some_means, share in pieces:
            means.append(some_means)
            covariance += share
        with one_thread:
            offsets = np.vstack(means)
            offsets = (offsets - self.weights @ offsets) * np.sqrt(self.weights)[:, None]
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
        shared = X, part, known, int(rng.integers(2**63))
        pieces = self._pieces(_sample, components[order], len(X), 4 * len(X) ** 2, *shared)
        draws[order] = np.vstack(list(pieces))
        return draws


def _moments(runs: Runs, X: Array, part: Part) -> tuple[Array, Array]:
    means, variances = [], []
    for run, conditional in runs:
        mean, variance = conditional.moments(X, part)
        means.append(mean)
        variances += [variance] * len(run)
    return np.vstack(means), np.array(variances)


def _mean(runs: Runs, X: Array, part: Part, weights: Array) -> Array:
    total = np.zeros(len(X))
    for run, conditional in runs:
        total += weights[run] @ np.atleast_2d(conditional.mean(X, part))
    return total


def _joint(runs: Runs, X: Array, part: Part, weights: Array) -> tuple[Array, Array]:
    """Each component's mean, and the weighted sum of their covariances."""
    means, total = [], np.zeros((len(X), len(X)))
    for run, conditional in runs:
        means.append(conditional.mean(X, part))
        total += weights[run].sum() * conditional.covariance(X, part)
    return np.vstack(means), total


def _sample(runs: Runs, X: Array, part: Part, known: Known | None, seed: int) -> Array:
    draws: list[Array] = []
    for run, conditional in runs:
        if not draws:  # a stream for each piece
            rng = np.random.default_rng([seed, run[0]])
        draws.append(conditional.sample(X, part, known, len(run), rng))
    return np.vstack(draws)


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The rows that differ from the one before, and which of those each row is."""
    new = np.append(True, np.any(values[1:] != values[:-1], axis=1))
    return values[new], np.cumsum(new) - 1
