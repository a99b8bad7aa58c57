"""Comparisons for the conformance checks. They raise even under `python -O`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array


def require(holds: Any, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def require_close(found: Any, expected: Any, tolerance: float, what: str, size: Any = None) -> None:
    """They may differ by `tolerance` times `size`, which by default is the largest expected."""
    found, expected = np.asarray(found), np.asarray(expected)
    require(found.shape == expected.shape, f"{what} has shape {found.shape}, not {expected.shape}.")
    allowed = tolerance * (np.abs(expected).max(initial=0) if size is None else size)
    excess = np.nan_to_num(np.abs(found - expected) - allowed, nan=np.inf)
    if np.any(excess > 0):
        found, expected = found.flat[excess.argmax()], expected.flat[excess.argmax()]
        raise AssertionError(f"{what} is {found:.12g}, where {expected:.12g} was expected.")


def slope_of(function: Callable[[Any], Array], at: Any, step: Any) -> Array:
    """The derivative in the direction of `step`, by five-point differences."""
    near, far = (function(at + k * step) - function(at - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * np.linalg.norm(step))
