"""Conformance checks for parts of your own."""

from gpframe.testing.geweke_check import GewekeResult, geweke
from gpframe.testing.solvers import check_solver

__all__ = ["GewekeResult", "check_solver", "geweke"]
