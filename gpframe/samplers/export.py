"""Hand draws to ArviZ: InferenceData under 0.23, and xarray's DataTree under 1.x."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array

STATISTICS = (
    *("lp", "diverging", "energy", "acceptance_rate", "step_size", "tree_depth", "n_steps"),
    *("reached_max_treedepth", "proposal_acceptance"),
)
UNSAMPLED = ("observed_data", "constant_data")  # groups without chains and draws


@dataclass(frozen=True)
class Deferred:
    """A float array that is computed when it is first read."""

    compute: Callable[[], Array]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Variable:
    """`dims` names the axes that follow chain and draw."""

    values: Array | Deferred
    dims: tuple[str, ...] = ()


def sample_stats(draws: Mapping[str, Array]) -> dict[str, Variable]:
    return {name: Variable(draws[name]) for name in STATISTICS if name in draws}


def to_arviz(
    groups: Mapping[str, Mapping[str, Variable]], coords: Mapping[str, Sequence[Any]] | None = None
) -> Any:
    import arviz
    import xarray

    from gpframe.samplers.lazy import lazy_array

    def data(values: Array | Deferred) -> Any:
        if isinstance(values, Deferred):
            return lazy_array(values.compute, values.shape)
        return np.array(values)  # a copy: changing ArviZ's data must not change the posterior

    datasets: dict[str, Any] = {}
    for group, variables in groups.items():
        leading = () if group in UNSAMPLED else ("chain", "draw")
        dataset = xarray.Dataset(
            {
                name: xarray.Variable((*leading, *v.dims), data(v.values))
                for name, v in variables.items()
            },
            attrs={"inference_library": "gpframe"},
        )
        labels = {dim: (coords or {}).get(str(dim), range(n)) for dim, n in dataset.sizes.items()}
        if variables:
            datasets[group] = dataset.assign_coords({d: list(v) for d, v in labels.items()})
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)
