"""Titsias's approximation: all that the data say is carried by f at a few inducing points."""

from gpframe.solvers.inducing.solver import InducingPoints

__all__ = ["InducingPoints"]
