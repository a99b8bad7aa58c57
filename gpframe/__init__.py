"""Gaussian-process modelling: a Kernel, a Likelihood and an Inference combine into a Model."""

from gpframe.model import Model
from gpframe.parameters import Learned
from gpframe.posterior import Posterior
from gpframe.saving import load

__version__ = "0.1.0"
__all__ = ["Learned", "Model", "Posterior", "load"]
