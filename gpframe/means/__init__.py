"""Mean functions."""

from gpframe.means.base import ConstantMean, FunctionMean, LevelMeans, LinearMean, Mean, as_mean

__all__ = ["ConstantMean", "FunctionMean", "LevelMeans", "LinearMean", "Mean", "as_mean"]
