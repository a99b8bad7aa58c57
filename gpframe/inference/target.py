"""The prior and the posterior of the parameters, as densities for samplers."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.inference.objective import Objective, Point
from gpframe.inference.space import Space
from gpframe.samplers.target import Mode, Target

WIDEST = 3.0  # in logs: where a peak is flat its curvature says little, and no prior here is wider


class Noted(float):
    """A log density, with something that was found on the way to it and is costly to find again."""

    note: Any = None

    @classmethod
    def of(cls, value: float, note: Any) -> Self:
        noted = cls(value)
        noted.note = note
        return noted


class PriorTarget(Target):
    """The parameters' prior. Subclasses multiply it by an evidence."""

    has_gradient = True

    def __init__(self, space: Space) -> None:
        self.space, self.prior = space, space.prior

    def evidence(self, values: Array) -> tuple[float, Any]:
        """The log evidence, and a note to keep with the log density."""
        return 0.0, None

    def in_vector(self, vector: Array) -> Point:
        """The log density of the unconstrained vector, with its gradient."""
        log_prior = self.space.log_prior
        return Point(vector, float(log_prior(vector)), log_prior.gradient(vector))

    def prepare(self, points: Array) -> Any:
        return self.space.prepare(points)

    def value(self, x: Array) -> float:
        with np.errstate(all="ignore"):  # a wild proposal is rejected, not reported
            return self.value_prepared(self.space.prepare(x))

    def value_prepared(self, row: Array) -> float:
        lp, note = float(row[0]), None
        if -np.inf < lp < np.inf:
            try:
                evidence, note = self.evidence(row[1:])
                lp += evidence
            except NotPositiveDefinite:
                return -np.inf
        if lp < np.inf:
            return Noted.of(lp, note)
        return self.checked_at(lp, row[1:])

    def checked_at(self, lp: float, values: Array) -> float:
        """`checked`, given the model's values in place of the position."""
        return self.checked(lp, self.space.position(self.space.layout.vector(values), 1e-12))

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        vector, jacobian = self.space.vector(x)
        if not self.space.allows(vector):
            return -np.inf, np.zeros(len(x))
        point = self.in_vector(vector)
        value = self.checked(point.value + float(jacobian), x)
        return value, self.space.pull_back(x, point.gradient)

    def describe(self, x: Array) -> str:
        return self.space.layout.describe(self.space.vector(x)[0])


class PosteriorTarget(PriorTarget):
    """The parameters' posterior with f integrated out. Its `modes` are at the objective's peaks."""

    def __init__(self, objective: Objective, peaks: Sequence[Point]) -> None:
        super().__init__(Space(objective.layout))
        self.objective = objective
        found = [self._normal_approximation(peak.vector) for peak in peaks]
        self.modes = sorted((m for m in found if m.log_mass > -np.inf), key=lambda m: -m.log_mass)
        if not self.modes:
            raise NotPositiveDefinite(
                f"The evidence cannot be found accurately at its mode, near "
                f"{objective.layout.describe(peaks[0].vector)}. Fix or bound the noise, or give "
                "the most extreme of those values a prior."
            )

    def evidence(self, values: Array) -> tuple[float, Any]:
        if (found := self.objective.given(values)) is None:
            return -np.inf, None
        return found.log_evidence, found.gp.coefficients

    def record(self, x: Array, lp: float, rng: np.random.Generator) -> dict[str, Any]:
        """A draw of the mean's coefficients, which are normal given the other parameters."""
        if not len(self.space.layout.integrated):
            return {}
        noted: Any = lp if isinstance(lp, Noted) else self.value(x)
        mean, root, *_ = noted.note
        return {"coefficients": mean[0] + rng.standard_normal(len(root)) @ root}

    def in_vector(self, vector: Array) -> Point:
        return self.objective.evaluate(vector, gradient=True)

    def at_each(self, positions: Array) -> tuple[Array, Array]:
        """`value_and_gradient` at each of these."""

        def at(objective: Objective, x: Array) -> tuple[float, Array]:
            own = copy.copy(self)
            own.objective = objective
            return own.value_and_gradient(x)

        values, gradients = zip(*self.objective.each(at, positions), strict=True)
        return np.array(values), np.array(gradients)

    def origins(self) -> list[Mode]:
        """The modes that are heavy enough to start a chain at. Proposals go to all."""
        return [mode for mode in self.modes if mode.log_mass > self.modes[0].log_mass - 10]

    def _normal_approximation(self, peak: Array) -> Mode:
        """Laplace's, with the Hessian from differences of the gradient."""
        # A wider margin would move a narrow peak, such as a period's, onto the slope of another.
        centre, layout = self.space.position(peak, margin=1e-4), self.space.layout
        if np.any(np.abs((peak - layout.bounds) / layout.units_at(peak)) < 1):
            centre = self.ascend(centre)  # near a limit, the Jacobian moves the mode
        value, gradient = self.value_and_gradient(centre)
        # A third of the least sd that so many rows give a scale: far above rounding error.
        step = min(0.25 / len(self.objective.problem.data) ** 0.5, 0.02)
        steps = step * layout.units_at(peak) / layout.units
        hessian = (self.at_each(centre + np.diag(steps))[1] - gradient) / steps[:, None]
        curvatures, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
        widths = np.maximum(np.abs(curvatures), WIDEST**-2) ** -0.5
        root = (axes * widths) @ axes.T  # the symmetric root does not depend on the axes' signs
        newton = root @ gradient
        return Mode(
            centre + root @ newton / max(1.0, float(np.linalg.norm(newton))),
            root,
            value + float(np.log(widths).sum()),
        )
