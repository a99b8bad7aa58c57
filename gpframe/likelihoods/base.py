"""What every likelihood offers."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from gpframe.data import Claim, Key, read_numbers, require_all
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.density import Density
from gpframe.likelihoods.quadrature import Integrals, average, integrate, tilt
from gpframe.likelihoods.tabulate import infer_power, infer_support, tabulate
from gpframe.parameters import Defaults, Scales
from gpframe.parameters.layout import Layout

_RULES = {"counts": "a whole number, 0 or more", "positive": "positive", "real": "finite"}


class Likelihood(Density):
    """p(y | f), row by row.

    One of your own needs `log_density`, `derivatives` and `draw`, written for arrays; quadrature
    supplies the rest. Set `log_concave` if it is, to open it to Laplace and EP. List positive
    parameters in `shapes`, each with a typical value, and values known for each row in `takes`:
    those reach every formula as keywords.

    >>> class Exponential(Likelihood):
    ...     log_concave = True
    ...     def log_density(self, y, f):
    ...         return -f - y * np.exp(-f)
    ...     def derivatives(self, y, f):
    ...         return y * np.exp(-f) - 1, -y * np.exp(-f), y * np.exp(-f)
    ...     def draw(self, f, rng):
    ...         return rng.exponential(np.exp(f))
    >>> Exponential().predict(np.array([0.5]), np.array([1.0])).mean.round(4)  # exp(0.5 + 1/2)
    array([2.7183])
    """

    log_concave: ClassVar[bool] = False
    centred: ClassVar[bool] = False  # whether the mean of y is f itself
    one_sided: ClassVar[bool] = False  # whether a row may bound f from one side only
    prefers_ep: ClassVar[bool] = (
        False  # whether every row does, which puts f's mode far from its mean
    )

    # Formulas that have a default, which a closed form may replace.

    @lazy
    def support(self) -> str:  # type: ignore[override]
        """Which values y takes: "counts", "positive" or "real"."""
        return infer_support(self)

    @lazy
    def link(self) -> str:
        """How f sets the size of y: "identity", "log", "logit" or "probit"."""
        return "identity" if self.support == "real" and not self._power else "log"

    def slope(self, y: Array, f: Array, **known: Any) -> Array:
        """The first derivative alone."""
        return self.derivatives(y, f, **known)[0]

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        centre = self.rough_latent(y, **known)
        return centre, 0.75 / np.sqrt(np.fmax(-self.derivatives(y, centre, **known)[1], 1))

    def cdf(self, y: Array, f: Array, **known: Any) -> Array:
        return tabulate(self, f, y, **known)[1].sum(axis=0)

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        y, mass = tabulate(self, f, np.inf, **known)
        mean = (mass * y).sum(axis=0)
        return mean, (mass * (y - mean) ** 2).sum(axis=0)

    def predictive_moments(self, mean: Array, variance: Array, **known: Any) -> tuple[Array, Array]:
        """The mean and variance of y when f ~ N(mean, variance)."""

        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            means, variances = part.likelihood.moments(nodes, **part.known)
            overall = average(means, log_weights)
            return [overall, average(variances + (means - overall[:, None]) ** 2, log_weights)]

        y = np.zeros(()) if self.support == "counts" else np.ones(())
        first, second = integrate(compute, Integrals(self, y, mean, variance, known), False)
        return first, second

    def rough_location(self, mean: Array, variance: Array, **known: Any) -> tuple[Array, Array]:
        """A finite centre and width of that distribution, from which to search for quantiles."""
        centre, square = self.predictive_moments(mean, np.minimum(variance, 1), **known)
        return centre, np.sqrt(square)

    def tilted(self, y: Array, mean: Array, variance: Array, **known: Any) -> tuple[Array, ...]:
        """log ∫ p(y | f) N(f | mean, variance) df, and the mean and variance of f under it."""
        return tuple(integrate(tilt, Integrals(self, y, mean, variance, known), True))

    def predict(self, mean: Array, variance: Array, **known: Any) -> Marginals:
        """The distribution of y when f ~ N(mean, variance)."""
        return Observed(self, mean, variance, known)

    # Reading data.

    def adapt(self, y: Any) -> Self:
        """This likelihood, with whatever it must learn from the training y to read any y."""
        return self

    def for_outputs(self, column: Key) -> Self:
        """This likelihood, for a model in which each level of this column is an output."""
        return self

    def used_columns(self) -> tuple[Key, ...]:
        """The columns of X that it reads."""
        return ()

    def claims(self) -> Iterator[Claim]:
        """What it says that those hold."""
        return iter(())

    def on(self, X: Array) -> Self:
        """This resolved likelihood, for these rows in place of the training rows."""
        return self

    def encode(self, y: Any) -> Any:
        """The user's y as numbers."""
        return y

    def is_possible(self, y: Array, **known: Any) -> Array:
        if self.support == "counts":
            return (y >= 0) & (y % 1 == 0)
        return y > 0 if self.support == "positive" else np.isfinite(y)

    def check(self, y: Array, **known: Any) -> None:
        """Raise a ValueError at the first y that cannot occur."""
        rule = f"{_RULES[self.support]} under {type(self).__name__}"
        require_all(self.is_possible(y, **known), y, "y", rule)

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        for name in known.keys() - set(self.takes):
            takes = f"It takes {', '.join(self.takes) or 'none'}."
            raise TypeError(f"{type(self).__name__} takes no value per row named {name!r}. {takes}")
        arrays = {n: read_numbers(v, n, rows) for n, v in known.items() if v is not None}
        for name, values in arrays.items():
            self.check_known(name, values)
        return arrays

    def check_known(self, name: str, values: Array) -> None:
        """Raise a ValueError at the first known value that cannot be."""

    def notes(self) -> list[str]:
        """What a printed posterior should say about it."""
        return []

    # Where defaults take their scale from.

    @lazy
    def _power(self) -> float:
        return 0.0 if self.centred else infer_power(self)

    def rough_latent(self, y: Array, **known: Any) -> Array:
        """A rough value of f at each row: by default, y itself or a multiple of its log."""
        if self.link == "identity":
            return y
        size = y + 0.5 if self.support == "counts" else np.abs(y)
        least = size[size > 0].min() if size.any() else 1.0
        return np.log(np.maximum(size, least)) / (self._power or 1.0)

    def latent_spread(self, signal: Array) -> float:
        """How much f may be expected to vary, given the rough values; 0 if they cannot tell."""
        return float(np.hypot(np.std(signal - signal[0]), 0 if self.link == "identity" else 1.0))

    def latent_reach(self, size: float) -> float:
        """How far a learned mean may go from the rough values, whose own size is given."""
        return 1e4 * size if self.link == "identity" else 20.0

    def defaults(self, scales: Scales) -> Defaults:
        """What the data suggest for each parameter."""
        return dict(self.shape_defaults())

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        return self.register(layout, self.defaults(scales))


class Observed(Marginals):
    """∫ p(y | f) N(f | mean, variance) df, at each point."""

    def __init__(
        self, likelihood: Likelihood, mean: Array, variance: Array, known: dict[str, Array]
    ) -> None:
        self.likelihood, self.latent, self.known = likelihood, (mean, variance), known
        self.discrete = likelihood.support == "counts"

    @lazy
    def _moments(self) -> tuple[Array, Array]:
        return self.likelihood.predictive_moments(*self.latent, **self.known)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def variance(self) -> Array:
        return self._moments[1]

    def rough_location(self) -> tuple[Array, Array]:
        return self.likelihood.rough_location(*self.latent, **self.known)

    def log_density(self, values: Array) -> Array:
        possible = self.likelihood.is_possible(values, **self.known)
        y = np.where(possible, values, 0.0 if self.discrete else 1.0)
        return np.where(possible, self.likelihood.tilted(y, *self.latent, **self.known)[0], -np.inf)

    def cdf(self, values: Array) -> Array:
        if not self.discrete:
            return self.cdf_and_density(values)[0]
        whole = Integrals(self.likelihood, np.floor(values), *self.latent, self.known)
        column, cdf = whole.column(), np.zeros(whole.shape)
        if len(rows := np.flatnonzero(column.y >= 0)):
            cdf.flat[rows] = self._count_cdf(column.take(rows))
        return np.minimum(cdf, 1)

    def cdf_and_density(self, values: Array) -> tuple[Array, Array]:
        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            density = average(np.exp(part.log_density(nodes)), log_weights)
            return [*_average_cdf(part, nodes, log_weights), density]

        inside = (values > 0) | (self.likelihood.support == "real")
        whole = Integrals(self.likelihood, np.where(inside, values, 1.0), *self.latent, self.known)
        cdf, density = np.where(inside, integrate(compute, whole, False), 0.0)
        return np.clip(cdf, 0, 1), density

    def _count_cdf(self, column: Integrals) -> Array:
        return integrate(_average_cdf, column, False).ravel()


def _average_cdf(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
    return [average(part.likelihood.cdf(part.y, nodes, **part.known), log_weights)]
