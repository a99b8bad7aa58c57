"""Inducing points: Titsias's formulas, the dense solver as their limit, and bounded memory."""

import tracemalloc

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from gpframe import Learned, Model, load
from gpframe.inference import EP, MCMC, Laplace
from gpframe.kernels import Linear, Matern12, Matern32, Matern52, Periodic, SquaredExponential
from gpframe.likelihoods import BernoulliLogit, Gaussian, Poisson
from gpframe.solvers import InducingPoints
from gpframe.solvers.inducing import basis, points, process
from gpframe.solvers.inducing.solver import InducingPlan
from gpframe.testing import check_solver


class StreamedEveryRow(InducingPoints):
    """Every row is an inducing point, without the shortcut to dense algebra."""

    def plan(self, kernel, X):
        return InducingPlan(self.replace(count=len(X)), kernel, X)


def surface(n, columns=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 4, (n, columns))
    return X, np.sin(X[:, 0]) * np.cos(X[:, -1]) + 0.2 * rng.standard_normal(n)


def points_of(model, X, y):
    return model.objective(X, y).problem.plan.points


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(basis, "BLOCK", 1)
    monkeypatch.setattr(basis, "TASK", 5000)


@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        (None, None),
        (SquaredExponential(), None),
        (Matern52() * Periodic() + Linear(), surface(30, 3)[0]),
    ],
)
def test_all_the_rows_give_the_dense_answer(kernel, X):
    check_solver(InducingPoints(50), kernel, X)
    check_solver(StreamedEveryRow(), kernel, X, skip=["exact rows"])


def test_equals_the_formulas_of_titsias(small_blocks):
    (X, y), new = surface(700), surface(300, seed=1)[0]
    kernel, noise = Matern32(1.5, [1, 2], name="rough") + Linear(0.3), np.linspace(0.05, 0.2, 700)
    model = Model(kernel, Gaussian(0), mean=0, solver=InducingPoints(20))
    posterior, Z = model.fit(X, y, error_sd=noise**0.5), points_of(model, X, y)
    Kzz, Kzx = kernel(Z), kernel(Z, X)
    Q = Kzx.T @ np.linalg.solve(Kzz, Kzx)
    trace = np.sum((kernel.diagonal(X) - Q.diagonal()) / noise)
    bound = stats.multivariate_normal(cov=Q + np.diag(noise)).logpdf(y) - trace / 2
    assert posterior.log_marginal_likelihood == pytest.approx(bound, rel=1e-9)
    assert "solver: InducingPoints(20), approximate" in repr(posterior)

    S = np.linalg.inv(Kzz + Kzx / noise @ Kzx.T)
    for name, part in [(None, kernel), ("rough", kernel.parts[0])]:
        cross, f = part(new, Z), posterior.latent(new, name)
        covariance = part(new) - cross @ (np.linalg.inv(Kzz) - S) @ cross.T
        np.testing.assert_allclose(f.mean, cross @ S @ Kzx @ (y / noise), atol=1e-8)
        np.testing.assert_allclose(f.variance, covariance.diagonal(), atol=1e-8)
        np.testing.assert_allclose(f.covariance, covariance, atol=1e-8)


@given(
    st.sampled_from([SquaredExponential, Matern12, Matern52]),
    st.floats(-2, 2),
    st.floats(-3, 0.5),
    st.integers(1, 3),
    st.integers(0, 99),
)
def test_the_bound_rises_to_the_evidence_and_never_above(kind, length, noise, columns, seed):
    X, y = surface(30, columns, seed)
    X[-3:] = X[:3]
    model = Model(kind(1, 10**length), Gaussian(10**noise), mean=0)
    solvers = [*map(InducingPoints, (1, 5, 15, 26, 27)), None]
    values = np.array([model.replace(solver=s).fit(X, y).log_marginal_likelihood for s in solvers])
    assert np.all(np.diff(values) >= -1e-8 * np.abs(values[1:]))
    assert values[-2] == pytest.approx(values[-1], rel=1e-12)


@pytest.mark.parametrize("likelihood", [Gaussian(), BernoulliLogit(), Poisson()])
def test_the_gradient_equals_differences(likelihood, small_blocks):
    X, y = surface(600)
    X[-20:], y = X[:20], y if likelihood == Gaussian() else 1.0 * (y > 0)
    inference = None if likelihood == Gaussian() else Laplace()
    model = Model(Matern32() + Linear(), likelihood, inference, solver=InducingPoints(12))
    objective = model.objective(X, y)
    vector = objective.start + 0.2
    steps = 1e-4 * np.eye(len(vector))
    differences = [
        (objective.value(vector + s) - objective.value(vector - s)) / 2e-4 for s in steps
    ]
    found = objective.value_and_gradient(vector)[1]
    np.testing.assert_allclose(found, differences, rtol=1e-5, atol=1e-4)


def test_each_point_is_where_the_variance_is_greatest():
    (X, y), kernel = surface(200), Matern52(1, 1) + Linear(0.2)
    Z = points_of(Model(kernel, solver=InducingPoints(15)), X, y)
    np.testing.assert_array_equal(Z[0], X[kernel.diagonal(X).argmax()])
    for count in range(1, 15):
        given_them = Model(kernel, Gaussian(0), mean=0).fit(Z[:count], np.zeros(count))
        np.testing.assert_array_equal(Z[count], X[given_them.latent(X).variance.argmax()])


def test_a_far_row_outside_the_pool_is_found(monkeypatch):
    monkeypatch.setattr(points, "pool_size", lambda count: 4 * count)
    X, y = surface(5000)
    X[[17, 4000]] = [[30, 30], [-20, 5]]
    Z = points_of(Model(Matern52(1, 2), solver=InducingPoints(12)), X, y)
    assert {30, -20} <= set(Z[:, 0])


@pytest.mark.parametrize("lengthscale", [1e-4, 1e4])
def test_points_spread_over_sorted_rows_at_a_poor_lengthscale(lengthscale):
    x = np.linspace(0, 1, 1000)
    Z = points_of(Model(SquaredExponential(1, lengthscale), solver=InducingPoints(40)), x, x)
    assert len(np.unique(Z)) == 40
    assert np.diff(np.sort([0, *Z[:, 0], 1])).max() < 0.2


@pytest.mark.parametrize("noise_sd", [0, 1e-8, 1e-4, None])
def test_repeated_rows_with_almost_no_noise(noise_sd):
    x, grid = np.tile(np.linspace(0, 5, 300), 2), np.linspace(0.1, 4.9, 50)
    kernel = SquaredExponential() if noise_sd is None else SquaredExponential(1, 1.5)
    posterior = Model(kernel, Gaussian(noise_sd), solver=InducingPoints(25)).fit(x, np.sin(x))
    assert np.isfinite(posterior.log_marginal_likelihood)
    assert ("jitter" in repr(posterior)) == (noise_sd in (0, 1e-8)) or noise_sd is None
    np.testing.assert_allclose(posterior.latent(grid).mean, np.sin(grid), atol=1e-4)
    assert 0 <= posterior.latent(grid).variance.min() <= posterior.latent(grid).sd.max() < 1e-4


def test_a_fit_matches_the_dense_fit_of_a_smooth_surface():
    X, y = surface(600)
    ours, dense = (
        Model(SquaredExponential(), solver=s).fit(X, y) for s in (InducingPoints(50), None)
    )
    assert -0.05 < ours.log_marginal_likelihood - dense.log_marginal_likelihood < 1e-6
    for found, expected in [
        (ours.loo(), dense.loo()),
        (ours.derivative(X, 0), dense.derivative(X, 0)),
    ]:
        assert np.abs((found.mean - expected.mean) / expected.sd).max() < 0.1
        np.testing.assert_allclose(found.sd, expected.sd, rtol=0.05)


def test_updating_past_the_count_equals_fitting_at_once():
    X, y = surface(60)
    model = Model(Matern32(1, 1), Gaussian(0.2), mean=0, solver=InducingPoints(25))
    stepwise = model.fit(X[:20], y[:20]).update(X[20:40], y[20:40]).update(X[40:], y[40:])
    np.testing.assert_allclose(stepwise.latent(X).mean, model.fit(X, y).latent(X).mean)


def test_laplace_on_all_the_rows_equals_dense():
    X, y = surface(40)
    model = Model(Matern52(Learned(20)), BernoulliLogit(), Laplace())
    ours, dense = (model.replace(solver=s).objective(X, y > 0) for s in (StreamedEveryRow(), None))
    found, expected = (np.hstack(o.value_and_gradient(dense.start)) for o in (ours, dense))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_large_classification_finds_the_probabilities():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (20_000, 2))
    chance = special.expit(3 * np.sin(X[:, 0]) * np.cos(X[:, 1]))
    model = Model(SquaredExponential(), BernoulliLogit(), solver=InducingPoints(40))
    posterior = model.fit(X, rng.random(len(X)) < chance)
    # About 25 effective parameters leave an error of sd √(25 · 0.2 / 20,000) = 0.016.
    assert np.sqrt(np.mean((posterior.predictive(X[:1000]).mean - chance[:1000]) ** 2)) < 0.025


@pytest.mark.parametrize("derivative", [False, True])
def test_many_joint_draws(monkeypatch, derivative):
    monkeypatch.setattr(process, "JOINT_POINTS", 150)
    monkeypatch.setattr(process, "ANCHORS", 100)
    model = Model(SquaredExponential(1, 1.2), Gaussian(0.2), mean=0, solver=InducingPoints(10))
    posterior, count = model.fit(*surface(100)), 4000
    new = np.tile(1.3 * surface(200, seed=1)[0], (2, 1))
    f = posterior.derivative(new, 0) if derivative else posterior.latent(new)
    scores = (f.sample(count, rng=0) - f.mean) / f.sd
    np.testing.assert_array_equal(scores[:, :200].round(9), scores[:, 200:].round(9))
    correlation = f.covariance / np.outer(f.sd, f.sd)
    np.testing.assert_allclose(scores.T @ scores / count, correlation, atol=5 * (2 / count) ** 0.5)


def test_memory_does_not_grow_as_rows_times_points(monkeypatch):
    monkeypatch.setattr(points, "pool_size", lambda count: 4 * count)
    X, y = surface(40_000)
    objective = Model(Matern32(), solver=InducingPoints(200)).objective(X, y)
    tracemalloc.start()
    with joblib.parallel_config(n_jobs=1):
        objective.value_and_gradient(objective.start)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40_000 * 200 / 3


def test_chunks_spread_over_a_dask_cluster(small_blocks):
    distributed = pytest.importorskip("distributed")
    objective = Model(Matern32(), solver=InducingPoints(10)).objective(*surface(2000))
    expected = np.hstack(objective.value_and_gradient(objective.start))
    options = {"processes": False, "n_workers": 2, "dashboard_address": "127.0.0.1:0"}
    options |= {"protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.Client(**options) as client, joblib.parallel_config("dask"):
        with distributed.get_task_stream(client) as tasks:
            found = np.hstack(objective.value_and_gradient(objective.start))
        assert len(tasks.data) >= 4
    np.testing.assert_array_equal(found, expected)


def test_refusals():
    for count in (0, 2.5, "500"):
        with pytest.raises(ValueError, match="count of inducing points must be a whole number"):
            InducingPoints(count)
    for likelihood, inference in [(BernoulliLogit(), EP()), (Gaussian(), MCMC())]:
        with pytest.raises(ValueError, match=r"does not serve .* Laplace\(\)"):
            Model(Matern32(), likelihood, inference, solver=InducingPoints(10))
    with pytest.raises(MemoryError, match=r"InducingPoints\(900000\) on 1,000,000 rows needs"):
        Model(Matern32(), solver=InducingPoints(900_000)).fit(np.arange(1e6), np.arange(1e6))


@pytest.mark.parametrize("likelihood", [Gaussian(0.1), Poisson()])
def test_leaving_out_counts_the_variance_that_the_points_miss(likelihood):
    """A row that is no inducing point can be left out by fitting again with the same points."""
    X, y = surface(300)
    y = np.exp(4 + y).round() if likelihood == Poisson() else y
    model = Model(Matern32(1, 1), likelihood, mean=float(np.log(y.mean() + 1)))
    Z = points_of(model.replace(solver=InducingPoints(20)), X, y)

    class SamePoints(InducingPoints):
        def plan(self, kernel, X):
            plan = super().plan(kernel, X)
            plan.points = Z
            return plan

    model = model.replace(solver=SamePoints(20))
    loo, refit = model.fit(X, y).loo(), model.fit(X[1:], y[1:]).predictive(X[:1])
    assert (loo.mean[0], loo.sd[0]) == pytest.approx((refit.mean[0], refit.sd[0]), rel=1e-3)


def test_saving(tmp_path):
    X, y = surface(200)
    posterior = Model(Matern32(), solver=InducingPoints(20)).fit(X, y)
    posterior.save(tmp_path / "fit")
    np.testing.assert_allclose(load(tmp_path / "fit").latent(X).mean, posterior.latent(X).mean)


def test_learning_without_noise_is_not_misled_by_rounding():
    """y − f is divided by the least noise. Unrefined, that gave false peaks as high as 1e46."""
    x = np.random.default_rng(0).uniform(0, 10, 80)
    model = Model(Matern52(), Gaussian(0))
    ours, dense = (model.replace(solver=s).fit(x, np.sin(x)) for s in (InducingPoints(40), None))
    assert 0 < ours.log_marginal_likelihood < dense.log_marginal_likelihood
    np.testing.assert_allclose(ours.latent(x).mean, np.sin(x), atol=1e-3)
