"""Gaussian noise on values of f, and on observed slopes of it."""

from typing import Any, Self

import numpy as np

from gpframe.data import Data, Schema
from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import LOG_2PI, Array
from gpframe.inference.latent.base import NOTHING, TIGHT, Evaluation, Marginalised
from gpframe.inference.latent.merged import Merged
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.likelihoods.base import CENSORED
from gpframe.means import Mean
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers import Dense, Solver
from gpframe.solvers.conditioned import Conditioned, Sites
from gpframe.solvers.slopes import SlopePlan


class SlopeProblem(Problem):
    """Its observations are y, and then the slopes, a column at a time."""

    @classmethod
    def of(  # type: ignore[override]
        cls,
        kernel: Kernel,
        likelihood: Likelihood,
        mean: Mean,
        solver: Solver | None,
        schema: Schema,
        data: Data,
        y_name: str | None,
    ) -> Self:
        if solver not in (None, Dense()):
            raise ValueError(f"gradients= needs solver=Dense(), not {solver!r}. Leave it out.")
        is_plain = isinstance(likelihood, Gaussian) and likelihood.is_gaussian
        if not is_plain or not likelihood.centred or CENSORED in data.known:
            raise ValueError(
                "gradients= needs Gaussian noise that does not vary, with no transform or "
                "censoring. To model log y, give log y and its slopes."
            )
        if likelihood.used_columns():
            raise ValueError("gradients= needs one noise_sd for all rows. Use Gaussian(by=False).")
        problem = super().of(kernel, likelihood, mean, Dense(), schema, data, y_name)
        columns, sds = list(data.slopes), problem.likelihood.gradient_sd  # type: ignore[attr-defined]
        variances = problem.kernel.curvatures(Pairs(data.X, data.X), columns, columns)
        for index in np.compress(~variances.diagonal().any(axis=0) & (sds == 0), columns):
            raise ValueError(
                f"No kernel reads {schema.columns[index].place()}, so f's slope along it cannot "
                "be met exactly. Give NaN for those gradients, or allow for a gradient_sd."
            )
        return problem

    def planned_at(self, values: Array, draft: bool = False, sites: Array | None = None) -> Self:
        return self

    @lazy
    def slopes(self) -> tuple[Array, Array, Array]:
        """For each: its place among the columns that have slopes, its distinct input, its value."""
        table = np.array(list(self.data.slopes.values()))
        places, rows = np.nonzero(~np.isnan(table))
        return places, self.repeats.group[rows], table[places, rows]

    @lazy
    def observations(self) -> Repeats:
        """Which of them observe the same thing."""
        places, rows, _ = self.slopes
        keys = np.append(self.repeats.group, (1 + places) * len(self.distinct) + rows)
        return Repeats.numbered(np.unique(keys, return_inverse=True)[1])

    @lazy
    def plans(self) -> list[Any]:
        places, rows, _ = self.slopes
        if not len(rows):  # as in a subset of the rows
            return [Dense().plan(self.kernel, self.distinct)]
        first = self.observations.first[len(self.distinct) :] - len(self.data)
        columns = np.array(list(self.data.slopes))[places[first]]
        return [SlopePlan(self.distinct, rows[first], columns, self.layout.integrating(False))]

    @lazy
    def trend(self) -> MeanAtRows:
        observed = self.plans[0].differences if len(self.slopes[0]) else self.distinct
        return MeanAtRows.of(self.mean, self.layout, observed)


class SlopeLatent(Marginalised):
    """As `ExactLatent`, with the slopes as further sites."""

    problem: SlopeProblem

    def _merged(self, values: Array) -> Merged:
        likelihood: Any = self.problem.likelihood.bind(values)
        data, (places, _, slopes) = self.problem.data, self.problem.slopes
        of_y = np.full(len(data), likelihood.variance(**data.known))
        noise = np.append(of_y, np.full(len(data.slopes), likelihood.gradient_sd)[places] ** 2)
        return Merged(self.problem.observations, np.append(data.y, slopes), noise)

    def condition(self, values: Array, state: Array) -> Conditioned:
        return self._given(values, self._merged(values))

    def _given(self, values: Array, merged: Merged) -> Conditioned:
        problem = self.problem
        kernel, sites = problem.kernel.bind(values), Sites(merged.noise, merged.y)
        return Conditioned.of(problem.plan, kernel, problem.trend, values, sites)

    def evaluate(
        self,
        values: Array,
        gradient: Array | None = None,
        solved: Array = NOTHING,
        start: Array | None = None,
        tolerance: float = TIGHT,
    ) -> Evaluation:
        problem, merged = self.problem, self._merged(values)
        gp = self._given(values, merged)
        terms = gp.quadratic + merged.quadratic + gp.log_det + merged.log_det
        if gradient is not None:
            weights, count, trend = gp.weights[0], len(problem.data), problem.trend
            in_noise = merged.noise_gradient(gp.gradient(gradient), weights, 1.0)
            gradient[trend.places] = trend.basis @ weights
            by_column = np.bincount(problem.slopes[0], in_noise[count:], len(problem.data.slopes))
            for name, slot in problem.likelihood.free.items():
                each = in_noise[:count] if name == "noise_sd" else by_column
                total = each if isinstance(slot, slice) else each.sum()
                gradient[slot] = 2 * values[slot] ** 2 * total
        return Evaluation(-0.5 * float(terms + merged.count * LOG_2PI), gp)

    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        """Each y is left out alone, and its row's slopes stay."""
        merged, count = self._merged(gp.values), len(self.problem.data)
        mean, variance = merged.leave_one_out(gp.weights[0], gp.inverse_diagonal())
        return mean[:count], np.maximum(variance - merged.row_noise, 0.0)[:count]
