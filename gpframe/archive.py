"""The file format: a zip of one JSON header and NumPy arrays. It holds no code, and runs none."""

import contextlib
import dataclasses
import glob
import importlib
import io
import json
import math
import os
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpframe.data import Column, Schema
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.parameters import Days

VERSION = 2
HEADER = "header.json"
Location = str | os.PathLike[str]

# A file can name only the immutable values that these modules export, or what `load` is handed.
PUBLIC = ["gpframe", "gpframe.kernels", "gpframe.priors", "gpframe.likelihoods", "gpframe.means"]
PUBLIC += ["gpframe.inference", "gpframe.samplers", "gpframe.solvers", "gpframe.mixtures"]
RECORDS: dict[str, type] = {"Schema": Schema, "Column": Column}
BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
# What the loading code raises when a header is valid JSON of the wrong structure.
BAD_CONTENT = (LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def write(path: Location, kind: str, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    content = {name: _encode(value) for name, value in header.items()}
    text = json.dumps({"format": "gpframe", "version": VERSION, "kind": kind, **content}, indent=1)
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {str(path)!r}: its folder does not exist.")
    with _replacing(target) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(HEADER, text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """Write beside the target and then rename, so that it holds the old file or all of the new.

    The draft is no more readable than the old file. If the process is killed it stays in plain
    sight, until the next save to this path removes it.
    """
    stem = f"{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}"  # of bounded length
    draft = target.with_name(f"{stem}-{uuid.uuid4().hex[:12]}.partial")
    old = target.stat() if target.exists() else None
    try:
        mode = 0o600 if old else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            # Permissions that were meant for one group must not pass to another.
            draft.chmod(old.st_mode & (0o777 if _take_group(draft, old.st_gid) else 0o707))
        draft.replace(target)
    except FileNotFoundError:
        # An overlapping save has finished and removed this draft as stale, so its file stands.
        if not target.exists():
            raise
    finally:
        draft.unlink(missing_ok=True)
    for stale in target.parent.glob(f"{glob.escape(stem)}-*.partial"):
        with contextlib.suppress(OSError):
            stale.unlink()


def _take_group(path: Path, group: int) -> bool:
    if path.stat().st_gid != group:
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, group)
    return path.stat().st_gid == group


def read(path: Location, own: Mapping[str, Any]) -> tuple[str, dict[str, Any], dict[str, Array]]:
    """The kind, header and arrays. `own` holds the user's classes and functions, by name."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(HEADER))
                if header["format"] != "gpframe":
                    raise KeyError("format")
                newer = header["version"] > VERSION
                names = [] if newer else [n for n in archive.namelist() if n.endswith(".npy")]
                arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
                kind = header["kind"]
        except (*BAD_ARCHIVE, *BAD_CONTENT, ValueError, tokenize.TokenError) as error:
            raise damaged(path, error) from error
    if newer:
        raise ValueError(
            f"{str(path)!r} has format version {header['version']}, newer than the {VERSION} that "
            "this gpframe reads. Upgrade gpframe."
        )
    return kind, {name: _decode(value, own) for name, value in header.items()}, arrays


def damaged(path: Location, cause: Exception) -> ValueError:
    return ValueError(
        f"{str(path)!r} is damaged, or is not a file that gpframe saved ({cause}). "
        "Restore it from a copy, or fit and save again."
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    # Reading the whole member first has its checksum verified before its own header is believed.
    member = io.BytesIO(archive.read(name))
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    if math.prod(shape) * max(dtype.itemsize, 1) != archive.getinfo(name).file_size - member.tell():
        raise ValueError(f"{name} does not hold the {shape} values that it declares")
    member.seek(0)
    return np.load(member, allow_pickle=False)


def _encode(value: Any) -> Any:
    """JSON's own values stand for themselves. Any other is an object whose key gives its type."""
    if isinstance(value, Days):
        return {"days": float(value)}
    if isinstance(value, np.datetime64):
        return {"instant": str(value)}
    if isinstance(value, np.generic):
        return _encode(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, np.ndarray):
        return {"array": _encode(value.tolist())}
    if isinstance(value, dict):
        return {"table": {name: _encode(item) for name, item in value.items()}}
    name = type(value).__name__
    if isinstance(value, Schema | Column):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"record": name, **_encode(fields)}
    if isinstance(value, Immutable):
        arguments = value.arguments()
        try:
            _build(type(value), arguments)
        except TypeError as error:
            raise TypeError(
                f"Cannot save {name}: keep each argument of its constructor as an attribute of "
                f"the same name, or pickle the posterior ({error})."
            ) from error
        for known in (name, *(f"{module}.{name}" for module in PUBLIC)):
            if _public(known) is type(value):
                return {"class": known, **_encode(arguments)}
        return {"own class": name, **_encode(arguments)}
    if callable(value):
        return {"own function": name_of(value)}
    raise TypeError(
        f"Cannot save {value!r}, which is a {name}. Use text or numbers, or pickle the posterior."
    )


def _decode(value: Any, own: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, own) for item in value)
    if not isinstance(value, dict):
        return value
    table = {name: _decode(item, own) for name, item in value.get("table", {}).items()}
    match value:
        case {"days": days}:
            return Days(days)
        case {"instant": text}:
            return np.datetime64(text)
        case {"float": text}:
            return float(text)
        case {"array": items}:
            return np.array(_decode(items, own))
        case {"record": name}:
            return RECORDS[name](**table)
        case {"class": name}:
            if (kind := _public(name)) is None:
                raise ValueError(f"The file names {name!r}, which gpframe lacks. Upgrade it.")
            return _build(kind, table)
        case {"own class": name} | {"own function": name}:
            if name not in own:
                raise ValueError(
                    f"The file holds no code, and the model uses your own {name}. Hand it over "
                    "again: load(path, kernel=…), or likelihood=, mean=, priors= or solver=."
                )
            return own[name] if "own function" in value else _build(own[name], table)
    return table


def _build(kind: type, arguments: dict[str, Any]) -> Any:
    keywords = {name: value for name, value in arguments.items() if name != "parts"}
    return kind(*arguments.get("parts", ()), **keywords)


def _public(name: str) -> type | None:
    """The exported class of this name. A bare "Gamma" is the prior, whose module comes first."""
    where, _, name = name.rpartition(".")
    for module in (importlib.import_module(one) for one in PUBLIC if where in ("", one)):
        if name in module.__all__:
            kind = getattr(module, name)
            return kind if isinstance(kind, type) and issubclass(kind, Immutable) else None
    return None


def name_of(thing: Any) -> str:
    return getattr(thing, "__name__", type(thing).__name__)
