"""Covariance functions. They combine by `+` and `*`."""

from gpframe.kernels.algebra import Kernel, Product, Sum
from gpframe.kernels.categorical import Categorical
from gpframe.kernels.elementary import Constant, Elementary, Linear, White
from gpframe.kernels.geographic import Geographic
from gpframe.kernels.periodic import Periodic
from gpframe.kernels.stationary import (
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    SquaredExponential,
    Stationary,
)

__all__ = [
    "Categorical",
    "Constant",
    "Elementary",
    "Geographic",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "SquaredExponential",
    "Stationary",
    "Sum",
    "White",
]
