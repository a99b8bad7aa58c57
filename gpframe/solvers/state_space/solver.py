"""The state-space solver: it sorts the rows, filters them, and answers in their own order."""

import copy
import math
from bisect import bisect_right
from typing import Any, Self

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, mirror
from gpframe.kernels import Kernel
from gpframe.kernels.functional import Functional
from gpframe.kernels.markov import (
    FEWER_STATES,
    MOST_STATES,
    NoStateSpace,
    TooManyStates,
    require_form,
)
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import Plan, Solution, Solver, require_joint_memory, with_least_jitter
from gpframe.solvers.dense import Dense
from gpframe.solvers.state_space.blocks import filter_for
from gpframe.solvers.state_space.chain import Chain, input_columns
from gpframe.solvers.state_space.kalman import Checkpoint, Kalman, Smoothed, footprint

LEAST_ALONE = 1e-21  # the share of its variance that a lone term resolves; a sum's terms cancel
DRAW_FLOOR = 1e-13  # joint draws leave out this share of a point's variance, as rounding error
TAKES = (
    "StateSpace() takes Matern12, Matern32, Matern52, Oscillator, Periodic, Trend, Linear, "
    "Constant and White, with their sums and products, but {}. Matern52 can stand for a smoother "
    "kernel. Otherwise use solver=Dense()."
)


class StateSpace(Solver):
    """Exact in O(n) time and memory, by Kalman filtering, for kernels on one input column.

    It takes any kernel that has a `state_space` form, and their sums and products. A model that
    names no solver gets it wherever it is the faster one.

    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern32
    >>> from gpframe.likelihoods import Gaussian
    >>> model = Model(Matern32(1, 1), Gaussian(noise_sd=1), mean=0, solver=StateSpace())
    >>> model.fit([0.0], [3.0]).latent([0.0]).mean.round(6)
    array([1.5])
    """

    def check(self, kernel: Kernel) -> None:
        try:
            require_form(kernel)
        except NoStateSpace as reason:
            raise ValueError(TAKES.format(reason)) from None
        for leaf, _ in kernel.leaves():
            _require_one_column(len(leaf.used_columns() or ()))

    def plan(self, kernel: Kernel, X: Array) -> "StateSpacePlan":
        return StateSpacePlan(self, kernel, X)


def _require_one_column(count: int) -> None:
    if count > 1:
        raise ValueError(
            f"StateSpace() needs a kernel on one input column, but this one reads {count}. "
            "Choose one with columns=, or use solver=Dense(), or for many rows Vecchia()."
        )


class StateSpacePlan(Plan):
    start: Checkpoint | None = None  # the filter after any rows that came before these

    def __init__(self, solver: StateSpace, kernel: Kernel, X: Array) -> None:
        columns = input_columns(kernel) or [0]
        _require_one_column(len(columns))
        self.solver, self.X, self.column = solver, X, columns[0]
        times = X[:, self.column]
        self.order = None if np.all(times[1:] >= times[:-1]) else np.argsort(times, kind="stable")
        self.times = self.sort(times)
        self.checks_itself = bool(kernel.free_slots())
        try:
            self.states = Chain(kernel, self.times[0], len(X)).size
        except NoStateSpace as reason:
            raise ValueError(TAKES.format(reason)) from None

    def after(self, start: Checkpoint) -> Self:
        """This plan, for rows that continue a series. Its solutions answer from then on only."""
        other = copy.copy(self)
        other.start = start
        return other

    @property
    def footprint(self) -> float:
        return footprint(len(self.X), self.states) + 6 * len(self.X)

    @property
    def seconds(self) -> float:
        return 1e-4 + len(self.X) * 1e-9 * (self.states + 3) ** 2

    def sort(self, values: Array) -> Array:
        """Along the last axis. The loops are compiled for one kind of array."""
        ordered = values if self.order is None else values.take(self.order, axis=-1)
        return np.require(ordered, float, ["C", "W"])

    def unsort(self, values: Any) -> Array:
        return np.asarray(values) if self.order is None else np.take(values, self.ranks, axis=-1)

    @lazy
    def ranks(self) -> Array:
        ranks = np.empty(len(self.X), dtype=int)
        ranks[self.order] = np.arange(len(ranks))
        return ranks

    def solve(
        self, kernel: Kernel, noise: Array, targets: Array, for_gradient: bool = False
    ) -> "StateSpaceSolution":
        return StateSpaceSolution(self, kernel, noise, targets, for_gradient)


class StateSpaceSolution(Solution):
    """New points join the series as rows that are not observed. Only later rows are revisited."""

    plan: StateSpacePlan
    per_target = ("filtered", "smoothed")

    def __init__(
        self, plan: StateSpacePlan, kernel: Kernel, noise: Array, targets: Array, keep: bool
    ) -> None:
        super().__init__(plan, kernel, noise, targets)
        self.keep = keep

    @lazy
    def chain(self) -> Chain:
        return Chain(self.kernel, self.plan.times[0], len(self.noise))

    @lazy
    def ends(self) -> Array:
        """The first row and the last, at one of which the prior variance is greatest."""
        return self.plan.X[[0, -1] if self.plan.order is None else self.plan.order[[0, -1]]]

    @lazy
    def filtered(self) -> tuple[Kalman, float]:
        """The filter, and the jitter that it needed."""
        plan, chain, scale = self.plan, self.chain, float(self.kernel.variance(self.ends).mean())
        noise, targets = plan.sort(self.noise), plan.sort(self.targets)
        alone = len(chain.shape.block) == chain.size and chain.stacks[0].stationary
        least = scale * (LEAST_ALONE if alone else EPSILON)

        def attempt(jitter: float) -> Kalman | None:
            series = plan.times, noise + jitter * scale if jitter else noise, targets
            start = plan.start or Checkpoint.prior(chain, len(targets))
            kalman = filter_for(chain)(chain, series, [start], least, for_gradient=self.keep)
            return kalman if math.isfinite(kalman.end.log_det) else None

        return with_least_jitter(attempt, self.kernel)

    @property
    def kalman(self) -> Kalman:
        return self.filtered[0]

    @lazy
    def smoothed(self) -> Smoothed:
        return Smoothed(*map(self.plan.unsort, self.kalman.smooth(variances=True)))

    @property
    def jitter(self) -> float:
        return self.filtered[1]

    @property
    def log_det(self) -> float:
        return self.kalman.end.log_det

    @property
    def gram(self) -> Array:
        return self.kalman.end.gram

    @property
    def weights(self) -> Array:
        return self.smoothed.weights

    def inverse_diagonal(self) -> Array:
        return self.smoothed.inverse_diagonal

    def fitted_means(self) -> Array:
        return self.smoothed.means

    def fitted_variance(self) -> Array:
        return self.smoothed.variance

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        in_noise = self.kalman.gradient((left.T @ right + right.T @ left) / 2, out)
        if self.jitter:
            pull_back = self.kernel.differentiate(Pairs(self.ends, self.ends))[1]
            pull_back(np.full(2, self.jitter * in_noise.sum() / 2), out)
        return self.plan.unsort(in_noise)

    def combined(self, mixing: Array) -> Self:
        """The filter is linear in the targets, so it need not run again."""
        other, old = super().combined(mixing), self.kalman
        series = old.times, old.noise, self.plan.sort(other.targets)
        mixed = [one.mixed(mixing) for one in old.checkpoints]
        other.filtered = type(old)(self.chain, series, mixed), self.jitter
        return other

    def before(self, time: float) -> Checkpoint:
        """The filter once it has seen the rows before this time, for `StateSpacePlan.after`."""
        old = self.kalman
        stop = int(np.searchsorted(old.times, time))
        series = old.times[:stop], old.noise[:stop], old.targets[:, :stop]
        known = [one for one in old.checkpoints if one.row <= stop]
        return type(old)(self.chain, series, known).end._replace(row=0)

    def better_solver(self, named: Solver | None) -> Solver | None:
        """A search that ended near the most states may have been held back by that limit."""
        if self.chain.size < 0.95 * MOST_STATES:
            return None
        if named is None:
            return Dense()
        raise TooManyStates(
            f"To fit these rows, {self.kernel.outline()} needs more than the {MOST_STATES} states "
            f"that StateSpace() takes. {FEWER_STATES}"
        )

    def means(self, X: Array, of: Functional) -> Array:
        kalman, rows, places = self._joined(X, of, type(self.kalman))
        return kalman.smooth(variances=False).means[:, rows[places]]

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        kalman, rows, places = self._joined(X, of, type(self.kalman))
        found = kalman.smooth(variances=True)
        return found.means[:, rows[places]], found.variance[rows[places]]

    def covariance(self, X: Array, of: Functional) -> Array:
        require_joint_memory(len(X), 3)
        kalman, rows, places = self._joined(X, of, Kalman)
        lower = np.eye(len(rows))
        kalman.multiply(0.0, lower)
        return mirror(lower.T)[np.ix_(places, places)]

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        """One pass over the series, and then O(m) for each draw."""
        kalman, rows, places = self._joined(X, of, Kalman)
        draws = rng.standard_normal((count, len(rows)))
        kalman.multiply(DRAW_FLOOR, draws)
        return draws.take(places, axis=1)

    def _joined(self, X: Array, of: Functional, kind: type[Kalman]) -> tuple[Kalman, Array, Array]:
        """The series from before X's first time, with X's distinct times at some of its rows.

        Last come the places of X's own rows among those.
        """
        old, chain = self.kalman, self.chain
        points, places = np.unique(X[:, self.plan.column], return_inverse=True)
        if passed := bisect_right(old.checkpoints, points[0], key=lambda one: one.time):
            start = old.checkpoints[passed - 1]
        else:
            chain = Chain(self.kernel, points[0], len(self.noise))
            start = Checkpoint.prior(chain, len(self.targets))
        rows = np.searchsorted(old.times[start.row :], points, "right") + np.arange(len(points))
        seen = np.ones(len(old.times) - start.row + len(points), dtype=bool)
        seen[rows] = False
        joined = np.zeros((2 + len(self.targets), len(seen)))
        joined[0, rows], joined[1, rows] = points, np.inf
        for out, values in zip(joined, (old.times, old.noise, *old.targets), strict=True):
            out[seen] = values[start.row :]
        series = joined[0], joined[1], joined[2:]
        return kind(chain, series, [start._replace(row=0)], of=of, for_smoothing=True), rows, places
