"""How observations arise from the latent function."""

from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.binary import BernoulliLogit, BernoulliProbit, Binomial
from gpframe.likelihoods.continuous import Beta, Gamma, Weibull
from gpframe.likelihoods.counts import NegativeBinomial, Poisson, ZeroInflated
from gpframe.likelihoods.gaussian import Gaussian
from gpframe.likelihoods.ordinal import Ordinal
from gpframe.likelihoods.softmax import Softmax
from gpframe.likelihoods.student import StudentT
from gpframe.likelihoods.varying import Varying

__all__ = [
    "BernoulliLogit",
    "BernoulliProbit",
    "Beta",
    "Binomial",
    "Gamma",
    "Gaussian",
    "Likelihood",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Softmax",
    "StudentT",
    "Varying",
    "Weibull",
    "ZeroInflated",
]
