"""How one column of the user's data is encoded as float64, and back."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from gpframe.data.tables import EXACT_BELOW, Values, days_between, in_days
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import list_some

Key = int | str
Kind = Literal["number", "time", "duration", "category"]
_KINDS: dict[str, Kind] = {"f": "number", "M": "time", "m": "duration", "O": "category"}
_HOLDS = {"number": "numbers", "time": "dates", "duration": "durations", "category": "text"}


@dataclass(frozen=True)
class Claim:
    """What a kernel or a mean declares about a column that it names, before X is read.

    The key None means the only column. With no `levels`, the categories are those that occur. An
    `optional` claim of categories applies only to text, and to a column of a categorical type.
    "groups" (White) and "ids" (RandomEffect) are labels of which new ones may come, and the columns
    in `together` identify one jointly. Numbers claimed as "groups" may turn out to be measurements.
    """

    key: Key | None
    levels: tuple[Any, ...] | None = None
    limits: tuple[float, float] | None = None
    meaning: str = ""
    optional: bool = False
    holds: Literal["categories", "numbers", "groups", "ids"] = "categories"
    together: tuple[Key, ...] = ()

    def makes_categorical(self, values: Values) -> bool:
        typed = values.array.dtype == object or values.categories is not None
        return self.holds == "categories" and not self.limits and (typed or not self.optional)


@dataclass(frozen=True)
class Column:
    """How one column is encoded: times as days from `origin`, categories as their level's place."""

    position: int
    name: str | None = None
    kind: Kind = "number"
    origin: np.datetime64 | None = None
    time_zone: str | None = None
    levels: tuple[Any, ...] = ()
    claimed: bool = False  # by a categorical kernel, so that a kernel without columns= skips it
    limits: tuple[float, float] | None = None
    meaning: str = ""
    declared: tuple[Any, ...] = ()  # the levels that occur, in the order of a categorical type
    grouped: bool = False  # a kernel without columns= skips it, and a new label is a new group
    rounded: bool = False  # whether its ids went through float64, as those of format 1 did

    @classmethod
    def of(
        cls, values: Values, position: int, name: str | None, claims: Sequence[Claim], grouped: bool
    ) -> Self:
        kind = _KINDS[(values.exact if grouped else values.array).dtype.kind]
        column = cls(position, name, kind, grouped=grouped)
        refuse_missing(values.array, column.place())
        for claim in claims:
            if claim.limits:
                column = replace(column, limits=claim.limits, meaning=claim.meaning)
            elif claim.makes_categorical(values):
                levels = column.levels or claim.levels or ()
                column = replace(column, kind="category", levels=levels)
                column = replace(column, claimed=True, grouped=False)
        if column.limits and column.in_days:
            raise ValueError(f"Expected {column.meaning} in {column.place()}, but found times.")
        if column.kind == "time":
            return replace(column, origin=values.array.min(), time_zone=values.time_zone)
        if column.kind == "category" and not column.levels:
            found = set(labels_of(values.exact))
            if values.categories is None:
                refuse_lookalikes(sorted(found, key=str), column.place())
            order = [] if values.categories is None else labels_of(values.categories)
            declared = tuple(level for level in order if level in found)
            return replace(column, levels=sorted_levels(found), declared=declared)
        large = column.kind == "number" and values.integers is not None
        if large and len(set(values.exact)) > len(set(values.array)):
            raise ValueError(
                f"The numbers in {column.place()} are so large that float64 cannot tell them "
                "apart. Subtract the smallest from all, or convert them to text if they are ids."
            )
        return column

    @property
    def label(self) -> Key:
        return self.position if self.name is None else self.name

    @property
    def in_days(self) -> bool:
        return self.kind in ("time", "duration")

    def place(self, argument: str = "X") -> str:
        """How an error names it. An argument that is not a whole table is named alone."""
        is_table = argument in ("X", "Z", "A", "B")
        return f"column {self.label!r} of {argument}" if is_table else argument

    def require_numeric(self, user: str) -> None:
        if self.claimed:
            raise ValueError(
                f"{user} needs numbers, but {self.place()} is categorical. Choose other columns."
            )
        if self.kind == "category":
            shown = next((level for level in self.levels if not is_number(level)), self.levels[0])
            raise ValueError(
                f"{user} needs numbers, but {self.place()} holds text such as {shown!r}. "
                "Convert it to numbers or dates, or choose other columns with columns=. "
                f"If it holds categories, multiply by Categorical(columns={self.label!r}), or "
                "name it in LinearMean(columns=); "
                f"if it holds groups, add RandomEffect(columns={self.label!r})."
            )

    def encode(self, values: Values, argument: str) -> Array:
        array, place = values.array, self.place(argument)
        refuse_missing(array, place)
        if len(array) == 0:
            return np.zeros(0)
        if self.kind == "category":
            return self.including(values, argument)._codes(values, place)
        if (kind := _KINDS[array.dtype.kind]) != self.kind:
            cure = " Convert it with pandas.to_datetime." if self.kind == "time" else ""
            raise ValueError(
                f"Expected {_HOLDS[self.kind]} in {place}, as in fitting, but found "
                f"{_HOLDS[kind]} such as {labels_of(array[:1])[0]!r}.{cure}"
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
        if self.limits and (beyond := array != array.clip(*self.limits)).any():
            raise ValueError(
                f"Each value in {place} must be {self.meaning}, from {self.limits[0]:g} to "
                f"{self.limits[1]:g}, but row {beyond.argmax()} is {array[beyond][0]:g}."
            )
        return array

    def including(self, values: Values, argument: str) -> Self:
        """This column with a level for each new group, after those that it has."""
        if not self.grouped or not self.levels:
            return self
        place = self.place(argument)
        refuse_missing(values.array, place)
        levels = tuple(dict.fromkeys([*self.levels, *self._labels(values, place)]))
        new, kinds = levels[len(self.levels) :], {type(level) is str for level in self.levels}
        if strays := [label for label in new if (type(label) is str) not in kinds]:
            raise ValueError(
                f"The groups in {place} had labels such as {self.levels[0]!r} in fitting, but "
                f"now there is {strays[0]!r}. Give them as text in both places, or in neither."
            )
        if new and values.categories is None and not self.declared:
            refuse_lookalikes(levels, place)
        return replace(self, levels=levels)

    def _labels(self, values: Values, place: str) -> list[Any]:
        if values.exact.dtype == float and np.any(np.abs(values.array) >= EXACT_BELOW):
            ids = [level for level in self.levels if type(level) is int and float(level) != level]
            if ids:
                raise ValueError(
                    f"There are floats in {place}, which cannot hold an id such as {ids[0]}. "
                    "Give the ids as integers, in a frame or a dictionary."
                )
        return labels_of(values.array if self.rounded else values.exact)

    def _codes(self, values: Values, place: str) -> Array:
        codes = {level: code for code, level in enumerate(self.levels)}
        try:
            return np.array([codes[item] for item in self._labels(values, place)], float)
        except KeyError as error:
            raise ValueError(
                f"The level {error.args[0]!r} in {place} is unknown to the model, whose levels "
                f"are {list_some(self.levels)}. Refit with it, or list it in levels=. "
                "Only a column that RandomEffect or White alone names can take new groups."
            ) from None

    def encode_origin(self, origin: float | str) -> float:
        """An `origin=` argument, encoded. It is a number, or for times an ISO date."""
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
        """Encoded values as the user knows them; zoned times in UTC, and a new group as None."""
        if self.kind == "category":
            return np.array([*self.levels, None]).take(encoded.astype(int), mode="clip")
        if not self.in_days:
            return encoded
        elapsed = np.round(encoded * 86_400e6).astype("timedelta64[us]")
        return elapsed if self.origin is None else self.origin.astype("datetime64[us]") + elapsed


def labels_of(array: Array) -> list[Any]:
    """Values as levels, which are numbers or text. Times give the same text in any resolution."""
    if array.dtype.kind == "M":
        return np.datetime_as_string(array, "auto").tolist()
    items = (in_days(array) if array.dtype.kind == "m" else array).tolist()
    return [item if type(item) is str else _label(item) for item in items]


def sorted_levels(levels: Collection[Any]) -> tuple[Any, ...]:
    numbers = all(isinstance(level, Real) for level in levels)
    return tuple(sorted(levels, key=None if numbers else str))


def _label(item: Any) -> float | str:
    if not isinstance(item, Real):
        return str(item)
    if isinstance(item, Integral):
        return int(item)
    return int(float(item)) if float(item).is_integer() else float(item)


def folded(label: Any) -> str:
    """A label without its case, its stray spaces and the way that its accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())


def refuse_lookalikes(
    labels: Iterable[Any],
    place: str,
    cure: str = "give the column a categorical type, or list them in levels=",
) -> None:
    """Labels such as Aa and aa are ambiguous: they may be one that was mistyped, or genotypes."""
    seen: dict[str, Any] = {}
    for label in labels:
        if (other := seen.setdefault(folded(label), label)) is not label:
            raise ValueError(
                f"The labels {other!r} and {label!r} in {place} differ only in case, spaces or "
                f"encoding. If they are one, spell them alike. If they do differ, {cure}."
            )


def refuse_missing(array: Array, place: str) -> None:
    if array.dtype == object:
        missing = np.array([item is None or item != item for item in array], dtype=bool)
    else:
        missing = ~np.isfinite(array)
    if missing.any():
        row, count = int(np.argmax(missing)), int(missing.sum())
        more = f", the first of {count} values that are missing or infinite" if count > 1 else ""
        raise ValueError(f"Row {row} of {place} is {array[row]}{more}. Drop or fill such rows.")


def is_number(item: Any) -> bool:
    try:
        float(item)
    except (TypeError, ValueError):
        return False
    return True
