"""What users write for parameters, what the data suggest, and their layout in one vector."""

from gpframe.parameters.defaults import (
    WEAK_SIGMA,
    Default,
    Defaults,
    Role,
    Scales,
    is_constant,
    spread_of,
)
from gpframe.parameters.settings import (
    Days,
    Learned,
    Setting,
    as_origin,
    as_setting,
    place_origin,
    show_duration,
)

__all__ = [
    "WEAK_SIGMA",
    "Days",
    "Default",
    "Defaults",
    "Learned",
    "Role",
    "Scales",
    "Setting",
    "as_origin",
    "as_setting",
    "is_constant",
    "place_origin",
    "show_duration",
    "spread_of",
]
