"""The formulas of a likelihood from which quadrature derives all the others."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.parameters.layout import Component


class Density(Component, ABC):
    """p(y | f), row by row. The values known for each row, named in `takes`, are keywords."""

    takes: ClassVar[tuple[str, ...]] = ()
    support: str

    def __init__(self, **shapes: Any) -> None:
        self.set_shapes(shapes)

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
