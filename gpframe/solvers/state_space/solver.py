"""The state-space solver: it sorts the rows, filters them, and answers in their own order."""

import math
from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import EPSILON, Array, mirror
from gpframe.kernels import Kernel
from gpframe.kernels.functional import VALUE, Functional
from gpframe.solvers.base import Plan, Solution, Solver, require_joint_memory, with_least_jitter
from gpframe.solvers.state_space.chain import (
    build_chain,
    input_columns,
    selector,
    state_count,
    summands,
    without_states,
)
from gpframe.solvers.state_space.kalman import Kalman

LEAST_ALONE = 1e-21  # the share of its variance that a lone term resolves; a sum's terms cancel
DRAW_FLOOR = 1e-13  # joint draws leave out this share of a point's variance, as rounding error
INSTEAD = "Use solver=Dense(), or for many rows Vecchia() or InducingPoints(500)."


class StateSpace(Solver):
    """Exact in O(n) time and memory, by Kalman filtering, for kernels on one input column.

    It takes Matern12, Matern32, Matern52, Constant and White, and their sums. A model that names
    no solver gets it wherever it is the faster one.

    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern32
    >>> from gpframe.likelihoods import Gaussian
    >>> model = Model(Matern32(1, 1), Gaussian(noise_sd=1), mean=0, solver=StateSpace())
    >>> model.fit([0.0], [3.0]).latent([0.0]).mean.round(6)
    array([1.5])
    """

    def check(self, kernel: Kernel) -> None:
        if refused := without_states(kernel):
            raise ValueError(
                "StateSpace() takes Matern12, Matern32, Matern52, Constant and White, and their "
                f"sums, but not {refused[0].outline()}. {INSTEAD}"
            )
        for term in summands(kernel):
            _require_one_column(len(term.used_columns() or ()))

    def plan(self, kernel: Kernel, X: Array) -> "StateSpacePlan":
        return StateSpacePlan(self, kernel, X)


def _require_one_column(count: int) -> None:
    if count > 1:
        raise ValueError(
            f"StateSpace() needs a kernel on one input column, but this one reads {count}. "
            f"Choose one with columns=. Otherwise: {INSTEAD}"
        )


class StateSpacePlan(Plan):
    def __init__(self, solver: StateSpace, kernel: Kernel, X: Array) -> None:
        columns = input_columns(kernel) or [0]
        _require_one_column(len(columns))
        self.solver, self.X, self.column, self.states = solver, X, columns[0], state_count(kernel)
        times = X[:, self.column]
        self.order = None if np.all(times[1:] >= times[:-1]) else np.argsort(times)
        self.times = self.sort(times)
        self.gaps = _gaps(self.times)

    @property
    def footprint(self) -> float:
        return len(self.X) * (self.states + 3) ** 2

    @property
    def seconds(self) -> float:
        return 3e-5 + len(self.X) * (1e-8 + 2e-9 * self.states**2)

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


def _gaps(times: Array) -> Array:
    gaps = np.empty_like(times)
    gaps[0] = np.inf
    np.subtract(times[1:], times[:-1], out=gaps[1:])
    return gaps


class StateSpaceSolution(Solution):
    """New points join the series as rows that are not observed: O(n + m) for m of them."""

    plan: StateSpacePlan
    per_target = ("weights", "ordered")

    def __init__(
        self, plan: StateSpacePlan, kernel: Kernel, noise: Array, targets: Array, keep: bool
    ) -> None:
        super().__init__(plan, kernel, noise, targets)
        self.keep = keep

    @lazy
    def filtered(self) -> tuple[Kalman, float]:
        """The filter, and the jitter that it needed."""
        chain, noise = build_chain(self.kernel, self.plan.gaps), self.plan.sort(self.noise)
        scale = sum(term.amplitude**2 for term in summands(self.kernel))
        least = scale * (LEAST_ALONE if len(chain.rates) == 1 else EPSILON)

        def attempt(jitter: float) -> Kalman | None:
            kalman = Kalman(chain, noise + jitter * scale if jitter else noise, least, self.keep)
            return kalman if math.isfinite(kalman.log_det) else None

        return with_least_jitter(attempt, self.kernel)

    @lazy
    def ordered(self) -> Array:
        """The targets, in the order of time."""
        return self.plan.sort(self.targets)

    @property
    def kalman(self) -> Kalman:
        return self.filtered[0]

    @property
    def jitter(self) -> float:
        return self.filtered[1]

    @property
    def log_det(self) -> float:
        return self.kalman.log_det

    @lazy
    def weights(self) -> Array:
        return self.plan.unsort([self.kalman.solve(y) for y in self.ordered])

    @property
    def gram(self) -> Array:
        return self.kalman.gram(self.ordered)

    def inverse_diagonal(self) -> Array:
        return self.plan.unsort(self.kalman.inverse_diagonal())

    def fitted_means(self) -> Array:
        return self.plan.unsort([self.kalman.mean(y) for y in self.ordered])

    def fitted_variance(self) -> Array:
        return self.plan.unsort(self.kalman.fitted_variance())

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        kalman = self.kalman
        if not self.keep:
            kalman = Kalman(kalman.chain, kalman.noise, 0.0, keep=True)
        one = np.dot(left, self.ordered)
        other = one if right is left else np.dot(right, self.ordered)
        in_noise, in_amplitude, in_lengthscale = kalman.gradient(one, other)
        in_jitter = 2 * self.jitter * in_noise.sum() if self.jitter else 0.0
        for index, term in enumerate(summands(self.kernel)):
            slopes = {
                "amplitude": in_amplitude[index] + in_jitter * term.amplitude**2,
                "lengthscale": in_lengthscale[index],
            }
            for name, slot in term.free.items():
                out[slot] += slopes[name]
        return self.plan.unsort(in_noise)

    def means(self, X: Array, of: Functional) -> Array:
        return _Joined(self, X, of).means()

    def moments(self, X: Array, of: Functional) -> tuple[Array, Array]:
        joined = _Joined(self, X, of)
        variance = joined.kalman.predicted_variance(joined.rows, joined.reader)
        return joined.means(), variance[joined.places]

    def covariance(self, X: Array, of: Functional) -> Array:
        require_joint_memory(len(X), 2)
        joined = _Joined(self, X, of)
        lower = np.eye(len(joined.rows))
        joined.kalman.multiply(joined.rows, joined.reader, 0.0, lower)
        return mirror(lower.T)[np.ix_(joined.places, joined.places)]

    def deviations(self, X: Array, of: Functional, count: int, rng: np.random.Generator) -> Array:
        """One pass over the series, and then O(m) for each draw."""
        joined = _Joined(self, X, of)
        draws = rng.standard_normal((count, len(joined.rows)))
        joined.kalman.multiply(joined.rows, joined.reader, DRAW_FLOOR, draws)
        return draws.take(joined.places, axis=1)


class _Joined:
    """The series with X's distinct times at `rows`. X's own rows lie at `places` among those."""

    def __init__(self, solution: StateSpaceSolution, X: Array, of: Functional) -> None:
        plan, kernel, self.targets = solution.plan, solution.kernel, solution.ordered
        points, self.places = np.unique(X[:, plan.column], return_inverse=True)
        self.rows = np.searchsorted(plan.times, points, "right") + np.arange(len(points))
        self.seen = np.ones(len(plan.times) + len(points), dtype=bool)
        self.seen[self.rows] = False
        chain = build_chain(kernel, _gaps(self._join(plan.times, points)))
        self.reader = None if of == VALUE else selector(chain, kernel, of)
        self.kalman = Kalman(chain, self._join(solution.kalman.noise, np.inf), -np.inf, of != VALUE)

    def _join(self, old: Array, new: Array | float) -> Array:
        joined = np.empty(len(self.seen))
        joined[self.seen], joined[self.rows] = old, new
        return joined

    def means(self) -> Array:
        rows = self.rows[self.places]
        return np.array(
            [self.kalman.mean(self._join(y, 0.0), self.reader)[rows] for y in self.targets]
        )
