"""What every likelihood offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from gpframe.data import read_numbers, require_all
from gpframe.layout import Component, Layout
from gpframe.linalg import Array
from gpframe.marginals import Marginals
from gpframe.parameters import Defaults, Scales


class Likelihood(Component, ABC):
    """p(y | f), row by row. Values known for each row reach every formula as keywords."""

    takes: ClassVar[tuple[str, ...]] = ()  # the keywords of `fit` that it accepts
    log_concave: ClassVar[bool] = False
    centred: ClassVar[bool] = False  # whether the mean of y is f itself

    @abstractmethod
    def log_density(self, y: Array, f: Array, **known: Array) -> Array:
        """log p(y | f), elementwise."""

    @abstractmethod
    def derivatives(self, y: Array, f: Array, **known: Array) -> tuple[Array, ...]:
        """The first, second and third derivatives of `log_density` in f."""

    @abstractmethod
    def draw(self, f: Array, rng: np.random.Generator, **known: Array) -> Array:
        """One y for each f."""

    @abstractmethod
    def predict(self, mean: Array, variance: Array, **known: Array) -> Marginals:
        """The distribution of y when f ~ N(mean, variance)."""

    def adapt(self, y: Any) -> Self:
        """This likelihood, with whatever it must learn from the training y to read any y."""
        return self

    def encode(self, y: Any) -> Any:
        """The user's y as numbers."""
        return y

    def check(self, y: Array, **known: Array) -> None:
        """Raise a ValueError at the first y that cannot occur."""

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        for name in known.keys() - set(self.takes):
            takes = f"It takes {', '.join(self.takes)}." if self.takes else "It takes none."
            raise TypeError(
                f"{type(self).__name__} takes no values per row named {name!r}. {takes}"
            )
        arrays = {n: read_numbers(v, n, rows) for n, v in known.items() if v is not None}
        for name, values in arrays.items():
            require_all(values >= 0, values, name, "0 or more")
        return arrays

    def rough_latent(self, y: Array, **known: Array) -> Array:
        """A rough value of f at each row, from which defaults take their scale."""
        return y

    def latent_spread(self, signal: Array) -> float:
        """How much f may be expected to vary, given the rough values; 0 if they cannot tell."""
        return float(np.std(signal - signal[0]))

    def latent_reach(self, size: float) -> float:
        """How far a learned mean may go from the rough values, whose own size is given."""
        return 1e4 * size

    def notes(self) -> list[str]:
        """What a printed posterior should say about it."""
        return []

    def defaults(self, scales: Scales) -> Defaults:
        """What the data suggest for each parameter."""
        return {}

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        return self.register(layout, self.defaults(scales))
