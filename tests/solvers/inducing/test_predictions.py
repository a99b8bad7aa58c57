"""Predictions and draws from inducing points."""

import numpy as np
import pytest
from solvers.inducing.surfaces import surface

from gpframe import Model
from gpframe.kernels import SquaredExponential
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


def test_noise_that_is_fixed_too_low_is_believed_where_the_points_suffice():
    X, y = surface(600)
    model = Model(SquaredExponential(1, 1.5), Gaussian(0.05), mean=0)
    ours, dense = (model.replace(solver=s).fit(X, y) for s in (InducingPoints(50), None))
    np.testing.assert_allclose(ours.latent(X).sd, dense.latent(X).sd, rtol=0.02)
