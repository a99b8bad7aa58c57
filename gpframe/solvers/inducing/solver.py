"""The inducing-point solver, and its plan: which rows are the inducing points."""

from typing import Any, ClassVar

import numpy as np

from gpframe.data import as_count
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.kernels import Kernel
from gpframe.solvers.base import Factor, Plan, Solver
from gpframe.solvers.dense import Dense, DenseFactor, DensePlan
from gpframe.solvers.inducing.basis import Basis, Features
from gpframe.solvers.inducing.factor import InducingFactor
from gpframe.solvers.inducing.points import choose_points, pool_size

KEPT = 2**24  # features that a factor holds; those of further rows are made again in each pass


class InducingPoints(Solver):
    """Approximate, for any kernel in any number of columns: O(n count²) time, O(n + count²) memory.

    f is summarised by its values at `count` of the rows, each chosen where those before it leave
    the greatest variance. The evidence is Titsias's (2009) lower bound,
    log N(y | Q + Λ) − ½ Σ (K − Q)ᵢᵢ / Λᵢᵢ, with Q the covariance that those values carry and Λ the
    noise. It suits an f that is smooth over the gaps between them, and is exact once they are all
    the distinct rows.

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
    serves: ClassVar = ("Exact", "Laplace")

    def __init__(self, count: int = 500) -> None:
        self.count = as_count(count, "The count of inducing points", 1)

    def __repr__(self) -> str:
        return f"InducingPoints({self.count})"

    def plan(self, kernel: Kernel, X: Array) -> Plan:
        return EveryRowPlan(self, X) if len(X) <= self.count else InducingPlan(self, kernel, X)


class InducingPlan(Plan):
    solver: InducingPoints
    _recent: tuple[Array, Features] | None = None

    def __init__(self, solver: InducingPoints, kernel: Kernel, X: Array) -> None:
        self.solver, self.kernel, self.X, count = solver, kernel, X, solver.count
        pool = min(len(X), pool_size(count) + count)
        what = f"{solver!r} on {len(X):,} rows"
        require_memory(max(pool * count, 3 * self.footprint), what, "Use fewer inducing points.")

    @lazy
    def points(self) -> Array:
        """Chosen on first use: a search asks for plans that it never factors."""
        return self.X[choose_points(self.kernel, self.X, self.solver.count)]

    @property
    def footprint(self) -> float:
        count = self.solver.count
        return 4 * count**2 + 6 * len(self.X) + min(count * len(self.X), KEPT)

    @property
    def seconds(self) -> float:
        return 1e-4 + len(self.X) * self.solver.count * (4e-9 + self.solver.count / 4e10)

    def factor(self, kernel: Kernel, noise: Array) -> InducingFactor:
        """Laplace factors one kernel at many noises, so the last kernel's features serve again."""
        leaves = [leaf for leaf, _ in kernel.leaves()]
        values = np.hstack([getattr(leaf, name) for leaf in leaves for name in leaf.slots])
        recent = self._recent
        if recent is None or not np.array_equal(recent[0], values):
            features = Features(Basis(kernel, self.points), self.X, kernel, KEPT)
            recent = self._recent = values, features
        return InducingFactor(self, kernel, noise, recent[1])


class EveryRowPlan(DensePlan):
    """With every row an inducing point, Q = K. Dense algebra is then faster, and needs no noise."""

    def __init__(self, solver: Any, X: Array) -> None:
        super().__init__(Dense(), X)
        self.solver = solver

    def __reduce__(self) -> tuple[Any, ...]:
        return EveryRowPlan, (self.solver, self.X)

    def factor(self, kernel: Kernel, noise: Array, packed: Array | None = None) -> DenseFactor:
        dense = super().factor(kernel, noise, packed)
        return EveryRowFactor(self, kernel, noise, dense.U, dense.jitter)


class EveryRowFactor(DenseFactor):
    extend = Factor.extend  # more rows may outnumber the inducing points
