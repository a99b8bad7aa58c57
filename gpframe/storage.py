"""Load a saved posterior, of any format version. docs/saving.md describes the file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpframe import archive
from gpframe.data import Schema
from gpframe.data.repeats import Repeats
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.inference.deterministic import Deterministic
from gpframe.inference.records import fingerprint, from_arrays, restore_plans
from gpframe.kernels import Kernel, Linear
from gpframe.kernels.algebra import Composite
from gpframe.model import Model
from gpframe.parameters import place_origin
from gpframe.posterior import Posterior
from gpframe.solvers import Dense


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
    try:
        kind, header, arrays = archive.read(path, {archive.name_of(part): part for part in code})
        if kind == "mixture":
            from gpframe.mixtures import DirichletProcessMixture, restore

            _require(header, DirichletProcessMixture)
            return restore(header, arrays)
        _require(header, Model)
        header = _from_version_1(header) if header["version"] == 1 else header
        return _restore(header, arrays, device)
    except archive.BAD_CONTENT as error:
        raise archive.damaged(path, error) from error


def _require(header: dict[str, Any], kind: type) -> None:
    if not isinstance(header["model"], kind) or not isinstance(header["schema"], Schema):
        raise TypeError(f"it holds no {kind.__name__} with its schema")


def _from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """The header in today's terms. Version 1 never averaged, and rounded ids to float64."""
    model, schema = header["model"], header["schema"]
    if isinstance(model.inference, Deterministic):
        model = model.replace(inference=model.inference.replace(average=False))
    columns = tuple(replace(column, rounded=True) for column in schema.columns)
    model = model.replace(kernel=_counted_from_zero(model.kernel, schema))
    return header | {"model": model, "schema": replace(schema, columns=columns)}


def _counted_from_zero(kernel: Kernel, schema: Schema) -> Kernel:
    """In version 1, `Linear` never took the centre of the inputs for its origin."""
    if isinstance(kernel, Composite):
        return kernel.replace(parts=tuple(_counted_from_zero(p, schema) for p in kernel.parts))
    if not isinstance(kernel, Linear) or kernel.origin is not None:
        return kernel
    columns = [schema.columns[j] for j in schema.locate_numeric(kernel.columns, "Linear")]
    return kernel.replace(origin=place_origin(None, columns, np.zeros(len(columns)))[0])


def _restore(header: dict[str, Any], arrays: dict[str, Array], device: str) -> Posterior:
    model: Model = header["model"]
    if type(model.solver) is Dense or device != "cpu":
        if model.solver is not None and model.solver.approximate:
            raise ValueError(f"device={device!r} is for Dense(), and this has {model.solver!r}.")
        model = model.replace(solver=Dense(device=device))
    data, records = from_arrays(arrays)
    if data.X.shape != (data.y.size, len(header["schema"].columns)):
        raise IndexError("its arrays do not fit together")
    copies = Repeats.numbered(arrays["copies"]) if "copies" in arrays else None
    problem = model.tie(header["schema"], data, header["y_name"], copies)
    entries, integrated = problem.layout.entries, problem.layout.integrating().integrated
    if "coefficient_sd" in records and records["coefficient_sd"].shape[1] > len(integrated):
        # This file integrated a varying parameter's level out too. An update must fit again.
        entries[:] = [replace(e, default=e.default.but(may_integrate=True)) for e in entries]
        records["searched"] = np.array(0)
    names = [entry.name.partition("[")[0] for entry in entries]
    if [name.partition("[")[0] for name in header["parameters"]] == names:
        if "planned" in arrays:
            problem = problem.planned_at(arrays["planned"])
        restore_plans(problem, arrays)
        fit = model.chosen_inference().restore(problem, records)
        if np.allclose(fingerprint(fit), arrays["check"], rtol=1e-8, atol=1e-100, equal_nan=True):
            return Posterior(model, fit)
    raise ValueError(
        "The kernel, likelihood or mean that was handed to load is not the one that was saved: "
        "it has other parameters, or gives other values. Use the code that it was fitted with."
    )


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
