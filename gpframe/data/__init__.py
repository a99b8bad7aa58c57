"""Users' tables, checked and encoded as float64."""

from gpframe.data.arguments import (
    as_count,
    as_keys,
    as_levels,
    column_or_values,
    read_column,
    read_groups,
    read_numbers,
    require_all,
)
from gpframe.data.columns import Claim, Column, Key
from gpframe.data.schema import Data, Encoded, Schema, Training, take_known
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
    "column_or_values",
    "read_column",
    "read_groups",
    "read_numbers",
    "require_aligned",
    "require_all",
    "take_known",
]
