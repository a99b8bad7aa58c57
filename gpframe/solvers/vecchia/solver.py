"""The Vecchia solver, as users name it."""

from typing import ClassVar

from gpframe.data import as_count
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.solvers.base import Ability, Plan, Solver


class Vecchia(Solver):
    """Approximate, for any kernel in a few columns: O(n neighbors³) time, O(n neighbors²) memory.

    p(y) ≈ Πᵢ p(yᵢ | the `neighbors` nearest rows before i), with the rows in max-min order and
    distances in lengthscales (Vecchia, 1988; Guinness, 2018). A prediction is conditioned exactly
    on five to fifteen times as many rows: all the nearest, and ever sparser ones further out.
    A fit checks itself against more neighbours. If it is off, it takes more, or is refused.

    >>> import numpy as np
    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern32
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 3, (1000, 2))
    >>> y = np.sin(X[:, 0] * X[:, 1]) + rng.normal(0, 0.1, 1000)
    >>> round(Model(Matern32(), solver=Vecchia()).fit(X, y).parameters["noise_sd"], 2)
    0.1
    """

    approximate: ClassVar = True
    abilities: ClassVar = Ability.LIKELIHOOD

    def __init__(self, neighbors: int = 30) -> None:
        self.neighbors = as_count(neighbors, "neighbors", 1)

    def __repr__(self) -> str:
        return f"Vecchia(neighbors={self.neighbors})"

    def plan(self, kernel: Kernel, X: Array) -> Plan:
        from gpframe.solvers.vecchia.solution import VecchiaPlan  # it imports numba

        return VecchiaPlan(self, self.neighbors, kernel, X)
