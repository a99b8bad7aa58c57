"""Ways to get from a model and data to a posterior."""

from gpframe.inference.base import Inference
from gpframe.inference.exact import Exact

__all__ = ["Exact", "Inference"]
