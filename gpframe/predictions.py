"""What a posterior says about f and y at any rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpframe.data import (
    Encoded,
    as_count,
    column_or_values,
    require_aligned,
)
from gpframe.distributions import Distribution, LatentDistribution
from gpframe.distributions.sums import contrasts
from gpframe.foundation.linalg import Array, Seed
from gpframe.foundation.report import list_some
from gpframe.inference.averaging.extension import Extension
from gpframe.inference.fit import Fit
from gpframe.inference.pathwise import Functions
from gpframe.inference.several import combination, expected
from gpframe.inference.specification import Specification
from gpframe.kernels import Sum
from gpframe.kernels.functional import VALUE, Functional, is_additive
from gpframe.likelihoods.base import SIZES


class Predictions:
    """The calls of a `Posterior` that take an X."""

    def __init__(self, model: Specification, fit: Fit | Extension) -> None:
        assert model.inference is not None
        self._source, self._inference = model, model.inference
        self._extension = fit if isinstance(fit, Extension) else Extension(model, fit)
        self._base = self._extension.base.problem  # it may lack the latest rows of a long series

    def latent(
        self, X: Any, part: str | None = None, *, without: Any = None, centred: bool | None = None
    ) -> LatentDistribution:
        """f at the rows of X; or a named term of a sum (mean left out); or f `without` some.

        A `centred` part is less its average over the training rows. That is the default where
        terms read different columns and the mean's constant is uncertain. `part` may also be one of
        `latents`: a class, or a parameter that varies, on the scale of its log or its logit.
        """
        return self._distribution(X, self._functional(part, without, centred))

    def _functional(self, part: str | None, without: Any, centred: bool | None) -> Functional:
        kernel, of = self._base.kernel, Functional.parts(part, without)
        if self._is_function(part) or of == VALUE:
            return of
        if centred is None:
            uncertain = self._inference.is_bayesian and self._source.mean.learns_constant()
            centred = uncertain and is_additive(kernel)
        return of.centred(kernel, self._extension.whole.problem.data.X) if centred else of

    def derivative(
        self,
        X: Any,
        column: int | str | None = None,
        part: str | None = None,
        *,
        without: Any = None,
    ) -> LatentDistribution:
        """The distribution of ∂f / ∂column at the rows of X, or a term's. Times count in days."""
        problem, of = self._base, Functional.parts(part, without)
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
        if part is not None and part not in self.latents:
            raise ValueError(
                f"part must name a latent function, one of {list_some(self.latents)}: got "
                f"{part!r}. To draw a term of the kernel, use latent(X, part).sample(count)."
            )
        shares = self._shares(self._function(Functional(part))[0])
        return Functions(
            self._extension.whole.gps, shares, as_count(count, "count"), np.random.default_rng(rng)
        )

    def _function(self, of: Functional) -> tuple[int, Functional]:
        """The place of the latent function that is asked about, and what is asked of it."""
        names = self.latents
        if self._is_function(of.term):
            return names.index(of.term), replace(of, term=None)
        if self._base.likelihood.is_relative:
            raise ValueError(
                f"Each class has a latent function. Name one of {list_some(names)}, as in "
                f"latent(X, {names[0]!r}). For a class's probability, use expected()."
            )
        return 0, of

    def _shares(self, index: int) -> Array:
        """Of each latent function in one of them. A class's counts from their average."""
        count = len(self.latents)
        return np.eye(count)[index] - self._base.likelihood.is_relative / count

    def _rows(self, tables: dict[str, Any], of: Functional) -> list[Array]:
        """Each table encoded, with a new group numbered alike in them all."""
        (index, of), problem = self._function(of), self._base
        function, schema = problem.functions[index], problem.schema
        of.variance(function.kernel, problem.data.X[:1])  # what the kernel lacks is refused now
        unread = of.unread(function.kernel, function.mean.used_columns(), schema)
        for table in list(tables.values())[:-1]:
            schema = schema.including(table, unread)
        return [schema.encode(table, name, unread) for name, table in tables.items()]

    def _distribution(self, X: Any, of: Functional) -> LatentDistribution:
        (rows,), (index, of) = self._rows({"X": X}, of), self._function(of)
        gps = self._extension.whole.gps if of.averages else self._extension.at(rows)
        if self._base.likelihood.is_relative:
            return combination(gps, self._shares(index), rows, of)
        return gps.functions[index].of_f(rows, of)

    def _is_function(self, name: Any) -> bool:
        return len(self.latents) > 1 and name in self.latents

    def expected(
        self, X: Any, label: Any = None, *, without: Any = None, **known: Any
    ) -> Distribution:
        """The distribution of E[y | f] at the rows of X: a rate, a probability or a mean.

        It is for one unit of exposure or one trial, unless those are given. With the `label` of a
        class, it is the distribution of that class's probability. `without` is as in `latent`.
        """
        problem, likelihood = self._base, self._source.likelihood
        if likelihood.centred and label is None:
            return self.latent(X, without=without)
        if without is not None and likelihood.varying:
            raise ValueError("without= does not work here, since a parameter varies. Use latent().")
        if likelihood.is_relative and label is None:
            classes = list_some(self.latents)
            raise ValueError(f"Name the class whose probability you want: one of {classes}.")
        if label is not None and not likelihood.is_discrete:
            raise ValueError(f"{likelihood.outline()} has no classes, so leave the label out.")
        require_aligned({"X": X, **known})
        of, schema = self._functional(None, without, None), problem.schema
        unread = of.unread(problem.kernel, problem.mean.used_columns(), schema)
        unread -= set(schema.locate(None if likelihood.is_relative else likelihood.used_columns()))
        rows = schema.encode(X, unread=unread)
        units = {name: 1 for name in likelihood.takes if name in SIZES}
        code = None if label is None else float(likelihood.encode(label))
        known = likelihood.read_known(units | known, len(rows))
        return expected(self._extension.at(rows), rows, known, code, of)

    def predictive(self, X: Any, **known: Any) -> Distribution:
        """The distribution of a new y at the rows of X."""
        require_aligned({"X": X, **known})
        rows = self._base.schema.encode(X)
        return self._extension.at(rows).of_y(rows, self._base.read_known(known, len(rows)))

    @property
    def parts(self) -> list[str]:
        """The names of the kernel's additive terms, as `latent` takes them."""
        kernel = self._base.kernel
        terms = kernel.parts if isinstance(kernel, Sum) else [kernel]
        return [label for term in terms for label in term.labels()[:1]]

    @property
    def latents(self) -> list[Any]:
        """The names of the latent functions, as `latent` takes them if there are several."""
        return self._source.likelihood.latents()
