"""Mean functions. Coefficients in which they are linear can be integrated out."""

from gpframe.means.base import ConstantMean, FunctionMean, Mean, MeanSum
from gpframe.means.linear import LevelMeans, LinearMean
from gpframe.means.parametric import ParametricMean

__all__ = [
    "ConstantMean",
    "FunctionMean",
    "LevelMeans",
    "LinearMean",
    "Mean",
    "MeanSum",
    "ParametricMean",
]
