"""What every inference offers. Each pairs a way to find f with a way to treat the parameters."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.inference.fit import Fit
from gpframe.inference.latent.base import Marginalised
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels import Kernel
from gpframe.likelihoods import Likelihood
from gpframe.solvers import Solver
from gpframe.solvers.base import Ability


class Inference(Immutable, ABC):
    """A way to get from a model and data to a posterior."""

    needs: ClassVar[Ability] = Ability(0)  # of the solver

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        """Raise a ValueError, naming a combination that works, if this one cannot."""

    @abstractmethod
    def latent(self, problem: Problem) -> Marginalised:
        """How it integrates f out at given parameters."""

    @abstractmethod
    def fit(self, problem: Problem, rng: np.random.Generator) -> Fit: ...

    @abstractmethod
    def restore(self, problem: Problem, records: dict[str, Array]) -> Fit:
        """The fit that left these records. Nothing is factored until it is needed."""

    @abstractmethod
    def update(self, fit: Fit, problem: Problem) -> Fit:
        """The fit of a problem that has the rows of `fit`, and then more."""

    @abstractmethod
    def for_loo(self, fit: Fit) -> WeightedGPs:
        """The components from which to leave each row out."""

    @property
    def is_bayesian(self) -> bool:
        """Whether it averages over the parameters, or else takes each at its best value."""
        return True

    def notes(self, fit: Fit) -> list[str]:
        """What a printed posterior should say about it."""
        return []

    def at_fixed_parameters(self) -> "Inference":
        """This inference, for the model whose parameters are all fixed."""
        return self


def if_dense(solver: Solver | None) -> str:
    """The end of a cure that may not suit the solver which was named."""
    return "" if solver is None else ", with solver=Dense()"
