"""The model: a kernel, a likelihood, an inference and a mean."""

from typing import Any, Self, TypeVar

import numpy as np

from gpframe.data import Data, read_column, require_aligned
from gpframe.distributions import LatentDistribution
from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Seed
from gpframe.foundation.parallel import one_thread
from gpframe.foundation.report import Report
from gpframe.inference import EP, MCMC, Inference, Laplace
from gpframe.inference.checking import checked
from gpframe.inference.deterministic import serving
from gpframe.inference.latent.ep import EPLatent
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem
from gpframe.inference.reading import output_column, read_data, read_inputs
from gpframe.inference.specification import Specification
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels import Kernel
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.likelihoods.wrappers import observation
from gpframe.means import ConstantMean, LevelMeans
from gpframe.means.reading import as_model_mean
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.posterior import Posterior
from gpframe.solvers import Dense, Solver
from gpframe.solvers.choice import long_fit_notice

Value = TypeVar("Value")


class Model(Specification):
    """f ~ GP(mean, kernel), and y ~ likelihood(f).

    Left out, the mean is an unknown constant (one for each output, if there are several), the
    inference is the best deterministic one for the likelihood, and the solver is the fastest exact
    one. `mean` may be a number, a prior, "linear", a `Mean`, or a function of X.

    That inference is Exact for Gaussian noise; EP for classes and censored rows; Variational if the
    likelihood is not log-concave, or a parameter of it varies; and otherwise Laplace, which gives
    way to EP where it turns out poor, as among many counts of 0.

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
        if inference is not None:
            _require(inference, Inference, "inference", "Exact()")
        self.inference = inference
        self.mean = as_model_mean(mean)
        self.solver = solver if solver is None else _require(solver, Solver, "solver", "Dense()")
        self._checked_inference(likelihood)

    def _checked_inference(self, likelihood: Likelihood) -> Inference:
        chosen = self.chosen_inference(likelihood)
        chosen.check(self.kernel, likelihood, self.solver)
        if self.solver is not None:
            for part in (self.kernel, *self.likelihood.priors()):
                if isinstance(part, Kernel):
                    self.solver.check(part)
            _check_abilities(self.solver, chosen, likelihood)
        return chosen

    def replace(self, **changes: Any) -> Self:
        """This model with some of its arguments changed."""
        return type(self)(**self.arguments() | changes)

    def chosen_inference(self, likelihood: Likelihood | None = None) -> Inference:
        """The one that was named, or else the one that a fit begins with."""
        if self.inference is not None:
            return self.inference
        kinds = [kind() for kind in serving(likelihood or self.likelihood)]
        return next(filter(self._allows, kinds), kinds[0])

    def _allows(self, inference: Inference) -> bool:
        return self.solver is None or inference.needs in self.solver.abilities

    def _repr_html_(self) -> str:
        rows = [[name, repr(part)] for name, part in self.arguments().items()]
        return Report("Model", [["part", ""], *rows], []).html()

    def prior(self, X: Any) -> LatentDistribution:
        """The distribution of f before any data. A mean that was left out counts as 0."""
        mean = ConstantMean(0) if self.mean == ConstantMean() else self.mean
        schema, rows = read_inputs(X, self.kernel, mean)
        layout, scales = Layout(), Scales(schema, rows, np.zeros(len(rows)))
        kernel, mean = self.kernel.resolve(layout, scales), mean.resolve(layout, scales, 1.0)
        layout.require_fixed("The prior")
        # It is the posterior given one site whose precision is 0.
        problem = Problem(
            kernel, Gaussian(), mean, Dense(), layout, schema, Data(rows[:1], rows[0, :1])
        )
        site = np.zeros((1, 2, 1))
        return WeightedGPs(EPLatent(problem), layout.start_values[None], np.ones(1), site).of_f(
            rows
        )

    def fit(
        self, X: Any, y: Any, *, gradients: Any = None, rng: Seed = None, **known: Any
    ) -> "Posterior[Model]":
        """The posterior given y at the rows of X. `known` is values per row, such as error_sd.

        `gradients` are observed slopes of f, shaped like X, with NaN where there is none.
        """
        model, problem = self.read(X, y, gradients, **known)
        return model.solve(problem, rng)

    def solve(self, problem: Problem, rng: Seed) -> "Posterior[Self]":
        """The posterior of a problem that `read` or `tie` made."""
        inference, generator = self._inference_for(problem), np.random.default_rng(rng)
        learned = len(problem.layout.integrating().learned)
        is_exact = problem.likelihood.is_gaussian
        if notice := long_fit_notice(problem.plan, problem.kernel, learned, is_exact):
            warn_user(notice)
        with one_thread:
            fit = inference.fit(problem, generator)
            may_change = self.inference is None and self._allows(EP())
            if may_change and isinstance(inference, Laplace) and inference.is_poor(fit):
                inference, fit = EP(), EP().fit(problem, generator)
            fit, solver = checked(inference, fit, self.solver, generator)
        return Posterior(self.replace(inference=inference, solver=solver), fit)

    def objective(self, X: Any, y: Any, **known: Any) -> Objective:
        """What `average=False` maximises: the log marginal likelihood plus your log priors."""
        model, problem = self.read(X, y, **known)
        if problem.copies is not None:
            problem = model.tie(problem.schema, problem.given, problem.y_name)
        return Objective(model._inference_for(problem).latent(problem))

    def _inference_for(self, problem: Problem) -> Inference:
        """Censored rows change which inferences can serve."""
        return self._checked_inference(observation(self.likelihood, problem.data.known))

    def read(self, X: Any, y: Any, gradients: Any = None, **known: Any) -> tuple["Model", Problem]:
        """This model once its likelihood has seen the labels, and tied to the data."""
        schema, rows = read_inputs(
            X, self.kernel, self.mean, self.likelihood, *self.likelihood.priors()
        )
        require_aligned({"X": X, "y": y, "gradients": gradients, **known})
        likelihood = self.likelihood.adapt(y)
        if (outputs := output_column(self.kernel, schema, rows)) is not None:
            likelihood = likelihood.for_outputs(outputs)
        model = self.replace(likelihood=likelihood)
        if outputs is not None and likelihood.link == "identity" and self.mean == ConstantMean():
            model = model.replace(mean=LevelMeans(columns=outputs))
        data = read_data(model.likelihood, rows, y, known, schema.read_slopes(gradients, len(rows)))
        y_name = read_column(y, "y")[1]
        if y_name is not None and schema.width > 1:
            for column, values in zip(schema.columns, rows.T, strict=True):
                if column.name == y_name and np.array_equal(values, data.y):
                    raise ValueError(
                        f"X holds y itself, as column {y_name!r}. Drop it, or choose columns=."
                    )
        return model, model.observe(schema, data, y_name)


def _check_abilities(solver: Solver, inference: Inference, likelihood: Likelihood) -> None:
    if inference.needs not in solver.abilities:
        kinds = [*(kind() for kind in serving(likelihood)), *[MCMC()] * likelihood.is_gaussian]
        others = [repr(kind) for kind in kinds if kind.needs in solver.abilities]
        keep = f"it with {' or '.join(others)}, or use " if others else ""
        raise ValueError(
            f"{type(solver).__name__} does not serve {type(inference).__name__}(). "
            f"Use {keep}solver=Dense()."
        )


def _require(value: Value, kind: type, argument: str, example: str) -> Value:
    if not isinstance(value, kind):
        hint = f"{value.__name__}(), with brackets" if isinstance(value, type) else example
        raise TypeError(f"{argument} must be a {kind.__name__}, such as {hint}: got {value!r}.")
    return value
