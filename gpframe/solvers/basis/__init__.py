"""A sum of terms as one sparse linear model."""

from gpframe.solvers.basis.solver import Basis

__all__ = ["Basis"]
