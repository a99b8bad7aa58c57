"""How observations arise from the latent function."""

from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.gaussian import Gaussian

__all__ = ["Gaussian", "Likelihood"]
