"""What a posterior needs to know of its model."""

from dataclasses import replace

from gpframe.data import Data, Schema
from gpframe.data.repeats import Repeats, find_copies
from gpframe.foundation.immutable import Immutable
from gpframe.inference.base import Inference
from gpframe.inference.problem import Problem
from gpframe.inference.slopes import SlopeProblem
from gpframe.kernels import Kernel
from gpframe.likelihoods import Likelihood
from gpframe.means import Mean
from gpframe.parameters import Role
from gpframe.solvers import Solver


class Specification(Immutable):
    """The parts of a model, and how they are tied to data."""

    kernel: Kernel
    likelihood: Likelihood
    inference: Inference | None
    mean: Mean
    solver: Solver | None

    def tie(
        self, schema: Schema, data: Data, y_name: str | None, copies: Repeats | None = None
    ) -> Problem:
        """Build the `Problem` for this model and data that are already encoded.

        `copies` groups the rows that are exact duplicates. Only the first of each group is used.
        """
        parts = (self.kernel, self.likelihood, self.mean, self.solver)
        counted = data if copies is None else data.take(copies.first)
        return replace(
            (SlopeProblem if data.slopes else Problem).of(*parts, schema, counted, y_name),
            copies=copies,
        )

    def merges_copies(self, problem: Problem) -> bool:
        """Duplicated rows count once, unless the noise is known or the fit is a point estimate."""
        is_bayesian = self.inference is None or self.inference.is_bayesian
        return is_bayesian and bool(problem.layout.places(Role.NOISE))

    def observe(self, schema: Schema, data: Data, y_name: str | None) -> Problem:
        """`tie`, after looking for duplicated rows."""
        problem = self.tie(schema, data, y_name)
        copies = find_copies(data, problem.repeats) if self.merges_copies(problem) else None
        return problem if copies is None else self.tie(schema, data, y_name, copies)
