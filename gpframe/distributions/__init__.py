"""The distributions that predictions return."""

from gpframe.distributions.classes import ClassDistribution
from gpframe.distributions.distribution import Distribution, LatentDistribution

__all__ = ["ClassDistribution", "Distribution", "LatentDistribution"]
