"""What is kept of f at each value of the parameters that is tried."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpframe.foundation.linalg import ROUNDING, Array
from gpframe.foundation.sequences import halton
from gpframe.inference.latent.base import NOTHING
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.latent.stacked import Solved, StackedSolver
from gpframe.inference.objective import Objective
from gpframe.inference.space import Space
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers.base import Solution
from gpframe.solvers.conditioned import Coefficients

PROBES = 12  # inputs at which predictions are compared
FAR_PROBES = 3  # that the prior's variance counts for: far from the data it is the posterior's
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


class _Solved(NamedTuple):
    """What the solutions for one latent function give. Each has a first axis of points."""

    log_dets: Array
    grams: Array
    means: Array  # for each target, at the probes
    variances: Array

    @classmethod
    def blank(cls, count: int, targets: int) -> "_Solved":
        grams, means = np.tile(np.eye(targets), (count, 1, 1)), np.zeros((count, targets, PROBES))
        return cls(np.zeros(count), grams, means, np.zeros((count, PROBES + FAR_PROBES)))

    def record(self, index: np.intp, solution: Solution, probes: Array) -> None:
        log_det, self.grams[index], self.means[index], near, far = solution.outline(probes)
        self.log_dets[index], variances = log_det, self.variances[index]
        variances[:PROBES], variances[PROBES:] = near, far

    def record_stack(self, stack: Solved) -> None:
        places, self.log_dets[stack.places], products, priors = stack
        self.grams[places] = products[:, PROBES:, PROBES:]
        self.means[places] = products[:, PROBES:, :PROBES]
        near = priors - products.diagonal(0, 1, 2)[:, :PROBES]
        self.variances[places, :PROBES] = np.maximum(near, ROUNDING * priors)
        self.variances[places, PROBES:] = priors[:, :1]


class Evaluator:
    def __init__(self, objective: Objective, start: Array | None) -> None:
        """Every iteration for f begins at the state `start`."""
        self.objective = objective.to_within(ACCURACY)
        self.objective.state = start
        problem = objective.problem
        self.probes = _probes(problem.distinct)
        is_small = StackedSolver.serves(objective.latent)
        self.stacked = StackedSolver(objective.latent, self.probes) if is_small else None
        self.trends = [
            MeanAtRows.of(one.mean, problem.layout, self.probes) for one in problem.functions
        ]

    def __call__(self, vectors: Array, shifts: Array | None = None, share: float = 0.0) -> Findings:
        """At these unconstrained vectors.

        With `shifts`, each is first moved along the scales: by its shift, and by this `share` of
        the way to their best values. That needs no second factorisation.
        """
        latent, layout = self.objective.latent, self.objective.layout
        values, probed = layout.values(vectors), []
        estimates = np.zeros((2, *values.shape))
        with np.errstate(all="ignore"):
            log_evidence, solved = self._solve(values)
            for function, new, own in zip(
                latent.problem.functions, self.trends, solved, strict=True
            ):
                (log_dets, grams, means, variances), trend = own, function.trend
                coefficients = Coefficients.given(grams, trend)
                if isinstance(latent, ExactLatent):
                    if shifts is not None:
                        best = latent.best_scales(values, coefficients.quadratic)
                        factors = np.exp(shifts) * best**share
                        values[:, latent.scales] *= factors[:, None]
                        vectors, squares = layout.vector(values), factors[:, None] ** 2
                        log_dets += 2 * len(latent.problem.distinct) * np.log(factors)
                        coefficients = Coefficients.given(grams / squares[..., None], trend)
                        variances *= squares
                    log_dets += coefficients.log_det
                    log_evidence += latent.log_evidences(values, coefficients.quadratic, log_dets)
                near = variances[:, :PROBES]
                mean, near[:] = coefficients.moments(new.regressors, means, near)
                mean = np.pad(new(values) + mean[:, 0], ((0, 0), (0, FAR_PROBES)))
                # Where f is known to rounding error, its variance says nothing.
                probed.append([mean, np.maximum(variances, 1e-12 * variances[:, -1:])])
                estimates[..., trend.solved] = coefficients.estimates(trend)
            mean, variances = np.concatenate(probed, axis=-1)
            log_density = log_evidence + self.objective.log_prior(vectors)
            possible = np.isfinite(log_density + (mean + variances).sum(axis=1))
        possible &= Space(layout).allows(vectors)
        mean[~possible], variances[~possible], log_density[~possible] = 0.0, 0.0, -np.inf
        centres, sds = estimates[..., layout.integrated]
        return Findings(log_density, vectors, centres, sds, mean, variances + 1e-300)

    def _solve(self, values: Array) -> tuple[Array, list[_Solved]]:
        """What the solver gives at each point. The rest is done for all the points at once.

        The first is the log evidence, or 0 under Gaussian noise, where it follows from the others.
        """
        log_evidence = np.full(len(values), -np.inf)
        solved = [_Solved.blank(len(values), 1 + len(trend.solved)) for trend in self.trends]
        is_sane = np.abs(values).max(axis=1) < 1e150
        for stack in self.stacked(values, is_sane) if self.stacked else ():
            solved[0].record_stack(stack)
            log_evidence[stack.places] = 0.0

        def solve(own: Objective, index: np.intp) -> None:
            if isinstance(own.latent, ExactLatent):
                value, gps = 0.0, [own.latent.condition(values[index], NOTHING)]
            elif (found := own.given(values[index])) is not None:
                value, gps = found.log_evidence, found.gps
            else:
                return
            with suppress(np.linalg.LinAlgError):
                for function, gp in zip(solved, gps, strict=True):
                    function.record(index, gp.solution, self.probes)
                log_evidence[index] = value

        self.objective.each(solve, np.flatnonzero(is_sane & np.isinf(log_evidence)))
        return log_evidence, solved

    def states(self, values: Array) -> Array:
        """The state of the sites at each of these values."""
        if isinstance(self.objective.latent, ExactLatent):
            return np.zeros((len(values), 0))

        def state(own: Objective, one: Array) -> Array:
            return own.latent.evaluate(one, start=own.state, tolerance=0.01).state

        return np.array(self.objective.each(state, values))


def _probes(X: Array) -> Array:
    """Inputs between pairs of training rows, and a little beyond them, whatever the rows' order.

    A column with few values stays as in the first of the pair, since it may hold levels.
    """
    X = X[np.lexsort(X.T)] if np.any(X[1:, 0] < X[:-1, 0]) or X.shape[1] > 1 else X
    first, second = (X[(shares * len(X)).astype(int)] for shares in halton(PROBES, 2).T)
    ordered = np.sort(X[:: max(1, len(X) // 1000)], axis=0)
    moves = (ordered[1:] != ordered[:-1]).mean(axis=0) > 0.5 if len(X) > 1 else False
    return first + moves * np.linspace(-0.3, 0.5, PROBES)[:, None] * (second - first)
