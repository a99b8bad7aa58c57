"""Arguments other than X: a value for each row, a count, columns or levels."""

from numbers import Integral
from typing import Any

import numpy as np

from gpframe.data.columns import (
    Key,
    is_number,
    labels_of,
    refuse_lookalikes,
    refuse_missing,
    sorted_levels,
)
from gpframe.data.tables import Values, position_of, read_table, require_aligned
from gpframe.foundation.linalg import Array, read_only


def read_column(values: Any, argument: str) -> tuple[Values, str | None]:
    """A single column, such as y, and its name if it has one."""
    table = read_table(values, argument)
    if table.width != 1:
        raise ValueError(f"{argument} must be one column, of shape (n,): it has {table.width}.")
    return table.column(0), table.names[0] if table.names else None


def read_numbers(values: Any, argument: str, rows: int) -> Array:
    """One finite number for each of `rows` rows. A single number stands for all of them."""
    column, _ = read_column(values, argument)
    is_single = len(column.array) == 1 and np.ndim(values) == 0
    array = np.repeat(column.array, rows) if is_single else column.array
    require_rows(array, argument, rows)
    refuse_missing(array, argument)
    if array.dtype != float:
        row = next((i for i, item in enumerate(array) if not is_number(item)), 0)
        raise ValueError(f"{argument} must hold numbers, but row {row} is {array[row]!r}.")
    return read_only(array)


def read_groups(labels: Any, argument: str, rows: int) -> tuple[Array, Array]:
    """The distinct labels in sorted order, and the place among them of each row's."""
    values = read_column(labels, argument)[0]
    require_rows(values.array, argument, rows)
    refuse_missing(values.array, argument)
    if values.exact.dtype != object:
        return np.unique(values.array, return_inverse=True)
    levels = sorted_levels(set(each := labels_of(values.exact)))
    if values.categories is None:
        refuse_lookalikes(levels, argument, "give the column a categorical type")
    places = {label: place for place, label in enumerate(levels)}
    return np.array(levels, dtype=object), np.array([places[label] for label in each])


def column_or_values(given: Any, X: Any, argument: str) -> Any:
    """A value for each row: those that are given, or those of the column of X that is named."""
    if not isinstance(given, Key):
        require_aligned({"X": X, argument: given})
        return given
    table = read_table(X, "X")
    return table.column(position_of(given, table, "X"))


def require_rows(values: Array, argument: str, rows: int) -> None:
    if len(values) != rows:
        raise ValueError(f"{argument} has {len(values)} rows, but X has {rows}. They must match.")


def require_all(valid: Array, values: Array, argument: str, rule: str) -> None:
    """Raise an error that shows the first value that is not valid, and its row."""
    if not np.all(valid):
        row = int(np.argmin(valid))
        raise ValueError(f"{argument} must be {rule}, but row {row} is {values[row]:g}.")


def as_count(value: Any, argument: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{argument} must be a whole number, at least {least}: got {value!r}.")
    return int(value)


def as_keys(columns: Any) -> tuple[Key, ...] | None:
    """A `columns=` argument as a tuple of names and positions."""
    if columns is None:
        return None
    keys = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
    valid = all(isinstance(key, str | Integral) and not isinstance(key, bool) for key in keys)
    if not keys or not valid or len(set(keys)) < len(keys):
        raise ValueError(f"columns must be distinct names or positions: got {columns!r}.")
    return tuple(str(key) if isinstance(key, str) else int(key) for key in keys)


def as_levels(levels: Any) -> Any:
    """A `levels=` argument as a tuple, unless it was left out."""
    if levels is None:
        return None
    array = read_column(levels, "levels")[0].exact
    refuse_missing(array, "levels")
    if np.ndim(levels) != 1 or len(set(labels := labels_of(array))) < max(len(array), 1):
        raise ValueError(f"levels must be a list of distinct labels: got {levels!r}.")
    return tuple(labels)
