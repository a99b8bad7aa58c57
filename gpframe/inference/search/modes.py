"""Find the best optimum: screen many starts cheaply, climb a few, and finish on all the rows."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.foundation.progress import progress_bar
from gpframe.inference.objective import Objective, Point
from gpframe.inference.search.ascent import SAME_PLACE, ascend, near
from gpframe.inference.search.starts import FEW_COLUMNS, candidates, screening_subsets, start_ranges
from gpframe.parameters import Role

SCREENING_ROWS = 256
GROWTH = 4  # in rows, from one stage to the next
ROUGH, FINE = 1e-2, 1e-6  # gains, in nats, below which a climb has ended
CONTENDER = 10.0  # nats below the best start, within which another is worth a climb on more rows
NEIGHBOURHOOD = 1.5  # in logs
CHEAP = 0.02  # seconds a factor, up to which the default start is climbed on all the rows too


def maximise(objective: Objective) -> tuple[Objective, Array]:
    """The objective as planned at its maximum, and the unconstrained vector there."""
    if not objective.layout.learned:
        return objective, objective.start
    objective, found = modes(objective)
    return objective, _settle_at_bounds(objective, found[0].vector)


def modes(objective: Objective, tolerance: float = FINE) -> tuple[Objective, list[Point]]:
    """The objective as planned at the best optimum, and the distinct optima, the best first."""
    layout, plan = objective.layout, objective.problem.plan  # too large a plan is refused here
    if plan.solver.approximate:  # finer gains are lost in the approximation
        tolerance = max(tolerance, ROUGH)
    kinds = len({entry.parameter for entry in layout.learned})
    starts = candidates(layout, 8 * kinds)
    stages = _stages(objective) if len(starts) > 1 else [objective]
    with progress_bar("fitting", "steps") as bar:
        first, *others = _screen(stages[0], starts, 1 + kinds)
        found = [ascend(stages[0], first, ROUGH, tick=bar.update)]
        found += [ascend(stages[0], start, ROUGH, found[:1]) for start in others]
        found = _distinct(objective, found)
        if not np.isfinite(found[0].value):
            raise NotPositiveDefinite(
                f"The evidence is not finite at any start, such as {layout.describe(first)}. "
                "Check that the kernel is valid and that the priors allow such values."
            )
        stage = stages[0]
        for guide, stage in pairwise(stages):
            if stage.problem.plan.seconds > CHEAP:  # equal heights are mirror images, or one ridge
                found = found[:1] + [b for a, b in pairwise(found) if a.value - b.value > ROUGH]
            aim = tolerance if stage is objective else ROUGH
            guide, stage = (one.planned_at(found[0].vector) for one in (guide, stage))
            best = _screen(stage, np.array([point.vector for point in found]), 3, CONTENDER)
            best += _finer_scales(stage, best[0])
            found = [ascend(stage, _loosened(stage, s), aim, (), guide, bar.update) for s in best]
            found = _distinct(objective, found)
        final = stage.planned_at(found[0].vector)
        if len(stages) > 1 and layout.positive.sum() > 5 and plan.seconds < CHEAP:
            # With many parameters, all the rows can have optima that no subset shows.
            found.append(ascend(final, layout.start, ROUGH, found, tick=bar.update))
        if len(stages) == 1 or found[-1].value > found[0].value:
            found = _distinct(objective, found)
            found[0] = ascend(final, found[0].vector, tolerance, tick=bar.update)
    found = _distinct(objective, found)
    return final.planned_at(found[0].vector), found


def with_neighbours(objective: Objective, found: list[Point]) -> list[Point]:
    """Add the optima that lie along one parameter from the best: samplers need the lesser too."""
    layout = objective.layout
    axes = np.diag(NEIGHBOURHOOD * layout.units)[layout.positive]
    starts = np.clip(found[0].vector + np.vstack([axes, -axes]), *layout.bounds)
    ends = [ascend(objective, start, ROUGH, found) for start in starts]
    return _distinct(objective, [*found, *ends])


def _stages(objective: Objective) -> list[Objective]:
    """The objective on ever more of the rows, ending with all."""
    problem, stages = objective.problem, [objective]
    sizes = [len(problem.distinct)]
    while sizes[-1] > 1.5 * SCREENING_ROWS:
        sizes.append(max(sizes[-1] // GROWTH, SCREENING_ROWS))
    for chosen in screening_subsets(problem.distinct, sizes[1:]):
        stages.insert(0, objective.on_rows(np.flatnonzero(chosen[problem.repeats.group])))
    return stages


def _screen(objective: Objective, starts: Array, keep: int, within: float = np.inf) -> list[Array]:
    """The most promising starts, no two alike, with their closed forms filled in."""
    if len(starts) == 1:
        return list(starts)
    objective, solved = objective.to_within(1.0), objective.closed_forms(strict=False)
    points = [objective.evaluate(start, solved=solved) for start in starts]
    chosen = _distinct(objective, points, 3 * SAME_PLACE)[:keep]
    if not np.isfinite(chosen[0].value):
        return [starts[0]]
    chosen = [point for point in chosen if point.value > chosen[0].value - within]
    return [np.clip(point.vector, *objective.layout.bounds) for point in chosen]


def _finer_scales(stage: Objective, start: Array) -> list[Array]:
    """Denser rows can show a scale that fewer did not: a second peak, at a shorter lengthscale."""
    if stage.problem.distinct.shape[1] > FEW_COLUMNS:
        return []
    search, solved = stage.to_within(1.0), stage.closed_forms(strict=False)
    low, owners = start_ranges(stage.layout)[0], [entry.parameter for entry in stage.layout.learned]
    peaks = []
    lengthscales = [entry for entry in stage.layout.learned if entry.role is Role.LENGTHSCALE]
    for name in dict.fromkeys(entry.parameter for entry in lengthscales):
        own = np.equal(owners, name)
        drops = np.arange(0, (start - low)[own].min(), 1.2)
        ladder = [search.evaluate(start - drop * own, solved=solved) for drop in drops]
        rises = [two for one, two in pairwise(ladder[1:]) if two.value > one.value]
        peaks += [max(rises, key=lambda point: point.value).vector] if rises else []
    return [np.clip(peak, *stage.layout.bounds) for peak in peaks]


def _loosened(objective: Objective, start: Array) -> Array:
    """What few rows made irrelevant may matter to more, and the gradient there is too faint.

    An entry far outside its range of starts goes back to the edge, if these rows pull it that way.
    """
    layout = objective.layout
    low, high = start_ranges(layout)
    edge = np.where(layout.positive & (low < high), np.clip(start, low - 1, high + 1), start)
    if np.all(edge == start):
        return start
    point = objective.evaluate(start, True, objective.closed_forms(strict=True))
    return np.where((edge - start) * point.gradient >= 0, np.clip(edge, *layout.bounds), start)


def _distinct(
    objective: Objective, points: Sequence[Point], apart: float = SAME_PLACE
) -> list[Point]:
    """The best first, and then those that are finite and near no better one."""
    layout = objective.layout
    if layout.exchangeable:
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
