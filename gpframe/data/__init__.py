"""Users' tables, checked and encoded as float64."""

from gpframe.data.columns import Claim, Column, Key
from gpframe.data.schema import (
    Data,
    Encoded,
    Schema,
    Training,
    as_count,
    as_keys,
    as_levels,
    read_column,
    read_numbers,
    require_all,
    take_known,
)
from gpframe.data.tables import require_aligned

__all__ = [
    "Claim",
    "Column",
    "Data",
    "Encoded",
    "Key",
    "Schema",
    "Training",
    "as_count",
    "as_keys",
    "as_levels",
    "read_column",
    "read_numbers",
    "require_aligned",
    "require_all",
    "take_known",
]
