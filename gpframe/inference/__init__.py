"""Ways to get from a model and data to a posterior."""

from gpframe.inference.base import Inference
from gpframe.inference.ep import EP
from gpframe.inference.exact import Exact
from gpframe.inference.laplace import Laplace
from gpframe.inference.mcmc import MCMC
from gpframe.inference.sites import ConvergenceWarning

__all__ = ["EP", "MCMC", "ConvergenceWarning", "Exact", "Inference", "Laplace"]
