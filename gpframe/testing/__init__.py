"""Conformance checks for parts of your own."""

from gpframe.testing.solvers import check_solver

__all__ = ["check_solver"]
