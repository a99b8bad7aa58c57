"""Take arrays, lists, series and frames apart into plain NumPy columns."""

import datetime
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array

DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Values:
    """One column as floats, datetime64 (in UTC where it has a zone), timedelta64 or objects."""

    array: Array
    time_zone: str | None = None
    categories: Array | None = None  # in their order, if the column has a categorical type


@dataclass(frozen=True)
class Table:
    """Columns are converted when asked for, so one that no kernel uses may hold anything.

    `whole` gives all the columns at once, which is quicker, or None if that could change them.
    """

    width: int
    column: Callable[[int], Values]
    names: tuple[str, ...] | None = None
    is_frame: bool = False
    whole: Callable[[], Array | None] = lambda: None


def read_table(data: Any, argument: str) -> Table:
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    if not isinstance(data, np.ndarray | list | tuple | range):
        import narwhals

        if hasattr(data, "nlevels") and not hasattr(data, "columns"):  # an index of pandas
            data = data.to_frame() if data.nlevels > 1 else data.to_series()
        wrapped = narwhals.from_native(data, allow_series=True, pass_through=True)
        if isinstance(wrapped, narwhals.LazyFrame):
            raise TypeError(f"{argument} is a lazy frame. Collect it first.")
        if isinstance(wrapped, narwhals.DataFrame):
            return _from_frame(wrapped, argument)
        if isinstance(wrapped, narwhals.Series):
            name = (wrapped.name,) if isinstance(wrapped.name, str) and wrapped.name else None
            return Table(1, lambda _: _from_series(wrapped, argument), name)
    array = _as_matrix(data, argument)
    return Table(array.shape[1], lambda j: _from_array(array[:, j], argument), whole=lambda: array)


def is_row(data: Any, names: Iterable[str | None]) -> bool:
    """Whether it is a pandas series that runs across these columns, as `frame.iloc[0]` does."""
    is_series = hasattr(data, "iloc") and data.ndim == 1
    return is_series and all(name is not None and name in data.index for name in names)


def days_between(origin: Any, times: Any) -> Any:
    """With whole days taken apart from the rest, no resolution overflows, and all agree."""
    first, days = origin.astype("datetime64[D]"), times.astype("datetime64[D]")
    rest = (times - days) - (origin - first)
    carry = np.rint(rest / DAY).astype(int) * DAY  # or times on both sides of midnight would cancel
    return (days - first + carry) / DAY + (rest - carry) / DAY


def in_days(durations: Any) -> Any:
    """NumPy's months and years are those of the average Gregorian year."""
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):
        durations = durations.astype("timedelta64[s]")
    return durations / DAY


def _from_frame(frame: Any, argument: str) -> Table:
    names = frame.columns

    def column(j: int) -> Values:
        return _from_series(frame.get_column(names[j]), argument)

    def whole() -> Array | None:
        numeric = all(kind.is_float() or kind.is_signed_integer() for kind in frame.schema.values())
        return np.asarray(frame.to_native()) if numeric else None

    return Table(len(names), column, tuple(map(str, names)), is_frame=True, whole=whole)


def _from_mapping(data: Mapping[Any, Any], argument: str) -> Table:
    """Columns by name. A single value stands for a whole column."""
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

    return Table(len(columns), column, tuple(map(str, data)), is_frame=True)


def _as_matrix(data: Any, argument: str) -> Array:
    if hasattr(data, "toarray"):
        raise TypeError(f"{argument} is sparse. Pass {argument}.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} must all have the same length.") from error
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.asarray(data, dtype=object)  # numbers beside text stay numbers
    single = isinstance(data, str | datetime.date | datetime.timedelta)
    if array.ndim == 0 and array.dtype == object and not single:
        raise TypeError(
            f"{argument} must be an array, a list, a series or a frame: got {reprlib.repr(data)}."
        )
    if array.ndim > 2:
        raise ValueError(f"{argument} must have shape (n,) or (n, columns): got {array.shape}.")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _from_series(series: Any, argument: str) -> Values:
    import narwhals

    if series.dtype == narwhals.Datetime and (zone := series.dtype.time_zone):
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Values(in_utc.to_numpy(), zone)
    array = series.to_numpy()
    if array.ndim > 1:
        raise TypeError(f"Column {series.name!r} of {argument} is nested. Give one value per cell.")
    values = _from_array(array, argument)
    if series.dtype not in (narwhals.Categorical, narwhals.Enum):
        return values
    categories = _from_array(series.cat.get_categories().to_numpy(), argument).array
    return replace(values, categories=categories)


def _from_array(array: Array, argument: str) -> Values:
    kind = array.dtype.kind
    if kind in "biuf":
        return Values(array.astype(float))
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
        zones = {getattr(item, "tzinfo", None) for item in present}
        if None in zones and len(zones) > 1:
            raise ValueError(f"{argument} mixes times with and without a zone. Give all a zone.")
        zone = getattr(present[0], "tzinfo", None)
        instants = np.array([as_instant(item) for item in items])
        return Values(instants, zone and getattr(zone, "key", "UTC"))
    if present and all(isinstance(item, datetime.timedelta | np.timedelta64) for item in present):
        return Values(array.astype("timedelta64[us]"))
    try:
        return Values(array.astype(float))
    except (TypeError, ValueError):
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
