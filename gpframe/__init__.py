"""Gaussian-process modelling: a Kernel, a Likelihood and an Inference combine into a Model."""

from importlib import import_module
from types import ModuleType

from gpframe.model import Model
from gpframe.parameters import Learned
from gpframe.posterior import Posterior
from gpframe.storage import load
from gpframe.validation import compare, cross_validate

__version__ = "0.2.0"
__all__ = ["Learned", "Model", "Posterior", "compare", "cross_validate", "load"]


def __getattr__(name: str) -> ModuleType:
    """`gpframe.plots` and its like load when they are first named."""
    if name in ("datasets", "experiments", "mixtures", "plots", "sklearn", "testing"):
        return import_module(f"gpframe.{name}")
    raise AttributeError(f"module 'gpframe' has no attribute {name!r}")
