"""The model: a kernel, a likelihood, an inference and a mean."""

from typing import Any, TypeVar

import numpy as np

from gpframe.data import Data, Schema, read_column
from gpframe.distributions import LatentDistribution
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Seed
from gpframe.foundation.parallel import one_thread
from gpframe.foundation.report import Report
from gpframe.inference import EP, Exact, Inference, Laplace
from gpframe.inference.base import Conditional
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem, read_data, read_inputs
from gpframe.inference.sites import SiteFit
from gpframe.kernels import Kernel
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit, Gaussian, Likelihood
from gpframe.means import as_mean
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.posterior import Posterior
from gpframe.solvers import Solver
from gpframe.solvers.base import Prior

Value = TypeVar("Value")


class Model(Immutable):
    """f ~ GP(mean, kernel), and y ~ likelihood(f).

    Left out, the mean is a learned constant, the inference is the best deterministic one for the
    likelihood, and the solver is the fastest exact one. `mean` may be a number, a prior, "linear",
    a `Mean`, or a function of X.

    That inference is Exact for Gaussian noise, EP for binary outcomes, and otherwise Laplace,
    which gives way to EP where it turns out poor, as among many counts of 0.

    >>> from gpframe.kernels import SquaredExponential
    >>> model = Model(SquaredExponential(amplitude=1, lengthscale=1), Gaussian(noise_sd=1), mean=0)
    >>> model.fit([0.0], [3.0]).latent([0.0]).mean.round(6)
    array([1.5])
    """

    def __init__(
        self,
        kernel: Kernel,
        likelihood: Likelihood = Gaussian(),  # noqa: B008 (it is immutable)
        inference: Inference | None = None,
        *,
        mean: Any = None,
        solver: Solver | None = None,
    ) -> None:
        self.kernel = _require(kernel, Kernel, "kernel", "Matern52()")
        if isinstance(likelihood, Inference):
            raise TypeError(
                f"The second argument is the likelihood. Write inference={likelihood!r}."
            )
        self.likelihood = _require(likelihood, Likelihood, "likelihood", "Gaussian()")
        chosen = _default_inference(likelihood, solver) if inference is None else inference
        self.inference = _require(chosen, Inference, "inference", "Exact()")
        self._may_change_inference = inference is None
        self.mean = as_mean(mean)
        self.solver = solver if solver is None else _require(solver, Solver, "solver", "Dense()")
        self.inference.check(self.kernel, self.likelihood, self.solver)
        if self.solver is not None:
            self.solver.check(self.kernel)
            self.inference.check_solver(self.solver, self.likelihood)

    def _repr_html_(self) -> str:
        rows = [[name, repr(part)] for name, part in self.arguments().items()]
        return Report("Model", [["part", ""], *rows], []).html()

    def prior(self, X: Any) -> LatentDistribution:
        """The distribution of f before any data. A mean that was left out counts as 0."""
        mean = as_mean(0) if self.mean == as_mean(None) else self.mean
        schema, rows = read_inputs(self.kernel, mean, X)
        layout, scales = Layout(), Scales(schema, rows, np.zeros(len(rows)))
        kernel, mean = self.kernel.resolve(layout, scales), mean.resolve(layout, scales, 1.0)
        layout.require_fixed("The prior")
        return Conditional(Prior(kernel), mean, self.likelihood).latent(rows)

    def fit(self, X: Any, y: Any, *, rng: Seed = None, **known: Any) -> Posterior:
        """The posterior given y at the rows of X. `known` is values per row, such as error_sd."""
        model, problem = self._read(X, y, known)
        generator = np.random.default_rng(rng)
        may_use_ep = self._may_change_inference and _serves_ep(self.solver)
        with one_thread:
            fit = self.inference.fit(problem, generator)
            if may_use_ep and isinstance(fit, SiteFit) and fit.is_poor:
                model, fit = model.replace(inference=EP()), EP().fit(problem, generator)
        return Posterior(model.replace(_may_change_inference=False), fit)

    def objective(self, X: Any, y: Any, **known: Any) -> Objective:
        """What the optimiser maximises: the log marginal likelihood plus the log priors."""
        return self.inference.objective(self._read(X, y, known)[1])

    def _read(self, X: Any, y: Any, known: dict[str, Any]) -> tuple["Model", Problem]:
        """This model once its likelihood has seen the labels, and tied to the data."""
        schema, rows = read_inputs(self.kernel, self.mean, X)
        model = self.replace(likelihood=self.likelihood.adapt(y))
        data, y_name = read_data(model.likelihood, rows, y, known), read_column(y, "y")[1]
        if y_name is not None and schema.width > 1:
            for column, values in zip(schema.columns, rows.T, strict=True):
                if column.name == y_name and np.array_equal(values, data.y):
                    raise ValueError(
                        f"X holds y itself, as column {y_name!r}. Drop it, or choose columns=."
                    )
        return model, model.tie(schema, data, y_name)

    def tie(self, schema: Schema, data: Data, y_name: str | None) -> Problem:
        """This model on data that are already encoded."""
        parts = (self.kernel, self.likelihood, self.mean, self.solver)
        return Problem.of(*parts, schema, data, y_name)


def _default_inference(likelihood: Likelihood, solver: Solver | None) -> Inference:
    if isinstance(likelihood, Gaussian):
        return Exact()
    binary = isinstance(likelihood, BernoulliLogit | BernoulliProbit)
    return EP() if binary and _serves_ep(solver) else Laplace()


def _serves_ep(solver: Solver | None) -> bool:
    return "EP" in getattr(solver, "serves", Solver.serves)


def _require(value: Value, kind: type, argument: str, example: str) -> Value:
    if not isinstance(value, kind):
        hint = f"{value.__name__}(), with brackets" if isinstance(value, type) else example
        raise TypeError(f"{argument} must be a {kind.__name__}, such as {hint}: got {value!r}.")
    return value
