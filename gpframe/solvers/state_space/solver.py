"""The state-space solver: it sorts the rows, filters them, and answers in their own order."""

import math

import numpy as np

from gpframe.foundation.linalg import EPSILON, Array, NotPositiveDefinite, mirror
from gpframe.kernels import Kernel
from gpframe.solvers.base import Factor, Plan, Process, Solver, require_joint_memory
from gpframe.solvers.dense import JITTERS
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
        # The loops are compiled for one kind of array.
        return np.require(values if self.order is None else values[self.order], float, ["C", "W"])

    def unsort(self, values: Array) -> Array:
        if self.order is None:
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def factor_for_gradient(self, kernel: Kernel, noise: Array) -> "StateSpaceFactor":
        return self.factor(kernel, noise, keep=True)

    def factor(self, kernel: Kernel, noise: Array, keep: bool = False) -> "StateSpaceFactor":
        chain, ordered = build_chain(kernel, self.gaps), self.sort(noise)
        scale = sum(term.amplitude**2 for term in summands(kernel))
        least = scale * (LEAST_ALONE if len(chain.rates) == 1 else EPSILON)
        for jitter in JITTERS:
            kalman = Kalman(chain, ordered + jitter * scale if jitter else ordered, least, keep)
            if math.isfinite(kalman.log_det):
                return StateSpaceFactor(self, kernel, noise, kalman, jitter)
        raise NotPositiveDefinite(
            f"The covariance is not positive definite, even with a jitter of {jitter:g} of its "
            f"diagonal, for {kernel!r}. Add noise."
        )


def _gaps(times: Array) -> Array:
    return np.diff(times, prepend=-np.inf)


class StateSpaceFactor(Factor):
    plan: StateSpacePlan

    def __init__(
        self, plan: StateSpacePlan, kernel: Kernel, noise: Array, kalman: Kalman, jitter: float
    ) -> None:
        self.plan, self.kernel, self.noise, self.jitter = plan, kernel, noise, jitter
        self.kalman, self.log_det = kalman, kalman.log_det

    def solve(self, B: Array) -> Array:
        if B.ndim == 2:
            return np.array([self.solve(column) for column in B.T]).T
        return self.plan.unsort(self.kalman.solve(self.plan.sort(B)))

    def quadratic(self, residual: Array) -> float:
        return self.kalman.quadratic(self.plan.sort(residual))

    def inverse_diagonal(self) -> Array:
        return self.plan.unsort(self.kalman.inverse_diagonal())

    def fitted_mean(self, residual: Array, weights: Array) -> Array:
        return self.plan.unsort(self.kalman.mean(self.plan.sort(residual)))

    def fitted_variance(self) -> Array:
        return self.plan.unsort(self.kalman.fitted_variance())

    def gradient(self, left: Array, right: Array, out: Array) -> Array:
        kalman = self.kalman
        if not len(kalman.covariances):
            kalman = Kalman(kalman.chain, kalman.noise, 0.0, keep=True)
        in_noise, *in_terms = kalman.gradient(self.plan.sort(left), self.plan.sort(right))
        in_jitter = 2 * self.jitter * in_noise.sum() if self.jitter else 0.0
        for term, amplitude, lengthscale in zip(summands(self.kernel), *in_terms, strict=True):
            amplitude += in_jitter * term.amplitude**2
            for name, slot in term.free.items():
                out[slot] += amplitude if name == "amplitude" else lengthscale
        return self.plan.unsort(in_noise)

    def condition(self, residual: Array) -> "StateSpaceProcess":
        return StateSpaceProcess(self, residual)


class StateSpaceProcess(Process):
    """New points join the series as rows that are not observed: O(n + m) for m of them."""

    def __init__(self, factor: StateSpaceFactor, residual: Array) -> None:
        plan = factor.plan
        self.kernel, self.column, self.times = factor.kernel, plan.column, plan.times
        self.noise, self.residual = factor.kalman.noise, plan.sort(residual)

    def mean(self, X: Array, part: Kernel | None = None) -> Array:
        return _Joined(self, X, part).mean()

    def moments(self, X: Array, part: Kernel | None = None) -> tuple[Array, Array]:
        joined = _Joined(self, X, part)
        variance = joined.kalman.predicted_variance(joined.rows, joined.reader)
        return joined.mean(), variance[joined.places]

    def covariance(self, X: Array, part: Kernel | None = None) -> Array:
        require_joint_memory(len(X), 2)
        joined = _Joined(self, X, part)
        lower = np.eye(len(joined.rows))
        joined.kalman.multiply(joined.rows, joined.reader, 0.0, lower)
        return mirror(lower.T)[np.ix_(joined.places, joined.places)]

    def sample(
        self, X: Array, count: int, rng: np.random.Generator, part: Kernel | None = None
    ) -> Array:
        """One pass over the series, and then O(m) for each draw."""
        joined = _Joined(self, X, part)
        draws = rng.standard_normal((count, len(joined.rows)))
        joined.kalman.multiply(joined.rows, joined.reader, DRAW_FLOOR, draws)
        draws = draws.take(joined.places, axis=1)
        draws += joined.mean()
        return draws


class _Joined:
    """The series with X's distinct times at `rows`. X's own rows lie at `places` among those."""

    def __init__(self, process: StateSpaceProcess, X: Array, part: Kernel | None) -> None:
        points, self.places = np.unique(X[:, process.column], return_inverse=True)
        self.rows = np.searchsorted(process.times, points, "right") + np.arange(len(points))
        self.seen = np.ones(len(process.times) + len(points), dtype=bool)
        self.seen[self.rows] = False
        self.residual = self._join(process.residual, 0.0)
        chain = build_chain(process.kernel, _gaps(self._join(process.times, points)))
        self.reader = None if part is None else selector(chain, process.kernel, part)
        self.kalman = Kalman(chain, self._join(process.noise, np.inf), -np.inf, part is not None)

    def _join(self, old: Array, new: Array | float) -> Array:
        joined = np.empty(len(self.seen))
        joined[self.seen], joined[self.rows] = old, new
        return joined

    def mean(self) -> Array:
        return self.kalman.mean(self.residual, self.reader)[self.rows[self.places]]
