"""The encoding of a table as float64, learned in fitting and applied again in prediction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpframe.data.arguments import require_rows
from gpframe.data.columns import Claim, Column, Key
from gpframe.data.tables import Table, Values, is_row, name_or_position, position_of, read_table
from gpframe.foundation.linalg import Array, read_only
from gpframe.foundation.report import list_some, plural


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
                claimed[position_of(claim.key or 0, table, "X")].append(claim)
            elif claim.holds == "categories":
                raise ValueError("Say which column of X is categorical: Categorical(columns=).")
            elif claim.holds == "ids":
                raise ValueError("Say which column of X holds the groups: RandomEffect(columns=).")
        found = list(dict.fromkeys(position_of(key, table, "X") for key in keys))
        positions, mentioned = sorted(found), list(claimed) if used is None else found
        # A model that counts its columns by position reads a whole array as it did the frame.
        by_name = any(isinstance(key, str) for key in (*keys, *(c.key for c in claims)))
        in_doubt = by_name or (table.names is not None and len(positions) < table.width)
        reordered = in_doubt and mentioned != sorted(mentioned)
        values = {position: table.column(position) for position in positions}
        if len(values[positions[0]].array) == 0:
            raise ValueError("X has no rows.")
        groups = _group_columns(table, values, claimed, shared=used is None)
        columns = tuple(
            Column.of(values[j], j, _name(j, table), claimed[j], j in groups) for j in positions
        )
        rows = np.column_stack([column.encode(values[column.position], "X") for column in columns])
        return cls(columns, table.width, table.numbered, reordered), read_only(rows)

    def encode(self, X: Any, argument: str = "X", unread: Collection[int] = ()) -> Array:
        """New rows, encoded as the first were. Frames are matched by name, arrays by position.

        New groups are numbered afresh in each call. To keep their numbers, use `including`. A frame
        may lack the columns at the places `unread`, which the caller ignores. They get zeros.
        """
        if isinstance(X, Encoded):
            return X.rows
        present = self._present(X, argument, unread)
        table, positions = self._only(present)._match(X, argument)
        encoded = {
            index: self.columns[index].encode(table.column(position), argument)
            for index, position in zip(present, positions, strict=True)
        }
        blank = np.zeros(len(encoded[present[0]]))
        return read_only(np.column_stack([encoded.get(j, blank) for j in range(len(self.columns))]))

    def including(self, X: Any, unread: Collection[int] = ()) -> Self:
        """This schema, with a level for each group that is new in X."""
        if isinstance(X, Encoded) or not any(column.grouped for column in self.columns):
            return self
        columns, kept = list(self.columns), self._present(X, "X", unread)
        table, positions = self._only(kept)._match(X, "X")
        for index, position in zip(kept, positions, strict=True):
            columns[index] = columns[index].including(table.column(position), "X")
        return replace(self, columns=tuple(columns))

    def _present(self, X: Any, argument: str, unread: Collection[int]) -> list[int]:
        """The encoded columns to take from X: all but the `unread` ones that a frame lacks."""
        every = list(range(len(self.columns)))
        if not (unread and self.columns[0].name and (names := read_table(X, argument).names)):
            return every
        return [j for j in every if j not in unread or self.columns[j].name in names] or every

    def _only(self, kept: list[int]) -> Self:
        return replace(self, columns=tuple(self.columns[j] for j in kept))

    def read_slopes(self, gradients: Any, rows: int) -> dict[int, Array]:
        """Slopes that are shaped like X, as `Data` holds them. A frame may lack some columns."""
        if gradients is None:
            return {}
        table, kept = read_table(gradients, "gradients"), list(range(len(self.columns)))
        if self.width == table.width == 1:
            positions: Sequence[int] = [0]
        else:
            named = self._present(gradients, "gradients", kept)
            if table.names and len(named) < min(table.width, len(kept)):
                self.locate(table.names)  # raises if a column is missing because it is misspelt
            (table, positions), kept = self._only(named)._match(gradients, "gradients"), named
        slopes = {}
        for index, position in zip(kept, positions, strict=True):
            column, values = self.columns[index], table.column(position).array
            require_rows(values, "gradients", rows)
            if values.dtype != float or np.isinf(values).any():
                raise ValueError(
                    f"The gradients along {column.place()} must be finite numbers, or else NaN."
                )
            if not np.isnan(values).all():
                if column.kind == "category" or column.grouped:
                    raise ValueError(f"There is no slope along {column.place()}. Give NaN for it.")
                slopes[index] = read_only(values)
        return slopes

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
                raise name_or_position(key)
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
            return table, [position_of(column.label, table, argument) for column in self.columns]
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
    """Encoded rows, with the values known for each (`error_sd`, `exposure`, `trials`).

    `slopes` holds those observed along each encoded column that has any, with NaN for none.
    """

    X: Array
    y: Array
    known: dict[str, Array] = field(default_factory=dict)
    slopes: dict[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Data":
        known, slopes = take_known(self.known, rows), take_known(self.slopes, rows)
        return Data(self.X[rows], self.y[rows], known, slopes)

    def join(self, other: "Data") -> "Data":
        known = {name: np.append(self.known[name], other.known[name]) for name in self.known}
        slopes = {
            index: np.hstack([d.slopes.get(index, np.full(len(d), np.nan)) for d in (self, other)])
            for index in sorted({*self.slopes, *other.slopes})
        }
        return Data(np.vstack([self.X, other.X]), np.append(self.y, other.y), known, slopes)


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


def take_known(known: dict[Any, Array], rows: Array | slice) -> dict[Any, Array]:
    return {name: values[rows] for name, values in known.items()}


def _group_columns(
    table: Table, values: dict[int, Values], claimed: dict[int, list[Claim]], shared: bool
) -> set[int]:
    """The columns that hold the labels of groups, among those that a kernel claims for that.

    Text always does, and so do RandomEffect's columns. Numbers under White might instead be
    measurements with a nugget. The difference matters if they are `shared` with a kernel of all the
    columns. They are then taken for ids if they have a categorical type, or are whole and repeat,
    provided that nothing else names them and that the other kernel still has a column to read.
    """

    def are_ids(column: Values, claim: Claim) -> bool:
        if not shared:
            return column.integers is not None  # the others serve as they are
        if column.categories is not None:
            return True
        if len(values) == 1 or np.any(column.array != column.array.round()):
            return False
        keys = [values[position_of(key, table, "X")].exact.tolist() for key in claim.together]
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
    """The name of a column that is used. It must be unique, to find the column in prediction."""
    if table.names is None:
        return None
    position_of(table.names[position], table, "X")
    return table.names[position]
