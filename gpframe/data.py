"""The one door for users' data: checked, copied, and encoded as float64."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from gpframe.linalg import Array, read_only
from gpframe.tables import Table, Values, days_between, in_days, read_table

Key = int | str
Kind = Literal["number", "time", "duration", "category"]
_KINDS: dict[str, Kind] = {"f": "number", "M": "time", "m": "duration", "O": "category"}
_HOLDS = {"number": "numbers", "time": "dates", "duration": "durations", "category": "text"}


@dataclass(frozen=True)
class Claim:
    """A kernel's word that a column holds numbers within `limits`, or else categories.

    The key None means the only column. With no `levels`, they are those that occur.
    """

    key: Key | None
    levels: tuple[Any, ...] = ()
    limits: tuple[float, float] | None = None
    meaning: str = ""


@dataclass(frozen=True)
class Column:
    """How one column is encoded: times as days from `origin`, categories as their level's place."""

    position: int
    name: str | None = None
    kind: Kind = "number"
    origin: np.datetime64 | None = None
    time_zone: str | None = None
    levels: tuple[Any, ...] = ()
    claimed: bool = False  # by a categorical kernel, so that kernels of all the columns pass it by
    limits: tuple[float, float] | None = None
    meaning: str = ""

    @classmethod
    def of(
        cls,
        values: Values,
        position: int,
        name: str | None,
        argument: str,
        claims: Sequence[Claim] = (),
    ) -> Self:
        column = cls(position, name, _KINDS[values.array.dtype.kind])
        _refuse_missing(values.array, column.place(argument))
        for claim in claims:
            if claim.limits:
                column = replace(column, limits=claim.limits, meaning=claim.meaning)
            else:
                levels = column.levels or claim.levels
                column = replace(column, kind="category", levels=levels, claimed=True)
        if column.kind == "time":
            return replace(column, origin=values.array.min(), time_zone=values.time_zone)
        if column.kind == "category" and not column.levels:
            found = set(_labels(values.array))
            numbers = all(isinstance(level, Real) for level in found)
            return replace(column, levels=tuple(sorted(found, key=None if numbers else str)))
        return column

    @property
    def label(self) -> Key:
        return self.position if self.name is None else self.name

    @property
    def in_days(self) -> bool:
        return self.kind in ("time", "duration")

    def place(self, argument: str = "X") -> str:
        return f"column {self.label!r} of {argument}" if argument in ("X", "Z") else argument

    def require_numeric(self, user: str, argument: str = "X") -> None:
        if self.claimed:
            raise ValueError(
                f"{user} needs numbers, but {self.place(argument)} is categorical. "
                "Choose other columns."
            )
        if self.kind == "category":
            shown = next((level for level in self.levels if not _is_number(level)), self.levels[0])
            raise ValueError(
                f"{user} needs numbers, but {self.place(argument)} holds text such as {shown!r}. "
                "Convert it to numbers or dates, or choose other columns with columns=. "
                f"If it holds categories, multiply by Categorical(columns={self.label!r})."
            )

    def encode(self, values: Values, argument: str) -> Array:
        array, place = values.array, self.place(argument)
        _refuse_missing(array, place)
        if len(array) == 0:
            return np.zeros(0)
        if self.kind == "category":
            codes = {level: code for code, level in enumerate(self.levels)}
            try:
                return np.array([codes[item] for item in _labels(array)], float)
            except KeyError as error:
                raise ValueError(
                    f"The level {error.args[0]!r} in {place} is unknown to the model, whose levels "
                    f"are {_some(self.levels)}. Refit with it, or list it in Categorical(levels=)."
                ) from None
        if _KINDS[array.dtype.kind] != self.kind:
            raise ValueError(
                f"Expected {_HOLDS[self.kind]} in {place}, as in fitting, but found "
                f"{_HOLDS[_KINDS[array.dtype.kind]]} such as {_labels(array[:1])[0]!r}."
                + " Convert it with pandas.to_datetime."
                * (self.kind == "time")
            )
        if (values.time_zone is None) != (self.time_zone is None):
            raise ValueError(
                f"The times in {place} had {'a' if self.time_zone else 'no'} time zone in fitting. "
                "Give them a zone in both places, or in neither."
            )
        if self.origin is not None:
            return days_between(self.origin, array)
        if self.in_days:
            return in_days(array)
        if self.limits:
            low, high = self.limits
            rule = f"{self.meaning}, from {low:g} to {high:g}"
            require_all((low <= array) & (array <= high), array, f"Each value in {place}", rule)
        return array

    def encode_origin(self, origin: float | str) -> float:
        """A place that a user names: a number, or for times an ISO date."""
        if isinstance(origin, str) != (self.origin is not None):
            wanted = "a number" if self.origin is None else 'a date, such as "2020-01-31"'
            raise ValueError(f"For {self.place()}, origin must be {wanted}: got {origin!r}.")
        if self.origin is None:
            return float(origin)
        return float(days_between(self.origin, np.datetime64(str(origin))))

    def decode_origin(self, encoded: float) -> float | str:
        if self.origin is None:
            return float(encoded)
        return str(np.datetime_as_string(self.decode(np.array(encoded)), "auto"))

    def decode(self, encoded: Array) -> Array:
        """Encoded values as the user knows them; times with a zone come back in UTC."""
        if self.kind == "category":
            return np.array(self.levels, dtype=object)[encoded.astype(int)]
        if not self.in_days:
            return encoded
        elapsed = np.round(encoded * 86_400e6).astype("timedelta64[us]")
        return elapsed if self.origin is None else self.origin.astype("datetime64[us]") + elapsed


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
        claimed: dict[int, list[Claim]] = {}
        for claim in claims:
            if claim.key is None and table.width > 1:
                raise ValueError("Say which column of X is categorical: Categorical(columns=).")
            key = 0 if claim.key is None else claim.key
            claimed.setdefault(_position(key, table.names, table.width), []).append(claim)
        columns, encoded = [], []
        for position in sorted({_position(key, table.names, table.width) for key in keys}):
            values = table.column(position)
            if len(values.array) == 0:
                raise ValueError("X has no rows.")
            name = table.names[position] if table.names else None
            columns.append(Column.of(values, position, name, "X", claimed.get(position, ())))
            encoded.append(columns[-1].encode(values, "X"))
        return cls(tuple(columns), table.width), read_only(np.column_stack(encoded))

    def encode(self, X: Any, argument: str = "X") -> Array:
        """New rows, encoded as the first were. Frames are matched by name, arrays by position."""
        if isinstance(X, Encoded):
            return X.rows
        table = read_table(X, argument)
        places = zip(self.columns, self._match(table, argument), strict=True)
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
            labels = _some([column.label for column in self.columns])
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
        if table.is_frame and self.columns[0].name is not None:
            return [_position(c.label, table.names, table.width, argument) for c in self.columns]
        if table.width == self.width:
            return [column.position for column in self.columns]
        if table.width == len(self.columns) and self.columns[0].name is not None:
            return range(table.width)
        raise ValueError(
            f"{argument} has {table.width} column{'s' * (table.width != 1)}, but {self.width} were "
            f"expected. Give it the shape (rows, {self.width}), even for a single point."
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
    _refuse_missing(array, argument)
    if array.dtype != float:
        row = next((i for i, item in enumerate(array) if not _is_number(item)), 0)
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


def as_levels(levels: Any) -> tuple[Any, ...]:
    """A `levels=` argument as a tuple, which is empty if it was left out."""
    if levels is None:
        return ()
    array = read_column(levels, "levels")[0].array
    _refuse_missing(array, "levels")
    if np.ndim(levels) != 1 or len(set(labels := _labels(array))) < max(len(array), 1):
        raise ValueError(f"levels must be a list of distinct labels: got {levels!r}.")
    return tuple(labels)


def _labels(array: Array) -> list[Any]:
    """Values as levels: whole numbers are integers, and times are text in any resolution."""
    if array.dtype.kind == "M":
        return np.datetime_as_string(array, "auto").tolist()
    items = (in_days(array) if array.dtype.kind == "m" else array).tolist()
    return [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]


def _position(key: Key, names: tuple[str, ...] | None, width: int, argument: str = "X") -> int:
    if isinstance(key, int):
        if -width <= key < width:
            return key % width
        raise ValueError(f"columns asks for column {key}, but {argument} has only {width}.")
    if names is None:
        raise ValueError(
            f"columns asks for {key!r}, but {argument} has no names. Use a frame or positions."
        )
    if key not in names:
        raise ValueError(f"{argument} has no column {key!r}. It has {_some(names)}.")
    return names.index(key)


def _refuse_missing(array: Array, place: str) -> None:
    if array.dtype == object:
        missing = np.array([item is None or item != item for item in array], dtype=bool)
    else:
        missing = ~np.isfinite(array)
    if missing.any():
        row, count = int(np.argmax(missing)), int(missing.sum())
        raise ValueError(
            f"Row {row} of {place} is {array[row]}"
            + (f", the first of {count} values that are missing or infinite" * (count > 1))
            + ". Drop or fill such rows."
        )


def _is_number(item: Any) -> bool:
    try:
        float(item)
    except (TypeError, ValueError):
        return False
    return True


def _some(items: Sequence[Any]) -> str:
    return ", ".join(map(repr, items[:12])) + ", …" * (len(items) > 12)
