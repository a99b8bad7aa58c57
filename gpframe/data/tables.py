"""Take arrays, lists, series and frames apart into plain NumPy columns."""

import datetime
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.report import list_some

DAY = np.timedelta64(1, "D")
EXACT_BELOW = 2**53  # float64 holds every whole number up to here


@dataclass(frozen=True)
class Values:
    """One column as floats, datetime64 (in UTC where it has a zone), timedelta64 or objects."""

    array: Array
    time_zone: str | None = None
    categories: Array | None = None  # in their order, if the column has a categorical type
    ordered: bool = False  # whether that type ranks them
    integers: Array | None = None  # the same values, if some are too large for float64

    @property
    def exact(self) -> Array:
        return self.array if self.integers is None else self.integers


@dataclass(frozen=True)
class Table:
    """Columns are converted when asked for, so one that no kernel uses may hold anything."""

    width: int
    column: Callable[[int], Values]
    names: tuple[str, ...] | None = None
    is_frame: bool = False
    numbered: bool = False  # whether some names were numbers, which could pass for positions


def read_table(data: Any, argument: str) -> Table:
    if isinstance(data, Values):
        return _single(None, lambda: data)
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    is_array = isinstance(data, np.ndarray | list | tuple | range)  # which need not load narwhals
    if not is_array and (table := _from_library(data, argument)):
        return table
    array = _as_matrix(data, argument)
    return Table(array.shape[1], lambda j: _from_array(array[:, j], argument))


def require_aligned(arguments: Mapping[str, Any]) -> None:
    """Rows are paired by position, so refuse pandas indexes that would pair them otherwise."""
    indexes: dict[str, Any] = {}
    for argument, data in arguments.items():
        parts = data.items() if isinstance(data, Mapping) else [(None, data)]
        for key, part in parts:
            if hasattr(part, "iloc"):
                indexes[argument if key is None else f"{argument}[{key!r}]"] = part.index
    for (first, a), (second, b) in combinations(indexes.items(), 2):
        if not a.equals(b) and len(a) == len(b) and set(a) == set(b):
            raise ValueError(
                f"{first} and {second} have the same index in different orders. To pair their rows "
                f"by label, give {second}.loc[{first}.index]; by position, {second}.to_numpy()."
            )


def position_of(key: int | str, table: Table, argument: str) -> int:
    """Where the column of this name or position lies."""
    names, width = table.names, table.width
    if isinstance(key, int):
        if table.numbered and names and str(key) in names and names.index(str(key)) != key:
            raise name_or_position(key)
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


def name_or_position(key: int | str) -> ValueError:
    return ValueError(
        f"Column {key} is ambiguous: a number is a position, but the column that is named {key} "
        f"lies elsewhere. Write the name of the one that you mean as text, such as '{key}'."
    )


def is_row(data: Any, names: Iterable[str | None]) -> bool:
    """Whether it is a pandas series that runs across these columns, as `frame.iloc[0]` does."""
    is_series = hasattr(data, "iloc") and data.ndim == 1
    return is_series and all(name is not None and name in data.index for name in names)


def days_between(origin: Any, times: Any) -> Any:
    """Whole days are subtracted separately, so that nanoseconds cannot overflow over centuries."""
    first, days = origin.astype("datetime64[D]"), times.astype("datetime64[D]")
    rest = (times - days) - (origin - first)
    carry = np.rint(rest / DAY).astype(int) * DAY  # or times on both sides of midnight would cancel
    return (days - first + carry) / DAY + (rest - carry) / DAY


def in_days(durations: Any) -> Any:
    """NumPy's months and years are those of the average Gregorian year."""
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):
        durations = durations.astype("timedelta64[s]")
    return durations / DAY


def _from_library(data: Any, argument: str) -> Table | None:
    """Frames and series. narwhals refuses a repeated name, so pandas and Arrow are read here."""
    import narwhals

    pandas, arrow = narwhals.dependencies.get_pandas(), narwhals.dependencies.get_pyarrow()
    if pandas and isinstance(data, pandas.MultiIndex):
        data = data.to_frame()
    if pandas and isinstance(data, pandas.DataFrame):
        return _frame(data.columns.tolist(), lambda j: _from_pandas(data.iloc[:, j], argument))
    if pandas and isinstance(
        data, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        series = pandas.Series(data)
        return _single(series.name, lambda: _from_pandas(series, argument))
    if arrow and isinstance(data, arrow.Table | arrow.RecordBatch):
        return _frame(data.schema.names, lambda j: _from_arrow(data.column(j), argument))
    if arrow and isinstance(data, arrow.Array | arrow.ChunkedArray):
        return _single(None, lambda: _from_arrow(data, argument))
    other = narwhals.from_native(data, allow_series=True, pass_through=True)
    if isinstance(other, narwhals.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame. Collect it first.")
    if isinstance(other, narwhals.DataFrame):
        return _frame(other.columns, lambda j: _from_series(other[:, j], argument))
    if isinstance(other, narwhals.Series):
        return _single(other.name, lambda: _from_series(other, argument))
    return None


def _frame(names: Sequence[Any], column: Callable[[int], Values]) -> Table:
    numbered = any(isinstance(name, Real) for name in names)
    return Table(len(names), column, tuple(map(str, names)), True, numbered)


def _single(name: Any, column: Callable[[], Values]) -> Table:
    return Table(1, lambda _: column(), (name,) if isinstance(name, str) and name else None)


def _from_mapping(data: Mapping[Any, Any], argument: str) -> Table:
    """Columns by name. A single value stands for a whole column."""
    require_aligned({argument: data})
    columns = list(data.values())
    single = [isinstance(column, str) or not np.iterable(column) for column in columns]
    lengths = {len(column) for column, one in zip(columns, single, strict=True) if not one} or {1}
    if len(lengths) > 1:
        raise ValueError(f"The columns of {argument} must have one length: got {sorted(lengths)}.")

    def column(j: int) -> Values:
        table = read_table([columns[j]] * max(lengths) if single[j] else columns[j], argument)
        if table.width != 1:
            raise ValueError(f"Each column of {argument} must have shape (n,).")
        return table.column(0)

    return _frame(list(data), column)


def _as_matrix(data: Any, argument: str) -> Array:
    if hasattr(data, "toarray"):
        raise TypeError(f"{argument} is sparse. Pass {argument}.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} must all have the same length.") from error
    kind = array.dtype.kind
    if not isinstance(data, np.ndarray) and (kind in "US" or (kind == "f" and _is_large(array))):
        array = np.asarray(data, dtype=object)  # numbers beside text or floats stay as they are
    single = isinstance(data, str | datetime.date | datetime.timedelta)
    if array.ndim == 0 and array.dtype == object and not single:
        raise TypeError(
            f"{argument} must be an array, a list, a series or a frame: got {reprlib.repr(data)}."
        )
    if array.ndim > 2:
        raise ValueError(f"{argument} must have shape (n,) or (n, columns): got {array.shape}.")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _from_pandas(series: Any, argument: str) -> Values:
    kind = series.dtype
    if hasattr(kind, "pyarrow_dtype"):
        return _from_arrow(series.array.__arrow_array__(), argument)
    if zone := getattr(kind, "tz", None):
        return Values(series.dt.tz_convert(None).to_numpy(), _zone_name(zone))
    values = _from_array(series.to_numpy(), argument)
    if kind.name != "category":
        return values
    return _with_categories(values, kind.categories.to_numpy(), kind.ordered, argument)


def _from_arrow(column: Any, argument: str) -> Values:
    import pyarrow

    array = column.combine_chunks() if isinstance(column, pyarrow.ChunkedArray) else column
    if isinstance(array, pyarrow.DictionaryArray):  # to_numpy would give its nulls a level
        values, categories = _from_arrow(array.dictionary_decode(), argument), array.dictionary
        listed = categories.drop_null().to_numpy(zero_copy_only=False)
        return _with_categories(values, listed, array.type.ordered, argument)
    values = _from_array(array.to_numpy(zero_copy_only=False), argument)
    return replace(values, time_zone=getattr(array.type, "tz", None))


def _from_series(series: Any, argument: str) -> Values:
    import narwhals

    if series.dtype == narwhals.Datetime and (zone := series.dtype.time_zone):
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Values(in_utc.to_numpy(), zone)
    array = series.to_numpy()
    if array.ndim > 1:
        raise TypeError(f"Column {series.name!r} of {argument} is nested. Give one value per cell.")
    values = _from_array(array, argument)
    if series.dtype == narwhals.Enum:
        return _with_categories(values, np.array(series.dtype.categories), True, argument)
    if series.dtype == narwhals.Categorical:
        categories = np.sort(series.drop_nulls().unique().to_numpy())
        return _with_categories(values, categories, False, argument)
    return values


def _with_categories(values: Values, categories: Array, ordered: bool, argument: str) -> Values:
    return replace(values, categories=_from_array(categories, argument).exact, ordered=ordered)


def _zone_name(zone: Any) -> str:
    """The name by which plots show the zone. One that has none is shown as UTC."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def _is_large(numbers: Array) -> bool:
    return bool(np.any(np.abs(numbers) >= EXACT_BELOW))


def _from_numbers(array: Array) -> Values:
    floats = array.astype(float)
    if array.dtype.kind == "f" or not _is_large(floats) or not np.isfinite(floats).all():
        return Values(floats)
    exact = [int(item) if item == int(item) else float(item) for item in array.tolist()]
    return Values(floats, integers=np.array(exact, dtype=object))


def _from_array(array: Array, argument: str) -> Values:
    kind = array.dtype.kind
    if kind in "biuf":
        return _from_numbers(array)
    if kind in "mM":
        return Values(array)
    if kind not in "OUST":
        raise TypeError(f"{argument} must hold real numbers, dates or text: got {array.dtype}.")
    return _from_objects(array.astype(object), argument)


def _from_objects(array: Array, argument: str) -> Values:
    """Cells of any type: text stays as objects, and the rest become times, durations or floats."""
    if all(type(item) is str for item in array):
        return Values(array)
    array[[_is_missing(item, argument) for item in array]] = None
    items = [getattr(item, "start_time", item) for item in array]  # a period counts from its start
    present = [item for item in items if item is not None]
    if any(isinstance(item, str | bytes) for item in present):
        return Values(array)
    if present and all(isinstance(item, datetime.date | np.datetime64) for item in present):
        if len({getattr(item, "tzinfo", None) is None for item in present}) > 1:
            raise ValueError(f"{argument} mixes times with and without a zone. Give all a zone.")
        zone = getattr(present[0], "tzinfo", None)
        instants = np.array([as_instant(item) for item in items])
        return Values(instants, zone and _zone_name(zone))
    if present and all(isinstance(item, datetime.timedelta | np.timedelta64) for item in present):
        return Values(array.astype("timedelta64[us]"))
    try:
        return _from_numbers(array)
    except (TypeError, ValueError, OverflowError):
        return Values(array)


def as_instant(item: Any) -> np.datetime64:
    """A date or a time of any type, in UTC if it has a zone."""
    if item is None:
        return np.datetime64("NaT", "us")
    if getattr(item, "tzinfo", None):
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return item.to_datetime64() if hasattr(item, "to_datetime64") else np.datetime64(item, "us")


def _is_missing(item: Any, argument: str) -> bool:
    if isinstance(item, list | dict | set | np.ndarray):
        raise TypeError(f"{argument} holds {item!r} in one cell. Give one value per cell.")
    same = item == item  # pandas's NA gives neither True nor False
    return item is None or not (same is True or same is np.True_)
