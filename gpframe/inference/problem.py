"""A model tied to data: what every inference starts from."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpframe.data import Data, Schema, require_aligned
from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.reading import read_data
from gpframe.kernels import Kernel
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.likelihoods.base import CENSORED
from gpframe.likelihoods.wrappers import observation
from gpframe.means import Mean
from gpframe.means.at_rows import MeanAtRows
from gpframe.parameters import Scales, spread_of
from gpframe.parameters.layout import Layout
from gpframe.solvers import Solver
from gpframe.solvers.base import Plan
from gpframe.solvers.choice import fastest_exact

SPARE_ROWS = 3  # beyond the mean's coefficients, from which its residuals give f's scale


@dataclass(frozen=True, eq=False)
class Problem:
    """Components that know their columns, the layout of their parameters, and encoded data."""

    kernel: Kernel
    likelihood: Likelihood
    mean: Mean
    solver: Solver | None
    layout: Layout
    schema: Schema
    data: Data
    y_name: str | None = None
    planned: Array | None = None  # the values that an approximate solver chose its rows for
    copies: Repeats | None = None  # if rows that were entered more than once count once

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        likelihood: Likelihood,
        mean: Mean,
        solver: Solver | None,
        schema: Schema,
        data: Data,
        y_name: str | None,
    ) -> Self:
        rough = observation(likelihood, data.known).rough_latent(data.y, **data.known)
        level = _scales(likelihood, schema, data, rough)
        reach, trial = likelihood.latent_reach(level.size), Layout()
        estimates, signal = _least_squares(mean.resolve(trial, level, reach), trial, data.X, rough)
        scales, layout = _scales(likelihood, schema, data, signal, level.size), Layout()
        scales = replace(scales, rough=rough, has_constant=mean.learns_constant())
        kernel, likelihood = kernel.resolve(layout, scales), likelihood.resolve(layout, scales)
        first, named = len(layout.entries), likelihood.named_means(mean)
        means = [own.resolve(layout, level, reach, name) for name, own in named]
        for place, estimate in estimates.items() if len(means) == 1 else ():
            entry = layout.entries[first + place]
            default = entry.default.but(typical=estimate, starts=(estimate, estimate))
            layout.entries[first + place] = replace(entry, default=default)
        likelihood = observation(likelihood.with_priors(kernel, means), data.known)
        return cls(kernel, likelihood, means[0], solver, layout, schema, data, y_name)

    def with_data(self, data: Data) -> Self:
        """The same parameters and priors, on other rows."""
        return replace(self, data=data, likelihood=self.likelihood.on(data.X))

    def integrating(self, coefficients: bool = True) -> Self:
        """This problem, with the mean's coefficients integrated out wherever their priors allow."""
        return self.with_plans(self.plans, layout=self.layout.integrating(coefficients))

    def planned_at(self, values: Array, draft: bool = False, sites: Array | None = None) -> Self:
        """This problem, with an approximate solver's choices made for these values.

        `sites` is each row's precision, if that is known.
        """
        if self.solver is not None and not (self.solver.approximate and self.layout.learned):
            return self
        precisions = [] if self.solver is None else self._precisions(values, sites)

        def revised(index: int, kernel: Kernel) -> Plan:
            old = self.plans[index]
            if self.solver is None:  # the states that Periodic needs depend on its lengthscale
                solver = fastest_exact(kernel, self.distinct)
                return old if solver == old.solver else solver.plan(kernel, self.distinct)
            new = old.revised(kernel, precisions[index], draft)
            return old if new == old else new

        plans = self._for_each_kernel(revised, values)
        if self.solver is None and all(map(operator.is_, plans, self.plans)):
            return self
        return self.with_plans(plans, planned=values)

    def _precisions(self, values: Array, sites: Array | None = None) -> list[Array]:
        """Roughly, the likelihood's curvature in each function at each distinct input."""
        likelihood, y = self.likelihood.bind(values), self.data.y
        if sites is None:
            with np.errstate(all="ignore"):
                sites = likelihood.first_sites(y, **self.data.known)[0]
            if likelihood.link == "log" and likelihood.support == "counts":  # rare ones say less
                sites = sites * (y + min(y.mean() + 1e-3, 0.5)) / (y + 0.5)
        each = np.atleast_2d(sites)
        shared = each.max(axis=0, keepdims=True) if likelihood.is_relative else each
        return [self.repeats.total(one) for one in shared]

    def with_plans(self, plans: list[Plan], **changes: Any) -> Self:
        other = replace(self, **changes)
        vars(other).update(plans=plans, repeats=self.repeats, distinct=self.distinct)
        return other

    @property
    def functions(self) -> list[Self]:
        """A problem for each latent function, f first. Only this one's likelihood ties them."""
        return self._several or [self]

    @lazy
    def _several(self) -> list[Self]:
        if not (others := self.likelihood.functions()):
            return []
        priors = [(self.kernel, self.mean), *((one.kernel, one.mean) for one in others)]
        return [
            self.with_plans([plan], kernel=kernel, mean=mean, likelihood=Gaussian())
            for plan, (kernel, mean) in zip(self.plans, priors, strict=True)
        ]

    def stack(self, each: Sequence[Array]) -> Array:
        """One array for each latent function, along a first axis if there are several."""
        return np.array(each) if self._several else each[0]

    def split(self, states: Array) -> Sequence[Array]:
        """Each function's share of some states. Several lie along the last axis but one."""
        return np.moveaxis(states, -2, 0) if self._several else [states]  # type: ignore[return-value]

    @lazy
    def alike(self) -> Array:
        """(classes, coefficients): the places of those whose average over the classes is idle."""
        if not self.likelihood.is_relative:
            return np.zeros((1, 0), dtype=int)
        places = [function.mean.places() for function in self.functions]
        if len(set(map(len, places))) > 1:
            return np.zeros((1, 0), dtype=int)
        is_free = np.array([entry.is_free for entry in self.layout.entries])
        return (table := np.array(places, dtype=int))[:, is_free[table].all(axis=0)]

    @property
    def given(self) -> Data:
        """The rows as the user gave them, with any copies."""
        return self.data if self.copies is None else self.data.take(self.copies.group)

    @lazy
    def repeats(self) -> Repeats:
        return Repeats.of(self.data.X)

    @lazy
    def distinct(self) -> Array:
        """The inputs without repeats, which is what solvers see."""
        return self.data.X[self.repeats.first] if self.repeats.any else self.data.X

    @property
    def plan(self) -> Plan:
        return self.plans[0]

    @lazy
    def plans(self) -> list[Plan]:
        """One for each latent function."""

        def planned(index: int, kernel: Kernel) -> Plan:
            plan = (self.solver or fastest_exact(kernel, self.distinct)).plan(kernel, self.distinct)
            if not plan.is_refinable or self.layout.integrating().learned:
                return plan
            # No search will refine it.
            return plan.revised(kernel, self._precisions(self.layout.start_values)[index], False)

        return self._for_each_kernel(planned, self.planned)

    def _for_each_kernel(
        self, plan: Callable[[int, Kernel], Plan], values: Array | None
    ) -> list[Plan]:
        """Functions that have f's kernel have its plan too."""
        plans: list[Plan] = []
        for kernel in (self.kernel, *(one.kernel for one in self.likelihood.functions())):
            bound = kernel if values is None else kernel.bind(values)
            plans.append(plans[0] if plans and kernel is self.kernel else plan(len(plans), bound))
        return plans

    @lazy
    def signal(self) -> Array:
        """A rough value of f less its mean, at each distinct input."""
        rough = self.likelihood.rough_latent(self.data.y, **self.data.known)
        average = self.repeats.total(rough) / self.repeats.total(np.ones(len(rough)))
        return average - self.trend(self.layout.start_values)[: len(average)]

    @lazy
    def trend(self) -> MeanAtRows:
        return MeanAtRows.of(self.mean, self.layout, self.distinct)

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        """Values per row for new rows. One that was given to `fit` is needed again."""
        arrays = self.likelihood.read_known(known, rows)
        if CENSORED in arrays and CENSORED not in self.data.known:
            raise ValueError("censored= was not given to fit. Refit with it, even if it is all 0.")
        for name in self.data.known.keys() - arrays.keys() - {CENSORED}:
            raise ValueError(
                f"The model was fitted with {name}=, so it needs {name}= for these rows too: "
                "one number, or one for each row."
            )
        return arrays

    def read_more(
        self, X: Any, y: Any, gradients: Any, known: dict[str, Any]
    ) -> tuple[Schema, Data]:
        """Further rows, and the schema once it knows their groups."""
        require_aligned({"X": X, "y": y, "gradients": gradients, **known})
        schema = self.schema.including(X)
        rows = schema.encode(X)
        for name in self.read_known(known, len(rows)).keys() - self.data.known.keys():
            raise ValueError(f"{name}= was not given to fit. Refit with it for all the rows.")
        if CENSORED in self.data.known and known.get(CENSORED) is None:
            known = known | {CENSORED: 0}
        return schema, read_data(
            self.likelihood, rows, y, known, schema.read_slopes(gradients, len(rows))
        )


def _least_squares(
    mean: Mean, layout: Layout, X: Array, y: Array
) -> tuple[dict[int, float], Array]:
    """Estimates of the coefficients that were left out, by place, and what the mean leaves of y."""
    trend = MeanAtRows.of(mean, layout, X)
    residual = y - trend.linear(layout.start_values)
    free = np.array([layout.entries[place].is_unconstrained for place in trend.places], dtype=bool)
    if free.sum() < 2 or len(y) < free.sum() + SPARE_ROWS:  # a lone constant starts at its estimate
        return {}, residual
    units = layout.units[layout.positions(trend.places[free].tolist())]
    steps, _, rank, _ = np.linalg.lstsq(trend.basis[free].T * units, residual, rcond=1e-10)
    estimates = layout.start_values[trend.places[free]] + units * steps
    residual = (residual - (units * steps) @ trend.basis[free]) * (1 - rank / len(y)) ** -0.5
    return dict(zip(trend.places[free].tolist(), estimates.tolist(), strict=True)), residual


def _scales(
    likelihood: Likelihood, schema: Schema, data: Data, signal: Array, fallback: float = 0.0
) -> Scales:
    spread, offset = likelihood.latent_spread(signal), abs(float(np.mean(signal)))
    for index, slopes in data.slopes.items():  # f changes by about this much between rows
        gap = spread_of(data.X[:, index]) / len(data)
        spread = max(spread, gap * float(np.nanmax(np.abs(slopes), initial=0.0)))
    size = float(np.hypot(spread, offset))
    if size < 1e-14 * fallback or size == 0:  # y equals its mean, to rounding
        size, spread = fallback or 1.0, 0.0
    outputs = schema.locate(keys) if (keys := likelihood.used_columns()) else ()
    # A continuous y shows the scale of f as plainly under any link.
    link = likelihood.link if likelihood.is_discrete else "identity"
    return Scales(
        schema, data.X, signal, size, spread or size, link=link, outputs=outputs, slopes=data.slopes
    )
