"""The loops that cannot be vectorised. Importing this package imports numba.

Here clusters are numbered from 1. Number 0 is the empty cluster, which a row joins to open one.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}
_FOLDER = Path(__file__).parent
_SOURCES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "layout.py"]
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))
_INNER = {**_OPTIONS, "no_cpython_wrapper": True}  # only compiled code may call these

inner: Any = numba.njit(**_INNER)
inlined: Any = numba.njit(forceinline=True, **_INNER)


def entry(function: Callable[..., Any]) -> Any:
    """Compile for calls from Python, once per install."""
    # numba's cache notices changes to a function's own file only, and these call into others.
    function.__qualname__ += f"_{_VERSION:x}"
    return numba.njit(cache=True, **_OPTIONS)(function)
