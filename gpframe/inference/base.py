"""What every inference offers, and what it leaves behind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gpframe.data import Data, take_known
from gpframe.distributions import Distribution, LatentDistribution
from gpframe.distributions.marginals import Marginals, NormalMarginals
from gpframe.foundation.immutable import Immutable, lazy
from gpframe.foundation.linalg import Array
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem
from gpframe.kernels import Kernel
from gpframe.kernels.derivative import Part
from gpframe.likelihoods import Gaussian, Likelihood
from gpframe.means import Mean
from gpframe.parameters.layout import Component
from gpframe.priors import Jeffreys
from gpframe.solvers import Solver
from gpframe.solvers.base import Process

Known = dict[str, Array]


class Inference(Immutable, ABC):
    """A way to get from a model and data to a posterior."""

    def check(self, kernel: Kernel, likelihood: Likelihood, solver: Solver | None) -> None:
        """Raise a ValueError, naming a combination that works, if this one cannot."""

    def check_solver(self, solver: Solver, likelihood: Likelihood) -> None:
        if not any(kind.__name__ in solver.serves for kind in type(self).__mro__):
            gaussian = isinstance(likelihood, Gaussian)
            others = [f"{name}()" for name in solver.serves if gaussian or name == "Laplace"]
            keep = f"it with {' or '.join(others)}, or use " if others else ""
            raise ValueError(
                f"{type(solver).__name__} does not serve {type(self).__name__}(). "
                f"Use {keep}solver=Dense()."
            )

    @abstractmethod
    def objective(self, problem: Problem) -> Objective: ...

    @abstractmethod
    def fit(self, problem: Problem, rng: np.random.Generator) -> "Fit": ...

    @abstractmethod
    def restore(self, problem: Problem, state: dict[str, Array]) -> "Fit":
        """The fit that gave this `state`. Nothing is factored until it is needed."""

    def at_fixed_parameters(self) -> "Inference":
        """This inference, for the model whose parameters are all fixed."""
        return self


def if_dense(solver: Solver | None) -> str:
    """The end of a cure that may not suit the solver which was named."""
    return "" if solver is None else ", with solver=Dense()"


def refuse_jeffreys(kernel: Kernel, *others: Component) -> None:
    for part in (*(leaf for leaf, _ in kernel.leaves()), *others):
        for name, value in part.arguments().items():
            settings = value if isinstance(value, tuple) else (value,)
            if any(isinstance(setting, Jeffreys) for setting in settings):
                raise ValueError(
                    f"Jeffreys() on {name} has no mode to find. For the noise, use "
                    "Exact(integrate_scale=True); for any parameter, MCMC() or a proper prior."
                )


class Belief(ABC):
    """Knowledge of f, from which the distributions that users hold are built."""

    likelihood: Likelihood
    most_rows: int | None = None  # whose marginals may be held at once

    @abstractmethod
    def moments(self, X: Array, part: Part) -> tuple[Array, Array]:
        """The mean and variance of f, given the parameters. Draws of those add a first axis."""

    @abstractmethod
    def mean(self, X: Array, part: Part) -> Array: ...

    @abstractmethod
    def covariance(self, X: Array, part: Part) -> Array: ...

    @abstractmethod
    def sample(
        self, X: Array, part: Part, known: Known | None, count: int, rng: np.random.Generator
    ) -> Array:
        """Joint draws of f, or of y if the values `known` for each row are given."""

    def integrate(self, marginals: Marginals) -> Marginals:
        """From distributions given the parameters, to those that average over them."""
        return marginals

    def latent(self, X: Array, part: Part = None) -> LatentDistribution:
        return LatentDistribution(
            len(X),
            lambda rows: self.integrate(NormalMarginals(*self._recent(X[rows], part))),
            lambda count, rng: self.sample(X, part, None, count, rng),
            mean=lambda: self.mean(X, part),
            covariance=lambda: self.covariance(X, part),
            most_rows=self.most_rows,
        )

    def predictive(self, X: Array, known: Known) -> Distribution:
        def marginals(rows: slice) -> Marginals:
            moments = self._recent(X[rows], None)
            return self.integrate(self.likelihood.predict(*moments, **take_known(known, rows)))

        return Distribution(
            len(X),
            marginals,
            lambda count, rng: self.sample(X, None, known, count, rng),
            mean=(lambda: self.mean(X, None)) if self.likelihood.centred else None,
            most_rows=self.most_rows,
            encode=self.likelihood.encode,
        )

    def _recent(self, X: Array, part: Part) -> tuple[Array, Array]:
        """`moments`, remembered for one X: credible and predictive bands share their work."""
        key, recent = (X.tobytes(), part), self.__dict__.get("_last")
        if recent is None or recent[0] != key:
            recent = self._last = (key, self.moments(X, part))
        return recent[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_last"}


class Conditional(Belief):
    """A Gaussian process: f given the parameters, and given Gaussian observations if any."""

    def __init__(self, process: Process, mean: Mean, likelihood: Likelihood) -> None:
        self.process, self.trend, self.likelihood = process, mean, likelihood

    def _term(self, part: Part) -> Kernel | None:
        return None if part is None else self.process.kernel.part(part)

    def _offset(self, X: Array, part: Part) -> Array | float:
        return self.trend.part(part).evaluate(X)

    def mean(self, X: Array, part: Part) -> Array:
        return self._offset(X, part) + self.process.mean(X, self._term(part))

    def moments(self, X: Array, part: Part) -> tuple[Array, Array]:
        mean, variance = self.process.moments(X, self._term(part))
        return self._offset(X, part) + mean, variance

    def covariance(self, X: Array, part: Part) -> Array:
        return self.process.covariance(X, self._term(part))

    def sample(
        self, X: Array, part: Part, known: Known | None, count: int, rng: np.random.Generator
    ) -> Array:
        f = self._offset(X, part) + self.process.sample(X, count, rng, self._term(part))
        return f if known is None else self.likelihood.draw(f, rng, **known)


class Fit(ABC):
    """What an inference found. `values` are the parameters, in the problem's layout."""

    most_rows: int | None = None  # whose leave-one-out marginals may be held at once

    def __init__(self, problem: Problem, values: Array) -> None:
        self.problem, self.values = problem, values

    @property
    @abstractmethod
    def belief(self) -> Belief: ...

    @property
    @abstractmethod
    def log_marginal_likelihood(self) -> float: ...

    @abstractmethod
    def loo(self) -> Callable[[slice], Marginals]:
        """The distribution of each training y given the others."""

    @abstractmethod
    def update(self, problem: Problem, more: Data) -> "Fit":
        """The fit of `problem`: this one's, at fixed parameters, with `more` rows at the end."""

    def state(self) -> dict[str, Array]:
        """What must be saved, beside the model and the data."""
        return {"values": self.values}

    @abstractmethod
    def table(self) -> list[list[str]]:
        """A header, and a row for each parameter."""

    @abstractmethod
    def notes(self) -> list[str]:
        """What else a printed posterior should say."""

    @property
    def solver(self) -> Solver:
        return self.problem.plan.solver

    @lazy
    def kernel(self) -> Kernel:
        return self.problem.kernel.bind(self.values)

    @lazy
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood.bind(self.values)

    @lazy
    def mean(self) -> Mean:
        return self.problem.mean.bind(self.values)
