"""The coordinates in which points are proposed, and the normal approximations in them."""

from collections.abc import Sequence

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.averaging.evaluator import Evaluator, Findings
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.space import Space
from gpframe.samplers.target import Mode


class Coordinates:
    """Those of a `Space`. `prior` is a normal approximation to the prior."""

    def __init__(self, evaluator: Evaluator, space: Space, modes: Sequence[Mode]) -> None:
        self.evaluator, self.space, self.modes = evaluator, space, list(modes)
        self.prior = space.prior

    def __call__(self, positions: Array) -> tuple[Findings, Array]:
        """What is found at these positions, and the log Jacobian of their vectors."""
        vectors, jacobian = self.space.vector(positions)
        return self.evaluator(vectors), jacobian + np.log(self.space.layout.units).sum()


class ScaleCoordinates(Coordinates):
    """Ratios to the first scale, and in its place the distance from the best overall scale.

    Under Gaussian noise the data fix the overall scale given the ratios. That makes a thin, curved
    ridge, along which f turns into noise as the lengthscale shrinks. Here the ridge is flat.
    """

    def __init__(
        self, evaluator: Evaluator, space: Space, modes: Sequence[Mode], scales: Array
    ) -> None:
        super().__init__(evaluator, space, modes)
        self.scales, self.first, self.base = scales, scales[0], modes[0].centre[scales]
        along = np.isin(np.arange(len(modes[0].centre)), scales) * 1.0
        precision = float(np.square(np.linalg.solve(modes[0].root, along)).sum())
        self.share = min(1.0, 2 * len(evaluator.objective.problem.data) / precision)
        ratios = np.eye(len(along))
        ratios[:, self.first] -= along

        def moved(mode: Mode) -> Mode:
            covariance = (ratios @ mode.root) @ (ratios @ mode.root).T
            covariance[self.first, self.first] = 1 / precision
            centre = ratios @ mode.centre + along * self.base[0]
            centre[self.first] = 0.0
            return Mode(centre, np.linalg.cholesky(covariance), mode.log_mass)

        self.modes, self.prior = list(map(moved, modes)), moved(self.prior)
        # The priors hold the scales a little away from the best that the data give.
        there = self(self.modes[0].centre[None])[0].vectors[0, self.first]
        for mode in (*self.modes, self.prior):
            mode.centre[self.first] = space.vector(modes[0].centre)[0][self.first] - there

    def __call__(self, positions: Array) -> tuple[Findings, Array]:
        layout, held = self.space.layout, positions.copy()
        held[:, self.scales] = self.base
        vectors, jacobian = self.space.vector(held)
        vectors[:, self.scales[1:]] += positions[:, self.scales[1:]] - self.base[1:]
        found = self.evaluator(vectors, positions[:, self.first], self.share)
        return found, jacobian + np.log(layout.units).sum()


def coordinates_for(evaluator: Evaluator, space: Space, modes: Sequence[Mode]) -> Coordinates:
    """Scale coordinates, if there is an overall scale and no bound holds it."""
    latent = evaluator.objective.latent
    if isinstance(latent, ExactLatent) and len(scales := space.layout.positions(latent.scales)):
        centre = modes[0].centre
        if np.minimum(centre - space.lower, space.upper - centre)[scales].min() > 4:
            return ScaleCoordinates(evaluator, space, modes, scales)
    return Coordinates(evaluator, space, modes)
