"""The loops that cannot be vectorised. Importing this package imports numba.

Here clusters are numbered from 1. Number 0 is the empty cluster, which a row joins to open one.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from gpframe.foundation.compiling import compile_once
from gpframe.mixtures import layout

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}
_INNER = {**_OPTIONS, "no_cpython_wrapper": True}  # only compiled code may call these
# A leaf makes no array, and so need not count references to any, which can take 40% of the time.
_LEAF = {**_INNER, "_nrt": False}

inner: Any = numba.njit(**_INNER)
leaf: Any = numba.njit(**_LEAF)
# The body of one that has a single caller is pasted into it, which saves compiling it twice.
pasted: Any = numba.njit(inline="always", **_INNER)
inlined: Any = numba.njit(forceinline=True, **_LEAF)

# The layout counts as it was imported, since an upgrade may have changed its file since then.
_PLACES = [(name, place) for name, place in vars(layout).items() if name.isupper()]
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_VERSION = zlib.crc32(repr((_PLACES, _SOURCES)).encode())


def entry(function: Callable[..., Any]) -> Any:
    """Compile for calls from Python, once per install.

    numba's cache watches only a function's own file, so its name there says what else went in.
    """
    function.__qualname__ += f"_{_VERSION:x}"
    return compile_once(function, **_OPTIONS)
