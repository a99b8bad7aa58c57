"""The solver that a model gets when none is named."""

from gpframe.kernels import Kernel
from gpframe.linalg import Array
from gpframe.solvers.base import Solver
from gpframe.solvers.dense import Dense


def fastest_exact(kernel: Kernel, X: Array) -> Solver:
    return Dense()
