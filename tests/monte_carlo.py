"""Comparisons whose tolerance is the Monte Carlo error of the draws."""

import arviz
import numpy as np

SIGMAS = 4


def assert_mean(draws, expected, reference_error=0.0):
    """`draws` is (chains, draws). With too few effective draws, the check would mean nothing."""
    draws = np.asarray(draws, dtype=float)
    ess = float(arviz.ess(draws, method="mean"))
    assert ess > 100
    error = np.hypot(draws.std() / np.sqrt(ess), reference_error)
    assert abs(draws.mean() - expected) < SIGMAS * error, (draws.mean(), expected, error)


def assert_moments(draws, mean, sd, reference_error=0.0):
    assert_mean(draws, mean, reference_error)
    assert_mean((np.asarray(draws) - mean) ** 2, sd**2, 2 * sd * reference_error)
