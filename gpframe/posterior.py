"""The posterior: what a user holds after fitting."""

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar

import numpy as np

from gpframe import archive
from gpframe.data import (
    Data,
    Encoded,
    Schema,
    Training,
    as_count,
    column_or_values,
    require_aligned,
)
from gpframe.data.columns import list_some
from gpframe.data.repeats import Repeats, find_copies
from gpframe.distributions import Distribution, LatentDistribution
from gpframe.distributions.distribution import central
from gpframe.distributions.sums import contrasts
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array, Seed
from gpframe.foundation.parallel import one_thread
from gpframe.foundation.report import Report, plural
from gpframe.inference import Inference, printout
from gpframe.inference.averaging import average
from gpframe.inference.checking import checked
from gpframe.inference.fit import Fit
from gpframe.inference.folds import refitted, scored
from gpframe.inference.loo import leave_one_out
from gpframe.inference.mcmc import chains
from gpframe.inference.mcmc.export import inference_data
from gpframe.inference.pathwise import Functions
from gpframe.inference.problem import Problem
from gpframe.inference.records import to_arrays
from gpframe.inference.residuals import misfit
from gpframe.inference.several import combination, expected
from gpframe.inference.slopes import SlopeProblem
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels import Kernel, Sum
from gpframe.kernels.functional import Functional, is_additive
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.base import SIZES
from gpframe.means import Mean
from gpframe.parameters import Role
from gpframe.solvers import Solver, StateSpace

if TYPE_CHECKING:
    import pandas as pd


class Specification(Immutable):
    """The parts of a model, which is all that a posterior needs to know of one."""

    kernel: Kernel
    likelihood: Likelihood
    inference: Inference | None
    mean: Mean
    solver: Solver | None

    def tie(
        self, schema: Schema, data: Data, y_name: str | None, copies: Repeats | None = None
    ) -> Problem:
        """This model on data that are already encoded, each set of `copies` counting once."""
        parts = (self.kernel, self.likelihood, self.mean, self.solver)
        counted = data if copies is None else data.take(copies.first)
        return replace(
            (SlopeProblem if data.slopes else Problem).of(*parts, schema, counted, y_name),
            copies=copies,
        )

    def solve(self, problem: Problem, rng: Seed) -> "Posterior[Self]":
        """The posterior of a problem that this model made."""
        raise NotImplementedError

    def observe(self, schema: Schema, data: Data, y_name: str | None) -> Problem:
        """`tie`, with the copies found, unless the noise is known or the fit is to be plain."""
        problem = self.tie(schema, data, y_name)
        is_bayesian = self.inference is None or self.inference.is_bayesian
        learns_noise = is_bayesian and problem.layout.places(Role.NOISE)
        copies = find_copies(data, problem.repeats) if learns_noise else None
        return problem if copies is None else self.tie(schema, data, y_name, copies)


AnyModel = TypeVar("AnyModel", bound=Specification)


class Posterior(Generic[AnyModel]):
    """A model conditioned on data. Print it to see its parameters."""

    def __init__(self, model: AnyModel, fit: Fit) -> None:
        assert model.inference is not None
        self._source, self._inference = model, model.inference
        self._fit, self._problem = fit, fit.problem

    def latent(
        self, X: Any, part: str | None = None, *, without: Any = None, centred: bool | None = None
    ) -> LatentDistribution:
        """f at the rows of X; or a named term of a sum (mean left out); or f `without` some.

        A `centred` part is less its average over the training rows. That is the default where
        terms read different columns and the mean's constant is uncertain. `part` may also be one of
        `latents`: a class, or a parameter that varies, on the scale of its log or its logit.
        """
        problem, of = self._problem, Functional.parts(part, without)
        if self._is_function(part):
            return self._distribution(X, of)
        if isinstance(problem.plan.solver, StateSpace):  # its filter reads one time at once
            if centred:
                raise ValueError("StateSpace() cannot centre a part. Use Basis() or Dense().")
        elif centred is None:
            uncertain = self._inference.is_bayesian and self._source.mean.learns_constant()
            centred = uncertain and is_additive(problem.kernel)
        return self._distribution(X, of.centred(problem.kernel, problem.data.X) if centred else of)

    def derivative(
        self,
        X: Any,
        column: int | str | None = None,
        part: str | None = None,
        *,
        without: Any = None,
    ) -> LatentDistribution:
        """The distribution of ∂f / ∂column at the rows of X, or a term's. Times count in days."""
        problem, of = self._problem, Functional.parts(part, without)
        return self._distribution(X, of.along(problem.schema, problem.data.X, column))

    def contrast(
        self, A: Any, B: Any, part: str | None = None, *, without: Any = None
    ) -> LatentDistribution:
        """The distribution of f(A) − f(B), row by row. Either may be one row, to compare all with.

        Its `average()` is that of the mean difference, such as an average treatment effect.
        """
        require_aligned({"A": A, "B": B})
        of = Functional.parts(part, without)
        first, second = self._rows({"A": A, "B": B}, of)
        both = self._distribution(Encoded(np.vstack([first, second])), of)
        return both.sums(contrasts(len(first), len(second)))

    def average(
        self,
        X: Any,
        by: Any = None,
        *,
        weights: Any = None,
        part: str | None = None,
        without: Any = None,
    ) -> LatentDistribution:
        """The distribution of the mean of f over the rows of X, or over each group in `by`.

        `by` and `weights` each name a column of X, or give a value for each row. Groups come in
        sorted order, and the result lists them as `groups`.
        """
        by, weights = column_or_values(by, X, "by"), column_or_values(weights, X, "weights")
        return self.latent(X, part, without=without).average(by, weights=weights)

    def functions(self, count: int = 1, rng: Seed = None, *, part: Any = None) -> Functions:
        """Draws of f that can be called on any X, again and again, to give (count, m) values.

        Each has its own values of the parameters. `part` names one of several `latents`.
        """
        if part is not None and not self._is_function(part):
            raise ValueError(f"part must be one of {list_some(self.latents)}: got {part!r}.")
        shares = self._shares(self._function(Functional(part))[0])
        return Functions(
            self._fit.gps, shares, as_count(count, "count"), np.random.default_rng(rng)
        )

    def _function(self, of: Functional) -> tuple[int, Functional]:
        """The place of the latent function that is asked about, and what is asked of it."""
        names = self.latents
        if self._is_function(of.term):
            return names.index(of.term), replace(of, term=None)
        if self._problem.likelihood.is_relative:
            raise ValueError(
                f"Each class has a latent function. Name one of {list_some(names)}, as in "
                f"latent(X, {names[0]!r}). For a class's probability, use expected()."
            )
        return 0, of

    def _shares(self, index: int) -> Array:
        """Of each latent function in one of them. A class's counts from their average."""
        count = len(self.latents)
        return np.eye(count)[index] - self._problem.likelihood.is_relative / count

    def _rows(self, tables: dict[str, Any], of: Functional) -> list[Array]:
        """Each table encoded, with a new group numbered alike in them all."""
        (index, of), problem = self._function(of), self._problem
        function, schema = problem.functions[index], problem.schema
        of.variance(function.kernel, problem.data.X[:1])  # what the kernel lacks is refused now
        unread = of.unread(function.kernel, function.mean.used_columns(), schema)
        for table in list(tables.values())[:-1]:
            schema = schema.including(table, unread)
        return [schema.encode(table, name, unread) for name, table in tables.items()]

    def _distribution(self, X: Any, of: Functional) -> LatentDistribution:
        (rows,), (index, of) = self._rows({"X": X}, of), self._function(of)
        if self._problem.likelihood.is_relative:
            return combination(self._fit.gps, self._shares(index), rows, of)
        return self._fit.gps.functions[index].of_f(rows, of)

    def _is_function(self, name: Any) -> bool:
        return len(self.latents) > 1 and name in self.latents

    def expected(self, X: Any, label: Any = None, **known: Any) -> Distribution:
        """The distribution of E[y | f] at the rows of X: a rate, a probability or a mean.

        It is for one unit of exposure or one trial, unless those are given. With the `label` of a
        class, it is the distribution of that class's probability.
        """
        problem, likelihood = self._problem, self._source.likelihood
        if likelihood.centred and label is None:
            return self.latent(X)
        if likelihood.is_relative and label is None:
            classes = list_some(self.latents)
            raise ValueError(f"Name the class whose probability you want: one of {classes}.")
        if label is not None and likelihood.support not in ("classes", "counts"):
            raise ValueError(f"{likelihood.outline()} has no classes, so leave the label out.")
        require_aligned({"X": X, **known})
        rows = problem.schema.encode(X)
        units = {name: 1 for name in likelihood.takes if name in SIZES}
        code = None if label is None else float(likelihood.encode(label))
        return expected(self._fit.gps, rows, likelihood.read_known(units | known, len(rows)), code)

    def predictive(self, X: Any, **known: Any) -> Distribution:
        """The distribution of a new y at the rows of X."""
        require_aligned({"X": X, **known})
        rows = self._problem.schema.encode(X)
        return self._fit.gps.of_y(rows, self._problem.read_known(known, len(rows)))

    def loo(self) -> Distribution:
        """The distribution of each training y, given the other rows alone.

        The row informs neither coefficients nor parameters, unless `average=False` holds those.
        """
        problem, rows = self._problem, np.arange(len(self._problem.given))
        with one_thread:
            if problem.data.slopes:  # a row's slopes must go with its y, so each needs a fit
                if len(rows) < 2:
                    raise ValueError("With gradients, loo() needs at least two rows.")
                folds = [(np.delete(rows, row), rows[[row]]) for row in rows]
                return refitted(problem, folds, self._on)
            refit = self._without if len(problem.data) > 2 else None
            return scored(leave_one_out(self._inference.for_loo(self._fit), refit), problem, rows)

    def _without(self, row: int) -> WeightedGPs:
        data = self._problem.data
        return self._on(data.take(np.delete(np.arange(len(data)), row)))

    def _on(self, data: Data) -> WeightedGPs:
        model = self._source if self._inference.is_bayesian else self.model
        return self._averaged(model.tie(self._problem.schema, data, self._problem.y_name)).gps

    def _under(self, likelihood: Likelihood, data: Data) -> Problem:
        model = self._source.replace(likelihood=likelihood, inference=None, solver=None)
        return model.tie(self._problem.schema, data, self._problem.y_name)

    def _averaged(self, problem: Problem) -> Fit:
        return average.fit(self._inference.at_fixed_parameters().latent(problem.integrating()))

    def update(
        self, X: Any, y: Any, *, gradients: Any = None, **known: Any
    ) -> "Posterior[AnyModel]":
        """The posterior given these rows too.

        The parameters' points are reweighted, and found again when they no longer serve. MCMC
        samples again. With `average=False` the parameters stay as they are.
        """
        problem = self._problem
        schema, more = problem.read_more(X, y, gradients, known)
        if not len(more):
            return self
        model = self._source if self._inference.is_bayesian else self.model
        model = model.replace(likelihood=model.likelihood.adapt(y))
        joined = model.observe(schema, problem.given.join(more), problem.y_name)
        assert model.inference is not None
        if joined.data.slopes.keys() != problem.data.slopes.keys():  # their noise is a new unknown
            return model.solve(joined, 0)
        with one_thread:
            fit = model.inference.update(self._fit, joined)
            fit, solver = checked(model.inference, fit, model.solver)
        return Posterior(model.replace(solver=solver), fit)

    @property
    def gps(self) -> WeightedGPs:
        """The weighted list of conditioned GPs that it predicts from."""
        return self._fit.gps

    @property
    def training(self) -> Training:
        """The rows that it was fitted to, as the model encodes them."""
        return Training(self._problem.schema, self._problem.given, self._problem.y_name)

    @property
    def parts(self) -> list[str]:
        """The names of the kernel's additive terms, as `latent` takes them."""
        kernel = self._problem.kernel
        terms = kernel.parts if isinstance(kernel, Sum) else [kernel]
        return [label for term in terms for label in term.labels()[:1]]

    @property
    def latents(self) -> list[Any]:
        """The names of the latent functions, as `latent` takes them if there are several."""
        return self._source.likelihood.latents()

    @property
    def parameters(self) -> dict[str, Any]:
        """Name to posterior median, fixed ones included. With `average=False`, the best values."""
        return self._problem.layout.named(self._fit.values)

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each unknown: its posterior `mean` and `sd`, and its `lower` and `upper` ends.

        Durations are in days. With `average=False` there is just the best value, as the mean.
        """
        import pandas as pd

        fit, entries = self._fit, self._problem.layout.entries
        table = np.column_stack([*fit.moments(), *fit.quantiles(central(level))])
        if not self._inference.is_bayesian:
            table[:, 1:] = np.nan
        names = pd.Index([entry.name for entry in entries], name="parameter")
        frame = pd.DataFrame(table, names, ["mean", "sd", "lower", "upper"])
        return frame.iloc[[place for place, entry in enumerate(entries) if entry.is_free]]

    @cached_property
    def log_marginal_likelihood(self) -> float:
        """log p(y | `parameters`), without prior terms."""
        if (known := self._fit.records.get("log_marginal_likelihood")) is not None:
            return float(known)
        problem, values = self._problem, self._fit.values
        with one_thread:
            latent = self._inference.latent(problem.integrating(False)).at_best_value()
            return latent.evaluate(values).log_evidence

    @cached_property
    def log_evidence(self) -> float:
        """log p(y), with the unknowns integrated out under their priors."""
        with one_thread:
            fit = self._fit
            return average.log_evidence(
                fit if "log_mass" in fit.records else self._averaged(fit.problem)
            )

    @cached_property
    def model(self) -> AnyModel:
        """The model, with every parameter fixed at its value in `parameters`."""
        problem = self._problem
        parts = {
            name: getattr(problem, name).fixed(problem.layout, self._fit.values)
            for name in ("kernel", "likelihood", "mean")
        }
        return self._source.replace(inference=self._inference.at_fixed_parameters(), **parts)

    @property
    def draws(self) -> dict[str, Array]:
        """Under MCMC, the (chains, draws) values of each learned number, named as when printed."""
        values, layout = self._draws("draws")["values"], self._problem.layout
        return {layout.entries[place].name: values[..., place].copy() for place in layout.free}

    @cached_property
    def inference_data(self) -> Any:
        """The draws of MCMC, for ArviZ. Costly groups are computed when they are first read."""
        self._draws("inference_data")
        return inference_data(self._fit)

    def _draws(self, wanted: str) -> dict[str, Array]:
        if not (draws := chains.draws_of(self._fit)):
            raise AttributeError(
                f"Only MCMC gives {wanted}. Fit with Model(..., inference=MCMC())."
            )
        return draws

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file of arrays and plain text, which `gpframe.load` opens."""
        problem = self._problem
        header = {
            "model": self._source,
            "schema": problem.schema,
            "y_name": problem.y_name,
            "parameters": [entry.name for entry in problem.layout.entries],
        }
        archive.write(path, "gp", header, to_arrays(self._fit))

    @property
    def predict(self) -> NoReturn:
        raise AttributeError(
            "Use predictive(X) for a new y, or latent(X) for f; then .mean or .sd."
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "inference_data"}

    @cached_property
    def _report(self) -> Report:
        model, problem, fit = self._source, self._problem, self._fit
        title = (
            f"Posterior given {plural(len(problem.given), 'row')}: "
            f"{model.kernel.outline()}, {problem.likelihood.outline()}, "
            f"{type(model.inference).__name__}"
        )
        if chains.draws_of(fit):
            diagnostics = chains.diagnose(fit)
            table, notes = printout.intervals(fit, diagnostics)
            notes += chains.notes(fit, diagnostics)
        elif "log_mass" in fit.records:
            table, notes = printout.intervals(fit, None)
            notes.append(f"log evidence {self.log_evidence:.2f}")
        else:
            table, notes = printout.best_values(fit)
            notes.append(f"log marginal likelihood {self.log_marginal_likelihood:.3f}")
        solver = problem.plan.solver
        with one_thread:
            contradictions = misfit(fit.gps, model.likelihood, self._under)
        notes += [
            *printout.copies(problem),
            *fit.notes,
            *fit.limits_reached(),
            *fit.gps.notes(),
            *self._inference.notes(fit),
            *problem.kernel.bind(fit.values).notes(),
            *problem.mean.notes(problem.schema),
            *problem.likelihood.bind(fit.values).notes(),
            *contradictions,
            f"solver: {solver!r}, {'approximate' if solver.approximate else 'exact'}",
            *problem.plan.notes(problem.schema),
        ]
        return Report(title, table, notes)

    def __repr__(self) -> str:
        return self._report.text()

    def _repr_html_(self) -> str:
        return self._report.html()
