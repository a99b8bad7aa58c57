"""Mean functions. Each is linear in its coefficients, so they can be integrated out."""

from gpframe.means.base import ConstantMean, FunctionMean, Mean, MeanSum
from gpframe.means.linear import LevelMeans, LinearMean

__all__ = ["ConstantMean", "FunctionMean", "LevelMeans", "LinearMean", "Mean", "MeanSum"]
