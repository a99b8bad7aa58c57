"""The solver that a model gets when none is named."""

from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.solvers.base import Solver
from gpframe.solvers.dense import Dense
from gpframe.solvers.state_space import StateSpace
from gpframe.solvers.state_space.chain import input_columns, summands, without_states

# Loading numba and the compiled filter takes a fifth of a second. These are the rows from which a
# dense fit takes longer than that, for a kernel with 0, 1, 2, and 3 or more learned parameters.
STATE_SPACE_FROM = (3000, 1200, 900, 500)


def has_states(kernel: Kernel) -> bool:
    """Whether StateSpace() can take this resolved kernel."""
    return not without_states(kernel) and len(input_columns(kernel)) <= 1


def fastest_exact(kernel: Kernel, X: Array) -> Solver:
    """For a resolved kernel. It never depends on what this process has already loaded."""
    if len(X) < min(STATE_SPACE_FROM) or not has_states(kernel):
        return Dense()
    learned = sum(len(term.free) for term in summands(kernel))
    return StateSpace() if len(X) >= STATE_SPACE_FROM[min(learned, 3)] else Dense()
