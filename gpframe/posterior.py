"""The posterior: what a user holds after fitting."""

import os
from dataclasses import astuple
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import numpy as np

from gpframe import archive
from gpframe.data import (
    Data,
    Training,
)
from gpframe.data.repeats import Repeats
from gpframe.distributions import Distribution
from gpframe.distributions.distribution import central
from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread
from gpframe.foundation.report import Report, plural
from gpframe.inference import printout
from gpframe.inference.averaging import average
from gpframe.inference.averaging.extension import Extension
from gpframe.inference.checking import checked
from gpframe.inference.fit import Fit
from gpframe.inference.folds import refitted, scored
from gpframe.inference.loo import leave_one_out
from gpframe.inference.mcmc import chains
from gpframe.inference.mcmc.export import inference_data
from gpframe.inference.problem import Problem
from gpframe.inference.records import to_arrays
from gpframe.inference.residuals import misfit
from gpframe.inference.specification import Specification
from gpframe.inference.weighted import WeightedGPs
from gpframe.likelihoods import Likelihood
from gpframe.predictions import Predictions

if TYPE_CHECKING:
    import pandas as pd


AnyModel = TypeVar("AnyModel", bound=Specification)


class Posterior(Predictions, Generic[AnyModel]):
    """A model conditioned on data. Print it to see its parameters."""

    _source: AnyModel

    def __init__(self, model: AnyModel, fit: Fit | Extension) -> None:
        super().__init__(model, fit)  # this signature ties `model` to the type of its model

    @property
    def _fit(self) -> Fit:
        return self._extension.whole

    @property
    def _problem(self) -> Problem:
        return self._fit.problem

    def loo(self) -> Distribution:
        """The distribution of each training y, given the other rows alone.

        The row informs neither coefficients nor parameters, unless `average=False` holds those.
        """
        problem, rows = self._problem, np.arange(len(self._problem.given))
        with one_thread:
            if problem.data.slopes:  # a row's slopes must go with its y, so each needs a fit
                group, first = astuple(problem.copies or Repeats(rows, rows))
                if len(first) < 2:
                    raise ValueError("With gradients, loo() needs at least two rows.")
                folds = [(np.delete(first, k), rows[group == k]) for k in range(len(first))]
                return refitted(problem, folds, self._on)
            components = self._inference.for_loo(self._fit)
            return scored(leave_one_out(components, self._without), problem, rows)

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
        schema, more = self._base.read_more(X, y, gradients, known)
        if not len(more):
            return self
        model = self._source if self._inference.is_bayesian else self.model
        model = model.replace(likelihood=model.likelihood.adapt(y))
        if not more.slopes and (extension := self._extension.extended(model, schema, more)):
            return Posterior(model, extension)
        problem = self._problem
        joined = model.observe(schema, problem.given.join(more), problem.y_name)
        assert model.inference is not None
        with one_thread:
            if joined.data.slopes.keys() == problem.data.slopes.keys():
                fit = model.inference.update(self._fit, joined)
            else:  # the noise of the new slopes is a new unknown
                fit = model.inference.fit(joined, np.random.default_rng(0))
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
    def parameters(self) -> dict[str, Any]:
        """Name to posterior median, fixed ones included. With `average=False`, the best values."""
        return self._base.layout.named(self._extension.latest.values)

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
        if (known := self._extension.records.get("log_marginal_likelihood")) is not None:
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
        problem = self._base
        parts = {
            name: getattr(problem, name).fixed(problem.layout, self._extension.latest.values)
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
            f"{printout.method(model.inference, problem)}"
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
