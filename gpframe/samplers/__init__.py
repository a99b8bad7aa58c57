"""Markov chain samplers. Each works alone, on any log density, and returns ArviZ data."""

from gpframe.samplers.base import Sampler
from gpframe.samplers.diagnostics import SamplingWarning
from gpframe.samplers.elliptical import EllipticalSlice
from gpframe.samplers.fitted import FittedProposal
from gpframe.samplers.nuts import NUTS
from gpframe.samplers.slice import Slice

__all__ = ["NUTS", "EllipticalSlice", "FittedProposal", "Sampler", "SamplingWarning", "Slice"]
