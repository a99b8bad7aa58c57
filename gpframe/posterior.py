"""The posterior: what a user holds after fitting."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from gpframe.data import Training
from gpframe.distributions import Distribution, LatentDistribution
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import Report, plural
from gpframe.inference.base import Fit
from gpframe.inference.mcmc.export import inference_data
from gpframe.inference.mcmc.fit import SampledFit
from gpframe.kernels import Sum
from gpframe.kernels.derivative import Slope

if TYPE_CHECKING:
    from gpframe.model import Model


class Posterior:
    """A model conditioned on data. Print it to see its parameters."""

    def __init__(self, model: "Model", fit: Fit) -> None:
        self._source, self._fit, self._problem = model, fit, fit.problem

    def latent(self, X: Any, part: str | None = None) -> LatentDistribution:
        """The distribution of f at the rows of X, or of a named term of a sum (mean left out)."""
        if part is not None:
            self._problem.kernel.part(part)
        return self._fit.belief.latent(self._problem.schema.encode(X), part)

    def derivative(
        self, X: Any, column: int | str | None = None, part: str | None = None
    ) -> LatentDistribution:
        """The distribution of ∂f / ∂column at the rows of X, or a term's. Times count in days."""
        problem = self._problem
        slope = Slope.of(problem.kernel, problem.schema, problem.data.X, column, part)
        return self._fit.belief.latent(problem.schema.encode(X), slope)

    def predictive(self, X: Any, **known: Any) -> Distribution:
        """The distribution of a new y at the rows of X."""
        rows = self._problem.schema.encode(X)
        return self._fit.belief.predictive(rows, self._problem.read_known(known, len(rows)))

    def loo(self) -> Distribution:
        """The distribution of each training y given all the others."""
        size, encode = len(self._problem.data), self._problem.likelihood.encode
        return Distribution(size, self._fit.loo(), most_rows=self._fit.most_rows, encode=encode)

    def update(self, X: Any, y: Any, **known: Any) -> "Posterior":
        """What `self.model` would give on the old rows and these. No parameter is learned again."""
        problem = self._problem
        more = problem.read_more(X, y, known)
        if not len(more):
            return self
        model = self.model.replace(likelihood=self.model.likelihood.adapt(y))
        joined = model.tie(problem.schema, problem.data.join(more), problem.y_name)
        return Posterior(model, self._fit.update(joined, more))

    @property
    def training(self) -> Training:
        """The rows that it was fitted to, as the model encodes them."""
        return Training(self._problem.schema, self._problem.data, self._problem.y_name)

    @property
    def parts(self) -> list[str]:
        """The names of the kernel's additive terms, as `latent` takes them."""
        kernel = self._problem.kernel
        terms = kernel.parts if isinstance(kernel, Sum) else [kernel]
        return [label for term in terms for label in term.labels()[:1]]

    @property
    def parameters(self) -> dict[str, Any]:
        """Name to value, fixed ones included. Under MCMC, the posterior medians."""
        return self._problem.layout.named(self._fit.values)

    @property
    def log_marginal_likelihood(self) -> float:
        """log p(y | parameters), without prior terms."""
        return float(self._fit.log_marginal_likelihood)

    @cached_property
    def model(self) -> "Model":
        """The model, with every parameter fixed at its value in `parameters`."""
        problem = self._problem
        parts = {
            name: getattr(problem, name).fixed(problem.layout, self._fit.values)
            for name in ("kernel", "likelihood", "mean")
        }
        return self._source.replace(inference=self._source.inference.at_fixed_parameters(), **parts)

    @property
    def draws(self) -> dict[str, Array]:
        """Under MCMC, the (chains, draws) values of each learned number, named as when printed."""
        values, layout = self._sampled("draws").draws["values"], self._problem.layout
        return {layout.entries[place].name: values[..., place].copy() for place in layout.free}

    @cached_property
    def inference_data(self) -> Any:
        """The draws of MCMC, for ArviZ. Costly groups are computed when they are first read."""
        return inference_data(self._sampled("inference_data"))

    def _sampled(self, wanted: str) -> SampledFit:
        if not isinstance(self._fit, SampledFit):
            raise AttributeError(
                f"Only MCMC gives {wanted}. Fit with Model(..., inference=MCMC())."
            )
        return self._fit

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file of arrays and plain text, which `gpframe.load` opens."""
        from gpframe.storage import save

        save(path, self._source, self._fit)

    @property
    def predict(self) -> NoReturn:
        raise AttributeError(
            "Use predictive(X) for a new y, or latent(X) for f; then .mean or .sd."
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "inference_data"}

    def _report(self) -> Report:
        model, problem = self._source, self._problem
        solver = self._fit.solver
        title = (
            f"Posterior given {plural(len(problem.data), 'row')}: "
            f"{model.kernel.outline()}, {type(model.likelihood).__name__}, "
            f"{type(model.inference).__name__}"
        )
        notes = [
            *self._fit.notes(),
            *self._fit.kernel.notes(),
            *problem.mean.notes(problem.schema),
            *problem.likelihood.notes(),
            f"solver: {solver!r}, {'approximate' if solver.approximate else 'exact'}",
        ]
        return Report(title, self._fit.table(), notes)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
