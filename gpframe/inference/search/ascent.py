"""One ascent, from a start to the optimum above it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.base import NOTHING
from gpframe.inference.objective import Objective, Point

SAME_PLACE = 0.3  # in logs: an ascent this near a higher optimum would end there
BULK = 5.0  # nats below an optimum, within which an ascent may be found to lie on its slope
MOST_STEPS = 2000
MOST_FOR_SLSQP = 64  # parameters
DIFFERENCE = 1e-3  # in logs, from which the curvature is found
LONGEST_STEP = 1.0  # in logs, of a first step that trusts the curvature


def ascend(
    objective: Objective,
    start: Array,
    tolerance: float,
    known: Sequence[Point] = (),
    guide: Objective | None = None,
    tick: Callable[[], Any] | None = None,
) -> Point:
    """The optimum, to `tolerance` nats; or the `known` one that the ascent is heading for.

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
    return bool(
        (np.abs(one.vector - other.vector) < apart * objective.layout.units_at(one.vector)).all()
    )


class _Known(Exception):
    """The ascent is on its way to an optimum that has been found already."""


class _Ascent:
    """SciPy's minimiser, on steps from the start. It remembers the best point that was tried."""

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
        self.units = objective.layout.units_at(start)

    def run(self, guide: Objective | None) -> Point:
        from scipy.optimize import LinearConstraint, minimize

        if not np.isfinite(self.first.value):
            return self.first
        layout = self.objective.layout
        slope = self.first.gradient * self.units
        room = (layout.bounds - self.start) / self.units
        # SLSQP is BFGS from the identity, so the basis sets its first step. Its updates are damped,
        # so it does not stall as L-BFGS-B can where the objective is convex. Its cost is cubic.
        method, options = "SLSQP", {"maxiter": MOST_STEPS, "ftol": self.tolerance / 10}
        if len(slope) > MOST_FOR_SLSQP:
            method, options = "L-BFGS-B", options | {"maxcor": 30, "ftol": self.tolerance / 100}
        if guide is None or method != "SLSQP":
            basis = np.eye(len(slope)) / (shrink := max(1.0, float(np.linalg.norm(slope))) ** 0.5)
            limits = {"bounds": shrink * room.T}
        else:
            basis, options["ftol"] = self._basis(guide, slope), self.tolerance / 3
            limits = {"constraints": LinearConstraint(basis, *room)}
        with suppress(_Known):
            problem = self._loss, np.zeros(len(slope)), (basis * self.units[:, None],)
            if minimize(*problem, method, jac=True, options=options, **limits).nit >= MOST_STEPS:
                warn_user(
                    f"The search stopped at {layout.describe(self.best.vector)}, before it "
                    "converged. Give the least determined parameters priors, or fix them."
                )
        return self.best

    def _loss(self, step: Array, basis: Array) -> tuple[float, Array]:
        point = self.first
        if step.any():
            vector = np.clip(self.start + basis @ step, *self.objective.layout.bounds)
            point = self.objective.evaluate(vector, True, self.solved)
        if self.tick:
            self.tick()
        if not np.isfinite(point.value):  # high, but finite, so that the line search backs off
            return 1.0 + abs(self.best.value - self.first.value), np.zeros(len(step))
        if point.value >= self.best.value:
            self.best = point
            for optimum in filter(self._leads_to, self.known):
                self.best = optimum
                raise _Known
        return self.first.value - point.value, -point.gradient @ basis

    def _leads_to(self, optimum: Point) -> bool:
        """Whether the best point is near it, or the objective is concave from there up to it."""
        point = self.best
        gap, step = optimum.value - point.value, optimum.vector - point.vector
        if gap <= 0 or near(self.objective, point, optimum):
            return gap > 0
        # On a parabola, gradient · step is twice the gap.
        if gap > BULK or not gap < point.gradient @ step < 3 * gap:
            return False
        halfway = self.objective.evaluate(point.vector + step / 2, solved=self.solved)
        return halfway.value > point.value + gap / 2

    def _basis(self, guide: Objective, slope: Array) -> Array:
        """Directions along which the objective's curvature is about 1, judging by the guide's."""

        def gradient(own: Objective, step: Any) -> Array:
            return own.evaluate(self.first.vector + step, True, self.solved).gradient * self.units

        here = gradient(guide, 0.0)
        hessian = (guide.each(gradient, np.diag(DIFFERENCE * self.units)) - here) / DIFFERENCE
        sizes, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        sizes = np.abs(sizes) * len(self.objective.problem.data) / len(guide.problem.data)
        least = np.abs(slope @ directions) / LONGEST_STEP + 1e-3
        return directions / np.sqrt(np.maximum(sizes, least))
