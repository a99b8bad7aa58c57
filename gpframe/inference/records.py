"""A fit as the named arrays of a saved file. docs/saving.md describes them."""

import numpy as np

from gpframe.data import Data
from gpframe.foundation.linalg import Array, read_only
from gpframe.inference.fit import Fit
from gpframe.means.trend import Trend

KNOWN, PLAN = "known.", "plan."


def to_arrays(fit: Fit) -> dict[str, Array]:
    problem, given = fit.problem, fit.problem.given
    arrays = {"X": given.X, "y": given.y, "check": fingerprint(fit), **fit.records}
    arrays |= {KNOWN + name: values for name, values in given.known.items()}
    arrays |= {} if problem.copies is None else {"copies": problem.copies.group}
    arrays |= {PLAN + name: values for name, values in problem.plan.choices().items()}
    return arrays if problem.planned is None else arrays | {"planned": problem.planned}


def from_arrays(arrays: dict[str, Array]) -> tuple[Data, dict[str, Array], dict[str, Array]]:
    """The data, the solver's choices and the fit's records."""

    def named(prefix: str) -> dict[str, Array]:
        return {n.removeprefix(prefix): v for n, v in arrays.items() if n.startswith(prefix)}

    records = {
        name: values
        for name, values in arrays.items()
        if name not in ("X", "y", "check", "planned", "copies")
        and not name.startswith((KNOWN, PLAN))
    }
    return Data(read_only(arrays["X"]), read_only(arrays["y"]), named(KNOWN)), named(PLAN), records


def fingerprint(fit: Fit) -> Array:
    """The model's formulas at a few rows, to tell whether the code is still the same."""
    problem, values = fit.problem, fit.values
    few = problem.data.take(np.linspace(0, len(problem.data) - 1, 8).astype(int))
    K = problem.kernel.bind(values).matrix(few.X, few.X)
    mean = Trend.of(problem.mean, problem.layout.integrating(False), few.X)(values)
    with np.errstate(all="ignore"):
        f = mean + np.sqrt(K.diagonal())
        density = problem.likelihood.on(few.X).bind(values).log_density(few.y, f, **few.known)
    return np.concatenate([(K + K.max()).ravel(), mean, density])
