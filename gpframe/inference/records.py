"""A fit as the named arrays of a saved file. docs/saving.md describes them."""

import numpy as np

from gpframe.data import Data
from gpframe.foundation.linalg import Array, read_only
from gpframe.inference.fit import Fit
from gpframe.inference.problem import Problem
from gpframe.means.at_rows import MeanAtRows

KNOWN, SLOPES, PLAN = "known.", "slopes.", "plan"


def to_arrays(fit: Fit) -> dict[str, Array]:
    problem, given = fit.problem, fit.problem.given
    arrays = {"X": given.X, "y": given.y, "check": fingerprint(fit), **fit.records}
    arrays |= {KNOWN + name: values for name, values in given.known.items()}
    arrays |= {f"{SLOPES}{index}": values for index, values in given.slopes.items()}
    arrays |= {} if problem.copies is None else {"copies": problem.copies.group}
    for index, plan in enumerate(problem.plans):
        arrays |= {_prefix(index) + name: values for name, values in plan.choices().items()}
    return arrays if problem.planned is None else arrays | {"planned": problem.planned}


def _prefix(function: int) -> str:
    return f"{PLAN}{function or ''}."


def _named(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    return {n.removeprefix(prefix): v for n, v in arrays.items() if n.startswith(prefix)}


def restore_plans(problem: Problem, arrays: dict[str, Array]) -> None:
    """Have an approximate solver take up the choices that it had made for each latent function."""
    for index, plan in enumerate(problem.plans):
        if choices := _named(arrays, _prefix(index)):
            plan.restore(choices)


def from_arrays(arrays: dict[str, Array]) -> tuple[Data, dict[str, Array]]:
    """The data, and the fit's records."""
    records = {
        name: values
        for name, values in arrays.items()
        if name not in ("X", "y", "check", "planned", "copies")
        and not name.startswith((KNOWN, SLOPES, PLAN))
    }
    slopes = dict(sorted((int(index), one) for index, one in _named(arrays, SLOPES).items()))
    X, y = read_only(arrays["X"]), read_only(arrays["y"])
    return Data(X, y, _named(arrays, KNOWN), slopes), records


def fingerprint(fit: Fit) -> Array:
    """The model's formulas at a few rows, to tell whether the code is still the same."""
    problem, values = fit.problem, fit.values
    few = problem.data.take(np.linspace(0, len(problem.data) - 1, 8).astype(int))
    layout = problem.layout.integrating(False)
    K = problem.stack([one.kernel.bind(values).matrix(few.X, few.X) for one in problem.functions])
    mean = problem.stack(
        [MeanAtRows.of(one.mean, layout, few.X)(values) for one in problem.functions]
    )
    with np.errstate(all="ignore"):
        f = mean + np.sqrt(K.diagonal(0, -2, -1))
        density = problem.likelihood.on(few.X).bind(values).log_density(few.y, f, **few.known)
    return np.concatenate([(K + K.max()).ravel(), mean.ravel(), density])
