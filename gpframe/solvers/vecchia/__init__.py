"""Vecchia's approximation: each row is conditioned on a few near ones."""

from gpframe.solvers.vecchia.solver import Vecchia

__all__ = ["Vecchia"]
