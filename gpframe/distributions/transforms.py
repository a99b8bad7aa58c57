"""Increasing maps from the values that y can take onto the whole real line."""

from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from gpframe.foundation.linalg import Array

LEAST_LOG_SLOPE = -3.0  # of Box and Cox's power against log y


class Transform:
    """z = forward(y). This one is the identity."""

    support = "real"
    bounds = (-np.inf, np.inf)

    def forward(self, y: Array) -> Array:
        return y

    def inverse(self, z: Array) -> Array:
        return z

    def log_slope(self, y: Array) -> Any:
        """log dz/dy."""
        return 0.0

    def contains(self, y: Array) -> Array:
        return (self.bounds[0] < y) & (y < self.bounds[1])

    def inside(self, y: Array) -> Array:
        """y, with a harmless value in place of each that is out of bounds."""
        return np.where(self.contains(y), y, 0.5)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, if z is normal."""
        nodes, weights = hermite_e.hermegauss(40)
        sd, weights, centre = np.sqrt(variance), weights / weights.sum(), self.inverse(mean)
        first = second = 0 * centre
        for node, weight in zip(nodes, weights, strict=True):
            offset = self.inverse(mean + sd * node) - centre
            first, second = first + weight * offset, second + weight * offset**2
        return centre + first, second - first**2


class Log(Transform):
    support, bounds = "positive", (0.0, np.inf)

    def forward(self, y: Array) -> Array:
        return np.log(y)

    def inverse(self, z: Array) -> Array:
        return np.exp(np.clip(z, -700, 700))

    def log_slope(self, y: Array) -> Array:
        return -np.log(y)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        with np.errstate(over="ignore"):
            centre = np.exp(mean + variance / 2)
            return centre, centre**2 * np.expm1(variance)


class LogOdds(Transform):
    support, bounds = "proportion", (0.0, 1.0)

    def forward(self, y: Array) -> Array:
        return special.logit(y)

    def inverse(self, z: Array) -> Array:
        return special.expit(z)

    def log_slope(self, y: Array) -> Array:
        return -np.log(y) - np.log1p(-y)


class BoxCox(Transform):
    """z = log centre + ((y / centre)^power − 1) / power (Box and Cox, 1964).

    Near the centre it agrees with log y, so the scale of z hardly depends on the power. On one side
    the formula levels off and leaves some z without a y. There it goes on as a multiple of log y.

    >>> BoxCox(0.5, 1.0).forward(np.array([0.25, 1.0, 4.0]))
    array([-1.,  0.,  2.])
    """

    support, bounds = Log.support, Log.bounds

    def __init__(self, power: Any, centre: float) -> None:
        self.power, self.origin = np.where(np.abs(power) < 1e-100, 1e-100, power), np.log(centre)

    def forward(self, y: Array) -> Array:
        exponent = self.power * (np.log(y) - self.origin)
        bend = np.maximum(exponent, LEAST_LOG_SLOPE)
        return self.origin + (np.expm1(bend) + np.exp(bend) * (exponent - bend)) / self.power

    def inverse(self, z: Array) -> Array:
        rise = self.power * (z - self.origin)
        bend = np.maximum(rise, np.expm1(LEAST_LOG_SLOPE))
        exponent = np.log1p(bend) + (rise - bend) / (1 + bend)
        return Log().inverse(self.origin + exponent / self.power)

    def log_slope(self, y: Array) -> Array:
        return np.maximum(self.power * (np.log(y) - self.origin), LEAST_LOG_SLOPE) - np.log(y)


# For each continuous support, the scale on which its distributions are integrated and searched.
AXES = {axis.support: axis for axis in (Transform(), Log(), LogOdds())}
