"""Counts whose mean is exposure · exp(f)."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gpframe.data import require_all
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.links import Logit
from gpframe.parameters import Default
from gpframe.priors import Uniform

NORMAL_FROM = 1e15  # NumPy draws no larger counts; at this size a normal is the same to rounding
ZERO = Default(0.2, (0.05, 0.6), (1e-4, 0.999), Uniform(0, 1), is_probability=True)


class _Counts(Likelihood):
    takes = ("exposure",)
    log_concave = True
    support = "counts"
    link = "log"
    dispersion: Any = 0.0

    def rough_latent(self, y: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return np.log((y + 0.5) / exposure)

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        width = 0.7 * np.sqrt(np.minimum(1 / (y + 1) + self.dispersion, 1))
        return self.rough_latent(y, **known), width

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        return self.predictive_moments(f, 0 * f, **known)

    def predictive_moments(
        self, mean: Array, variance: Array, exposure: Any = 1.0, **_: Any
    ) -> tuple[Array, Array]:
        with np.errstate(over="ignore"):  # under a vague latent they do exceed any float
            rate, excess = exposure * np.exp(mean + variance / 2), np.expm1(variance)
            return rate, rate + rate**2 * (excess * (1 + self.dispersion) + self.dispersion)

    def check_known(self, name: str, values: Array) -> None:
        require_all(values > 0, values, name, "positive")


class Poisson(_Counts):
    """y ~ Poisson(exposure · exp(f)). `exposure` is a keyword of `fit` and `predictive`."""

    def log_density(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return y * f - exposure * np.exp(f) + (y * np.log(exposure) - special.gammaln(y + 1))

    def derivatives(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> tuple[Array, ...]:
        rate = exposure * np.exp(f)
        return y - rate, -rate, -rate

    def cdf(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return special.gammaincc(y + 1, exposure * np.exp(f))

    def log_survival(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return np.log(special.gammainc(y + 1, exposure * np.exp(f)))

    def draw(self, f: Array, rng: np.random.Generator, exposure: Any = 1.0, **_: Any) -> Array:
        return _draw_counts(exposure * np.exp(f), rng)


class NegativeBinomial(_Counts):
    """Counts of mean μ = exposure · exp(f) and variance μ + dispersion · μ².

    As the dispersion falls to 0 it becomes Poisson. Stan's φ is 1 / dispersion.
    """

    shapes: ClassVar = {"dispersion": Default.around(0.2, (1e-5, 1e3), reach=5, sigma=2)}

    def __init__(self, dispersion: Any = None) -> None:
        super().__init__(dispersion=dispersion)

    def _log_odds(self, f: Array, exposure: Any) -> Array:
        return f + np.log(exposure * self.dispersion)

    def log_density(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        size, odds = 1 / self.dispersion, self._log_odds(f, exposure)
        ways = -special.betaln(y + 1, size) - np.log(y + size)
        return ways + y * Logit.log_probability(odds) + size * Logit.log_probability(-odds)

    def derivatives(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> tuple[Array, ...]:
        first, second, third = Logit.derivatives(-self._log_odds(f, exposure))
        total = y + 1 / self.dispersion
        return y - total * first, total * second, -total * third

    def cdf(self, y: Array, f: Array, exposure: Any = 1.0, **_: Any) -> Array:
        return special.betainc(1 / self.dispersion, y + 1, Logit.slope(self._log_odds(f, exposure)))

    def draw(self, f: Array, rng: np.random.Generator, exposure: Any = 1.0, **_: Any) -> Array:
        scale = exposure * np.exp(f) * self.dispersion
        return _draw_counts(rng.gamma(1 / self.dispersion, scale), rng)


class ZeroInflated(Likelihood):
    """With probability `zero`, y is 0 whatever f is. Otherwise it follows `counts`.

    >>> ZeroInflated(Poisson(), zero=0.25).moments(np.log([4.0]))[0]
    array([3.])
    """

    takes = _Counts.takes
    support, link = "counts", "log"
    one_sided = True
    zero: Any

    def __init__(self, counts: Likelihood, zero: Any = None) -> None:
        if not isinstance(counts, _Counts):
            raise TypeError(f"counts must be Poisson() or NegativeBinomial(): got {counts!r}.")
        if isinstance(zero, float | int) and not 0 < zero < 1:
            raise ValueError(f"zero is a probability, strictly between 0 and 1: got {zero!r}.")
        self.counts = counts
        # It holds the parameters of `counts` as its own, so that they are laid out and bound.
        self.__dict__["shapes"] = {"zero": ZERO, **counts.shapes}
        super().__init__(zero=zero, **{name: getattr(counts, name) for name in counts.shapes})

    @property
    def _counts(self) -> _Counts:
        return self.counts.replace(**{name: getattr(self, name) for name in self.counts.shapes})

    def arguments(self) -> dict[str, Any]:
        return {"counts": self._counts} | ({} if self.zero is None else {"zero": self.zero})

    def outline(self) -> str:
        return f"{super().outline()} {type(self.counts).__name__}"

    def log_density(self, y: Array, f: Array, **known: Any) -> Array:
        counted = np.log1p(-self.zero) + self._counts.log_density(y, f, **known)
        return np.where(y == 0, np.log(self.zero + np.exp(counted)), counted)

    def draw(self, f: Array, rng: np.random.Generator, **known: Any) -> Array:
        return self._counts.draw(f, rng, **known) * (rng.random(f.shape) >= self.zero)

    def cdf(self, y: Array, f: Array, **known: Any) -> Array:
        return self.zero + (1 - self.zero) * self._counts.cdf(y, f, **known)

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        return self.predictive_moments(f, 0 * f, **known)

    def predictive_moments(self, mean: Array, variance: Array, **known: Any) -> tuple[Array, Array]:
        rate, scatter = self._counts.predictive_moments(mean, variance, **known)
        return (1 - self.zero) * rate, (1 - self.zero) * (scatter + self.zero * rate**2)

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        return self._counts.landmark(y, **known)

    def rough_latent(self, y: Array, **known: Any) -> Array:
        """A 0 may say nothing of f, so it counts as a typical row."""
        rough = self.counts.rough_latent(y, **known)
        return np.where(y > 0, rough, rough[y > 0].mean()) if y.any() else rough

    def check_known(self, name: str, values: Array) -> None:
        self.counts.check_known(name, values)


def _draw_counts(rate: Array, rng: np.random.Generator) -> Array:
    counts = rng.poisson(np.minimum(rate, NORMAL_FROM))
    return np.where(
        rate < NORMAL_FROM, counts, rate * (1 + rng.normal(size=rate.shape) / np.sqrt(rate + 1))
    )
