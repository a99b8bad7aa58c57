"""What every likelihood offers."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from gpframe.data import Claim, Key, read_column, read_numbers, require_all
from gpframe.data.columns import is_number
from gpframe.distributions import Distribution
from gpframe.distributions.marginals import Marginals
from gpframe.distributions.transforms import AXES
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.likelihoods.density import Density, differences
from gpframe.likelihoods.observed import Observed
from gpframe.likelihoods.quadrature import Integrals, average, integrate, tilt
from gpframe.likelihoods.supports import RULES, refuse
from gpframe.likelihoods.tabulate import infer_power, infer_support, probe, tabulate
from gpframe.likelihoods.varying import Function, Varying, as_parameter
from gpframe.means import Mean
from gpframe.parameters import Default, Defaults, Scales
from gpframe.parameters.layout import Layout

CENSORED = "censored"  # the value per row that every likelihood takes
SIZES = ("exposure", "trials")  # the values per row that the mean of y is in proportion to


class Likelihood(Density):
    """p(y | f), row by row.

    One of your own needs its `support`, and `log_density` and `draw` written for arrays. The rest
    is found numerically. Set `log_concave` if it is, to open it to Laplace and EP. List positive
    parameters in `shapes`, each with a typical value, and values known for each row in `takes`:
    those reach every formula as keywords.

    >>> class Exponential(Likelihood):
    ...     support, log_concave = "positive", True
    ...     def log_density(self, y, f):
    ...         return -f - y * np.exp(-f)
    ...     def draw(self, f, rng):
    ...         return rng.exponential(np.exp(f))
    >>> Exponential().predict(np.array([0.5]), np.array([1.0])).mean.round(4)  # exp(0.5 + 1/2)
    array([2.7183])
    """

    log_concave: ClassVar[bool] = False
    one_sided: ClassVar[bool] = False  # whether a row may bound f from one side only
    prefers_ep: ClassVar[bool] = False  # whether many do, which puts f's mode far from its mean
    nodes: ClassVar[int] = 14  # of Gauss and Hermite, for the average of `log_density` over f
    centred = False  # whether the mean of y is f itself
    is_gaussian = False  # whether f has a closed-form posterior
    is_relative: ClassVar[bool] = False  # whether only the differences between functions matter
    read_shape = staticmethod(as_parameter)

    def __init__(self, **shapes: Any) -> None:
        self.set_shapes(shapes)

    # Formulas that have a default, which a closed form may replace.

    @lazy
    def support(self) -> str:  # type: ignore[override]
        """Which values y takes: "counts", "classes", "positive", "proportion" or "real"."""
        return infer_support(self)

    @property
    def is_discrete(self) -> bool:
        return self.support in ("counts", "classes")

    @lazy
    def link(self) -> str:
        """How f sets the size of y: "identity", "log" or "log odds"; "logit" or "probit"."""
        if self.support == "proportion":
            return "log odds"
        return "identity" if self.support == "real" and not self._power else "log"

    def derivatives(self, y: Array, f: Array, **known: Any) -> tuple[Array, ...]:
        """The first, second and third derivatives of `log_density` in f."""
        return differences(partial(self.log_density, y, **known), f, self._width)

    @lazy
    def _width(self) -> float:
        """A distance in f over which `log_density` is smooth, from draws of y where f is 0."""
        with np.errstate(all="ignore"):
            y = probe(self, np.zeros(99))
            rough = self.rough_latent(y, **dict.fromkeys(self.takes, np.ones(len(y))))
        scatter = float(np.ptp(np.quantile(rough, [0.25, 0.75])))
        return scatter if self.link == "identity" else min(max(scatter or 1.0, 1e-6), 1.0)

    def replace(self, **changes: Any) -> Self:
        other = super().replace(**changes)
        if changes:
            vars(other).pop("_width", None)
        return other

    def slope(self, y: Array, f: Array, **known: Any) -> Array:
        """The first derivative alone."""
        return self.derivatives(y, f, **known)[0]

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        centre = self.rough_latent(y, **known)
        return centre, 0.75 / np.sqrt(np.fmax(-self.derivatives(y, centre, **known)[1], 1))

    def cdf(self, y: Array, f: Array, **known: Any) -> Array:
        return tabulate(self, f, y, **known)[1].sum(axis=0)

    def log_cdf(self, y: Array, f: Array, **known: Any) -> Array:
        return np.log(self.cdf(y, f, **known))

    def log_survival(self, y: Array, f: Array, **known: Any) -> Array:
        """log Pr(Y > y | f)."""
        return np.log1p(-np.minimum(self.cdf(y, f, **known), 1))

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

        y = np.full((), 0.0 if self.support == "counts" else 0.5)
        first, second = integrate(compute, Integrals(self, y, mean, variance, known), False)
        return first, second

    def rough_location(self, mean: Array, variance: Array, **known: Any) -> tuple[Array, Array]:
        """A finite centre and width of that distribution, from which to search for quantiles.

        They are of log y if that is positive, and of its log odds if it is a proportion.
        """
        if (axis := AXES.get(self.support)) is None or self.support == "real":
            centre, square = self.predictive_moments(mean, np.minimum(variance, 1), **known)
            return centre, np.sqrt(square)
        with np.errstate(all="ignore"):
            centre, square = self.moments(np.clip(mean, -300, 300), **known)
            scatter = np.fmin(np.sqrt(square) * np.exp(axis.log_slope(centre)), 3.0)
            centre = np.nan_to_num(axis.forward(centre)).clip(-300, 300)
            return centre, np.sqrt(variance + scatter**2)

    def tilted(self, y: Array, mean: Array, variance: Array, **known: Any) -> tuple[Array, ...]:
        """log ∫ p(y | f) N(f | mean, variance) df, and the mean and variance of f under it."""
        return tuple(integrate(tilt, Integrals(self, y, mean, variance, known), True))

    @property
    def has_closed_tilt(self) -> bool:
        return type(self).tilted is not Likelihood.tilted

    def predict(self, mean: Array, variance: Array, **known: Any) -> Marginals:
        """The distribution of y when f ~ N(mean, variance)."""
        return Observed(self, mean, variance, known)

    def distribution(self, *arguments: Any, **options: Any) -> Distribution:
        """What a user holds, given the arguments of `Distribution`."""
        return Distribution(*arguments, encode=self.encode, **options)

    def first_sites(self, y: Array, **known: Any) -> Array:
        """The precision and shift of a Gaussian in f for each row, to begin an iteration with."""
        f = self.rough_latent(y, **known)
        first, second, _ = self.derivatives(y, f, **known)
        precision = np.maximum(-second, 0)
        return np.array([precision, np.where(precision > 0, first, 0.0) + precision * f])

    # Further latent functions.

    @lazy
    def varying(self) -> dict[str, Varying]:
        """The parameters that were given as kernels."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Varying)}

    def priors(self) -> list[Any]:
        """The kernels and means that it holds."""
        return [part for one in self.varying.values() for part in (one.kernel, one.mean)]

    def latents(self) -> list[Any]:
        """The names of all the latent functions."""
        return ["f", *self.varying]

    def named_means(self, mean: Mean) -> list[tuple[str, Mean]]:
        """The mean of each function that has the model's kernel, and the name of its parameters."""
        return [("mean", mean)]

    def with_priors(self, kernel: Kernel, means: list[Mean]) -> Self:
        """This likelihood, given that kernel and those means once they are resolved."""
        return self

    def functions(self) -> list[Function]:
        """Once it is resolved, the latent functions that follow the first."""
        return [Function(name, one.kernel, one.mean) for name, one in self.varying.items()]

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
        if (labels := read_column(y, "y")[0].array).dtype == object:
            for row in (
                r for r, item in enumerate(labels) if item is not None and not is_number(item)
            ):
                refuse(labels, row, f"a number under {type(self).__name__}")
        return y

    def is_possible(self, y: Array, **known: Any) -> Array:
        if self.support == "counts":
            return (y >= 0) & (y % 1 == 0)
        return AXES[self.support].contains(y)

    def just_below(self, y: Array) -> Array:
        """The greatest value whose cdf leaves y itself out."""
        return np.ceil(y) - 1 if self.support == "counts" else np.nextafter(y, -np.inf)

    def check(self, y: Array, **known: Any) -> None:
        """Raise a ValueError at the first y that cannot occur."""
        if not (possible := self.is_possible(y, **known)).all():
            refuse(y, int(possible.argmin()), f"{RULES[self.support]} under {self.outline()}")

    def outline(self) -> str:
        """Its name, without its parameters."""
        varying = ", ".join(f"{name}={one.kernel.outline()}" for name, one in self.varying.items())
        return type(self).__name__ + (varying and f"({varying})")

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        for name in known.keys() - {*self.takes, CENSORED}:
            takes = f"It takes {', '.join([*self.takes, CENSORED])}."
            raise TypeError(f"{type(self).__name__} takes no value per row named {name!r}. {takes}")
        arrays = {n: read_numbers(v, n, rows) for n, v in known.items() if v is not None}
        for name, values in arrays.items():
            if name == CENSORED:
                rule = "1 if the value lies above y, -1 if it lies below, and otherwise 0"
                require_all(np.isin(values, (-1, 0, 1)), values, name, rule)
            else:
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
        if self.link == "log odds":
            return AXES["proportion"].forward(np.clip(y, 1e-300, 1 - 1e-16))
        size = y + 0.5 if self.support == "counts" else np.abs(y)
        least = size[size > 0].min() if size.any() else 1.0
        return np.log(np.maximum(size, least)) / (self._power or 1.0)

    def latent_spread(self, signal: Array) -> float:
        """How much f may be expected to vary, given the rough values; 0 if they cannot tell."""
        spread = float(np.std(signal - signal[0]))
        if self.support == "counts":  # small counts hide how much their rate varies
            return float(np.hypot(spread, 0 if self.link == "identity" else 1.0))
        return spread if self.link == "identity" else spread or 1.0

    def latent_reach(self, size: float) -> float:
        """How far a learned mean may go from the rough values, whose own size is given."""
        return 1e4 * size if self.link == "identity" else 20.0

    def defaults(self, scales: Scales) -> Defaults:
        """What the data suggest for each parameter."""
        return dict(self.shape_defaults())

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        """A parameter that varies is left at a typical value, for rough formulas."""
        defaults, varying, typical = self.defaults(scales), {}, {}
        for name, one in self.varying.items():
            default = defaults.pop(name)
            assert isinstance(default, Default)
            varying[name] = one.resolve(layout, scales, name, default)
            typical[name] = default.typical
        resolved = self.replace(varying=varying, varied=tuple(varying), **typical)
        return resolved.register(layout, defaults)

    def fixed(self, layout: Layout, values: Array) -> Self:
        varying = {name: one.fixed(layout, values) for name, one in self.varying.items()}
        return super().fixed(layout, values).replace(varying=varying, varied=(), **varying)
