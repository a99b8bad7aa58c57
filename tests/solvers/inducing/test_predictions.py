"""Predictions and draws from inducing points."""

import numpy as np
import pytest
from solvers.inducing.surfaces import surface

from gpframe import Model
from gpframe.kernels import Matern52, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.solvers import InducingPoints
from gpframe.solvers.inducing import draws, solution


@pytest.mark.parametrize("derivative", [False, True])
def test_many_joint_draws(monkeypatch, derivative):
    monkeypatch.setattr(draws, "JOINT_POINTS", 150)
    monkeypatch.setattr(solution, "JOINT_POINTS", 150)
    monkeypatch.setattr(draws, "ANCHORS", 100)
    model = Model(SquaredExponential(1, 1.2), Gaussian(0.2), mean=0, solver=InducingPoints(10))
    posterior, count = model.fit(*surface(100)), 4000
    new = np.tile(1.3 * surface(200, seed=1)[0], (2, 1))
    f = posterior.derivative(new, 0) if derivative else posterior.latent(new)
    scores = (f.sample(count, rng=0) - f.mean) / f.sd
    np.testing.assert_array_equal(scores[:, :200].round(9), scores[:, 200:].round(9))
    correlation = f.covariance / np.outer(f.sd, f.sd)
    np.testing.assert_allclose(scores.T @ scores / count, correlation, atol=5 * (2 / count) ** 0.5)


def test_points_are_added_when_the_noise_is_fixed_below_what_they_resolve():
    """With the points that were asked for, bands would cover far too little."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (1200, 2))
    f = np.sin(2 * X[:, 0]) * np.cos(X[:, 1] ** 2 / 2) + 0.3 * np.abs(X[:, 0] - 2)
    y = f[:600] + rng.normal(0, 1e-3, 600)
    posterior = Model(Matern52(), Gaussian(1e-3), solver=InducingPoints(40)).fit(X[:600], y)
    latent = posterior.latent(X[600:])
    for distribution, truth in [(latent, f[600:]), (posterior.loo(), y)]:
        lower, upper = distribution.interval(0.95)
        assert np.mean((lower < truth) & (truth < upper)) > 0.85
    assert posterior.model.solver.count > 40


def test_noise_that_is_fixed_too_low_is_believed_where_the_points_suffice():
    X, y = surface(600)
    model = Model(SquaredExponential(1, 1.5), Gaussian(0.05), mean=0)
    ours, dense = (model.replace(solver=s).fit(X, y) for s in (InducingPoints(50), None))
    np.testing.assert_allclose(ours.latent(X).sd, dense.latent(X).sd, rtol=0.02)
