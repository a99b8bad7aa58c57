"""The prior and the posterior of the parameters, as densities for samplers."""

from collections.abc import Sequence

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.inference.objective import Objective, Point
from gpframe.inference.space import Space, Warp
from gpframe.samplers.target import Mode, Target

WIDEST = 3.0  # in logs: where a peak is flat its curvature says little, and no prior here is wider


class PriorTarget(Target):
    """The parameters' prior. Subclasses multiply it by an evidence."""

    has_gradient = True

    def __init__(self, space: Space) -> None:
        self.space = space

    def evidence(self, values: Array) -> float:
        return 0.0

    def in_vector(self, vector: Array) -> Point:
        """The log density of the unconstrained vector, with its gradient."""
        log_prior = self.space.log_prior
        return Point(vector, float(log_prior(vector)), log_prior.gradient(vector))

    def prepare(self, points: Array) -> Array:
        return self.space.prepare(points)

    def value(self, x: Array) -> float:
        with np.errstate(all="ignore"):  # a wild proposal is rejected, not reported
            return self.value_prepared(self.space.prepare(x))

    def value_prepared(self, row: Array) -> float:
        lp = float(row[0])
        if -np.inf < lp < np.inf:
            try:
                lp += self.evidence(row[1:])
            except NotPositiveDefinite:
                return -np.inf
        if lp < np.inf:
            return lp
        return self.checked(lp, self.space.position(self.space.layout.vector(row[1:])))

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

    def __init__(
        self, objective: Objective, peaks: Sequence[Point], warps: Sequence[Warp] = ()
    ) -> None:
        super().__init__(Space(objective.layout, warps))
        self.objective = objective
        found = [self._normal_approximation(peak.vector) for peak in peaks]
        self.modes = sorted(found, key=lambda mode: -mode.log_mass)

    def evidence(self, values: Array) -> float:
        found = self.objective.given(values)
        return -np.inf if found is None else found.log_evidence

    def in_vector(self, vector: Array) -> Point:
        return self.objective.evaluate(vector, gradient=True)

    def origins(self) -> list[Mode]:
        """The modes that are heavy enough to start a chain at. Proposals go to all."""
        return [mode for mode in self.modes if mode.log_mass > self.modes[0].log_mass - 10]

    def _normal_approximation(self, peak: Array) -> Mode:
        """Laplace's, with the Hessian from differences of the gradient."""
        centre, layout = self.space.position(peak), self.space.layout
        if np.any(np.abs((peak[:, None] - layout.bounds.T) / layout.units[:, None]) < 2):
            centre = self.ascend(centre)  # near a limit, the Jacobian moves the mode
        value, gradient = self.value_and_gradient(centre)
        # A third of the least sd that so many rows give a scale: far above rounding error.
        step = min(0.25 / len(self.objective.problem.data) ** 0.5, 0.02)
        steps = step * layout.units_at(peak) / layout.units
        moved = [self.value_and_gradient(centre + along)[1] for along in np.diag(steps)]
        hessian = (np.array(moved) - gradient) / steps[:, None]
        curvatures, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
        widths = np.maximum(np.abs(curvatures), WIDEST**-2) ** -0.5
        root = (axes * widths) @ axes.T  # the symmetric root does not depend on the axes' signs
        newton = root @ gradient
        return Mode(
            centre + root @ newton / max(1.0, float(np.linalg.norm(newton))),
            root,
            value + float(np.log(widths).sum()),
        )
