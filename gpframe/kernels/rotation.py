"""Axes turned by an angle, for a map whose features run along neither of its columns."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.parameters import Default
from gpframe.priors import Uniform

DEGREE = np.pi / 180
# A quarter turn with the lengthscales swapped is the same kernel, so no optimum is near a bound.
ROTATION = Default(0.0, (-45.0, 45.0), (-180.0, 180.0), Uniform(-180, 180), False, unit=20.0)


def turned(first: Array, second: Array, degrees: float) -> tuple[Array, Array]:
    """Coordinates along the direction that lies `degrees` from the first axis, and across it."""
    cosine, sine = np.cos(degrees * DEGREE), np.sin(degrees * DEGREE)
    return cosine * first + sine * second, cosine * second - sine * first


def longest_first(angle: int, lengthscales: slice, values: Array) -> Array:
    """The same kernels, with the longer lengthscale first and the angle within 90° of 0.

    Stacked values stay within 90° of their mean direction, so that an interval is in one piece.
    """
    values, lengths = values.copy(), values[..., lengthscales]
    degrees = values[..., angle] + 90 * (lengths[..., 0] < lengths[..., 1])
    middle = np.angle(np.exp(2j * DEGREE * degrees).sum()) / (2 * DEGREE)
    values[..., angle] = degrees - 180 * np.round((degrees - middle) / 180)
    values[..., lengthscales] = np.sort(lengths)[..., ::-1]
    return values
