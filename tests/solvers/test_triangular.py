"""The blocked routines, against NumPy's own, in one thread and in three."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import lapack
from solvers.rounding import EPSILON, rounding_error
from threadpoolctl import threadpool_limits

from gpframe.foundation.parallel import one_thread
from gpframe.solvers import triangular


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So small that every branch is taken, and shared, on a matrix of 100 rows."""
    for name, size in {"WHOLE": 40, "BLOCK": 24, "LEAF": 8, "SHARE": 100}.items():
        monkeypatch.setattr(triangular, name, size)


def covariance(size):
    X = np.random.default_rng(size).standard_normal((size, 5))
    return X @ X.T + np.eye(size)


def stages(K):
    """The factor, its inverse, and the inverse of K."""
    U = np.triu(K)
    assert triangular.cholesky(U)
    yield U.copy()
    triangular.invert(U)
    yield U.copy()
    triangular.square(U)
    yield U


@pytest.mark.parametrize("size", [1, 17, 40, 49, 96, 101])
def test_factor_and_inverse_equal_numpys_with_the_same_bits_in_any_threads(size):
    K = covariance(size)
    root = np.linalg.cholesky(K).T
    with threadpool_limits(1):
        alone = list(stages(K))
    with threadpool_limits(3), one_thread:
        assert_array_equal(list(stages(K)), alone)
    expected = [root, np.linalg.inv(root), np.triu(np.linalg.inv(K))]
    assert_allclose(alone, expected, rtol=0, atol=rounding_error(K))


@pytest.mark.parametrize("columns", [0, 1, 2, 3000])
def test_whitening_equals_a_solve(columns):
    K, B = covariance(101), np.random.default_rng(0).standard_normal((101, columns))
    root = np.linalg.cholesky(K)
    expected = np.linalg.solve(root, B)
    with threadpool_limits(3), one_thread:
        triangular.whiten(root.T, B)
    assert_allclose(B, expected, rtol=0, atol=rounding_error(K))
    with pytest.raises(ValueError, match="Cannot solve"):
        triangular.whiten(root.T, B[1:])


def test_a_nearly_singular_matrix_is_factored_and_inverted_as_stably_as_by_lapack():
    x = np.linspace(0, 1, 200)
    K = np.exp(-0.5 * ((x[:, None] - x) / 0.05) ** 2) + 1e-13 * np.eye(200)
    U, inverse, _ = stages(K)
    assert abs(U.T @ U - K).max() < 20 * EPSILON
    # A stable inverse, such as LAPACK's, has a residual within n ε |U⁻¹| |U|.
    for one in (inverse, lapack.dtrtri(U)[0]):
        assert abs(one @ U - np.eye(200)).max() < len(U) * EPSILON * (abs(one) @ abs(U)).max()


@pytest.mark.parametrize("row", [0, 50, 100])
def test_a_matrix_that_is_not_positive_definite_is_reported(row):
    K = np.triu(covariance(101))
    K[row, row] = -1
    assert not triangular.cholesky(K)
