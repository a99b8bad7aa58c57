"""Compiling loops. Importing this module imports numba."""

from collections.abc import Callable
from typing import Any

import numba


def compile_once(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, cached on disk, or for this process alone if numba has nowhere to write."""
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)
