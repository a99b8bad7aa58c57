"""Warnings that point at the user's line, not at the library's."""

import inspect
import warnings
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    level, frame = 1, inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
