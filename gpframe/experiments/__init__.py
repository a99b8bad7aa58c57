"""For simulators and designed experiments: what to try next, and which inputs matter."""

from gpframe.experiments.sensitivity import sobol
from gpframe.experiments.suggestion import suggest

__all__ = ["sobol", "suggest"]
