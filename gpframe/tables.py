"""Take arrays, lists, series and frames apart into plain NumPy columns."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpframe.linalg import Array


@dataclass(frozen=True)
class Values:
    """One column as floats, datetime64 (in UTC where it has a zone), timedelta64 or objects."""

    array: Array
    time_zone: str | None = None


@dataclass(frozen=True)
class Table:
    """Columns are converted when asked for, so one that no kernel uses may hold anything."""

    width: int
    column: Callable[[int], Values]
    names: tuple[str, ...] | None = None
    is_frame: bool = False


def read_table(data: Any, argument: str) -> Table:
    if not isinstance(data, np.ndarray | list | tuple | range):
        import narwhals

        wrapped = narwhals.from_native(data, allow_series=True, pass_through=True)
        if isinstance(wrapped, narwhals.LazyFrame):
            raise TypeError(f"{argument} is a lazy frame. Collect it first.")
        if isinstance(wrapped, narwhals.DataFrame):
            names = wrapped.columns
            return Table(
                len(names),
                lambda j: _from_series(wrapped.get_column(names[j]), argument),
                tuple(map(str, names)),
                is_frame=True,
            )
        if isinstance(wrapped, narwhals.Series):
            name = (wrapped.name,) if isinstance(wrapped.name, str) and wrapped.name else None
            return Table(1, lambda _: _from_series(wrapped, argument), name)
    array = _as_matrix(data, argument)
    return Table(array.shape[1], lambda j: _from_array(array[:, j], argument))


def _as_matrix(data: Any, argument: str) -> Array:
    if hasattr(data, "toarray"):
        raise TypeError(f"{argument} is sparse. Pass {argument}.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} must all have the same length.") from error
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.asarray(data, dtype=object)  # numbers beside text stay numbers
    if array.ndim == 0 and array.dtype == object and not isinstance(data, datetime.date):
        raise TypeError(f"{argument} must be an array, a list, a series or a frame: got {data!r}.")
    if array.ndim > 2:
        raise ValueError(f"{argument} must have shape (n,) or (n, columns): got {array.shape}.")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _from_series(series: Any, argument: str) -> Values:
    import narwhals

    if series.dtype == narwhals.Datetime and (zone := series.dtype.time_zone):
        return Values(
            series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy(), zone
        )
    missing = series.is_null().to_numpy()
    array = series.to_numpy()
    if array.dtype == object and missing.any():
        array = np.where(missing, None, array)  # type: ignore[call-overload]
    return _from_array(array, argument)


def _from_array(array: Array, argument: str) -> Values:
    kind = array.dtype.kind
    if kind in "biuf":
        return Values(array.astype(float))
    if kind in "mM":
        return Values(array)
    if kind not in "OUST":
        raise TypeError(f"{argument} must hold real numbers, dates or text: got {array.dtype}.")
    items = array.tolist()
    present = [item for item in items if item is not None and item == item]
    if any(isinstance(item, str | bytes) for item in present):
        return Values(array.astype(object))
    if present and all(isinstance(item, datetime.date) for item in present):
        zones = {getattr(item, "tzinfo", None) for item in present}
        if None in zones and len(zones) > 1:
            raise ValueError(f"{argument} mixes times with and without a zone. Give all a zone.")
        zone = getattr(present[0], "tzinfo", None)
        instants = np.array([_instant(item) for item in items])
        return Values(instants, zone and getattr(zone, "key", "UTC"))
    if present and all(isinstance(item, datetime.timedelta) for item in present):
        return Values(array.astype("timedelta64[us]"))
    try:
        return Values(array.astype(float))
    except (TypeError, ValueError):
        return Values(array)


def _instant(item: Any) -> np.datetime64:
    if item is None or item != item:
        return np.datetime64("NaT", "us")
    if getattr(item, "tzinfo", None):
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return item.to_datetime64() if hasattr(item, "to_datetime64") else np.datetime64(item, "us")
