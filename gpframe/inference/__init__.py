"""Ways to get from a model and data to a posterior."""

from gpframe.inference.base import Inference
from gpframe.inference.exact import Exact
from gpframe.inference.mcmc import MCMC

__all__ = ["MCMC", "Exact", "Inference"]
