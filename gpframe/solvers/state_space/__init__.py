"""Exact conditioning in linear time, for Matérn kernels on one input column."""

from gpframe.solvers.state_space.solver import StateSpace

__all__ = ["StateSpace"]
