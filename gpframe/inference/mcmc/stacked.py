"""The parameters' posterior on few rows, with the proposals of a chain weighed ahead, in stacks."""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.latent.stacked import StackedSolver
from gpframe.inference.target import Noted, PosteriorTarget
from gpframe.solvers.conditioned import Coefficients

MOST_ROWS = 120  # up to which a chain gains by factoring proposals that it may never use


class StackedTarget(PosteriorTarget):
    """`prepare` finds the densities too, for all its points at once."""

    most_tries, threaded = 12, True

    def prepare(self, points: Array) -> list[Any]:
        """A point that may need jitter is left as a row, to be evaluated alone."""
        latent, rows = self._solver.latent, self.space.prepare(points)
        log_priors, values, prepared = rows[:, 0], rows[:, 1:], list[Any](rows)
        for places, log_dets, grams, _ in self._solver(values, np.isfinite(log_priors)):
            try:
                found = Coefficients.given(grams, latent.problem.trend)
            except np.linalg.LinAlgError:
                continue
            terms = found.quadratic, log_dets + found.log_det
            densities = (log_priors[places] + latent.log_evidences(values[places], *terms)).tolist()
            for place, density, *note in zip(places, densities, *found[:2], strict=True):
                if density < np.inf:
                    prepared[place] = Noted.of(density, note)
        return prepared

    def value_prepared(self, row: Any) -> float:
        return row if isinstance(row, Noted) else super().value_prepared(row)

    @lazy
    def _solver(self) -> StackedSolver:
        return StackedSolver(self.objective.latent)
