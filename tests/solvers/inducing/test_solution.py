"""Titsias's bound, against its formulas, in bounded memory."""

import tracemalloc

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from solvers.inducing.surfaces import StreamedEveryRow, points_of, surface
from solvers.rounding import rounding_error

from gpframe import Learned, Model
from gpframe.inference import Laplace
from gpframe.kernels import Linear, Matern12, Matern32, Matern52, SquaredExponential
from gpframe.likelihoods import BernoulliLogit, Gaussian, Poisson
from gpframe.solvers import InducingPoints
from gpframe.solvers.inducing import basis, points, solver


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(basis, "BLOCK", 1)
    monkeypatch.setattr(basis, "CHUNK", 5000)
    monkeypatch.setattr(solver, "KEPT", 7000)  # some chunks are kept, and some are not


def test_equals_the_formulas_of_titsias(small_blocks):
    (X, y), new = surface(700), surface(300, seed=1)[0]
    kernel, noise = Matern32(1.5, [1, 2], name="rough") + Linear(0.3), np.linspace(0.05, 0.2, 700)
    model = Model(kernel, Gaussian(0), mean=0, solver=InducingPoints(20))
    posterior, Z = model.fit(X, y, error_sd=noise**0.5), points_of(model, X, y)
    Kzz, Kzx = kernel(Z), kernel(Z, X)
    Q = Kzx.T @ np.linalg.solve(Kzz, Kzx)
    trace = np.sum((kernel.diagonal(X) - Q.diagonal()) / noise)
    bound = stats.multivariate_normal(cov=Q + np.diag(noise)).logpdf(y) - trace / 2
    error = rounding_error(Q, noise)
    assert posterior.log_marginal_likelihood == pytest.approx(bound, rel=error)
    assert "solver: InducingPoints(20), approximate" in repr(posterior)

    S = np.linalg.inv(Kzz + Kzx / noise @ Kzx.T)
    for name, part in [(None, kernel), ("rough", kernel.parts[0])]:
        cross, f = part(new, Z), posterior.latent(new, name)
        covariance = part(new) - cross @ (np.linalg.inv(Kzz) - S) @ cross.T
        np.testing.assert_allclose(f.mean, cross @ S @ Kzx @ (y / noise), atol=error)
        np.testing.assert_allclose(f.variance, covariance.diagonal(), atol=error)
        np.testing.assert_allclose(f.covariance, covariance, atol=error)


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
    # A fit would add points where these are too few.
    values = np.array([model.replace(solver=s).objective(X, y).value([]) for s in solvers])
    # The evidence may be near 0, but it is a sum of terms that are not.
    errors = rounding_error(model.kernel(X), 100**noise) * (len(X) + np.abs(values[1:]))
    assert np.all(np.diff(values) >= -errors)
    assert abs(values[-2] - values[-1]) <= errors[-1]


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


@pytest.mark.parametrize("noise_sd", [0, 1e-8, 1e-4, None])
def test_repeated_rows_with_almost_no_noise(noise_sd):
    x, grid = np.tile(np.linspace(0, 5, 300), 2), np.linspace(0.1, 4.9, 50)
    kernel = SquaredExponential() if noise_sd is None else SquaredExponential(1, 1.5)
    posterior = Model(kernel, Gaussian(noise_sd), solver=InducingPoints(25)).fit(x, np.sin(x))
    assert np.isfinite(posterior.log_marginal_likelihood)
    assert ("jitter" in repr(posterior)) == (noise_sd in (0, 1e-8)) or noise_sd is None
    np.testing.assert_allclose(posterior.latent(grid).mean, np.sin(grid), atol=1e-4)
    assert 0 <= posterior.latent(grid).variance.min() <= posterior.latent(grid).sd.max() < 1e-4


def test_laplace_on_all_the_rows_equals_dense():
    X, y = surface(40)
    model = Model(Matern52(Learned(20)), BernoulliLogit(), Laplace())
    ours, dense = (model.replace(solver=s).objective(X, y > 0) for s in (StreamedEveryRow(), None))
    found, expected = (np.hstack(o.value_and_gradient(dense.start)) for o in (ours, dense))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_memory_does_not_grow_as_rows_times_points(monkeypatch):
    monkeypatch.setattr(points, "pool_size", lambda count: 4 * count)
    monkeypatch.setattr(solver, "KEPT", 2**19)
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
            plan.restore({"points": np.array([np.flatnonzero((z == X).all(axis=1))[0] for z in Z])})
            return plan

    model = model.replace(solver=SamePoints(20))
    loo, refit = model.fit(X, y).loo(), model.fit(X[1:], y[1:]).predictive(X[:1])
    assert (loo.mean[0], loo.sd[0]) == pytest.approx((refit.mean[0], refit.sd[0]), rel=1e-3)


def test_learning_without_noise_is_not_misled_by_rounding():
    """y − f is divided by the least noise. Unrefined, that gave false peaks as high as 1e46."""
    x = np.random.default_rng(0).uniform(0, 10, 80)
    model = Model(Matern52(), Gaussian(0))
    ours, dense = (model.replace(solver=s).fit(x, np.sin(x)) for s in (InducingPoints(40), None))
    assert 0 < ours.log_marginal_likelihood < dense.log_marginal_likelihood
    np.testing.assert_allclose(ours.latent(x).mean, np.sin(x), atol=1e-3)
