"""What is kept of f at each value of the parameters that is tried."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import halton
from gpframe.inference.latent.base import NOTHING
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.objective import Objective
from gpframe.inference.space import Space
from gpframe.kernels.functional import VALUE
from gpframe.means.trend import Trend
from gpframe.solvers.conditioned import Coefficients

PROBES = 12  # inputs at which predictions are compared
FAR_PROBES = (
    3  # that the prior's variance counts for, since far from the data it is the posterior's
)
ACCURACY = 0.1  # nats, of an evidence that is found by iteration


class Findings(NamedTuple):
    """Each has a first axis of points."""

    log_density: Array  # of the unconstrained vector
    vectors: Array
    coefficient_means: Array
    coefficient_sds: Array
    means: Array  # of f at the probes
    variances: Array

    def take(self, points: Array) -> "Findings":
        return Findings(*(field[points] for field in self))

    def join(self, other: "Findings") -> "Findings":
        return Findings(*map(np.concatenate, zip(self, other, strict=True)))


class Evaluator:
    def __init__(self, objective: Objective, start: Array | None = None) -> None:
        """Every iteration for f begins at `start`, or else where the first one ended."""
        self.objective, self.start, problem = (
            objective.to_within(ACCURACY),
            start,
            objective.problem,
        )
        self.probes = _probes(problem.distinct)
        self.trend = Trend.of(problem.mean, problem.layout, self.probes)

    def __call__(self, vectors: Array, shifts: Array | None = None, share: float = 0.0) -> Findings:
        """At these unconstrained vectors.

        With `shifts`, each is first moved along the scales: by its shift, and by this `share` of
        the way to their best values. That needs no second factorisation.
        """
        latent, layout = self.objective.latent, self.objective.layout
        trend, new = latent.problem.trend, self.trend
        with np.errstate(all="ignore"):
            values = layout.values(vectors)
            log_evidence, log_dets, grams, means, variances = self._solve(values)
            coefficients = Coefficients.given(grams, trend)
            if isinstance(latent, ExactLatent):
                if shifts is not None:
                    factors = (
                        np.exp(shifts) * latent.best_scales(values, coefficients.quadratic) ** share
                    )
                    values[:, latent.scales] *= factors[:, None]
                    vectors, squares = layout.vector(values), factors[:, None] ** 2
                    log_dets += 2 * len(latent.problem.distinct) * np.log(factors)
                    coefficients = Coefficients.given(grams / squares[..., None], trend)
                    variances *= squares
                log_dets += coefficients.log_det
                log_evidence += latent.log_evidences(values, coefficients.quadratic, log_dets)
            mean, variances[:, :PROBES] = coefficients.moments(
                new.regressors, means, variances[:, :PROBES]
            )
            mean = np.pad(new(values) + mean[:, 0], ((0, 0), (0, FAR_PROBES)))
            log_density = log_evidence + self.objective.log_prior(vectors)
            possible = np.isfinite(log_density + (mean + variances).sum(axis=1))
        possible &= Space(layout).allows(vectors)
        mean[~possible] = variances[~possible] = 0.0
        # Where f is known to rounding error, its variance says nothing.
        variances = np.maximum(variances, 1e-12 * variances[:, -1:] + 1e-300)
        log_density[~possible] = -np.inf
        return Findings(log_density, vectors, *coefficients.estimates(trend), mean, variances)

    def _solve(self, values: Array) -> tuple[Array, ...]:
        """What the solver gives at each point. The rest is done for all the points at once.

        The first is the log evidence, or 0 under Gaussian noise, where it follows from the others.
        """
        objective, count, size = self.objective, len(values), 1 + len(self.trend.solved)
        log_evidence, log_dets = np.full(count, -np.inf), np.zeros(count)
        grams, means = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size, PROBES))
        variances = np.zeros((count, PROBES + FAR_PROBES))
        for index in np.flatnonzero(np.abs(values).max(axis=1) < 1e150):
            if isinstance(objective.latent, ExactLatent):
                value, gp = 0.0, objective.latent.condition(values[index], NOTHING)
            else:
                objective.state = self.start
                if (found := objective.given(values[index])) is None:
                    continue
                value, gp = found.log_evidence, found.gp
                self.start = found.state if self.start is None else self.start
            with suppress(np.linalg.LinAlgError):
                solution = gp.solution
                if np.isfinite(gram := solution.gram).all():
                    means[index], variances[index, :PROBES] = solution.moments(self.probes, VALUE)
                    variances[index, PROBES:] = solution.kernel.variance(self.probes[:1])
                    log_evidence[index], log_dets[index], grams[index] = (
                        value,
                        solution.log_det,
                        gram,
                    )
        return log_evidence, log_dets, grams, means, variances

    def states(self, values: Array) -> Array:
        """The state of the sites at each of these values."""
        latent, start = self.objective.latent, self.start
        if isinstance(latent, ExactLatent):
            return np.zeros((len(values), 0))
        return np.array([latent.evaluate(one, start=start, tolerance=0.01).state for one in values])


def _probes(X: Array) -> Array:
    """Inputs between pairs of training rows, and a little beyond them, whatever the rows' order.

    A column with few values stays as in the first of the pair, since it may hold levels.
    """
    X = X[np.lexsort(X.T)] if np.any(X[1:, 0] < X[:-1, 0]) or X.shape[1] > 1 else X
    first, second = (X[(shares * len(X)).astype(int)] for shares in halton(PROBES, 2).T)
    ordered = np.sort(X[:: max(1, len(X) // 1000)], axis=0)
    moves = (ordered[1:] != ordered[:-1]).mean(axis=0) > 0.5 if len(X) > 1 else False
    return first + moves * np.linspace(-0.3, 0.5, PROBES)[:, None] * (second - first)
