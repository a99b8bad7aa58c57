"""Priors for parameters. Each is a density on the parameter's own scale."""

import math
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

import numpy as np

from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import LOG_2PI, Array

__all__ = ["Gamma", "HalfNormal", "Jeffreys", "LogNormal", "Normal", "Prior", "Uniform"]


class Prior(Immutable, ABC):
    """A prior of your own needs `log_density` alone, written for arrays.

    Set `support` if the density is zero outside an interval. Define `sample` to get prior draws in
    ArviZ's data, and `slope` to replace the finite difference.

    >>> class HalfCauchy(Prior):
    ...     def log_density(self, x):
    ...         return np.log(2 / np.pi) - np.log1p(x**2)
    >>> round(float(HalfCauchy().slope(1.0)), 6)
    -1.0
    """

    support: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def log_density(self, x: Any) -> Any:
        """log p(x), elementwise."""

    def slope(self, x: Any) -> Any:
        """d log p(x) / dx, elementwise."""
        step = 1e-6 * np.where(x == 0, 1.0, np.abs(x))
        below, above = np.clip(x - step, *self.support), np.clip(x + step, *self.support)
        return (self.log_density(above) - self.log_density(below)) / (above - below)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """`count` independent draws."""
        raise NotImplementedError(f"{type(self).__name__} does not say how to draw from it.")

    def _number(self, name: str, value: float, positive: bool = True) -> float:
        if not isinstance(value, Real) or not (0 if positive else -math.inf) < value < math.inf:
            kind = "a positive" if positive else "a finite"
            raise ValueError(
                f"{type(self).__name__}'s {name} must be {kind} number: got {value!r}."
            )
        return float(value)


class Normal(Prior):
    """x ~ N(mean, sd²)."""

    def __init__(self, mean: float, sd: float) -> None:
        self.mean = self._number("mean", mean, positive=False)
        self.sd = self._number("sd", sd)

    def log_density(self, x: Any) -> Any:
        return _normal_log_density(x, self.mean, self.sd)

    def slope(self, x: Any) -> Any:
        return (self.mean - x) / self.sd**2

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.normal(self.mean, self.sd, count)


class LogNormal(Prior):
    """log x ~ N(mu, sigma²)."""

    support = (0.0, math.inf)

    def __init__(self, mu: float, sigma: float) -> None:
        self.mu = self._number("mu", mu, positive=False)
        self.sigma = self._number("sigma", sigma)

    def log_density(self, x: Any) -> Any:
        log_x = np.log(x)
        return _normal_log_density(log_x, self.mu, self.sigma) - log_x

    def slope(self, x: Any) -> Any:
        return ((self.mu - np.log(x)) / self.sigma**2 - 1) / x

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.lognormal(self.mu, self.sigma, count)


class Gamma(Prior):
    """p(x) ∝ x^(shape − 1) exp(−rate x), whose mean is shape / rate."""

    support = (0.0, math.inf)

    def __init__(self, shape: float, rate: float) -> None:
        self.shape = self._number("shape", shape)
        self.rate = self._number("rate", rate)

    def log_density(self, x: Any) -> Any:
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant + (self.shape - 1) * np.log(x) - self.rate * x

    def slope(self, x: Any) -> Any:
        return (self.shape - 1) / x - self.rate

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, count)


class HalfNormal(Prior):
    """x = |z|, with z ~ N(0, sd²)."""

    support = (0.0, math.inf)

    def __init__(self, sd: float) -> None:
        self.sd = self._number("sd", sd)

    def log_density(self, x: Any) -> Any:
        return math.log(2) + _normal_log_density(x, 0.0, self.sd)

    def slope(self, x: Any) -> Any:
        return -x / self.sd**2

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return np.abs(rng.normal(0.0, self.sd, count))


class Uniform(Prior):
    """Constant between lower and upper."""

    def __init__(self, lower: float, upper: float) -> None:
        self.lower = self._number("lower", lower, positive=False)
        self.upper = self._number("upper", upper, positive=False)
        self._number("upper − lower", upper - lower)
        self.support = (self.lower, self.upper)

    def log_density(self, x: Any) -> Any:
        inside = (self.lower <= x) & (x <= self.upper)
        return np.where(inside, -math.log(self.upper - self.lower), -np.inf)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.lower, self.upper, count)


class Jeffreys(Prior):
    """p(σ) ∝ 1/σ, the same as p(σ²) ∝ 1/σ². It is improper, and has no mode."""

    support = (0.0, math.inf)

    def log_density(self, x: Any) -> Any:
        return -np.log(x)

    def slope(self, x: Any) -> Any:
        return -1 / x


def _normal_log_density(x: Any, mean: float, sd: float) -> Any:
    return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + 0.5 * LOG_2PI)
