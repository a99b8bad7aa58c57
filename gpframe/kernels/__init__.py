"""Covariance functions. They combine by `+` and `*`."""

from gpframe.kernels.algebra import Kernel, Product, Sum
from gpframe.kernels.categorical import Categorical
from gpframe.kernels.centred import Interaction
from gpframe.kernels.elementary import Constant, Elementary, Linear, White
from gpframe.kernels.geographic import Geographic
from gpframe.kernels.groups import RandomEffect
from gpframe.kernels.markov import Markov
from gpframe.kernels.oscillator import Oscillator
from gpframe.kernels.periodic import Periodic
from gpframe.kernels.profiles import (
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    SquaredExponential,
)
from gpframe.kernels.stationary import Stationary
from gpframe.kernels.trend import Trend

__all__ = [
    "Categorical",
    "Constant",
    "Elementary",
    "Geographic",
    "Interaction",
    "Kernel",
    "Linear",
    "Markov",
    "Matern12",
    "Matern32",
    "Matern52",
    "Oscillator",
    "Periodic",
    "Product",
    "RandomEffect",
    "RationalQuadratic",
    "SquaredExponential",
    "Stationary",
    "Sum",
    "Trend",
    "White",
]
