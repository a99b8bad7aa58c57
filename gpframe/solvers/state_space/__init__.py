"""Exact conditioning in linear time, for kernels on one column that are Markov processes."""

from gpframe.solvers.state_space.solver import StateSpace

__all__ = ["StateSpace"]
