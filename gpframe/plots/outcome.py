"""How a posterior's y is shown beside its f."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from gpframe.data import Encoded
from gpframe.distributions import Distribution
from gpframe.distributions.transforms import AXES
from gpframe.foundation.linalg import Array
from gpframe.inference import MCMC
from gpframe.kernels.centred import columns_of
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit, Gaussian
from gpframe.likelihoods.base import CENSORED, SIZES
from gpframe.likelihoods.classes import Classes
from gpframe.plots.section import Inputs, Section
from gpframe.posterior import Posterior

STEP = 1e-4  # of a difference in f
SCALES = {"boxcox": "Box–Cox", "log odds": "logit"}  # how a transform or a link is written


class Outcome:
    """The training y, per unit of exposure or per trial where the rows have those."""

    def __init__(self, posterior: Posterior) -> None:
        self.inputs, self.posterior = Inputs(posterior), posterior
        self.likelihood: Any = posterior.model.likelihood
        self.data, self.y_name = posterior.training.data, posterior.training.y_name or "y"
        self.known = {name: v for name, v in self.data.known.items() if name != CENSORED}
        self.censored = self.data.known.get(CENSORED, np.zeros(len(self.data)))
        self.values = per_unit(self.data.y, self.known)
        self.is_binary = isinstance(self.likelihood, BernoulliLogit | BernoulliProbit)
        self.has_classes = isinstance(self.likelihood, Classes)  # Softmax or Ordinal
        # Where a parameter varies, `expected` may refuse `without=`. It is then for a new group.
        self.omits_groups = self.likelihood.centred or not self.likelihood.varying
        self.labels: dict[Any, float] = {}  # each with its value in y
        if self.is_binary:
            self.labels = dict(zip(self.likelihood.classes or (0, 1), (0, 1), strict=True))
        elif self.has_classes:
            self.labels = dict(zip(self.likelihood.classes, self.likelihood.codes, strict=True))

    @property
    def name(self) -> str:
        """The label of E[y | f]."""
        if self.is_binary:
            return f"Pr({self.y_name} = {list(self.labels)[1]})"
        return " / ".join([self.y_name, *(size for size in SIZES if size in self.known)])

    @property
    def latent_name(self) -> str:
        likelihood = self.likelihood
        if likelihood.centred:
            return self.name
        if not type(likelihood).__module__.startswith("gpframe."):  # its f may mean anything
            return "f"
        if self.has_classes:
            return f"log odds of a higher {self.y_name}" if likelihood.ordered else "f"
        scale = getattr(likelihood, "transform", likelihood.link)
        scale = SCALES.get(scale, scale)
        return f"{scale} {self.name}" if self.is_binary else f"{scale}({self.name})"

    @property
    def is_rate(self) -> bool:
        """Whether the mean of y is positive, and varies by ratios."""
        return self.likelihood.support == "positive" or self.likelihood.link == "log"

    @property
    def map_steps(self) -> int:
        """The points along each side of a default map: fewer where each is costly."""
        if isinstance(self.posterior.model.inference, MCMC):
            return 40
        return 100 if isinstance(self.likelihood, Gaussian) else 64

    def usual(self, count: int) -> dict[str, Array]:
        """The values per row for `count` new rows: one unit of exposure or trial, else medians."""
        return {
            name: np.full(count, 1.0 if name in SIZES else np.median(values))
            for name, values in self.known.items()
        }

    def latent(self, section: Section) -> Distribution:
        """f on the section, with no group effects."""
        return self.posterior.latent(Encoded(section.rows), without=self._group_terms(section))

    def expected(self, section: Section, label: Any = None) -> Distribution:
        """E[y | f] on the section for one unit, or a class's probability, with no group effects."""
        without, rows = self._group_terms(section) if self.omits_groups else None, section.rows
        known = self.usual(len(rows))
        return self.posterior.expected(Encoded(rows), label, without=without, **known)

    def adjusted(self, section: Section) -> tuple[Array, bool]:
        """Each shown y as it would be at the held values, and whether any row had to be moved.

        It keeps its difference from the fit on the link's scale. So a count keeps its ratio to the
        fitted rate, and a 0 stays 0.
        """
        y, rows, moved = self.values[section.on], self.data.X[section.on], section.moved
        if self.labels or np.array_equal(rows, moved):
            return y, False
        both, likelihood = np.vstack([rows, moved]), self.likelihood
        scale, f = AXES["real"], self.posterior.latent(Encoded(both)).mean
        with np.errstate(divide="ignore", invalid="ignore"):
            if isinstance(likelihood, Gaussian):
                scale = likelihood.scale
            elif likelihood.link != "identity":
                scale = AXES["positive" if likelihood.link == "log" else "proportion"]
                f = scale.forward(self._given(both).moments(f, **self.usual(len(f)))[0])
            shifted = scale.inverse(scale.forward(y) + (f[len(y) :] - f[: len(y)]))
        return np.where(scale.contains(y), shifted, y), True

    @cached_property
    def residuals(self) -> Array:
        """Each row's residual on the scale of f. Adding a term's value gives its partial residual.

        Under a link, each working residual is multiplied by the root of its weight relative to the
        mean weight, so that all have about the same variance, as in mgcv.
        """
        X, y, likelihood = self.data.X, self.data.y, self.likelihood
        f = self.posterior.latent(Encoded(X)).mean
        if isinstance(likelihood, Gaussian) or likelihood.link == "identity":
            return likelihood.rough_latent(y, **self.known) - f
        given = self._given(X)
        mean, variance = given.moments(f, **self.known)
        slope = (given.moments(f + STEP, **self.known)[0] - mean) / STEP
        with np.errstate(all="ignore"):
            weight = np.nanmean(slope**2 / variance)
            return np.sign(slope) * (y - mean) / np.sqrt(variance * weight)

    def parameter(self, name: str, latent: Array) -> Array:
        """A parameter that varies, from the values of its latent function."""
        default = self.likelihood.shape_defaults().get(name)
        if default and default.is_probability:
            return special.expit(latent)
        return latent if default and not default.positive else np.exp(latent)

    def _group_terms(self, section: Section) -> list[str] | None:
        terms, free = self.posterior.model.kernel.summands(), set(section.free)
        return [term.labels()[0] for term in terms if free & set(columns_of(term))] or None

    def _given(self, rows: Array) -> Any:
        """The likelihood, with each parameter that varies at its typical value in these rows."""
        latent, names = self.posterior.latent, self.likelihood.varying
        values = {name: self.parameter(name, latent(Encoded(rows), name).mean) for name in names}
        return self.likelihood.replace(**values)


def per_unit(y: Array, known: dict[str, Any]) -> Array:
    size = next((np.ravel(known[name]) for name in SIZES if name in known), 1.0)
    return y / np.where(np.greater(size, 0), size, np.nan)
