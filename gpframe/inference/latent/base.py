"""What every way of finding f at given parameters offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.problem import Problem
from gpframe.solvers.conditioned import Conditioned

NOTHING = np.arange(0)
TIGHT = 1e-8  # in standard deviations, how far an iteration may be from its fixed point


class Evaluation(NamedTuple):
    """f at one value of the parameters. With those, `state` is enough to build `gp` again."""

    log_evidence: float
    gp: Conditioned
    state: Array = np.zeros(0)
    converged: bool = True
    others: Sequence[Conditioned] = ()  # the latent functions after the first

    @property
    def gps(self) -> list[Conditioned]:
        return [self.gp, *self.others]


class Latent(ABC):
    """Turns the likelihood into Gaussian sites, for one problem at any parameter `values`."""

    dof: int | None = None  # if set, the overall scale is integrated out, which leaves Student's t

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def on(self, problem: Problem) -> Self:
        """The same method, for another problem."""
        return type(self)(problem)

    @abstractmethod
    def condition(self, values: Array, state: Array) -> Conditioned:
        """f, from the state that an evaluation left."""

    @abstractmethod
    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        """The mean and variance of each training f, given the other rows alone."""

    def in_effect(self, values: Array) -> Array:
        """These values, which may be stacked, as the evidence takes them, and in a set order."""
        return self.problem.layout.relabelled(values)

    def notes(self, gp: Conditioned, state: Array) -> list[str]:
        """What a printed posterior should say about it."""
        if jitter := gp.solution.jitter:
            return [f"jitter: {jitter:g} of the covariance's diagonal was added to factor it"]
        return []


class Marginalised(Latent):
    """A method that integrates f out, and so gives log p(y | parameters)."""

    @abstractmethod
    def evaluate(
        self,
        values: Array,
        gradient: Array | None = None,
        solved: Array = NOTHING,
        start: Array | None = None,
        tolerance: float = TIGHT,
    ) -> Evaluation:
        """The gradient of the log evidence is added to `gradient`, if that is given.

        The `values` at the places `solved` are first replaced by the best ones. An iteration begins
        at the state `start`.
        """

    def tolerance_for(self, nats: float) -> float:
        """The tolerance of an iteration that leaves the evidence good to about this many nats."""
        return min(0.05, 0.1 * nats**0.5)

    def extended(self, state: Array) -> Array:
        """The state of the first rows, with sites that say nothing for the rest."""
        more = len(self.problem.data) - state.shape[-1] if state.size else 0
        return np.concatenate([state, np.zeros((*state.shape[:-1], more))], axis=-1)

    def closed_forms(self, strict: bool) -> Array:
        """The places among the values whose best can be solved for.

        Unless `strict`, they include those with a prior, for which it is only a good guess.
        """
        return NOTHING

    def at_best_value(self) -> Self:
        """The method that predicts, once the parameters are taken as known."""
        return self
