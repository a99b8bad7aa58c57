"""One climb to the optimum above a start."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.base import NOTHING
from gpframe.inference.objective import Objective, Point

SAME_PLACE = 0.3  # in logs: a climb this near a higher optimum would end there
MOST_STEPS = 2000
LONGEST_STEP = 1.0  # in logs, of a first step that trusts the curvature


def ascend(
    objective: Objective,
    start: Array,
    tolerance: float,
    known: Sequence[Point] = (),
    guide: Objective | None = None,
    tick: Callable[[], Any] | None = None,
) -> Point:
    """The optimum, to `tolerance` nats; or a point on the way to one that is already `known`.

    `guide` is the same objective on fewer rows. Its curvature does the work of Fisher scoring: the
    first steps already have the right direction and length.
    """
    objective, solved = objective.to_within(tolerance), objective.closed_forms(strict=True)
    point = _Ascent(objective, start, solved, tolerance, known, tick).run(guide)
    inside = np.clip(point.vector, *objective.layout.bounds)
    if np.all(inside == point.vector):
        return point
    # A closed form left the bounds.
    if (clipped := objective.evaluate(inside)).value > point.value - tolerance:
        return clipped
    return _Ascent(objective, inside, NOTHING, tolerance, known, tick).run(None)


def near(objective: Objective, one: Point, other: Point, apart: float = SAME_PLACE) -> bool:
    return bool((np.abs(one.vector - other.vector) < apart * objective.layout.units).all())


class _Ascent:
    """SciPy's minimisers, on steps from the start. It remembers the best point that they try."""

    def __init__(
        self,
        objective: Objective,
        start: Array,
        solved: Array,
        tolerance: float,
        known: Sequence[Point],
        tick: Callable[[], Any] | None,
    ) -> None:
        self.objective, self.start, self.solved = objective, start, solved
        self.tolerance, self.known, self.tick = tolerance, known, tick
        self.first = self.best = objective.evaluate(start, True, solved)
        self.history = [self.first.value]

    def run(self, guide: Objective | None) -> Point:
        from scipy.optimize import LinearConstraint, minimize

        if not np.isfinite(self.first.value):
            return self.first
        layout = self.objective.layout
        slope = self.first.gradient * layout.units
        room = (layout.bounds - self.start) / layout.units
        settings: dict[str, Any]
        if guide is None:
            # L-BFGS-B's first step is the gradient itself. Shrinking the loss keeps it modest.
            weight, basis = 1 / max(1.0, float(np.linalg.norm(slope))), np.eye(len(slope))
            options = {"maxcor": 30, "ftol": 1e-14, "gtol": weight * self.tolerance**0.5 / 10}
            settings = {"method": "L-BFGS-B", "bounds": room.T}
        else:
            # SLSQP is BFGS from the identity, and takes bounds that the basis has turned.
            weight, basis = 1.0, self._basis(guide, slope)
            options = {"ftol": self.tolerance / 3}
            settings = {"method": "SLSQP", "constraints": LinearConstraint(basis, *room)}
        result = minimize(
            self._loss,
            np.zeros(len(slope)),
            (basis * layout.units[:, None], weight),
            jac=True,
            callback=self._check if guide is None else None,
            options=options | {"maxiter": MOST_STEPS},
            **settings,
        )
        if result.nit >= MOST_STEPS:
            warn_user(
                f"The search stopped before it converged, at {layout.describe(self.best.vector)}. "
                "Give the least determined parameters priors, or fix them."
            )
        return self.best

    def _loss(self, step: Array, basis: Array, weight: float) -> tuple[float, Array]:
        point = self.first
        if step.any():
            vector = np.clip(self.start + basis @ step, *self.objective.layout.bounds)
            point = self.objective.evaluate(vector, True, self.solved)
        if self.tick:
            self.tick()
        if not np.isfinite(point.value):  # high, but finite, so that the line search backs off
            return 1.0 + weight * (self.best.value - self.first.value), np.zeros(len(step))
        self.best = point if point.value > self.best.value else self.best
        return weight * (self.first.value - point.value), -weight * point.gradient @ basis

    def _check(self, _: Array) -> None:
        best, history = self.best, self.history
        history.append(best.value)
        if len(history) > 3 and history[-1] - history[-3] < self.tolerance:
            raise StopIteration
        for other in self.known:
            if best.value < other.value and near(self.objective, best, other):
                raise StopIteration

    def _basis(self, guide: Objective, slope: Array) -> Array:
        """Directions along which the objective's curvature is about 1, judging by the guide's."""
        from scipy.optimize import approx_fprime

        units = guide.layout.units

        def gradient(step: Array) -> Array:
            point = guide.evaluate(self.first.vector + step * units, True, self.solved)
            return point.gradient * units

        hessian = approx_fprime(np.zeros(len(units)), gradient, 1e-3).reshape(len(units), -1)
        sizes, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        sizes = np.abs(sizes) * len(self.objective.problem.data) / len(guide.problem.data)
        least = np.abs(slope @ directions) / LONGEST_STEP + 1e-3
        return directions / np.sqrt(np.maximum(sizes, least))
