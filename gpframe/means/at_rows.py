"""A mean at given rows, as a function of the model's values."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gpframe.distributions.sums import Asked, Sums
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels.functional import VALUE, Functional
from gpframe.means.base import Mean
from gpframe.parameters.layout import Layout


@dataclass(frozen=True, eq=False)
class Curves:
    """The parametric means at some rows, less their least-squares fit, which is in the offset."""

    means: list[Any]
    X: Asked
    functional: Functional

    @lazy
    def guess(self) -> Array:
        return np.sum([self.functional.apply(mean.offset, self.X) for mean in self.means], axis=0)

    def __call__(self, values: Array) -> Array:
        if values.ndim > 1:
            return np.array([self(one) for one in values])
        each = (partial(mean.at, values=values) for mean in self.means)
        return sum(self.functional.apply(at, self.X) for at in each) - self.guess

    def pull_back(self, values: Array, weights: Array, out: Array) -> None:
        X = self.X
        if isinstance(X, Sums):
            weights, X = weights @ X.weights, X.X
        for mean in self.means:
            mean.pull_back(X, values, weights, out)


@dataclass(frozen=True, eq=False)
class MeanAtRows:
    """offset + values[places] · basis + b · regressors, where b ~ N(prior_mean, I).

    `places` are the coefficients that an optimiser or a sampler moves. Those `solved` for in closed
    form are centre + scale ∘ b. The centre is near their estimate, so that little cancels. If they
    are `profiled`, b has no prior and takes its best value. `curves` adds what is not linear.
    """

    offset: Array  # (n,)
    places: Array
    basis: Array  # (places, n)
    solved: Array
    regressors: Array  # (solved, n)
    centre: Array
    scale: Array
    prior_mean: Array
    curves: Curves | None = None
    profiled: bool = False

    @classmethod
    def of(cls, mean: Mean, layout: Layout, X: Asked, functional: Functional = VALUE) -> Self:
        order = np.argsort(every := np.array(mean.places(), dtype=int))  # as in the layout
        every, basis = every[order], functional.apply(mean.basis, X).T[order]
        entries, starts = [layout.entries[place] for place in every], layout.start_values[every]
        solved = np.array([entry.is_integrated for entry in entries], dtype=bool)
        moved = np.array([entry.is_free for entry in entries], dtype=bool) & ~solved
        priors: list[Any] = [entry.prior for entry in entries if entry.is_integrated]
        scale, centre = np.array([prior.sd for prior in priors]), starts[solved]
        return cls(
            functional.apply(mean.offset, X) + np.dot(starts[~moved], basis[~moved]),
            every[moved],
            basis[moved],
            every[solved],
            basis[solved] * scale[:, None],
            centre,
            scale,
            (np.array([prior.mean for prior in priors]) - centre) / scale,
            Curves(curves, X, functional) if (curves := list(mean.curves())) else None,
        )

    def __call__(self, values: Array) -> Array:
        """The mean where b = 0, for one vector of values or a stack of them."""
        linear = self.linear(values)
        return linear if self.curves is None else linear + self.curves(values)

    def linear(self, values: Array) -> Array:
        """The same, with any parametric means at their least-squares fit."""
        if not len(self.places):
            return self.offset
        return self.offset + np.dot(values[..., self.places], self.basis)

    def profiling(self, layout: Layout) -> Self:
        """This trend, with the moved coefficients now set by generalised least squares."""
        centre = layout.start_values[self.places]
        scale = np.array([layout.entries[place].default.unit for place in self.places])
        return replace(
            self,
            offset=self.linear(layout.start_values),
            places=self.places[:0],
            basis=self.basis[:0],
            solved=self.places,
            regressors=self.basis * scale[:, None],
            centre=centre,
            scale=scale,
            prior_mean=0 * centre,
            profiled=True,
        )
