"""Ways to condition a GP on Gaussian observations."""

from gpframe.solvers.base import Solver
from gpframe.solvers.dense import Dense
from gpframe.solvers.vecchia import Vecchia

__all__ = ["Dense", "Solver", "Vecchia"]
