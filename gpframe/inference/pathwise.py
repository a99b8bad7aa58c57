"""Posterior draws that can be called anywhere (Wilson and others, 2020).

Each is a draw g from the prior, plus the posterior mean given what g and a draw of the noise leave
of the data. Only g is approximate, by random features. Those have the kernel's covariance on
average, and every few draws have their own.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import require_memory
from gpframe.foundation.parallel import in_threads, one_thread
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels.features import Features, FeatureSampler
from gpframe.kernels.functional import VALUE, Functional
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers.conditioned import Conditioned
from gpframe.solvers.dense import DensePlan

FEWEST_FEATURES, ALL_FEATURES = 256, 2048  # for one set of draws; for them all
MOST_SHARING = 64  # draws that share one set of features
BLOCK = 2**15  # points × features at once, which stay in the cache
MOST_VALUES = 2**22  # draws × points at once, beside the result


@dataclass(frozen=True, eq=False)
class PriorDraws:
    """Draws from the prior, as sums of features."""

    features: Features
    weights: Array  # (draws, 2 features), for their real and imaginary parts

    def __call__(self, X: Array) -> Array:
        blocks = chunks(len(X), 2 * BLOCK // self.weights.shape[1])
        return np.hstack([self.weights @ self.features(X[b]).view(float).T for b in blocks])


class Paths(NamedTuple):
    """The draws that share one kernel."""

    places: Array  # among all the draws
    values: Array  # of the parameters
    coefficients: Array  # of the mean's regressors
    priors: list[PriorDraws]
    update: Callable[[Array, Functional], Array]


class Functions:
    """Draws of f. Call them on any X for a (count, m) array, which no other point affects."""

    def __init__(
        self, gps: WeightedGPs, shares: Array, count: int, rng: np.random.Generator
    ) -> None:
        """They are draws of Σⱼ shares[j] fⱼ, over the latent functions."""
        self._count, self._schema, rows = count, gps.problem.schema, len(gps.problem.plan.X)
        what = f"{count:,} functions given {rows:,} rows"
        plan = gps.problem.plan  # the dense solver alone lets go of its factors
        held = 0 if isinstance(plan, DensePlan) else min(count, len(gps.runs)) * plan.footprint
        require_memory(held + count * (6 * rows + 2 * FEWEST_FEATURES), what, "Ask for fewer.")
        chosen, dof = gps.choose(count, rng), gps.latent.dof
        scales = np.sqrt(dof / rng.chisquare(dof, count)) if dof else np.ones(count)
        runs = [
            (run, np.flatnonzero((run.start <= chosen) & (chosen < run.stop))) for run in gps.runs
        ]
        runs = [(run, places) for run, places in runs if len(places)]
        self._terms = []
        with one_thread:
            for share, function in zip(shares, gps.functions, strict=True):
                paths = [
                    _draw(function.conditioned(run), chosen[own] - run.start, own, scales, rng)
                    for run, own in (runs if share else ())
                ]
                problem = function.problem
                self._terms.append((share, problem.mean, problem.layout, paths))

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{self._count:,} draws of f: call them on X>"

    def __call__(self, X: Any) -> Array:
        rows, labelled = self._read(X)
        what = f"{self._count:,} functions at {len(rows):,} points"
        require_memory(self._count * len(rows), what, "Call them on fewer points at a time.")
        result = np.zeros((self._count, len(rows)))

        def fill(some: slice) -> None:
            for share, mean, layout, paths in self._terms:
                trend = MeanAtRows.of(mean, layout, rows[some])
                for places, values, coefficients, priors, update in paths:
                    f = np.vstack([prior(labelled[some]) for prior in priors])
                    f += update(rows[some], VALUE) + trend(values) + coefficients @ trend.regressors
                    result[places, some] += share * f

        most = min(MOST_VALUES // self._count, max(512, len(rows) // 8))
        in_threads(fill, chunks(len(rows), most))
        return result

    def _read(self, X: Any) -> tuple[Array, Array]:
        """The rows; and again, with each new group numbered by its label, alike in every call."""
        schema = self._schema.including(X)
        rows = schema.encode(X)
        labelled = rows.copy()
        for index, (old, new) in enumerate(zip(self._schema.columns, schema.columns, strict=True)):
            if labels := new.levels[len(old.levels) :]:
                digests = (hashlib.blake2b(repr(x).encode(), digest_size=6) for x in labels)
                codes = [*range(len(old.levels)), *(-1 - int(d.hexdigest(), 16) for d in digests)]
                labelled[:, index] = np.take(codes, rows[:, index].astype(int))
        return rows, labelled


def _draw(
    gp: Conditioned, members: Array, places: Array, scales: Array, rng: np.random.Generator
) -> Paths:
    """A draw for each of these `members` of a run. `scales` stretch all the draws' deviations."""
    solution, (mean, root, *_), scale = gp.solution, gp.coefficients, scales[places, None]
    priors, plan = [], solution.plan
    for some in chunks(len(places), MOST_SHARING):
        count = max(FEWEST_FEATURES, ALL_FEATURES * (some.stop - some.start) // len(scales))
        weights = rng.standard_normal((some.stop - some.start, 2 * count)) * scale[some]
        features = FeatureSampler(count, plan.X[0], rng)(solution.kernel)
        priors.append(PriorDraws(features, weights / np.sqrt(count)))
    coefficients = mean[members] + scale * rng.standard_normal((len(places), len(root))) @ root
    targets = solution.targets[members] - coefficients @ gp.trend.regressors
    targets -= np.vstack([plan.observed(prior) for prior in priors])
    targets -= scale * np.sqrt(solution.noise) * rng.standard_normal(targets.shape)
    values = gp.values if gp.values.ndim == 1 else gp.values[members]
    return Paths(
        places, values, coefficients, priors, solution.with_targets(targets).mean_function()
    )
