"""A likelihood's parameter as a latent function of its own."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.means import Mean
from gpframe.means.reading import as_model_mean
from gpframe.parameters import Default, Scales, as_setting
from gpframe.parameters.layout import Layout

# On the link's scale: a typical amplitude, and a typical distance of the mean from its first guess.
AMPLITUDE, DISTANCE = 1.0, 2.0


class Function(NamedTuple):
    """A latent function beyond the first: its name, and its resolved prior."""

    name: Any
    kernel: Kernel
    mean: Mean


class Varying(Immutable):
    """A parameter that varies with X. Its log is a GP, or its logit if it is a probability.

    `Gaussian(noise_sd=kernel)` is short for `Gaussian(noise_sd=Varying(kernel))`. The long form
    takes a `mean`, as `Model` does.
    """

    default: Default  # of the parameter, were it one number

    def __init__(self, kernel: Kernel, mean: Any = None) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must be a Kernel, such as Matern52(): got {kernel!r}.")
        self.kernel = kernel
        self.mean = as_model_mean(mean)

    def __repr__(self) -> str:
        is_short = self.mean == as_model_mean(None)
        return repr(self.kernel) if is_short else super().__repr__()

    def resolve(self, layout: Layout, scales: Scales, name: str, default: Default) -> Self:
        varying = self.replace(default=default)
        level = np.full(len(scales.X), varying.typical)
        own = Scales(scales.schema, scales.X, 0 * level, AMPLITUDE, AMPLITUDE, link="log")
        with layout.prefixed(f"{name}."):
            kernel = self.kernel.resolve(layout, replace(own, has_constant=True))
            own = replace(own, signal=level, size=DISTANCE, spread=DISTANCE)
            mean = self.mean.resolve(layout, own, 20.0)
        # Where f could pass through the rows, they bound the level of the noise from above alone.
        # Its posterior is then far from normal, so it is weighted as a constant noise's would be.
        for place in mean.places()[: self.mean.learns_constant()]:
            entry = layout.entries[place]
            layout.entries[place] = replace(entry, default=entry.default.but(may_integrate=False))
        return varying.replace(kernel=kernel, mean=mean)

    def fixed(self, layout: Layout, values: Array) -> "Varying":
        return Varying(self.kernel.fixed(layout, values), self.mean.fixed(layout, values))

    @property
    def typical(self) -> float:
        """A first guess at the function."""
        value = self.default.typical
        if self.default.is_probability:
            return float(special.logit(value))
        return math.log(value) if self.default.positive else value

    def parameter(self, g: Array) -> Array:
        """Its value where the function is g. Like a learned number, it stays in bounds."""
        if self.default.is_probability:
            return special.expit(np.clip(g, -30, 30))
        if not self.default.positive:
            return g
        least, most = max(self.default.bounds[0], self.default.floor), self.default.bounds[1]
        return np.sqrt(least**2 + np.exp(2 * np.minimum(g, math.log(most))))


def as_parameter(value: Any, name: str, positive: bool = True, zero: bool = False) -> Any:
    """`as_setting`, for a parameter of a likelihood, which may be a kernel too."""
    if isinstance(value, Kernel | Varying):
        return value if isinstance(value, Varying) else Varying(value)
    return as_setting(value, name, positive, zero)
