"""The GP as a linear model: f = A u + e at the rows, with u ~ N(0, Q⁻¹).

e is any effect that each row has to itself. It joins the noise, so C = A Q⁻¹ Aᵀ + W⁻¹ with W⁻¹ the
variance of both, and P = Q + Aᵀ W A is the posterior precision of u.
"""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.solvers.base import LEAST_NOISE
from gpframe.solvers.basis.factor import BandFactor, Design, Factor, GroupFactor
from gpframe.solvers.basis.markov import MarkovPrior, Stencils
from gpframe.solvers.basis.priors import BlockPrior, TermPrior
from gpframe.solvers.basis.rings import RingPrior, RingStencils
from gpframe.solvers.basis.terms import Term


class Setup:
    """What a plan builds once it is first solved. `order` and `own` are places among the terms."""

    def __init__(self, terms: list[Term], order: list[int], own: int | None) -> None:
        self.terms, self.order, self.own, self.X = terms, order, own, terms[0].X
        self.design = Design([terms[place] for place in order])
        self.stencils: list[Any] = [
            (RingStencils if term.wraps else Stencils)(term) if term.is_markov else None
            for term in terms
        ]

    def prior(self, kernel: Kernel, place: int) -> TermPrior:
        term, stencils = self.terms[place], self.stencils[place]
        if stencils is None:
            return BlockPrior(kernel, term)
        return (RingPrior if term.wraps else MarkovPrior)(kernel, term, stencils)


class System:
    """What the solutions for one kernel and one noise share."""

    def __init__(self, setup: Setup, kernel: Kernel, noise: Array) -> None:
        self.setup, self.kernel, self.noise, self.design = setup, kernel, noise, setup.design
        self.summands = kernel.summands()

    def with_noise(self, noise: Array) -> "System":
        other = System(self.setup, self.kernel, noise)
        other.priors, other.least, other.own = self.priors, self.least, self.own
        return other

    @lazy
    def priors(self) -> list[TermPrior]:
        return [self.setup.prior(self.summands[place], place) for place in self.setup.order]

    @lazy
    def own(self) -> float:
        """The variance of e."""
        place = self.setup.own
        return 0.0 if place is None else float(self.summands[place].variance(self.setup.X[:1])[0])

    @lazy
    def least(self) -> float:
        return LEAST_NOISE * float(self.kernel.variance(self.setup.X[:2]).max())

    @lazy
    def weight(self) -> Array:
        return 1 / np.maximum(self.noise + self.own, self.least)

    @lazy
    def factor(self) -> Factor:
        kind: Any = GroupFactor if self.design.lead.groups else BandFactor
        return kind(self.design, self.priors, self.weight)

    @lazy
    def log_det(self) -> float:
        of_priors = sum(prior.log_det for prior in self.priors)
        return self.factor.log_det + of_priors - float(np.log(self.weight).sum())

    @lazy
    def variance(self) -> Array:
        """Of A u, at each row."""
        return np.maximum(self.design.quadratic(*self.factor.inverse), 0.0)
