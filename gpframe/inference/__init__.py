"""Ways to get from a model and data to a posterior."""

from gpframe.inference.base import Inference
from gpframe.inference.best_value import ConvergenceWarning
from gpframe.inference.deterministic import EP, Exact, Laplace, Variational
from gpframe.inference.mcmc import MCMC

__all__ = ["EP", "MCMC", "ConvergenceWarning", "Exact", "Inference", "Laplace", "Variational"]
