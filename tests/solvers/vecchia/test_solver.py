"""Models that name Vecchia, against the dense solver."""

import joblib
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from solvers.rounding import rounding_error
from solvers.vecchia.fields import dense, field, square, waves
from strategies import assert_same_distribution, problems

from gpframe import Model
from gpframe.inference import MCMC, Laplace
from gpframe.kernels import (
    Constant,
    Geographic,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    SquaredExponential,
    White,
)
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.solvers import Dense, Vecchia
from gpframe.testing import check_solver


@pytest.mark.parametrize(
    ("kernel", "width"),
    [
        (None, 1),
        (Matern52() * Periodic() + Linear() + White(), 2),
        (Matern12() + Constant(), 3),
        (Geographic(Matern32(), longitude=0, latitude=1), 2),
    ],
)
def test_it_conforms_with_all_neighbours(kernel, width):
    check_solver(Vecchia(60), kernel, np.random.default_rng(0).uniform(0, 5, (40, width)))


@given(problems(least=1))
def test_all_neighbours_equal_dense(problem):
    kernel, data = problem
    model = Model(kernel, Gaussian(0.3), mean=0, solver=Vecchia(len(data)))
    found, exact = model.fit(data.X, data.y), dense(model).fit(data.X, data.y)
    error, evidence = rounding_error(kernel(data.X), 0.09), exact.log_marginal_likelihood
    assert abs(found.log_marginal_likelihood - evidence) <= error * (len(data) + abs(evidence))
    assert_same_distribution(found.latent(data.grid), exact.latent(data.grid))
    assert_same_distribution(found.loo(), exact.loo(), 1e-7)


def test_a_fit_is_near_the_dense_one_and_says_that_it_is_approximate():
    _, X, y = field(900, Matern32(1, [0.03, 0.6]), 0.1)
    y, model = y + X @ [2, -3], Model(Matern32(), mean="linear", solver=Vecchia())
    found, exact = model.fit(X, y), dense(model).fit(X, y)
    # The neighbours that suit the starting lengthscales would lose several nats.
    assert found.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, abs=2)
    assert (
        dense(found.model).fit(X, y).log_marginal_likelihood > exact.log_marginal_likelihood - 0.3
    )
    assert "Vecchia(neighbors=30), approximate" in repr(found)


@pytest.mark.parametrize("noise_sd", [0, 1e-9, 0.1])
@pytest.mark.parametrize("kind", [Matern12, SquaredExponential])
def test_duplicate_locations_and_noise_near_zero(kind, noise_sd):
    X = waves(500)[0]
    X = np.vstack([X, X[:100], X[100:110] + 1e-13])
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    posterior = Model(kind(1, 0.5), Gaussian(noise_sd), mean=0, solver=Vecchia()).fit(X, y)
    f = posterior.latent(X[::5])
    assert np.isfinite(posterior.log_marginal_likelihood)
    assert_allclose(f.mean, y[::5], atol=1e-5 + noise_sd)
    assert np.all(f.sd < 1e-5 + noise_sd)
    assert_allclose(f.sample(3, rng=0) - f.mean, 0, atol=1e-4 + 5 * noise_sd)


def test_noise_that_is_absent_is_learned_as_such():
    X, truth = waves(700)[0], lambda X: np.sin(4 * X[:, 0]) * X[:, 1]
    posterior = Model(Matern52(), solver=Vecchia()).fit(X, truth(X))
    assert posterior.parameters["noise_sd"] < 1e-4
    assert_allclose(posterior.latent(square(8)).mean, truth(square(8)), atol=2e-3)


def test_updating_equals_fitting_at_once():
    model, X, y = field(500, Matern32(1, 0.2), 0.1)
    stepwise, whole = model.fit(X[:10], y[:10]).update(X[10:], y[10:]), model.fit(X, y)
    assert stepwise.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood)
    assert_same_distribution(stepwise.latent(square(6)), whole.latent(square(6)))


def test_mcmc_agrees_with_the_dense_solver():
    _, X, y = field(70, Matern32(1, 0.3), 0.2)
    model = Model(Matern32(isotropic=True), inference=MCMC(draws=400, warmup=300, chains=2), mean=0)
    with joblib.parallel_config(n_jobs=1):
        fits = [model.replace(solver=s).fit(X, y, rng=0) for s in (Vecchia(15), Dense())]
        found, exact = (fit.latent(square(3)) for fit in fits)
        assert_allclose((found.mean - exact.mean) / exact.sd, 0, atol=0.1)
    for name in ("amplitude", "lengthscale", "noise_sd"):
        one, other = (np.log(fit.inference_data["posterior"][name].to_numpy()) for fit in fits)
        assert one.mean() == pytest.approx(other.mean(), abs=4 * other.std() * (2 / 250) ** 0.5)


def test_threads_and_a_dask_cluster_give_the_same_answer():
    distributed = pytest.importorskip("distributed")
    X, y = waves(16_000)

    def answer():
        objective = Model(Matern32(), solver=Vecchia()).objective(X, y)
        model = Model(Matern32(1, 0.05), Gaussian(0.1), mean=0, solver=Vecchia())
        f = model.fit(X, y).latent(square(20))
        return np.hstack([*objective.value_and_gradient(objective.start), f.sd, f.mean])

    with joblib.parallel_config(n_jobs=1):
        expected = answer()
    assert_array_equal(answer(), expected)
    with (
        distributed.Client(processes=False, dashboard_address=None) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        assert_array_equal(answer(), expected)
    assert len(stream.data) > 40  # patches and cells


def test_what_cannot_work_is_refused():
    for neighbors in (0, 2.5, True):
        with pytest.raises(ValueError, match="neighbors must be a whole number"):
            Vecchia(neighbors)
    with pytest.raises(ValueError, match="Vecchia does not serve Laplace"):
        Model(Matern32(), Poisson(), Laplace(), solver=Vecchia())
    with pytest.raises(MemoryError, match=r"on 50,000 rows needs .* GB.*fewer neighbors"):
        Model(Matern32(), solver=Vecchia(20_000)).fit(*waves(50_000))
