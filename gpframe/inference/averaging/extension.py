"""Later rows of a long series, and forecasts, at a cost that does not grow with its length.

At each of the parameters' points the filter goes on from its state before a window of the last
rows. The new rows' evidence reweights the points, under the priors of the last fit. The fit to
all the rows is put together only when a question needs the earlier ones.
"""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpframe.data import Data, Schema
from gpframe.data.repeats import find_copies
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread
from gpframe.inference.averaging.average import GROWTH, carried_over
from gpframe.inference.averaging.reduction import reduce
from gpframe.inference.deterministic import Deterministic
from gpframe.inference.fit import Fit
from gpframe.inference.latent.tail import Tail
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels.functional import VALUE
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers import StateSpace

WINDOW = 200  # distinct rows whose sites are found again; it is cut back when it has doubled
LONG = 1000  # distinct rows, below which a pass over all of them costs little more
TOLERANCE = 0.01  # in sds, of the sites of all the rows
NEGLIGIBLE = 1e-12  # a point's weight
PROBES = 12  # times at which the points' predictions are compared


class Extension:
    """The `base` fit of a `model`, and the rows that have been `added` since."""

    added: tuple[Data, ...] = ()

    def __init__(self, model: Any, base: Fit) -> None:
        self.model, self.base, self.records, self.rows = model, base, base.records, 0
        self.tails: dict[int, Tail] = {}  # by point, once it has been needed

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "recent"}

    @lazy
    def is_long_series(self) -> bool:
        problem = self.base.problem
        return (
            isinstance(self.model.inference, Deterministic)
            and len(problem.distinct) >= LONG
            and all(plan.solver == StateSpace() for plan in problem.plans)
            and not (problem.copies or problem.likelihood.is_relative or self.base.gps.latent.dof)
            and not self.base.notes
        )

    def at(self, X: Array) -> WeightedGPs:
        """The components that predict at these rows."""
        saves_a_pass = self.is_long_series and (self.added or not self.base.gps.keeps_factors)
        return (self.recent if saves_a_pass and self._is_recent(X) else self.whole).gps

    @property
    def latest(self) -> Fit:
        """A fit that has the present points and weights."""
        return self.recent if self.added else self.base

    def extended(self, model: Any, schema: Schema, more: Data) -> Self | None:
        """With `more` rows; or None, if they call for a pass over all the rows, or a new search."""
        base, rows = self.base.problem, self.rows + len(more)
        if not (self.is_long_series and schema is base.schema and self._is_recent(more.X)):
            return None
        if len(base.data) + rows > GROWTH * self.records.get("searched", len(base.data)):
            return None
        other = copy.copy(self)  # which leaves `recent` behind
        vars(other).pop("whole", None)
        other.model, other.rows = model, rows
        other.window = window = self.window.with_data(self.window.data.join(more))
        if model.merges_copies(window) and find_copies(window.data, window.repeats):
            return None
        *done, last = self.added or [more.take(slice(0))]
        other.added = (*done, last.join(more)) if len(last) < WINDOW else (*done, last, more)
        try:
            with one_thread:
                return other if other._reweigh(self) else None
        except np.linalg.LinAlgError:
            return None

    @lazy
    def whole(self) -> Fit:
        """The fit to all the rows."""
        if not self.added:
            return self.base
        old, pieces = self.base.problem, [self.base.problem.data, *self.added]
        X, y = np.vstack([one.X for one in pieces]), np.hstack([one.y for one in pieces])
        known = {name: np.hstack([one.known[name] for one in pieces]) for name in old.data.known}
        problem = self.model.observe(old.schema, Data(X, y, known), old.y_name)
        with one_thread:
            if len(self._points) == 1:
                return self.model.inference.update(self.base, problem)
            problem = problem if old.planned is None else problem.planned_at(old.planned)
            latent, records = self.model.inference.latent(problem.integrating()), self.records
            states = self.base.gps.states[[0] * len(records["chosen"])]
            if states.size:
                given = {"start": latent.extended(states[0]), "tolerance": TOLERANCE}
                states = np.array(
                    [latent.evaluate(v, **given).state for v in self.recent.gps.values]
                )
            return self.model.inference.restore(problem, records | {"states": states})

    @lazy
    def recent(self) -> Fit:
        """The fit as far as the window holds it: right for the parameters, and at later times."""
        with one_thread:
            tails = [self._tail(point) for point in self.records.get("chosen", [0])]
            states = np.array([tail.state for tail in tails])
            sites = dict(zip(("site_precision", "site_shift"), states[0], strict=False))
            records = self.records | sites | {"states": states}
            fit = self.model.inference.restore(self.window.integrating(False), records)
            for index, tail in enumerate(tails):
                gps = tail.conditioned(self._latent(self.window))
                for function, gp in zip(fit.gps.functions, gps, strict=True):
                    function.kept[index], function.is_pinned = gp, True
        return fit

    @lazy
    def window(self) -> Problem:
        """The problem of the last rows alone."""
        return self._last(self.base.problem)[0]

    def _last(self, problem: Problem) -> tuple[Problem, float, Array]:
        """The problem of its last rows, the time at which they begin, and which they are."""
        plan: Any = problem.plan
        time = plan.times[-WINDOW]
        rows = np.flatnonzero(problem.data.X[:, plan.column] >= time)
        return replace(problem.with_data(problem.data.take(rows)), solver=StateSpace()), time, rows

    def _is_recent(self, X: Array) -> bool:
        plans: list[Any] = self.window.plans
        column, first = plans[0].column, plans[0].times[0]
        return all(p.column == column for p in plans) and bool(np.all(X[:, column] >= first))

    @property
    def _points(self) -> Array:
        return self.records.get("points", self.base.points.values)

    def _latent(self, problem: Problem) -> Any:
        return self.base.gps.latent.on(problem)

    def _tail(self, point: int) -> Tail:
        """The first call for a point filters all the rows."""
        if point not in self.tails:
            latent: Any = self.base.gps.latent
            values, start = latent.in_effect(self._points[point]), self.base.gps.states[0]
            found = latent.evaluate(values, start=start, tolerance=TOLERANCE)
            tail = Tail.of(found.gps, found.state, *self._last(self.base.problem)[1:])
            self.tails[point] = tail.settled(self._latent(self.window))
        return self.tails[point]

    def _reweigh(self, old: Self) -> bool:
        """Find the tails and records from the `old` ones. False if the points no longer serve."""
        latent, records = self._latent(self.window), dict(old.records)
        weights = records.get("weights", np.ones(1))
        live = np.union1d(np.flatnonzero(weights > NEGLIGIBLE), 0)  # the first may be the mode
        before = [old._tail(point) for point in live]
        tails = [tail.settled(latent) for tail in before]
        gains = np.full(len(weights), -np.inf)
        gains[live] = [t.log_evidence - b.log_evidence for t, b in zip(tails, before, strict=True)]
        with np.errstate(divide="ignore"):
            log_weights = np.log(weights) + gains
        gain = np.logaddexp.reduce(log_weights)
        for name in records.keys() & {"log_mass", "log_marginal_likelihood"}:
            records[name] = records[name] + gain
        if "points" in records:
            weights = np.exp(log_weights - gain)
            if (kept := carried_over(records, self.window.layout, weights)) is None:
                return False
            records |= kept | {"weights": weights}
            records |= _summaries(latent, tails, live, records)
            if "log_density" in records:
                records["log_density"] = records["log_density"] + np.nan_to_num(gains, neginf=0)
        if len(self.window.distinct) >= 2 * WINDOW:
            self.window, time, rows = self._last(self.window)
            cut = (Tail.of(tail.conditioned(latent), tail.state, time, rows) for tail in tails)
            tails = [tail.settled(self._latent(self.window)) for tail in cut]
        self.tails, self.records = dict(zip(live, tails, strict=True)), records
        return True


def _summaries(
    latent: Any, tails: list[Tail], live: Array, records: dict[str, Array]
) -> dict[str, Array]:
    """The records that describe each point, and the choice of the few that predict."""
    problem, layout, times = latent.problem, latent.problem.layout, latent.problem.plan.times
    probes = np.repeat(problem.distinct[-1:], PROBES, axis=0)  # in the window, and as far beyond it
    probes[:, problem.plan.column] = np.linspace(times[0], 2 * times[-1] - times[0], PROBES)
    trends = [MeanAtRows.of(one.mean, layout, probes) for one in problem.functions]
    points, sds = records["points"].copy(), np.zeros(records["points"].shape)
    sds[:, layout.integrated], moments = records["coefficient_sd"], []
    for point, tail in zip(live, tails, strict=True):
        gps = tail.conditioned(latent)
        for gp in gps:
            own = point, gp.trend.solved
            points[own], sds[own] = gp.coefficients.estimates(gp.trend)
        if len(live) > 1:
            each = (gp.moments(probes, VALUE, t) for gp, t in zip(gps, trends, strict=True))
            moments.append(np.hstack([(mean[0], variance + 1e-300) for mean, variance in each]))
    found = {"points": points, "coefficient_sd": sds[:, layout.integrated]}
    if len(live) > 1:
        (means, variances), weights = np.swapaxes(moments, 0, 1), records["weights"][live]
        chosen, shares = reduce(layout.vector(points[live]), means, variances, weights)
        found |= {"chosen": live[chosen], "shares": shares}
    return found
