"""The state-space solver: it sorts the rows, filters them, and answers in their own order."""

import copy
import math
from bisect import bisect_right
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, mirror
from gpframe.kernels import Kernel
from gpframe.kernels.centred import Average
from gpframe.kernels.functional import VALUE, Functional
from gpframe.kernels.markov import (
    FEWER_STATES,
    MOST_STATES,
    NoStateSpace,
    TooManyStates,
    require_form,
)
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.base import (
    Fitted,
    Plan,
    Solution,
    Solver,
    require_joint_memory,
    with_least_jitter,
)
from gpframe.solvers.dense import Dense
from gpframe.solvers.state_space.blocks import filter_for
from gpframe.solvers.state_space.chain import StateChain, input_columns
from gpframe.solvers.state_space.kalman import Checkpoint, Kalman, Series, Smoothed, footprint

LEAST_ALONE = 1e-21  # the share of its variance that a lone term resolves; a sum's terms cancel
DRAW_FLOOR = 1e-13  # joint draws leave out this share of a point's variance, as rounding error
LAG = 10_000  # rows after a point, beyond which an `outline` does not look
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
        self.is_learned = bool(kernel.free_slots())
        try:
            self.states = StateChain(kernel, self.times[0], len(X)).size
        except NoStateSpace as reason:
            raise ValueError(TAKES.format(reason)) from None

    def better_solver(self, fitted: Fitted) -> Solver | None:
        """A search that ended near the most states may have been held back by that limit."""
        if not self.is_learned:
            return None
        kernel = fitted.solution().kernel
        if StateChain(kernel, self.times[0], 0).size < 0.95 * MOST_STATES:
            return None
        if fitted.named is None:
            return Dense()
        raise TooManyStates(
            f"To fit these rows, {kernel.outline()} needs more than the {MOST_STATES} states "
            f"that StateSpace() takes. {FEWER_STATES}"
        )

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
    def chain(self) -> StateChain:
        return StateChain(self.kernel, self.plan.times[0], len(self.noise))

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

    def outline(self, X: Array) -> tuple[float, Array, Array, Array, float]:
        """These predictions only compare values of the parameters, so they skip far later rows."""
        order = np.argsort(rows := np.searchsorted(self.plan.times, X[:, self.plan.column]))
        means, variance = np.empty((len(self.targets), len(X))), np.empty(len(X))
        for run in np.split(order, np.flatnonzero(np.diff(rows[order]) > 2 * LAG) + 1):
            means[:, run], variance[run] = self._smooth(X[run], VALUE, True, rows[run[-1]] + LAG)
        return self.log_det, self.gram, means, variance, self.kernel.variance(X[:1])[0]

    def means(self, X: Array, of: Functional) -> Array:
        return self.moments(X, of)[0] if of.averages else self._smooth(X, of, False)[0]

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        """To centre a part, its average's covariance with the rows is smoothed as a target too."""
        if not of.averages:
            return self._smooth(X, of, True)
        with_rows, added = np.zeros(len(self.noise)), np.zeros(len(X))
        for _, term, average, sign in of.shifts(self.kernel):
            with_rows += sign * self._with_average(term, average, self.plan.X)
            added += average.variance(term, X.shape[1])
            if sign < 0:  # L keeps the term, as well as its average
                added -= 2 * self._with_average(term, average, X)
        both = self.with_targets(np.vstack([self.targets, with_rows]))
        means, variance = both.moments(X, replace(of, averages=()))
        variance += added - 2 * means[-1] - both.gram[-1, -1]
        return means[:-1] + both.gram[:-1, -1:], np.maximum(variance, 0.0)

    def _with_average(self, term: Kernel, average: Average, X: Array) -> Array:
        """`Average.with_f`, by the filter: as the noise H grows, K (K + H)⁻¹ H w tends to K w."""
        rows = average.rows(term, X.shape[1])
        noise = np.full(len(rows), 1e30 * (term.variance(rows).max() or 1.0))
        plan = self.plan.solver.plan(term, rows)
        return plan.solve(term, noise, noise * average.weights[None]).means(X, VALUE)[0]

    def _smooth(
        self, X: Array, of: Functional, variances: bool, stop: int | None = None
    ) -> tuple[Array, Array]:
        times, places = np.unique(X[:, self.plan.column], return_inverse=True)
        given, rows = self._joined(times, stop)
        found = type(self.kalman)(*given, of=of, for_smoothing=True).smooth(variances)
        return found.means[:, rows[places]], found.variance[rows[places] if variances else []]

    def covariance(self, X: Array, of: Functional) -> Array:
        require_joint_memory(len(X), 3)
        kalman, places, weights = self._joint(X, of)
        lower = np.eye(len(weights))
        kalman.multiply(0.0, lower)
        joint = mirror(lower.T)
        covariance, shared = joint[np.ix_(places, places)], joint @ weights
        half = shared[places] + weights @ shared / 2
        covariance += half + half[:, None]
        return covariance

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        """One pass over the series, and then O(m) for each draw."""
        kalman, places, weights = self._joint(X, of)
        draws = rng.standard_normal((count, len(weights)))
        kalman.multiply(DRAW_FLOOR, draws)
        found = draws.take(places, axis=1)
        found += (draws @ weights)[:, None]
        return found

    def _joint(self, X: Array, of: Functional) -> tuple[Kalman, Array, Array]:
        """A filter that predicts at X, and each averaged term at the points of its average.

        With it come `places` and `weights`: Lf = predictions[places] + weights · predictions.
        """
        distinct, places = np.unique(X[:, self.plan.column], return_inverse=True)
        each = [(distinct, np.zeros(len(distinct)))]
        readers = [self.chain.reader(of.part(self.kernel), of.column)]
        for _, term, average, sign in of.shifts(self.kernel):
            each.append((average.values[:, 0], sign * average.weights))
            readers.append(self.chain.reader(term))
        times, weights = np.hstack(each)
        given, rows = self._joined(times[order := np.argsort(times)])
        kinds = np.zeros(len(given[1][0]), dtype=int)
        kinds[rows] = np.repeat(range(len(each)), [len(own) for own, _ in each])[order]
        kalman = Kalman(*given, asked=(np.array(readers), kinds), for_smoothing=True)
        return kalman, np.argsort(order)[places], weights[order]

    def _joined(
        self, times: Array, stop: int | None = None
    ) -> tuple[tuple[StateChain, Series, list[Checkpoint]], Array]:
        """What a filter needs to go on from before these sorted times, and their rows in it."""
        old, chain = self.kalman, self.chain
        if passed := bisect_right(old.checkpoints, times[0], key=lambda one: one.time):
            start = old.checkpoints[passed - 1]
        else:
            chain = StateChain(self.kernel, times[0], len(self.noise))
            start = Checkpoint.prior(chain, len(self.targets))
        known = [values[start.row : stop] for values in (old.times, old.noise, *old.targets)]
        rows = np.searchsorted(known[0], times, "right") + np.arange(len(times))
        seen = np.ones(len(known[0]) + len(times), dtype=bool)
        seen[rows] = False
        joined = np.zeros((len(known), len(seen)))
        joined[0, rows], joined[1, rows] = times, np.inf
        for out, values in zip(joined, known, strict=True):
            out[seen] = values
        return (chain, (joined[0], joined[1], joined[2:]), [start._replace(row=0)]), rows
