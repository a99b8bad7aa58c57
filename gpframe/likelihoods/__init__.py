"""How observations arise from the latent function."""

from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.binary import BernoulliLogit, BernoulliProbit, Binomial
from gpframe.likelihoods.counts import NegativeBinomial, Poisson
from gpframe.likelihoods.gaussian import Gaussian
from gpframe.likelihoods.student import StudentT

__all__ = [
    "BernoulliLogit",
    "BernoulliProbit",
    "Binomial",
    "Gaussian",
    "Likelihood",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
]
