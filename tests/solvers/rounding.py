"""Tolerances from a problem's conditioning, which hold whatever order a BLAS sums in."""

import numpy as np

EPSILON = np.finfo(float).eps


def rounding_error(covariance, noise=0.0):
    """n ε κ: the relative error of a backward stable solve with covariance + diag(noise)."""
    size = len(covariance)
    return (size + 10) * EPSILON * np.linalg.cond(covariance + noise * np.eye(size))
