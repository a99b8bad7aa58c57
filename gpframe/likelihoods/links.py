"""Curves from f to a probability, with the log and its derivatives finite at any f."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array


class Link(ABC):
    """A curve F with F(−f) = 1 − F(f). It rises over about `width`."""

    width: ClassVar[float]
    inverse: ClassVar[np.ufunc]

    @staticmethod
    @abstractmethod
    def probability(f: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def log_probability(f: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def slope(f: Array) -> Array:
        """d log F / df."""

    @staticmethod
    @abstractmethod
    def derivatives(f: Array) -> tuple[Array, Array, Array]:
        """The first three derivatives of log F."""


class Logit(Link):
    """Written with NumPy's exp, which is several times faster than SciPy's expit."""

    width, inverse = 1.5, special.logit

    @staticmethod
    def probability(f: Array) -> Array:
        return Logit.slope(-f)

    @staticmethod
    def log_probability(f: Array) -> Array:
        return np.minimum(f, 0) - np.log1p(np.exp(-np.abs(f)))

    @staticmethod
    def slope(f: Array) -> Array:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(f))

    @staticmethod
    def derivatives(f: Array) -> tuple[Array, Array, Array]:
        p, q = Logit.slope(-f), Logit.slope(f)
        return q, -p * q, p * q * (p - q)


class Probit(Link):
    width, inverse = 1.0, special.ndtri

    @staticmethod
    def probability(f: Array) -> Array:
        return special.ndtr(f)

    @staticmethod
    def log_probability(f: Array) -> Array:
        return special.log_ndtr(f)

    @staticmethod
    def slope(f: Array) -> Array:
        if np.size(f) and np.min(f) > -5:  # twice as fast, and as exact until Φ gets small
            return np.exp(-0.5 * f * f) / (special.ndtr(f) * (2 * np.pi) ** 0.5)
        return (2 / np.pi) ** 0.5 / special.erfcx(f * -(0.5**0.5))

    @staticmethod
    def derivatives(f: Array) -> tuple[Array, Array, Array]:
        slope = Probit.slope(f)
        gap = f + slope
        third = slope * (gap * (gap + slope) - 1)
        if np.any(far := f < -30):  # there both differences cancel, and their series converge fast
            t = -1 / np.minimum(f, -30)
            gap = np.where(far, t * np.polyval([706, -74, 10, -2, 1], t * t), gap)
            third = np.where(far, t**3 * np.polyval([63540, -4144, 300, -24, 2], t * t), third)
        return slope, -slope * gap, third


LINKS: dict[str, type[Link]] = {"logit": Logit, "probit": Probit}
