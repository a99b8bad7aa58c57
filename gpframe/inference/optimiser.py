"""Find the best optimum: screen many starts cheaply, climb a few, and finish on all the rows."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpframe.inference.guided import ascend_guided
from gpframe.inference.objective import Objective, Point
from gpframe.inference.starts import candidates, start_ranges, telling_rows
from gpframe.kernels import Kernel
from gpframe.layout import Component
from gpframe.linalg import Array, NotPositiveDefinite
from gpframe.parallel import THREADS_PAY_FROM, spread, threads_for
from gpframe.priors import Jeffreys

SCREENING_ROWS = 256
GROWTH = 4  # in rows, from one stage to the next
SAME_PLACE = 0.4  # in logs: a climb this near a higher optimum would end there
ROUGH, FINE = 1e-2, 1e-6  # gains, in nats, below which a climb has ended
GUIDED_FROM = 0.005  # seconds a factor, from which a climb starts with a smaller stage's curvature


def maximise(objective: Objective) -> Array:
    """The unconstrained vector at which the objective is greatest."""
    if not objective.layout.learned:
        return objective.start
    best = modes(objective)[0]
    planned = objective.planned_at(best.vector)
    best = best if planned is objective else planned.evaluate(best.vector)
    return _settle_at_bounds(planned, best).vector


def modes(objective: Objective, tolerance: float = FINE) -> list[Point]:
    """The distinct optima that the starts lead to, the best first."""
    problem, layout = objective.problem, objective.layout
    problem.plan  # noqa: B018 (work too large for memory is refused before any is done)
    if problem.plan.solver.approximate:  # finer gains are lost in the approximation
        tolerance = max(tolerance, ROUGH)
    kinds = len({entry.parameter for entry in layout.learned})
    starts = candidates(layout, 8 * kinds)
    stages = _stages(objective) if len(starts) > 1 else [objective]
    found = _climb_all(stages[0], _screen(stages[0], starts, 1 + kinds), ROUGH)
    low, high = start_ranges(layout)
    for guide, stage in pairwise(stages):
        aim = tolerance if stage is objective else ROUGH
        stage = stage.planned_at(found[0].vector)
        # What few rows made irrelevant may matter to more, and no gradient leads back from there.
        inside = np.where(layout.positive & (low < high), (low - 1, high + 1), layout.bounds)
        inside, starts = np.clip(inside, *layout.bounds), np.array([p.vector for p in found])
        if stage.problem.plan.seconds < GUIDED_FROM:
            found = _climb_all(stage, _screen(stage, np.clip(starts, *inside), 3, 5.0), aim)
            continue
        guide, solved = guide.planned_at(found[0].vector), stage.closed_forms(strict=True)
        ends = [
            ascend_guided(stage.for_search(aim), guide, start, inside, solved, aim)
            for start in _screen(stage, starts, 3, 5.0)
        ]
        found = _distinct(stage, [_within_bounds(stage, end, aim) for end in ends], SAME_PLACE)
    if len(stages) == 1:
        found[0] = climb(objective.planned_at(found[0].vector), found[0].vector, tolerance)
    return found


def climb(
    objective: Objective, start: Array, tolerance: float, known: Sequence[Point] = ()
) -> Point:
    """The optimum above `start`; or a point on the way to one that is already `known`."""
    objective = objective.for_search(tolerance)
    point = _ascend(objective, start, objective.closed_forms(strict=True), tolerance, known)
    return _within_bounds(objective, point, tolerance, known)


def _within_bounds(
    objective: Objective, point: Point, tolerance: float, known: Sequence[Point] = ()
) -> Point:
    inside = np.clip(point.vector, *objective.layout.bounds)
    if np.all(inside == point.vector):
        return point
    if (clipped := objective.evaluate(inside)).value > point.value - tolerance:
        return clipped
    # A closed form left the bounds, so search within them.
    return _ascend(objective, inside, np.arange(0), tolerance, known)


def _ascend(
    objective: Objective, start: Array, solved: Array, tolerance: float, known: Sequence[Point]
) -> Point:
    from scipy.optimize import minimize

    layout = objective.layout
    first = best = objective.evaluate(start, True, solved)
    if not np.isfinite(first.value):
        return first
    # L-BFGS-B's first step is the gradient itself. Shrinking the loss keeps that step modest.
    weight = 1 / max(1.0, float(np.linalg.norm(first.gradient * layout.units)))
    history = [first.value]

    def loss(step: Array) -> tuple[float, Array]:
        nonlocal best
        point = (
            objective.evaluate(start + step * layout.units, True, solved) if step.any() else first
        )
        if not np.isfinite(point.value):  # high, but finite, so that the line search backs off
            return 1.0 + weight * (best.value - first.value), np.zeros(len(step))
        best = point if point.value > best.value else best
        return weight * (first.value - point.value), -weight * layout.units * point.gradient

    def stop(_: Array) -> None:
        history.append(best.value)
        flat = len(history) > 3 and history[-1] - history[-3] < tolerance
        if flat or any(
            best.value < other.value and _near(objective, best, other) for other in known
        ):
            raise StopIteration

    bounds = ((layout.bounds - start) / layout.units).T
    options = {"maxcor": 30, "ftol": 1e-14, "gtol": weight * tolerance**0.5 / 10, "maxiter": 2000}
    with threads_for(len(objective.problem.distinct)):
        result = minimize(
            loss,
            0 * start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=stop,
            options=options,
        )
    if result.nit >= options["maxiter"]:
        warnings.warn(
            f"The search stopped before it converged, at {layout.describe(best.vector)}. "
            "Give the least determined parameters priors, or fix them.",
            stacklevel=2,
        )
    return best


def _stages(objective: Objective) -> list[Objective]:
    """The objective on ever more of the rows, ending with all."""
    problem, stages = objective.problem, [objective]
    size = len(problem.distinct)
    while size > 1.5 * SCREENING_ROWS:
        size = max(size // GROWTH, SCREENING_ROWS)
        groups = telling_rows(problem.distinct, size)
        stages.insert(0, objective.on_rows(np.flatnonzero(np.isin(problem.repeats.group, groups))))
    return stages


def _screen(objective: Objective, starts: Array, keep: int, within: float = np.inf) -> list[Array]:
    """The most promising starts, no two alike, with their closed forms filled in."""
    if len(starts) == 1:
        return list(starts)
    objective, solved = objective.for_search(1.0), objective.closed_forms(strict=False)
    points = [objective.evaluate(start, solved=solved) for start in starts]
    points = [
        p if np.isfinite(p.value) else Point(s, p.value)
        for p, s in zip(points, starts, strict=True)
    ]
    chosen = _distinct(objective, points, 2.5 * SAME_PLACE)[:keep]
    chosen = [point for point in chosen if not point.value < chosen[0].value - within]
    return [np.clip(point.vector, *objective.layout.bounds) for point in chosen]


def _climb_all(objective: Objective, starts: Sequence[Array], tolerance: float) -> list[Point]:
    plan, found = objective.problem.plan, [climb(objective, starts[0], tolerance)]
    tasks = [(objective, start, tolerance, found[:1]) for start in starts[1:]]
    if len(plan.X) >= THREADS_PAY_FROM:  # BLAS already keeps the cores busy
        found += [climb(*task) for task in tasks]
    else:
        found += spread(climb, tasks, 100 * plan.seconds * len(tasks))
    if not np.isfinite(max(point.value for point in found)):
        raise NotPositiveDefinite(
            f"The evidence is not finite at any start ({objective.layout.describe(starts[0])}). "
            "Check that the kernel is valid and that the priors allow such values."
        )
    return [point for point in _distinct(objective, found, SAME_PLACE) if np.isfinite(point.value)]


def _distinct(objective: Objective, points: Sequence[Point], apart: float) -> list[Point]:
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: -point.value):
        if not any(_near(objective, point, other, apart) for other in kept):
            kept.append(point)
    return kept


def _near(objective: Objective, one: Point, other: Point, apart: float = SAME_PLACE) -> bool:
    return bool(np.all(np.abs(one.vector - other.vector) < apart * objective.layout.units))


def _settle_at_bounds(objective: Objective, best: Point) -> Point:
    """Where the evidence levels off toward a bound, go all the way, so that the result says so."""
    layout = objective.layout
    low, high = start_ranges(layout)
    for index in np.flatnonzero(
        (best.vector < low - 3) | (best.vector > high + 3) | ~layout.positive
    ):
        if (
            not layout.positive[index]
            and abs(best.vector[index] - layout.start[index]) < 3 * layout.units[index]
        ):
            continue
        trial = best.vector.copy()
        trial[index] = layout.bounds[int(trial[index] > high[index]), index]
        if trial[index] != best.vector[index]:
            point = objective.evaluate(trial)
            best = point if point.value > best.value - FINE else best
    return best


def refuse_jeffreys(*components: Component) -> None:
    parts = [
        leaf for c in components for leaf, _ in (c.leaves() if isinstance(c, Kernel) else [(c, "")])
    ]
    for name, value in (item for part in parts for item in part.arguments().items()):
        if any(isinstance(v, Jeffreys) for v in (value if isinstance(value, tuple) else [value])):
            raise ValueError(
                f"Jeffreys() on {name} has no mode to find. For the noise, use "
                "Exact(integrate_scale=True); for any parameter, MCMC() or a proper prior."
            )
