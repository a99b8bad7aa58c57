"""Conformance checks for parts of your own."""

from gpframe.testing.geweke_check import GewekeResult, geweke
from gpframe.testing.kernels import check_kernel
from gpframe.testing.likelihoods import check_likelihood
from gpframe.testing.solvers import check_solver

__all__ = ["GewekeResult", "check_kernel", "check_likelihood", "check_solver", "geweke"]
