"""Each of the dense solver's routes, against the textbook's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from solvers.rounding import rounding_error

from gpframe import Learned, Model
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.solvers.cpu import Cpu
from gpframe.solvers.dense import DensePlan

rng = np.random.default_rng(0)
X, Z = rng.uniform(0, 3, (40, 2)), rng.uniform(0, 3, (70, 2))
y = np.sin(X).sum(axis=1) + rng.normal(0, 0.2, len(X))


def k(left, right):
    return np.exp(-0.5 * np.square(left[:, None] - right).sum(axis=2))


@pytest.fixture(params=["kept pairs", "one tile", "many tiles"])
def posterior(request, monkeypatch):
    """A learned amplitude makes a plan keep its pairs. Its bounds hold this one at 1."""
    if request.param == "many tiles":
        monkeypatch.setattr(Cpu, "tile", 256)
    amplitude = Learned(1, 1 - 1e-12, 1 + 1e-12) if request.param == "kept pairs" else 1
    return Model(SquaredExponential(amplitude, 1), Gaussian(0.2), mean=0).fit(X, y)


def assert_conditioned(found, cross, prior):
    solved = np.linalg.solve(k(X, X) + 0.04 * np.eye(len(X)), cross)
    covariance, error = prior - cross.T @ solved, rounding_error(k(X, X), 0.04)
    assert_allclose(found.mean, y @ solved, atol=error)
    assert_allclose(found.variance, covariance.diagonal(), atol=error)
    assert_allclose(found.covariance, covariance, atol=error)
    assert_array_equal(found.covariance, found.covariance.T)


def test_f_at_one_set_of_points_and_then_at_the_same_array_changed(posterior):
    points = Z.copy()
    assert_conditioned(posterior.latent(points), k(X, Z), k(Z, Z))
    points += 0.5
    assert_conditioned(posterior.latent(points), k(X, points), k(Z, Z))


def test_the_derivative(posterior):
    cross = (X[:, :1] - Z[:, 0]) * k(X, Z)
    prior = (1 - (Z[:, :1] - Z[:, 0]) ** 2) * k(Z, Z)
    assert_conditioned(posterior.derivative(Z, 0), cross, prior)


def test_solutions_for_several_noises_share_one_evaluation_of_the_kernel(monkeypatch):
    fills, fill = [], DensePlan.fill
    monkeypatch.setattr(DensePlan, "fill", lambda *given: fills.append(1) or fill(*given))
    problem = Model(SquaredExponential(1, 1)).objective(X, y).problem
    solution = problem.plan.solve(problem.kernel, np.ones(len(X)), y[None])
    for noise in (0.1, 0.2, 0.3):
        solution = solution.with_noise(np.full(len(X), noise), y[None])
        assert_allclose(solution.log_det, np.linalg.slogdet(k(X, X) + noise * np.eye(len(X)))[1])
    assert len(fills) == 1
