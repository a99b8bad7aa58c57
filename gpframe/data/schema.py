"""The one door for users' data: checked, copied, and encoded as float64."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from gpframe.data.columns import Claim, Column, Key, is_number, labels_of, list_some, refuse_missing
from gpframe.data.tables import EXACT_BELOW, Table, Values, is_row, read_table
from gpframe.foundation.linalg import Array, read_only
from gpframe.foundation.report import plural


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses, out of the `width` that it was given."""

    columns: tuple[Column, ...]
    width: int
    numbered: bool = False  # whether some names were numbers, which could pass for positions
    reordered: bool = False  # whether the model names the columns in another order than the frame's

    @classmethod
    def read(
        cls, X: Any, used: Iterable[Key] | None = None, claims: Iterable[Claim] = ()
    ) -> tuple[Self, Array]:
        """Learn the encoding of the `used` columns of X (by default, all), and apply it."""
        table = read_table(X, "X")
        if table.width == 0:
            raise ValueError("X has no columns.")
        keys = range(table.width) if used is None else list(used) or [0]
        claims, claimed = list(claims), defaultdict[int, list[Claim]](list)
        for claim in claims:
            if claim.key is not None or table.width == 1:
                claimed[_position(claim.key or 0, table, "X")].append(claim)
            elif claim.holds == "categories":
                raise ValueError("Say which column of X is categorical: Categorical(columns=).")
            elif claim.holds == "ids":
                raise ValueError("Say which column of X holds the groups: RandomEffect(columns=).")
        found = list(dict.fromkeys(_position(key, table, "X") for key in keys))
        positions, mentioned = sorted(found), list(claimed) if used is None else found
        names = [_name(position, table) for position in positions]
        # A model that counts its columns by position reads a whole array as it did the frame.
        by_name = any(isinstance(key, str) for key in (*keys, *(c.key for c in claims)))
        in_doubt = by_name or (table.names is not None and len(positions) < table.width)
        reordered = in_doubt and mentioned != sorted(mentioned)
        plain = all(claim.holds == "numbers" for each in claimed.values() for claim in each)
        if plain and (rows := _plain_numbers(table, positions)) is not None:
            columns = tuple(map(Column, positions, names))
            return cls(columns, table.width, table.numbered, reordered), rows
        values = {position: table.column(position) for position in positions}
        if len(values[positions[0]].array) == 0:
            raise ValueError("X has no rows.")
        groups = _group_columns(table, values, claimed, shared=used is None)
        columns = tuple(
            Column.of(values[j], j, name, claimed[j], j in groups)
            for j, name in zip(positions, names, strict=True)
        )
        rows = np.column_stack([column.encode(values[column.position], "X") for column in columns])
        return cls(columns, table.width, table.numbered, reordered), read_only(rows)

    def encode(self, X: Any, argument: str = "X", unread: Collection[int] = ()) -> Array:
        """New rows, encoded as the first were. Frames are matched by name, arrays by position.

        New groups are numbered afresh in each call. To keep their numbers, use `including`. A frame
        may lack the encoded columns that go `unread`.
        """
        if isinstance(X, Encoded):
            return X.rows
        if unread and self.columns[0].name and (names := read_table(X, argument).names):
            kept = [j for j, c in enumerate(self.columns) if j not in unread or c.name in names]
            if 0 < len(kept) < len(self.columns):
                some = replace(self, columns=tuple(self.columns[j] for j in kept)).encode(X)
                filled = np.zeros((len(some), len(self.columns)))
                filled[:, kept] = some
                return read_only(filled)
        table, positions = self._match(X, argument)
        plain = all(column.kind == "number" and not column.limits for column in self.columns)
        if plain and (rows := _plain_numbers(table, positions)) is not None:
            return rows
        places = zip(self.columns, positions, strict=True)
        return read_only(np.column_stack([c.encode(table.column(j), argument) for c, j in places]))

    def including(self, X: Any) -> Self:
        """This schema, with a level for each group that is new in X."""
        if isinstance(X, Encoded) or not any(column.grouped for column in self.columns):
            return self
        table, positions = self._match(X, "X")
        places = zip(self.columns, positions, strict=True)
        return replace(self, columns=tuple(c.including(table.column(j), "X") for c, j in places))

    def locate(self, keys: Sequence[Key] | None) -> tuple[int, ...]:
        """Where the user's columns lie in the encoded matrix."""
        if keys is None:
            return tuple(range(len(self.columns)))
        places: dict[Key, int] = {}
        for index, column in enumerate(self.columns):
            for key in (column.label, column.position, column.position - self.width):
                places[key] = index
        for key in keys:
            if self.numbered and places.get(str(key), places.get(key)) != places.get(key):
                raise _name_or_position(key)
        if unknown := [key for key in keys if key not in places]:
            labels = list_some([column.label for column in self.columns])
            raise ValueError(f"The model uses no column {unknown[0]!r}. It uses {labels}.")
        return tuple(places[key] for key in keys)

    def locate_numeric(self, keys: Sequence[Key] | None, user: str) -> tuple[int, ...]:
        """`locate`, for a `user` that needs numbers. None is all but categories and groups."""
        places = self.locate(keys)
        if keys is None:
            passed = {j for j, c in enumerate(self.columns) if c.claimed or c.grouped}
            places = tuple(j for j in places if j not in passed) or places
        for index in places:
            self.columns[index].require_numeric(user)
        return places

    def _match(self, X: Any, argument: str) -> tuple[Table, Sequence[int]]:
        """X as a table, and where each of the columns lies in it."""
        if is_row(X, (column.name for column in self.columns)):
            X = X.to_dict()
        table, named = read_table(X, argument), self.columns[0].name is not None
        if named and table.names is not None:
            return table, [_position(column.label, table, argument) for column in self.columns]
        if named and table.width == len(self.columns):
            if self.reordered:
                labels = list_some([column.label for column in self.columns])
                raise ValueError(
                    f"{argument} has no column names, and their order is in doubt: the frame had "
                    f"{labels}, but the model names them in another order. Give a frame or a "
                    "dictionary."
                )
            return table, range(table.width)
        if table.width == self.width:
            return table, [column.position for column in self.columns]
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
    array = read_column(levels, "levels")[0].exact
    refuse_missing(array, "levels")
    if np.ndim(levels) != 1 or len(set(labels := labels_of(array))) < max(len(array), 1):
        raise ValueError(f"levels must be a list of distinct labels: got {levels!r}.")
    return tuple(labels)


def _plain_numbers(table: Table, positions: Sequence[int]) -> Array | None:
    """A table of numbers that float64 holds, all of it used, is read at once. Others give None."""
    whole = table.whole() if len(positions) == table.width else None
    if whole is None or whole.dtype.kind not in "iuf" or not len(whole):
        return None
    rows = np.ascontiguousarray(whole.take(positions, axis=1), dtype=float)
    return read_only(rows) if -EXACT_BELOW < rows.min() <= rows.max() < EXACT_BELOW else None


def _group_columns(
    table: Table, values: dict[int, Values], claimed: dict[int, list[Claim]], shared: bool
) -> set[int]:
    """The columns that hold the labels of groups, among those that are claimed to.

    Text and ids do. Other numbers might be measurements with a nugget, which matters if they are
    `shared` with a kernel of all the columns. Then they are ids if they have a categorical type, or
    are whole and repeat, so long as nothing else names them and that kernel is left another column.
    """

    def are_ids(column: Values, claim: Claim) -> bool:
        if not shared:
            return column.integers is not None  # the others serve as they are
        if column.categories is not None:
            return True
        if len(values) == 1 or np.any(column.array != column.array.round()):
            return False
        keys = [values[_position(key, table, "X")].exact.tolist() for key in claim.together]
        return len(set(zip(*keys, strict=True))) < len(column.array)

    text, ids, spare = set(), set(), not shared
    for j, column in values.items():
        claims = [claim for claim in claimed[j] if claim.holds == "groups"]
        only_groups = column.array.dtype == float and claims == claimed[j]
        if any(c.holds == "ids" for c in claimed[j]) or (claims and column.array.dtype == object):
            text.add(j)
        elif only_groups and any(are_ids(column, claim) for claim in claims):
            ids.add(j)
        elif not any(claim.makes_categorical(column) for claim in claimed[j]):
            spare = True
    return text | ids if spare else text


def _name(position: int, table: Table) -> str | None:
    """The name of a column that is used, by which it must be possible to find it again."""
    if table.names is None:
        return None
    _position(table.names[position], table, "X")
    return table.names[position]


def _position(key: Key, table: Table, argument: str) -> int:
    names, width = table.names, table.width
    if isinstance(key, int):
        if table.numbered and names and str(key) in names and names.index(str(key)) != key:
            raise _name_or_position(key)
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
        cure = "" if table.is_frame else " If that is the same quantity, rename the series."
        raise ValueError(f"{argument} has no column {key!r}. It has {list_some(names)}.{cure}")
    if names.count(key) > 1:
        raise ValueError(
            f"{argument} has several columns named {key!r}. Rename or drop the others."
        )
    return names.index(key)


def _name_or_position(key: Key) -> ValueError:
    return ValueError(
        f"Column {key} is ambiguous: a number is a position, but the column that is named {key} "
        f"lies elsewhere. Write the name of the one that you mean as text, such as '{key}'."
    )
