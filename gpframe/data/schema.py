"""The one door for users' data: checked, copied, and encoded as float64."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from gpframe.data.columns import Claim, Column, Key, is_number, labels_of, list_some, refuse_missing
from gpframe.data.tables import Table, Values, is_row, read_table
from gpframe.foundation.linalg import Array, read_only
from gpframe.foundation.report import plural


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses, out of the `width` that it was given."""

    columns: tuple[Column, ...]
    width: int

    @classmethod
    def read(
        cls, X: Any, used: Iterable[Key] | None = None, claims: Iterable[Claim] = ()
    ) -> tuple[Self, Array]:
        """Learn the encoding of the `used` columns of X (by default, all), and apply it."""
        table = read_table(X, "X")
        if table.width == 0:
            raise ValueError("X has no columns.")
        keys = range(table.width) if used is None else list(used) or [0]
        claimed: dict[int, list[Claim]] = defaultdict(list)
        for claim in claims:
            if claim.key is None and table.width > 1:
                raise ValueError("Say which column of X is categorical: Categorical(columns=).")
            key = 0 if claim.key is None else claim.key
            claimed[_position(key, table, "X")].append(claim)
        positions = sorted({_position(key, table, "X") for key in keys})
        names = table.names or (None,) * table.width
        if not claimed and (rows := _plain_numbers(table, positions)) is not None:
            return cls(tuple(Column(j, names[j]) for j in positions), table.width), rows
        columns, encoded = [], []
        for position in positions:
            values = table.column(position)
            if len(values.array) == 0:
                raise ValueError("X has no rows.")
            columns.append(Column.of(values, position, names[position], claimed[position]))
            encoded.append(columns[-1].encode(values, "X"))
        return cls(tuple(columns), table.width), read_only(np.column_stack(encoded))

    def encode(self, X: Any, argument: str = "X") -> Array:
        """New rows, encoded as the first were. Frames are matched by name, arrays by position."""
        if isinstance(X, Encoded):
            return X.rows
        if is_row(X, (column.name for column in self.columns)):
            X = X.to_dict()
        table = read_table(X, argument)
        positions = self._match(table, argument)
        plain = all(column.kind == "number" and not column.limits for column in self.columns)
        if plain and (rows := _plain_numbers(table, positions)) is not None:
            return rows
        places = zip(self.columns, positions, strict=True)
        return read_only(np.column_stack([c.encode(table.column(j), argument) for c, j in places]))

    def locate(self, keys: Sequence[Key] | None) -> tuple[int, ...]:
        """Where the user's columns lie in the encoded matrix."""
        if keys is None:
            return tuple(range(len(self.columns)))
        places: dict[Key, int] = {}
        for index, column in enumerate(self.columns):
            for key in (column.label, column.position, column.position - self.width):
                places[key] = index
        if unknown := [key for key in keys if key not in places]:
            labels = list_some([column.label for column in self.columns])
            raise ValueError(f"The model uses no column {unknown[0]!r}. It uses {labels}.")
        return tuple(places[key] for key in keys)

    def locate_numeric(self, keys: Sequence[Key] | None, user: str) -> tuple[int, ...]:
        """`locate`, for a `user` that needs numbers. None is all but the claimed categories."""
        places = self.locate(keys)
        if keys is None:
            places = tuple(j for j in places if not self.columns[j].claimed) or places
        for index in places:
            self.columns[index].require_numeric(user)
        return places

    def _match(self, table: Table, argument: str) -> Sequence[int]:
        by_name = table.is_frame or (table.names and self.width > 1)
        if by_name and self.columns[0].name is not None:
            return [_position(column.label, table, argument) for column in self.columns]
        if table.width == self.width:
            return [column.position for column in self.columns]
        if table.width == len(self.columns) and self.columns[0].name is not None:
            return range(table.width)
        raise ValueError(
            f"{argument} has {plural(table.width, 'column')}, but {self.width} were expected. "
            f"Give it the shape (rows, {self.width}), even for a single point."
        )


@dataclass(frozen=True)
class Data:
    """Encoded rows, with the values known for each (`error_sd`, `exposure`, `trials`)."""

    X: Array
    y: Array
    known: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Data":
        return Data(self.X[rows], self.y[rows], take_known(self.known, rows))

    def join(self, other: "Data") -> "Data":
        known = {name: np.append(self.known[name], other.known[name]) for name in self.known}
        return Data(np.vstack([self.X, other.X]), np.append(self.y, other.y), known)


@dataclass(frozen=True)
class Encoded:
    """Rows that are already encoded. They are taken wherever X is."""

    rows: Array


@dataclass(frozen=True)
class Training:
    """A posterior's data, with what is needed to show them in the user's terms."""

    schema: Schema
    data: Data
    y_name: str | None


def take_known(known: dict[str, Array], rows: Array | slice) -> dict[str, Array]:
    return {name: values[rows] for name, values in known.items()}


def read_column(values: Any, argument: str) -> tuple[Values, str | None]:
    """A single column, such as y, and its name if it has one."""
    table = read_table(values, argument)
    if table.width != 1:
        raise ValueError(f"{argument} must be one column, of shape (n,): it has {table.width}.")
    return table.column(0), table.names[0] if table.names else None


def read_numbers(values: Any, argument: str, rows: int) -> Array:
    """One finite number for each of `rows` rows. A single number stands for all of them."""
    column, _ = read_column(values, argument)
    array = np.repeat(column.array, rows) if np.ndim(values) == 0 else column.array
    require_rows(array, argument, rows)
    refuse_missing(array, argument)
    if array.dtype != float:
        row = next((i for i, item in enumerate(array) if not is_number(item)), 0)
        raise ValueError(f"{argument} must hold numbers, but row {row} is {array[row]!r}.")
    return read_only(array)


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
    array = read_column(levels, "levels")[0].array
    refuse_missing(array, "levels")
    if np.ndim(levels) != 1 or len(set(labels := labels_of(array))) < max(len(array), 1):
        raise ValueError(f"levels must be a list of distinct labels: got {levels!r}.")
    return tuple(labels)


def _plain_numbers(table: Table, positions: Sequence[int]) -> Array | None:
    """A table of finite numbers, all of it used, is read at once. Any other gives None."""
    whole = table.whole() if len(positions) == table.width else None
    if whole is None or whole.dtype.kind not in "iuf" or not len(whole):
        return None
    rows = np.ascontiguousarray(whole.take(positions, axis=1), dtype=float)
    return read_only(rows) if np.isfinite(rows).all() else None


def _position(key: Key, table: Table, argument: str) -> int:
    names, width = table.names, table.width
    if isinstance(key, int):
        if -width <= key < width:
            return key % width
        raise ValueError(
            f"columns asks for column {key}, but {argument} has only {width}. "
            "A number is a position; write a name as text."
        )
    if names is None:
        raise ValueError(
            f"columns asks for {key!r}, but {argument} has no names. Use a frame or positions."
        )
    if key not in names:
        raise ValueError(f"{argument} has no column {key!r}. It has {list_some(names)}.")
    return names.index(key)
