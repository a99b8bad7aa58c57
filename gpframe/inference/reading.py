"""Read a user's X and y, as the parts of a model ask."""

from typing import Any

import numpy as np

from gpframe.data import Data, Key, Schema, read_numbers, require_all
from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.kernels.categorical import are_outputs
from gpframe.likelihoods import Likelihood
from gpframe.likelihoods.base import CENSORED
from gpframe.means import Mean


def read_inputs(X: Any, *parts: Kernel | Mean | Likelihood) -> tuple[Schema, Array]:
    each = [part.used_columns() for part in parts]
    used = None if None in each else [key for keys in each for key in keys or ()]
    return Schema.read(X, used, [claim for part in parts for claim in part.claims()])


def output_column(kernel: Kernel, schema: Schema, X: Array) -> Key | None:
    """The column whose levels are outputs, and not just many groups of a few rows each."""
    if len(keys := kernel.output_columns()) != 1:
        return None
    return keys.pop() if are_outputs(X[:, schema.locate(tuple(keys))[0]]) else None


def read_data(
    likelihood: Likelihood, X: Array, y: Any, known: dict[str, Any], slopes: dict[int, Array]
) -> Data:
    if np.ndim(y) == 0 and len(X) > 1:
        raise ValueError(f"y must have one value for each of the {len(X)} rows of X: got {y!r}.")
    data = Data(
        X,
        read_numbers(likelihood.encode(y), "y", len(X)),
        likelihood.read_known(known, len(X)),
        slopes,
    )
    likelihood.check(data.y, **{n: values for n, values in data.known.items() if n != CENSORED})
    if likelihood.is_discrete:
        least, most = getattr(likelihood, "codes", np.array([0, np.inf]))[[0, -1]]
        side = data.known.get(CENSORED, 0 * data.y)
        is_possible = ((side >= 0) | (data.y > least)) & ((side <= 0) | (data.y < most))
        require_all(is_possible, side, CENSORED, "0 where no value lies strictly beyond y")
    return data
