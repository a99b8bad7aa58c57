"""Progress bars: shown after a second, and only on a terminal or in a notebook."""

import os
import sys
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")

DELAY = 1.0  # seconds


@cache
def _bar_class(process: int) -> Any:
    """tqdm's own leaves a thread running, and its lock fixes multiprocessing's start method.

    Each process has its own class, since a fork may copy the lock while it is held.
    """
    from tqdm import tqdm

    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar


def progress_bar(description: str, unit: str, total: int | None = None, items: Any = None) -> Any:
    in_notebook = "ipykernel" in sys.modules
    disable = False if in_notebook else None  # None: unless the stream is a terminal
    options = {"delay": DELAY, "miniters": 1, "leave": False, "disable": disable}
    return _bar_class(os.getpid())(items, description, total, unit=f" {unit}", **options)


def tracked(items: Iterable[Item], description: str, unit: str, total: int) -> Iterable[Item]:
    """The items, with a bar if there are several."""
    return progress_bar(description, unit, total, items) if total > 1 else items
