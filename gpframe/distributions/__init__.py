"""The distributions that predictions return."""

from gpframe.distributions.distribution import Distribution, LatentDistribution

__all__ = ["Distribution", "LatentDistribution"]
