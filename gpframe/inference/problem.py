"""A model tied to data: what every inference starts from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpframe.data import Data, Schema, read_numbers
from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.likelihoods import Likelihood
from gpframe.means import Mean
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.parameters.log_prior import widening
from gpframe.solvers import Solver
from gpframe.solvers.base import Plan
from gpframe.solvers.choice import fastest_exact


@dataclass(frozen=True, eq=False)
class Problem:
    """Resolved components, their parameters' layout, and encoded data."""

    kernel: Kernel
    likelihood: Likelihood
    mean: Mean
    solver: Solver | None
    layout: Layout
    schema: Schema
    data: Data
    y_name: str | None = None
    planned: Array | None = None  # the values that an approximate solver chose its rows for
    latest: list[Plan] = field(default_factory=list)  # shared by `planned_at`, to build a plan once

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
        rough = likelihood.rough_latent(data.y, **data.known)
        level = _scales(likelihood, schema, data.X, rough)
        reach = likelihood.latent_reach(level.size)
        signal = rough - mean.resolve(Layout(), level, reach).evaluate(data.X)
        scales, layout = _scales(likelihood, schema, data.X, signal, level.size), Layout()
        kernel, likelihood = kernel.resolve(layout, scales), likelihood.resolve(layout, scales)
        mean = mean.resolve(layout, level, reach)
        return cls(kernel, likelihood, mean, solver, layout, schema, data, y_name)

    def with_data(self, data: Data) -> Self:
        """The same parameters and defaults, on other rows."""
        return replace(self, data=data, latest=[])

    def planned_at(self, values: Array) -> Self:
        """This problem, with an approximate solver's choices made for these values."""
        if self.solver is None or not self.solver.approximate or not self.layout.learned:
            return self
        return replace(self, kernel=self.kernel.bind(values), planned=values)

    @lazy
    def repeats(self) -> Repeats:
        return Repeats.of(self.data.X)

    @lazy
    def distinct(self) -> Array:
        """The inputs without repeats, which is what solvers see."""
        return self.data.X[self.repeats.first] if self.repeats.any else self.data.X

    @lazy
    def plan(self) -> Plan:
        solver = self.solver or fastest_exact(self.kernel, self.distinct)
        if (plan := solver.plan(self.kernel, self.distinct)) not in self.latest:
            self.latest[:] = [plan]
        return self.latest[0]

    @lazy
    def trend(self) -> "Trend":
        return Trend(self.mean, self.layout, self.distinct)

    @lazy
    def widening(self) -> Array:
        """The powers in a point estimate's prior. Beside known errors, noise may truly be 0."""
        return widening(self.layout, 0 if self.data.known else len(self.distinct))

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        """Values per row for new rows. One that was given to `fit` is needed again."""
        arrays = self.likelihood.read_known(known, rows)
        for name in self.data.known.keys() - arrays.keys():
            raise ValueError(
                f"The model was fitted with {name}=, so it needs {name}= for these rows too: "
                "one number, or one for each row."
            )
        return arrays

    def read_more(self, X: Any, y: Any, known: dict[str, Any]) -> Data:
        rows = self.schema.encode(X)
        for name in self.read_known(known, len(rows)).keys() - self.data.known.keys():
            raise ValueError(f"{name}= was not given to fit. Refit with it for all the rows.")
        return read_data(self.likelihood, rows, y, known)


class Trend:
    """The mean at given rows, as offset + basis · (its learned coefficients)."""

    def __init__(self, mean: Mean, layout: Layout, X: Array) -> None:
        places = np.arange(len(layout.entries))
        every = np.hstack([places[:0], *(places[slot] for slot in mean.slots.values())])
        learned, basis = np.isin(every, layout.free), mean.basis(X)
        self.offset = mean.offset(X) + basis[:, ~learned] @ layout.start_values[every[~learned]]
        self.basis = basis[:, learned]
        self.places = every[learned]  # among the values
        self.positions = np.searchsorted(layout.free, self.places)  # in the unconstrained vector

    def __call__(self, values: Array) -> Array:
        """The mean at each row, for one vector of values or a stack of them."""
        if not len(self.places):
            return self.offset
        return self.offset + values[..., self.places] @ self.basis.T


def read_inputs(kernel: Kernel, mean: Mean, X: Any) -> tuple[Schema, Array]:
    by_kernel, by_mean = kernel.used_columns(), mean.used_columns()
    used = None if by_kernel is None or by_mean is None else by_kernel + by_mean
    return Schema.read(X, used, [*kernel.claims(), *mean.claims()])


def read_data(likelihood: Likelihood, X: Array, y: Any, known: dict[str, Any]) -> Data:
    if np.ndim(y) == 0 and len(X) > 1:
        raise ValueError(f"y must have one value for each of the {len(X)} rows of X: got {y!r}.")
    data = Data(
        X, read_numbers(likelihood.encode(y), "y", len(X)), likelihood.read_known(known, len(X))
    )
    likelihood.check(data.y, **data.known)
    return data


def _scales(
    likelihood: Likelihood, schema: Schema, X: Array, signal: Array, fallback: float = 0.0
) -> Scales:
    spread, offset = likelihood.latent_spread(signal), abs(float(np.mean(signal)))
    size = float(np.hypot(spread, offset))
    if size < 1e-15 * fallback or size == 0:  # y equals its mean, to rounding
        size, spread = fallback or 1.0, 0.0
    return Scales(schema, X, signal, size, spread or size)
