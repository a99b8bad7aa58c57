"""Ways to condition a GP on Gaussian observations."""

from gpframe.solvers.base import Solver
from gpframe.solvers.basis import Basis
from gpframe.solvers.dense import Dense
from gpframe.solvers.inducing import InducingPoints
from gpframe.solvers.state_space import StateSpace
from gpframe.solvers.vecchia import Vecchia

__all__ = ["Basis", "Dense", "InducingPoints", "Solver", "StateSpace", "Vecchia"]
