"""f elsewhere, given draws of it at the distinct training inputs, which are its state."""

from typing import Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.latent.base import Latent
from gpframe.inference.problem import Problem
from gpframe.solvers.conditioned import LEAST_PRECISION, Conditioned, Sites

JITTER = 1e-12  # of the largest variance, where the kernel's parameters are sampled


def kernel_is_learned(problem: Problem) -> bool:
    """Several latent functions are treated as if it were, since each would need its own anchors."""
    return len(problem.functions) > 1 or bool(problem.kernel.free_slots())


class SampledLatent(Latent):
    """A draw of f is a set of exact sites. Draws that share a kernel are conditioned on together.

    Under a fixed kernel, f at the `anchors` decides f at the other rows, which are left out.
    """

    def __init__(self, problem: Problem, anchors: Array | None = None) -> None:
        super().__init__(problem)
        self.anchors = None if kernel_is_learned(problem) else anchors

    def on(self, problem: Problem) -> Self:
        return type(self)(problem, self.anchors)

    def condition(self, values: Array, state: Array) -> Conditioned:
        problem, kernel = self.problem, self.problem.kernel.bind(np.atleast_2d(values)[0])
        if self.anchors is None:
            noise = np.full(len(problem.distinct), JITTER * kernel.variance(problem.distinct).max())
        else:
            noise = np.full(len(problem.distinct), 1 / LEAST_PRECISION)
            noise[self.anchors] = 0.0
        return Conditioned.of(problem.plan, kernel, problem.trend, values, Sites(noise, state))

    def left_out(self, gp: Conditioned, state: Array) -> tuple[Array, Array]:
        """Each row's own latent value is integrated out, unless other rows share it."""
        repeats = self.problem.repeats
        variance = np.where(np.bincount(repeats.group) > 1, 0.0, 1 / gp.inverse_diagonal())
        return (state - gp.weights * variance)[..., repeats.group], variance[repeats.group]

    def notes(self, gp: Conditioned, state: Array) -> list[str]:
        jitter = f"jitter: {JITTER:g} of the largest variance was added to K's diagonal"
        return [jitter] if self.anchors is None else []
