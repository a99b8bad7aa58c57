"""The solver that a model gets when none is named, and the one to suggest where that is slow."""

from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.solvers.base import Plan, Solver
from gpframe.solvers.basis.solver import FEWER, Basis, BasisPlan, is_exact
from gpframe.solvers.basis.terms import Roles
from gpframe.solvers.cpu import Cpu
from gpframe.solvers.dense import Dense
from gpframe.solvers.state_space import StateSpace
from gpframe.solvers.state_space.chain import has_states

# Loading numba and the compiled filter takes a fifth of a second. These are the rows from which a
# dense fit takes longer than that, for a kernel with 0, 1, 2, and 3 or more learned parameters.
STATE_SPACE_FROM = (3000, 800, 500, 400)
LONG_FIT = 3  # minutes


def fastest_exact(kernel: Kernel, X: Array) -> Solver:
    """For a resolved kernel. It never depends on what this process has already loaded."""
    if is_exact(kernel) and BasisPlan.of(Basis(), kernel, X).seconds < len(X) ** 3 / 3 / Cpu.flops:
        return Basis()
    if len(X) < min(STATE_SPACE_FROM) or not has_states(kernel, len(X)):
        return Dense()
    learned = sum(len(leaf.free) for leaf, _ in kernel.leaves())
    return StateSpace() if len(X) >= STATE_SPACE_FROM[min(learned, 3)] else Dense()


def long_fit_notice(plan: Plan, kernel: Kernel, learned: int, is_gaussian: bool) -> str | None:
    """What to tell the user at the start of a fit whose dense algebra will take minutes."""
    if plan.solver not in (Dense(), Basis()):
        return None
    # A gradient costs three factorisations, and finding f under another likelihood several.
    factorisations = (60 + 6 * learned if learned else 1) * (1 if is_gaussian else 3)
    if (minutes := factorisations * plan.seconds / 60) < LONG_FIT:
        return None
    if isinstance(plan, BasisPlan):
        what = f"With {plan.border:,} dense coefficients, this fit may take {minutes:,.0f} minutes."
        return f"{what} {FEWER}" if plan.border**3 > Cpu.flops * plan.seconds else None
    widest = max(len(Roles(term).curves) for term in kernel.summands())
    is_one_field = len(kernel.summands()) == 1 and widest > 1
    if has_states(kernel, len(plan.X)):
        better = "StateSpace()"
    elif widest <= 2 and not (is_gaussian and is_one_field):
        better = "Basis()"
    else:
        better = "Vecchia()" if is_gaussian and widest <= 4 else "InducingPoints(500)"
    return (
        f"A dense fit of {len(plan.X):,} rows may take about {minutes:,.0f} minutes. "
        f"Model(..., solver={better}) suits this model, and is far faster."
    )
