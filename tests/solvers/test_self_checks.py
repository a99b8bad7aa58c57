"""An approximate solver that is off takes more neighbours or points, or is refused."""

import numpy as np
import pytest
from solvers.vecchia.fields import dense, field

from gpframe import Model, load
from gpframe.kernels import Matern12, Matern32, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.solvers import InducingPoints, Vecchia
from gpframe.solvers.inducing import solver as inducing
from gpframe.solvers.vecchia import solution as vecchia


def test_too_few_neighbours_are_added_to(tmp_path):
    model, X, y = field(500, Matern32(1, 0.3), 0.02)
    model, exact = model.replace(solver=Vecchia(1)), dense(model).fit(X, y).log_marginal_likelihood
    assert model.objective(X, y).value([]) < exact - 0.5 * len(X)
    for posterior in (model.fit(X, y), model.fit(X[:2], y[:2]).update(X[2:], y[2:])):
        assert 1 < posterior.model.solver.neighbors < 30
        assert abs(posterior.log_marginal_likelihood - exact) < 0.15 * len(X)
    posterior.save(tmp_path / "fit")
    assert load(tmp_path / "fit").model.solver == posterior.model.solver


def test_vecchia_names_the_exact_solver_for_seasons_that_it_cannot_follow(monkeypatch):
    t = np.arange(1500) / 48
    seasons = Periodic(1, 0.2, 1) * Matern12(1, 2000) + Periodic(1, 0.08, 7) * Matern12(1, 70)
    model = Model(Matern32(1, 2) + seasons, Gaussian(0.01), mean=0, solver=Vecchia())
    y = model.prior(t).sample(1, rng=0)[0] + np.random.default_rng(1).normal(0, 0.01, len(t))
    with pytest.raises(ValueError, match=r"poor approximation.*solver=StateSpace\(\), which is"):
        model.fit(t, y)

    # Where a search is slow, the refusal comes before any step on all the rows.
    rows, gradient = [], vecchia.VecchiaSolution.gradient
    monkeypatch.setattr(vecchia, "SLOW", 0)
    monkeypatch.setattr(
        vecchia.VecchiaSolution, "gradient", lambda *a: rows.append(len(a[0].noise)) or gradient(*a)
    )
    with pytest.raises(ValueError, match="poor approximation"):
        model.replace(kernel=Matern32(lengthscale=2) + seasons).fit(t, y)
    assert 0 < max(rows) < len(t) / 2


def test_a_pattern_that_the_points_ignore_is_found(monkeypatch):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 50, 800)
    y = np.sin(t / 5) + np.sin(6 * t) + rng.normal(0, 0.2, len(t))
    model = Model(SquaredExponential(), solver=InducingPoints(75))
    assert model.fit(t, y).parameters["noise_sd"] == pytest.approx(0.2, rel=0.15)
    monkeypatch.setattr(inducing, "MOST_POINTS", 10)
    with pytest.raises(ValueError, match=r"poor approximation.*even with 10 points.*StateSpace"):
        Model(Matern32(), solver=InducingPoints(5)).fit(t[:150] / 5, y[:150])


@pytest.mark.long
def test_bands_cover_as_the_exact_ones_do_where_the_noise_is_fixed_low():
    """The kernel is too smooth for the kink, so the exact bands fall short too."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (1200, 2))
    f = np.sin(2 * X[:, 0]) * np.cos(X[:, 1] ** 2 / 2) + 0.3 * np.abs(X[:, 0] - 2)
    y, model = f[:600] + rng.normal(0, 0.01, 600), Model(SquaredExponential(), Gaussian(0.01))
    ours, exact = (model.replace(solver=s).fit(X[:600], y) for s in (InducingPoints(40), None))
    errors = np.array([one.latent(X[600:]).mean - f[600:] for one in (ours, exact)])
    covered = np.mean(np.abs(errors) < [1.96 * p.latent(X[600:]).sd for p in (ours, exact)], axis=1)
    assert covered[0] > covered[1] - 0.03
    assert errors[0].std() < 1.1 * errors[1].std()


def test_points_are_not_blamed_for_the_kernel():
    t = np.linspace(0, 10, 300)
    model = Model(SquaredExponential(1, 20), Gaussian(0.05), solver=InducingPoints(20))
    assert model.fit(t, np.sin(3 * t)).model.solver == InducingPoints(20)


def test_at_fixed_parameters_only_overconfident_points_are_added_to():
    model, X, y = field(400, Matern32(1, 0.3), 0.05)
    assert model.replace(solver=InducingPoints(20)).fit(X, y).model.solver.count == 20
    y = np.sin(12 * X[:, 0]) * np.cos(9 * X[:, 1])
    model = Model(SquaredExponential(1, 0.4), Gaussian(1e-3), mean=0, solver=InducingPoints(20))
    assert model.fit(X, y).model.solver.count > 20
