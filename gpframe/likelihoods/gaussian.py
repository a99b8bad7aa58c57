"""Gaussian noise, on y or on a transform of it."""

from typing import Any, Self

import numpy as np
from scipy import special

from gpframe.data import read_column, require_all
from gpframe.distributions.marginals import Marginals, NormalMarginals, TransformedMarginals
from gpframe.distributions.transforms import AXES, BoxCox, Transform
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.links import Probit
from gpframe.likelihoods.noise import NOISE_FLOOR, AdditiveNoise
from gpframe.likelihoods.varying import as_parameter
from gpframe.parameters import WEAK_SIGMA, Default, Defaults, Scales, as_setting
from gpframe.parameters.layout import Layout
from gpframe.priors import HalfNormal

SUPPORTS = {None: "real", "log": "positive", "logit": "proportion", "boxcox": "positive"}
POWER = Default.real(0.0, 0.5, 3.0)


class Gaussian(AdditiveNoise):
    """y = f + noise, of variance noise_sd² + error_sd².

    `noise_sd` may be 0, or a kernel if it varies with X. `error_sd` is known for each row, and is a
    keyword of `fit` and `predictive`. With `by`, each level of that column has its own `noise_sd`.
    A model of several outputs has that by default, unless `by=False`. `levels` gives their order.

    With a `transform`, which is "log", "logit" or "boxcox", that of y is f + noise. Box and Cox's
    `power` is a parameter like any other. Their transform is scaled to agree with log y at
    `centre`, which is the geometric mean of y unless it is given.

    `gradient_sd` is the noise in the slopes that `fit` gets as `gradients`, along each column that
    has any. Left out, it is 0 if `noise_sd` is, and otherwise unknown.
    """

    takes = ("error_sd",)
    log_concave = True
    noise = "noise_sd"
    nodes = 4  # which is exact for the cube of a parabola

    def __init__(
        self,
        noise_sd: Any = None,
        *,
        transform: str | None = None,
        power: Any = None,
        centre: float | None = None,
        by: Any = None,
        levels: Any = None,
        gradient_sd: Any = None,
    ) -> None:
        if not isinstance(transform, str | None) or transform not in SUPPORTS:
            raise ValueError(f'transform must be "log", "logit" or "boxcox": got {transform!r}.')
        if transform != "boxcox" and (power is not None or centre is not None):
            raise ValueError('power and centre are for transform="boxcox".')
        if centre is not None and not centre > 0:
            raise ValueError(f"centre must be positive: got {centre!r}.")
        self.noise_sd = as_parameter(noise_sd, "noise_sd", zero=True)
        self.gradient_sd = as_setting(gradient_sd, "gradient_sd", zero=True)
        self.transform, self.centre = transform, centre
        self.power = as_setting(power, "power", positive=False)
        self.support, self.centred = SUPPORTS[transform], transform is None
        self.is_gaussian = not self.varying
        self.set_by(by, levels)

    @property
    def scale(self) -> Transform:
        """The map from y to the scale of f."""
        if self.transform != "boxcox":
            return AXES[self.support]
        is_number = isinstance(self.power, float | np.ndarray)
        return BoxCox(self.power if is_number else POWER.typical, self.centre or 1.0)

    def variance(self, error_sd: Any = 0.0) -> Any:
        return self.noise_sd**2 + error_sd**2

    def log_density(self, y: Array, f: Array, **known: Array) -> Array:
        normal = NormalMarginals(f, self.variance(**known))
        return normal.log_density(self.scale.forward(y)) + self.scale.log_slope(y)

    def derivatives(self, y: Array, f: Array, **known: Array) -> tuple[Array, ...]:
        variance = self.variance(**known)
        first = (self.scale.forward(y) - f) / variance
        return first, np.zeros(first.shape) - 1 / variance, np.zeros(first.shape)

    def draw(self, f: Array, rng: np.random.Generator, **known: Array) -> Array:
        return self.scale.inverse(rng.normal(f, np.sqrt(self.variance(**known))))

    def predict(self, mean: Array, variance: Array, **known: Array) -> Marginals:
        normal = NormalMarginals(mean, variance + self.variance(**known))
        return normal if self.centred else TransformedMarginals(normal, self.scale)

    def tilted(self, y: Array, mean: Array, variance: Array, **known: Any) -> tuple[Array, ...]:
        noise = self.variance(**known)
        gain = variance / (variance + noise)
        log_mass = self.predict(mean, variance, **known).log_density(y)
        return log_mass, mean + gain * (self.scale.forward(y) - mean), gain * noise

    def tilted_beyond(
        self, y: Array, mean: Array, variance: Array, side: Array, **known: Any
    ) -> tuple[Array, ...]:
        """`tilted`, for a value that lies above y where `side` is 1, and below it where −1."""
        sd = np.sqrt(variance + self.variance(**known))
        score, gain = side * (mean - self.scale.forward(y)) / sd, variance / sd
        first, second, _ = Probit.derivatives(score)
        return special.log_ndtr(score), mean + side * gain * first, variance + gain**2 * second

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        return self.scale.forward(y), np.sqrt(self.variance(**known))

    def cdf(self, y: Array, f: Array, **known: Any) -> Array:
        return self.predict(f, 0 * f, **known).cdf(y)

    def log_cdf(self, y: Array, f: Array, **known: Any) -> Array:
        return special.log_ndtr((self.scale.forward(y) - f) / np.sqrt(self.variance(**known)))

    def log_survival(self, y: Array, f: Array, **known: Any) -> Array:
        return special.log_ndtr((f - self.scale.forward(y)) / np.sqrt(self.variance(**known)))

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        predicted = self.predict(f, 0 * f, **known)
        return predicted.mean, predicted.variance

    def rough_latent(self, y: Array, **_: Any) -> Array:
        return self.scale.forward(y)

    def adapt(self, y: Any) -> Self:
        if self.transform != "boxcox" or self.centre is not None:
            return self
        values = read_column(y, "y")[0].array
        usable = values[AXES["positive"].contains(values)] if values.dtype == float else values[:0]
        return self.replace(centre=float(np.exp(np.log(usable).mean())) if len(usable) else None)

    def defaults(self, scales: Scales) -> Defaults:
        defaults = super().defaults(scales)
        if scales.slopes:
            defaults["gradient_sd"] = [self._slope_noise(scales, index) for index in scales.slopes]
        return defaults | ({"power": POWER} if self.transform == "boxcox" else {})

    def _slope_noise(self, scales: Scales, index: int) -> Default:
        """Like y's noise beside y's spread. If that is known, it says what to expect of slopes."""
        slopes = scales.slopes[index][~np.isnan(scales.slopes[index])]
        size = max(
            np.sum(slopes**2 / len(slopes)) ** 0.5, scales.spread / scales.column_spread(index)
        )
        bounds = (NOISE_FLOOR * size, 100 * size)
        default = Default(size / 4, (size / 1000, size), bounds, HalfNormal(size))
        if isinstance(self.noise_sd, float) and self.noise_sd:
            typical = self.noise_sd * size / scales.spread
            bounds = (min(bounds[0], typical / 100), max(bounds[1], 100 * typical))
            default = Default.around(typical, bounds, sigma=WEAK_SIGMA)
        return default.but(column=scales.schema.columns[index].label)

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        if scales.slopes and self.gradient_sd is None and self.noise_sd == 0:
            return self.replace(gradient_sd=0.0).resolve(layout, scales)
        return super().resolve(layout, scales)

    def outline(self) -> str:
        return super().outline() + (f" on {self.transform} y" if self.transform else "")

    def check_known(self, name: str, values: Array) -> None:
        require_all(values >= 0, values, name, "0 or more")
