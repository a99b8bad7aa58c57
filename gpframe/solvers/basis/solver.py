"""The basis solver, and its plan: each term's lattice, and which term leads."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.kernels import Kernel
from gpframe.solvers.base import Plan, Solution, Solver
from gpframe.solvers.basis.spacing import refinements, with_stencil
from gpframe.solvers.basis.terms import Roles, Term
from gpframe.solvers.cpu import Cpu
from gpframe.solvers.dense import DensePlan

if TYPE_CHECKING:
    from gpframe.solvers.basis.system import Setup

DENSE_ROWS = 400  # up to which dense algebra costs less than any lattice
MOST_BAND = 2**25  # nodes times those in one row of a lattice: its factor then takes a gigabyte
MOST_DENSE = 5000  # nodes, in a lattice that has no Markov prior
DRAFT_NODES, DRAFT_DENSE = 1000, 600  # that a draft may have, however few the rows
DRAFT_SLACK = 8.0  # the factor by which a draft understates the precision
FEWER = "Only the largest term is sparse: drop the second largest, or merge its rare groups."
CURE = (
    "Use solver=Vecchia() for a rough f under Gaussian noise, and otherwise InducingPoints(500). "
    "Both approximate."
)


class Basis(Solver):
    """For additive models, groups and maps on many rows: its time and memory are linear in those.

    Each term of a sum gives columns to one sparse design. Groups, categories and linear terms are
    exact. Any other term, on up to three columns, is interpolated from a lattice, which is refined
    until the data cannot detect what it leaves out. Predictions count that variance too.

    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern52, RandomEffect
    >>> rng = np.random.default_rng(0)
    >>> X = {"x": rng.uniform(0, 3, 2000), "site": rng.integers(50, size=2000)}
    >>> y = np.sin(X["x"]) + rng.normal(0, 0.5, 50)[X["site"]] + rng.normal(0, 0.1, 2000)
    >>> model = Model(Matern52() + RandomEffect(columns="site"), solver=Basis())
    >>> round(model.fit(X, y).parameters["noise_sd"], 2)
    0.1
    """

    approximate: ClassVar = True

    def plan(self, kernel: Kernel, X: Array) -> Plan:
        exact = self.replace(approximate=False)
        if is_exact(kernel):
            return BasisPlan.of(exact, kernel, X).within_memory()
        for term in kernel.summands():
            if len(columns := Roles(term).curves) > 3:
                raise ValueError(
                    f"Basis() takes terms of up to three columns, and {term.outline()} has "
                    f"{len(columns)}. Give each term its own columns=. {CURE}"
                )
        if len(X) <= DENSE_ROWS:
            return DensePlan(exact, X)
        precision = 1 / np.maximum(kernel.variance(X), 1e-300)  # until the likelihood's is known
        terms = [_refined(term, Term(term, X), precision, True) for term in kernel.summands()]
        return BasisPlan(self, terms).within_memory()


def is_exact(kernel: Kernel) -> bool:
    """Whether no term of a resolved kernel needs a lattice."""
    return not any(Roles(term).curves for term in kernel.summands())


class BasisPlan(Plan):
    def __init__(self, solver: Solver, terms: list[Term]) -> None:
        self.solver, self.terms, self.X = solver, terms, terms[0].X
        self.is_refinable = any(term.lattices for term in terms)

    @classmethod
    def of(cls, solver: Solver, kernel: Kernel, X: Array) -> Self:
        """For a kernel that needs no lattice."""
        return cls(solver, [Term(term, X) for term in kernel.summands()])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.solver, self.terms)

    def revised(self, kernel: Kernel, precision: Array, draft: bool) -> Plan:
        """It only grows finer. A draft's nodes are held to about the number of rows."""
        terms = [
            _refined(summand, term, precision, draft and term.roles.may_be_coarse)
            for summand, term in zip(kernel.summands(), self.terms, strict=True)
        ]
        return self if terms == self.terms else BasisPlan(self.solver, terms).within_memory()

    def choices(self) -> dict[str, Array]:
        cells = [cells for term in self.terms for cells in term.cells]
        stencils = np.array([(term.depth, term.nugget) for term in self.terms])
        return {"cells": np.array(cells), "stencils": stencils} if cells else {}

    def restore(self, choices: dict[str, Array]) -> None:
        cells = iter(choices["cells"].tolist())
        terms = [
            term.with_cells([next(cells) for _ in term.cells]).with_stencil(int(depth), nugget)
            for term, (depth, nugget) in zip(self.terms, choices["stencils"].tolist(), strict=True)
        ]
        self.__dict__ = vars(BasisPlan(self.solver, terms))

    def notes(self, schema: Schema) -> list[str]:
        lattices = [
            " × ".join(f"{a.count:,} along {schema.columns[a.columns[0]].label!r}" for a in own)
            for term in self.terms
            if (own := term.lattices)
        ]
        return [f"lattices, in nodes: {'; '.join(lattices)}"] if lattices else []

    @lazy
    def own(self) -> int | None:
        """The place of a term in which each row is a group. It joins the noise, not the design."""
        alone = (p for p, t in enumerate(self.terms) if t.count == len(self.X) and not t.axes)
        return next(alone, None) if len(self.terms) > 1 else None

    @lazy
    def order(self) -> list[int]:
        """The places of the other terms, with the one that is cheapest to eliminate first."""
        places = [place for place in range(len(self.terms)) if place != self.own]
        first = min(places, key=lambda place: self._cost(place)[0])
        return [first, *(place for place in places if place != first)]

    def _cost(self, first: int) -> tuple[float, float]:
        """The flops and the numbers that a solution takes, if this term leads."""
        lead = self.terms[first]
        terms = [term for place, term in enumerate(self.terms) if place != self.own]
        border, reach = sum(term.size for term in terms) - lead.size, lead.reach
        stencil = sum(term.stencil for term in terms)
        met = min(border, (stencil - lead.stencil) * len(self.X) / lead.count)
        if not lead.groups:
            met = border
        # A loop over a sparse pattern does about a tenth of the flops that BLAS would.
        flops = lead.size * ((reach + met) ** 2 * (10 if lead.groups else 1)) + border**3 / 2
        numbers = 2 * (lead.size * (reach + met) + border**2) + len(self.X) * (2 * stencil + 10)
        return flops + 20 * len(self.X) * (stencil + 6) ** 2, numbers

    @property
    def footprint(self) -> float:
        return self._cost(self.order[0])[1]

    @property
    def seconds(self) -> float:
        return 3e-4 + self._cost(self.order[0])[0] / Cpu.flops

    @property
    def border(self) -> int:
        """The coefficients of all the terms but the leading one. They cost the cube of that."""
        return sum(self.terms[place].size for place in self.order[1:])

    def within_memory(self) -> Self:
        what = f"Basis() on {len(self.X):,} rows, with {self.border:,} dense coefficients,"
        require_memory(2 * self.footprint, what, FEWER)
        return self

    @lazy
    def setup(self) -> "Setup":
        from gpframe.solvers.basis.system import Setup  # it imports numba

        return Setup(self.terms, self.order, self.own)

    def solve(
        self, kernel: Kernel, noise: Array, targets: Array, for_gradient: bool = False
    ) -> Solution:
        from gpframe.solvers.basis.solution import BasisSolution
        from gpframe.solvers.basis.system import System

        return BasisSolution(self, System(self.setup, kernel, noise), targets)


def _refined(kernel: Kernel, term: Term, precision: Array, draft: bool) -> Term:
    """The lattice that these parameters call for, or the largest draft on the way to it.

    A coarse lattice can mislead the search. So before one that is too large is refused, the
    parameters are found again on a draft.
    """
    most = max(len(term.X), DRAFT_NODES)
    if len(term.lattices) == 1:  # on a line, a finer lattice costs little
        precision, most = 2 * precision, 4 * most
    elif draft:
        precision = precision / DRAFT_SLACK
    drafted = finest = term
    for finest in refinements(kernel, term, precision):
        nodes, is_banded = math.prod(finest.shape), finest.may_be_markov
        if nodes <= (most if is_banded else DRAFT_DENSE):
            drafted = finest
        elif draft:
            return with_stencil(kernel, drafted, precision)
        band = nodes * (math.prod(finest.shape[1:]) + 10)
        if band > MOST_BAND if is_banded else nodes > MOST_DENSE:
            is_learned = bool(kernel.free_slots())
            if drafted is not term and is_learned and term.roles.may_be_coarse:
                return with_stencil(kernel, drafted, precision)
            cure = CURE if term.roles.may_be_coarse else f"Fix its period, if it has one. {CURE}"
            raise MemoryError(
                f"{kernel.outline()} is too rough for Basis(), given how precise the data are: its "
                f"lattice would need more than {nodes:,} nodes. {cure}"
            )
    return with_stencil(kernel, finest, precision)
