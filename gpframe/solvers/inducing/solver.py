"""The inducing-point solver, and its plan: which rows are the inducing points."""

from typing import ClassVar, cast

from gpframe.data import as_count
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.kernels import Kernel
from gpframe.solvers.base import Ability, Fitted, Plan, Solver
from gpframe.solvers.dense import DensePlan
from gpframe.solvers.inducing.basis import InducingValues, RowFeatures
from gpframe.solvers.inducing.points import choose_points, pool_size
from gpframe.solvers.inducing.solution import InducingSolution
from gpframe.solvers.state_space.chain import has_states

KEPT = 2**24  # features that a solution holds; those of further rows are made again in each pass
# In nats a row. A loss of 0.1 is a tenth more in the sd of each row given the others.
ADD_FROM, REFUSE_FROM = 0.1, 0.25
MOST_POINTS = 1000  # that are tried unasked, or twice what was asked for


class InducingPoints(Solver):
    """Approximate, for any kernel in any number of columns: O(n count²) time, O(n + count²) memory.

    f is summarised by its values at `count` of the rows, each chosen where those before it leave
    the greatest variance. The evidence is Titsias's (2009) lower bound,
    log N(y | Q + Λ) − ½ Σ (K − Q)ᵢᵢ / Λᵢᵢ, with Q the covariance that those values carry and Λ the
    noise. It suits an f that is smooth over the gaps between them, and is exact once they are all
    the distinct rows. A fit that shows them to be too few is made again with more, or refused.

    >>> import numpy as np
    >>> from gpframe import Model
    >>> from gpframe.kernels import SquaredExponential
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 3, 2000)
    >>> model = Model(SquaredExponential(), solver=InducingPoints(20))
    >>> model.fit(x, np.sin(x) + rng.normal(0, 0.1, 2000)).latent([1.0]).mean.round(1)
    array([0.8])
    """

    approximate: ClassVar = True
    abilities: ClassVar = Ability.SITES

    def __init__(self, count: int = 500) -> None:
        self.count = as_count(count, "The count of inducing points", 1)

    def __repr__(self) -> str:
        return f"InducingPoints({self.count})"

    def plan(self, kernel: Kernel, X: Array) -> Plan:
        # With every row an inducing point, Q = K. Dense algebra is then faster, and needs no noise.
        return DensePlan(self, X) if len(X) <= self.count else InducingPlan(self, kernel, X)


class InducingPlan(Plan):
    solver: InducingPoints

    def __init__(self, solver: InducingPoints, kernel: Kernel, X: Array) -> None:
        self.solver, self.kernel, self.X, count = solver, kernel, X, solver.count
        pool = min(len(X), pool_size(count) + count)
        what = f"{solver!r} on {len(X):,} rows"
        require_memory(max(pool * count, 3 * self.footprint), what, "Use fewer inducing points.")

    @lazy
    def chosen(self) -> Array:
        """The rows that are the points, found on first use: a search makes plans it never uses."""
        return choose_points(self.kernel, self.X, self.solver.count)

    @property
    def points(self) -> Array:
        return self.X[self.chosen]

    def better_solver(self, fitted: Fitted) -> Solver | None:
        """Twice the points, if these lose much. At the limit, a note or an error says so."""
        if (loss := fitted.subset_loss()) < ADD_FROM:
            return None
        count, named = self.solver.count, cast(InducingPoints, fitted.named)
        if 2 * count <= max(MOST_POINTS, 2 * named.count):
            return self.solver.replace(count=2 * count)
        reason = (
            f"with {count} points, an exact fit to a few hundred of the rows predicts them "
            f"better, by {loss:.2g} nats a row. "
        ) + (
            "Use solver=StateSpace(), which is exact for this kernel."
            if has_states(self.kernel, 2**62)
            else "Use solver=Vecchia() or Basis() in a few columns, Dense(), or more points."
        )
        if loss >= REFUSE_FROM:
            raise ValueError(
                f"{named!r} is a poor approximation for {self.kernel.outline()} on these rows: "
                f"even {reason}"
            )
        fitted.notes[:] = dict.fromkeys([*fitted.notes, f"Even {reason}"])
        return None

    def choices(self) -> dict[str, Array]:
        return {"points": self.chosen}

    def restore(self, choices: dict[str, Array]) -> None:
        self.chosen = choices["points"]

    @property
    def footprint(self) -> float:
        count = self.solver.count
        return 4 * count**2 + 6 * len(self.X) + min(count * len(self.X), KEPT)

    @property
    def seconds(self) -> float:
        return 1e-4 + len(self.X) * self.solver.count * (4e-9 + self.solver.count / 4e10)

    def solve(
        self, kernel: Kernel, noise: Array, targets: Array, for_gradient: bool = False
    ) -> InducingSolution:
        features = RowFeatures(InducingValues(kernel, self.points), self.X, kept=KEPT)
        return InducingSolution(self, features, noise, targets)
