"""An approximate solver that is off takes more neighbours or points, or is refused."""

import numpy as np
import pytest
from solvers.vecchia.fields import dense, field

from gpframe import Model, load
from gpframe.kernels import Matern12, Matern32, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.solvers import InducingPoints, Vecchia
from gpframe.solvers.inducing import solution


def test_too_few_neighbours_are_added_to(tmp_path):
    model, X, y = field(500, Matern32(1, 0.3), 0.02)
    model, exact = model.replace(solver=Vecchia(1)), dense(model).fit(X, y).log_marginal_likelihood
    assert model.objective(X, y).value([]) < exact - 0.5 * len(X)
    for posterior in (model.fit(X, y), model.fit(X[:2], y[:2]).update(X[2:], y[2:])):
        assert 1 < posterior.model.solver.neighbors < 30
        assert abs(posterior.log_marginal_likelihood - exact) < 0.15 * len(X)
    posterior.save(tmp_path / "fit")
    assert load(tmp_path / "fit").model.solver == posterior.model.solver


def test_vecchia_names_the_exact_solver_for_seasons_that_it_cannot_follow():
    t = np.arange(1500) / 48
    seasons = Periodic(1, 0.2, 1) * Matern12(1, 2000) + Periodic(1, 0.08, 7) * Matern12(1, 70)
    model = Model(Matern32(1, 2) + seasons, Gaussian(0.01), mean=0, solver=Vecchia())
    y = model.prior(t).sample(1, rng=0)[0] + np.random.default_rng(1).normal(0, 0.01, len(t))
    with pytest.raises(ValueError, match=r"poor approximation.*solver=StateSpace\(\), which is"):
        model.fit(t, y)


def test_points_are_added_when_the_noise_takes_up_the_signal(monkeypatch):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 100, 600)
    y = 3 * np.sin(t / 5) + np.sin(t) + rng.normal(0, 0.1, len(t))
    model = Model(Matern32(), solver=InducingPoints(20))
    posterior = model.fit(t, y)
    assert posterior.model.solver.count > 20
    assert posterior.parameters["noise_sd"] < 0.25
    monkeypatch.setattr(solution, "MOST_POINTS", 10)
    with pytest.raises(ValueError, match=r"poor approximation.*even with 10 points.*StateSpace"):
        model.replace(solver=InducingPoints(5)).fit(t, 3 * np.sin(t / 5) + np.sin(t))


def test_points_are_not_blamed_for_the_kernel():
    t = np.linspace(0, 10, 300)
    model = Model(SquaredExponential(1, 20), Gaussian(0.05), solver=InducingPoints(20))
    assert model.fit(t, np.sin(3 * t)).model.solver == InducingPoints(20)
