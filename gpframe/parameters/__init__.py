"""What users write for parameters, what the data suggest, and their layout in one vector."""

from gpframe.parameters.defaults import WEAK_SIGMA, Default, Defaults, Role, Scales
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
    "place_origin",
    "show_duration",
]
