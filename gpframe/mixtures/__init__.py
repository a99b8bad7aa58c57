"""Dirichlet-process mixtures: clustering and density estimation by MCMC over partitions."""

from gpframe.mixtures.base import NormalInverseWishart
from gpframe.mixtures.loading import restore as restore
from gpframe.mixtures.model import DirichletProcessMixture
from gpframe.mixtures.posterior import MixturePosterior
from gpframe.mixtures.prior import MixtureState
from gpframe.mixtures.restaurant import chinese_restaurant

__all__ = [
    "DirichletProcessMixture",
    "MixturePosterior",
    "MixtureState",
    "NormalInverseWishart",
    "chinese_restaurant",
]
