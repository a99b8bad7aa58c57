"""Save a posterior, and load it again. docs/saving.md describes the file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpframe import archive
from gpframe.data import Data
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array, read_only
from gpframe.inference.base import Fit
from gpframe.model import Model
from gpframe.posterior import Posterior
from gpframe.solvers import Dense

KNOWN = "known."


def save(path: archive.Location, model: Model, fit: Fit) -> None:
    problem = fit.problem
    header = {
        "model": model,
        "schema": problem.schema,
        "y_name": problem.y_name,
        "parameters": [entry.name for entry in problem.layout.entries],
    }
    arrays = {"X": problem.data.X, "y": problem.data.y, "check": _fingerprint(fit), **fit.state()}
    arrays |= {KNOWN + name: values for name, values in problem.data.known.items()}
    if problem.planned is not None:
        arrays["planned"] = problem.planned
    archive.write(path, "gp", header, arrays)


def load(
    path: archive.Location,
    *,
    kernel: Any = None,
    likelihood: Any = None,
    mean: Any = None,
    priors: Any = None,
    solver: Any = None,
    device: str = "cpu",
) -> Any:
    """The posterior that `save` wrote, of a GP or of a mixture. Nothing in the file is run.

    Code of your own is handed over again: a class, an instance or a function, or a list of them.
    A dense posterior opens on `device`, wherever it was fitted.
    """
    code = _code([kernel, likelihood, mean, priors, solver])
    kind, header, arrays = archive.read(path, {archive.name_of(part): part for part in code})
    try:
        if kind == "mixture":
            from gpframe.mixtures import restore

            return restore(header, arrays)
        return _restore(header, arrays, device)
    except (KeyError, IndexError) as error:
        raise archive.damaged(path, error) from error


def _restore(header: dict[str, Any], arrays: dict[str, Array], device: str) -> Posterior:
    model = header["model"]
    if type(model.solver) is Dense or device != "cpu":
        if model.solver is not None and model.solver.approximate:
            raise ValueError(f"device={device!r} is for Dense(), and this has {model.solver!r}.")
        model = Model(**model.arguments() | {"solver": Dense(device=device)})
    known = {name.removeprefix(KNOWN): v for name, v in arrays.items() if name.startswith(KNOWN)}
    data = Data(read_only(arrays["X"]), read_only(arrays["y"]), known)
    problem = model.tie(header["schema"], data, header["y_name"])
    if header["parameters"] == tuple(entry.name for entry in problem.layout.entries):
        if "planned" in arrays:
            problem = problem.planned_at(arrays["planned"])
        fit = model.inference.restore(problem, arrays)
        if np.allclose(_fingerprint(fit), arrays["check"], rtol=1e-8, atol=1e-100, equal_nan=True):
            return Posterior(model, fit)
    raise ValueError(
        "The kernel, likelihood or mean that was handed to load is not the one that was saved: "
        "it has other parameters, or gives other values. Use the code that it was fitted with."
    )


def _fingerprint(fit: Fit) -> Array:
    """The model's formulas at a few rows, to tell whether the code is still the same."""
    data = fit.problem.data
    few = data.take(np.linspace(0, len(data) - 1, 8).astype(int))
    K, mean = fit.kernel.matrix(few.X, few.X), fit.mean.evaluate(few.X)
    with np.errstate(all="ignore"):
        density = fit.likelihood.log_density(few.y, mean + np.sqrt(K.diagonal()), **few.known)
    return np.concatenate([(K + K.max()).ravel(), mean, density])


def _code(value: Any) -> Iterator[Any]:
    """Every class and function in what was handed over."""
    if isinstance(value, Immutable):
        yield type(value)
        yield from _code(list(value.arguments().values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _code(item)
    elif callable(value):
        yield value
