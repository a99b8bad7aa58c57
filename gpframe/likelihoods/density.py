"""The formulas of a likelihood from which quadrature derives all the others."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.parameters.layout import Component

STEP = 0.02  # of a difference, as a share of the distance over which the function is smooth


class Density(Component, ABC):
    """p(y | f), row by row. The values known for each row, named in `takes`, are keywords."""

    takes: ClassVar[tuple[str, ...]] = ()
    support: str
    varied: tuple[str, ...] = ()  # the parameters that are latent functions, once it is resolved

    @abstractmethod
    def log_density(self, y: Array, f: Array, **known: Any) -> Array:
        """log p(y | f), elementwise."""

    @abstractmethod
    def derivatives(self, y: Array, f: Array, **known: Any) -> tuple[Array, ...]:
        """The first, second and third derivatives of `log_density` in f."""

    @abstractmethod
    def draw(self, f: Array, rng: np.random.Generator, **known: Any) -> Array:
        """One y for each f."""

    @abstractmethod
    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        """The f near which p(y | f) changes fastest, and the distance over which it is smooth."""

    @abstractmethod
    def cdf(self, y: Array, f: Array, **known: Any) -> Array:
        """Pr(Y ≤ y | f)."""

    @abstractmethod
    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        """The mean and variance of y given f."""

    def mapped(self, change: Callable[[Any], Array]) -> Self:
        """With a change made to each parameter that has a value for each row or for each draw."""
        values = {name: getattr(self, name) for name in (*self.slots, *self.varied)}
        return self.replace(**{name: change(v) for name, v in values.items() if np.ndim(v)})


def differences(function: Callable[[Array], Array], f: Array, width: Any) -> tuple[Array, ...]:
    """The first three derivatives at f of a function that is smooth over `width`."""
    step = STEP * width
    with np.errstate(all="ignore"):
        far_below, below, centre, above, far_above = (function(f + k * step) for k in range(-2, 3))
        odd, far_odd = above - below, far_above - far_below
        even, far_even = above + below - 2 * centre, far_above + far_below - 2 * centre
        return (
            (8 * odd - far_odd) / (12 * step),
            (16 * even - far_even) / (12 * step**2),
            (far_odd - 2 * odd) / (2 * step**3),
        )
