"""Positive values, proportions and times to an event."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.links import Logit
from gpframe.parameters import Default, Defaults, Scales


def _concentration(typical: float, power: float) -> Default:
    """For a parameter that goes as the scatter of y about f, on the link's scale, to −`power`."""
    bounds = (min(typical, 1.0) * 30.0**-power, typical * 1e5**power)
    return Default.around(typical, bounds, reach=3**power, sigma=1.5 * power)


class Gamma(Likelihood):
    """Positive y of mean μ = exp(f) and variance μ² / shape."""

    shapes: ClassVar = {"shape": 4.0}
    support, link, log_concave = "positive", "log", True
    shape: Any

    def __init__(self, shape: Any = None) -> None:
        super().__init__(shape=shape)

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        k, gap = self.shape, np.log(y) - f
        return k * (gap - np.expm1(gap)) + (k * (np.log(k) - 1) - special.gammaln(k) - np.log(y))

    def derivatives(self, y: Array, f: Array, **_: Any) -> tuple[Array, ...]:
        ratio = self.shape * y * np.exp(-f)
        return ratio - self.shape, -ratio, ratio

    def landmark(self, y: Array, **_: Any) -> tuple[Any, Any]:
        return np.log(y), 0.75 / np.sqrt(np.maximum(self.shape, 1))

    def draw(self, f: Array, rng: np.random.Generator, **_: Any) -> Array:
        return rng.gamma(self.shape, np.exp(f) / self.shape)

    def cdf(self, y: Array, f: Array, **_: Any) -> Array:
        return special.gammainc(self.shape, self.shape * y * np.exp(-f))

    def log_survival(self, y: Array, f: Array, **_: Any) -> Array:
        return np.log(special.gammaincc(self.shape, self.shape * y * np.exp(-f)))

    def moments(self, f: Array, **_: Any) -> tuple[Array, Array]:
        return np.exp(f), np.exp(2 * f) / self.shape

    def defaults(self, scales: Scales) -> Defaults:
        return {"shape": _concentration(4 / scales.spread**2, 2)}


class Weibull(Likelihood):
    """Times to an event: Pr(Y > y) = exp(−(y / exp(f))^shape). The hazard rises if shape > 1."""

    shapes: ClassVar = {"shape": 1.5}
    support, link, log_concave = "positive", "log", True
    shape: Any

    def __init__(self, shape: Any = None) -> None:
        super().__init__(shape=shape)

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        z = self.shape * (np.log(y) - f)
        return z - np.exp(z) + np.log(self.shape / y)

    def derivatives(self, y: Array, f: Array, **_: Any) -> tuple[Array, ...]:
        k, hazard = self.shape, -self.log_survival(y, f)
        return k * (hazard - 1), -(k**2) * hazard, k**3 * hazard

    def landmark(self, y: Array, **_: Any) -> tuple[Any, Any]:
        return np.log(y), 0.75 / np.maximum(self.shape, 1)

    def draw(self, f: Array, rng: np.random.Generator, **_: Any) -> Array:
        return np.exp(f) * rng.weibull(self.shape, f.shape)

    def cdf(self, y: Array, f: Array, **_: Any) -> Array:
        return -np.expm1(self.log_survival(y, f))

    def log_survival(self, y: Array, f: Array, **_: Any) -> Array:
        return -np.exp(self.shape * (np.log(y) - f))

    def moments(self, f: Array, **_: Any) -> tuple[Array, Array]:
        first, second = (special.gamma(1 + order / self.shape) for order in (1, 2))
        return np.exp(f) * first, np.exp(2 * f) * (second - first**2)

    def defaults(self, scales: Scales) -> Defaults:
        return {"shape": _concentration(2 / scales.spread, 1)}


class Beta(Likelihood):
    """Proportions of mean μ = 1 / (1 + exp(−f)) and variance μ (1 − μ) / (1 + precision)."""

    shapes: ClassVar = {"precision": 10.0}
    support, link = "proportion", "log odds"
    precision: Any

    def __init__(self, precision: Any = None) -> None:
        super().__init__(precision=precision)

    def _exponents(self, f: Array) -> tuple[Array, Array]:
        return self.precision * Logit.probability(f), self.precision * Logit.probability(-f)

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        a, b = self._exponents(np.clip(f, -300, 300))
        normaliser = special.gammaln(self.precision) - special.gammaln(a) - special.gammaln(b)
        return normaliser + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)

    def landmark(self, y: Array, **_: Any) -> tuple[Any, Any]:
        return special.logit(y), 0.75 / np.sqrt(1 + self.precision * y * (1 - y))

    def draw(self, f: Array, rng: np.random.Generator, **_: Any) -> Array:
        return rng.beta(*self._exponents(np.clip(f, -300, 300)))

    def cdf(self, y: Array, f: Array, **_: Any) -> Array:
        return special.betainc(*self._exponents(f), y)

    def moments(self, f: Array, **_: Any) -> tuple[Array, Array]:
        mean = Logit.probability(f)
        return mean, mean * Logit.probability(-f) / (1 + self.precision)

    def defaults(self, scales: Scales) -> Defaults:
        level = float(np.median(scales.rough)) if len(scales.rough) else 0.0
        return {"precision": _concentration(8 * (1 + np.cosh(level)) / scales.spread**2, 2)}
