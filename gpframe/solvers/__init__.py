"""Ways to condition a GP on Gaussian observations."""

from gpframe.solvers.base import Solver
from gpframe.solvers.dense import Dense

__all__ = ["Dense", "Solver"]
