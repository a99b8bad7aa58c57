"""Find the modes: screen many starts, ascend from a few, and look at what the best one misses.

On many rows that is done on a subset first, and again on ever larger ones.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.foundation.progress import progress_bar
from gpframe.inference.objective import Objective, Point
from gpframe.inference.search.ascent import SAME_PLACE, ascend, near
from gpframe.inference.search.starts import screening_subsets, spread_starts, start_ranges
from gpframe.inference.search.suggestions import Suggestions

SCREENING_ROWS = 256
GROWTH = 4  # in rows, from one stage to the next
ROUGH, FINE = 1e-2, 1e-6  # gains, in nats, below which an ascent has ended
CONTENDER = 10.0  # nats below the best, within which a start is worth an ascent on more rows
AGREEING = 3  # ascents from the best starts: if they end at one optimum, the rest are not tried
MOST_ROUNDS = 4  # of suggestions, at one stage
MOST_SUGGESTING = 20_000  # rows, beyond which a stage shows nothing that the one before did not
WEAK = 0.05  # of the variance, below which a fit explains next to nothing
NEIGHBOURHOOD = 1.5  # in logs


def maximise(objective: Objective) -> tuple[Objective, Array]:
    """The objective as planned at its maximum, and the unconstrained vector there."""
    if not objective.layout.learned:
        return objective, objective.start
    objective, found = modes(objective, FINE)
    return objective, _settle_at_bounds(objective, found[0].vector)


def modes(objective: Objective, tolerance: float) -> tuple[Objective, list[Point]]:
    """The objective as planned at the best optimum, and the distinct optima, the best first."""
    if objective.problem.plan.solver.approximate:  # too large a plan is refused here
        tolerance = max(tolerance, ROUGH)  # finer gains are lost in the approximation
    kinds = len({entry.parameter for entry in objective.layout.learned})
    starts = spread_starts(objective.layout, 8 * kinds)
    stages = _stages(objective) if len(starts) > 1 else [objective]
    with progress_bar("fitting", "steps") as bar:
        stage = _Stage(stages[0], None, bar.update)
        stage.begin(starts, 1 + kinds)
        stage.refine()
        for guide, larger in pairwise(stages):
            best, earlier = stage.found[0].vector, [point.vector for point in stage.found]
            guide = stage.objective if guide is not stages[0] else guide
            guide = guide.planned_at(best, True, stage.found[0].sites)
            guide = guide.to_within(1e-4)  # its curvature needs f to 0.001 sd, not 1e-8
            stage = _Stage(larger.planned_at(best, True), guide, bar.update)
            if larger is objective:
                stage.objective.require_suited(best)
            stage.ascend(stage.screen(earlier, 3, CONTENDER))
            if len(larger.problem.distinct) <= MOST_SUGGESTING:
                stage.refine()
        objective, found = stage.objective, stage.found
        if tolerance < ROUGH or (len(stages) == 1 and objective.problem.plan.solver.approximate):
            objective = objective.planned_at(found[0].vector, False, found[0].sites)
            found[0] = ascend(objective, found[0].vector, tolerance, (), stage.guide, bar.update)
        while (finer := objective.refined_at(found[0].vector, found[0].sites)) is not objective:
            stage = _Stage(objective := finer, stage.guide, bar.update)
            stage.ascend(stage.screen([point.vector for point in found], 3, CONTENDER))
            found = stage.found
    return objective.planned_at(found[0].vector, False, found[0].sites), found


class _Stage:
    """The search on one set of rows. `guide` is the objective on fewer."""

    def __init__(
        self, objective: Objective, guide: Objective | None, tick: Callable[[], Any]
    ) -> None:
        self.objective, self.guide, self.tick = objective, guide, tick
        self.suggestions = Suggestions(objective.problem)
        self.found: list[Point] = []

    def begin(self, starts: Array, count: int) -> None:
        """From the best of these starts, and from those that the data themselves suggest."""
        layout, signal = self.objective.layout, self.objective.problem.signal
        suggestions = self.suggestions
        if periodic := list(suggestions.periods_of(layout.start, signal, afresh=True)):
            starts, periods = np.vstack([starts, starts]), suggestions.periods
            starts[:, periods] = np.resize(periodic, starts.shape)[:, periods]
            starts = np.vstack([layout.start, periodic, starts])
        best = self.screen(starts, count)
        self.ascend(best[:AGREEING])
        if len(self.found) > 1:
            self.ascend(best[AGREEING:])
        suggested = suggestions.lengthscales(layout.start, signal, afresh=True)
        self.ascend(self._with_best_noise(suggested))

    def refine(self) -> None:
        """Follow what the best fit leaves unexplained, for as long as that leads higher."""
        if len(self.suggestions.curved):
            self.ascend(self.screen(self.suggestions.curves(self.found[0].vector), 2))
        for _ in range(MOST_ROUNDS):
            best = self.found[0]
            if not (self.suggestions.groups or self.suggestions.periods):
                return
            values = self.objective.layout.values(best.vector)
            with np.errstate(all="ignore"):
                if (there := self.objective.to_within(1.0).given(values)) is None:
                    return
            residual = there.gp.weights[0]
            suggested = list(self.suggestions.lengthscales(best.vector, residual, afresh=False))
            for start in suggested:
                self.objective = self.objective.refined_at(start, best.sites, True)
            self.ascend(self._with_best_noise(suggested))
            explained = np.var(there.gp.solution.fitted_means()[0])
            if self.objective.bayesian and explained < WEAK * np.var(self.objective.problem.signal):
                self.ascend(self.suggestions.faint_signals(best.vector, residual))
            periodic = list(self.suggestions.periods_of(best.vector, residual, afresh=False))
            self.ascend(self.screen(periodic, 2 if self.guide is None else 1))
            if self.found[0].value < best.value + 1:
                return

    def _with_best_noise(self, starts: Iterable[Array]) -> list[Array]:
        return [self.screen([start], 1)[0] for start in starts]

    def screen(self, starts: Any, keep: int, within: float = np.inf) -> list[Array]:
        """The most promising starts, no two alike, with their closed forms filled in."""
        bounds = self.objective.layout.bounds
        if len(starts) == 0 or (len(starts) == 1 and self.guide is not None):
            return list(starts)
        rough, solved = self.objective.to_within(1.0), self.objective.closed_forms(strict=False)
        points = [rough.evaluate(np.clip(start, *bounds), solved=solved) for start in starts]
        chosen = _distinct(rough, points, 3 * SAME_PLACE)[:keep]
        if not np.isfinite(chosen[0].value):
            return [starts[0]]
        return [p.vector for p in chosen if p.value > chosen[0].value - within]

    def ascend(self, starts: Iterable[Array]) -> None:
        layout = self.objective.layout
        for start in starts:
            start = np.clip(start, *layout.bounds)
            top = ascend(self.objective, start, ROUGH, self.found, self.guide, self.tick)
            self.found = _distinct(self.objective, [*self.found, top])
            if not np.isfinite(self.found[0].value):
                raise NotPositiveDefinite(
                    f"The evidence is not finite at any start, such as {layout.describe(start)}. "
                    "Check that the kernel is valid and that the priors allow such values."
                )


def with_neighbours(objective: Objective, found: list[Point]) -> list[Point]:
    """Add the optima that lie along one parameter from the best: samplers need the lesser too."""
    layout, best = objective.layout, found[0].vector
    axes = np.diag(NEIGHBOURHOOD * layout.units_at(best))[layout.positive]
    starts = np.clip(best + np.vstack([axes, -axes]), *layout.bounds)
    return _distinct(objective, [*found, *(ascend(objective, s, ROUGH, found) for s in starts)])


def _stages(objective: Objective) -> list[Objective]:
    """The objective on ever more of the rows, ending with all."""
    problem, stages = objective.problem, [objective]
    sizes = [len(problem.distinct)]
    fewest = SCREENING_ROWS // min(1 + len(problem.data.slopes), 4)  # a slope costs as a row does
    while sizes[-1] > 1.5 * fewest:
        sizes.append(max(sizes[-1] // GROWTH, fewest))
    for chosen in screening_subsets(problem.distinct, sizes[1:]):
        stages.insert(0, objective.on_rows(np.flatnonzero(chosen[problem.repeats.group])))
        if len(stages) > 2:  # a plan's cost may have a floor
            middle, larger = (stage.problem.plan.seconds for stage in stages[1:3])
            if middle > larger / 2.5:
                del stages[1]
    return stages


def _distinct(
    objective: Objective, points: Sequence[Point], apart: float = SAME_PLACE
) -> list[Point]:
    """The best first, and then those that are finite and near no better one."""
    layout = objective.layout
    if layout.exchangeable or layout.symmetries:
        points = [
            p._replace(vector=layout.vector(layout.relabelled(layout.values(p.vector))))
            for p in points
        ]
    best, *rest = sorted(points, key=lambda p: -p.value if p.value > -np.inf else np.inf)
    kept = [best]
    for point in rest:
        if np.isfinite(point.value) and not any(near(objective, point, k, apart) for k in kept):
            kept.append(point)
    return kept


def _settle_at_bounds(objective: Objective, vector: Array) -> Array:
    """Where the evidence levels off toward a bound, go all the way, so that the result says so."""
    layout = objective.layout
    low, high = start_ranges(layout)
    strayed = np.maximum(low - vector, vector - high) > 3 * layout.units
    bounds = np.where(vector > high, layout.bounds[1], layout.bounds[0])
    best = None
    for index in np.flatnonzero(strayed & (vector != bounds)):
        best = best or objective.evaluate(vector)
        point = objective.evaluate(np.where(np.arange(len(vector)) == index, bounds, vector))
        if point.value > best.value - FINE:
            best, vector = point, point.vector
    return vector
