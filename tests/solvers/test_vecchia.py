"""Vecchia's approximation, against its definition and against the dense solver."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import norm
from strategies import assert_gradient, assert_same_distribution, generators, problems

from gpframe import Model
from gpframe.inference import MCMC, Laplace
from gpframe.kernels import (
    Categorical,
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
from gpframe.solvers.vecchia.geometry import Ordering
from gpframe.testing import check_solver


def field(size, kernel, noise_sd, hole=0.0):
    """A model, and a draw from it on the unit square, less a disc in the middle."""
    rng = np.random.default_rng(0)
    X = rng.random((size, 2))
    X = X[np.hypot(*(X - 0.5).T) >= hole]
    model = Model(kernel, Gaussian(noise_sd), mean=0, solver=Vecchia())
    return model, X, model.prior(X).sample(1, rng)[0] + rng.normal(0, noise_sd, len(X))


def waves(size):
    rng = np.random.default_rng(0)
    X = rng.random((size, 2))
    return X, np.sin(9 * X[:, 0]) * np.cos(5 * X[:, 1]) + rng.normal(0, 0.1, size)


def dense(model):
    return model.replace(solver=Dense())


def square(side):
    return np.stack(np.meshgrid(*2 * [np.linspace(0, 1, side)]), axis=-1).reshape(-1, 2)


def plan_for(kernel, X, neighbors=30):
    model = Model(kernel, solver=Vecchia(neighbors))
    return model.objective(X, np.arange(len(X))).problem.plan


@pytest.fixture(scope="module")
def clouded():
    """Vecchia's and the exact posterior, for a field of two scales with a wide gap."""
    kernel = Matern32(0.7, 0.04, name="fine") + Matern52(1, 0.4, name="broad")
    model, X, y = field(1800, kernel, 0.1, hole=0.28)
    return model.fit(X, y), dense(model).fit(X, y)


@given(generators, st.integers(1, 300), st.integers(1, 4), st.integers(1, 12), st.booleans())
def test_the_order_is_max_min_and_neighbours_are_the_nearest_earlier(rng, size, width, count, tied):
    points = (
        rng.integers(6, size=(size, width)) / 1 if tied else rng.normal(size=(size, width)) ** 3
    )
    ordering = Ordering(points)
    assert sorted(ordering.rows) == list(range(size))
    distance = cdist(points[ordering.rows], points[ordering.rows])
    for rank, block in enumerate(ordering.earlier_neighbors(count)):
        assert block[-1] == rank
        assert np.all(np.diff(block[block >= 0]) > 0)
        near = distance[rank, block[:-1][block[:-1] >= 0]]
        assert_allclose(np.sort(near), np.sort(distance[rank, :rank])[:count])
        if rank:
            assert near.min() == pytest.approx(distance[rank:, :rank].min(axis=1).max())


@pytest.mark.parametrize(
    ("kernel", "ratio"),
    [
        (Matern12(1, [0.05, 0.05]), 1),
        (Matern52(1, [0.02, 2.0]), 100),
        (SquaredExponential(1, [30.0, 3.0]), 0.1),
        (Matern32(1, 0.1, columns=0) * Matern32(1, 0.5, columns=1), 5),
        (Matern12(1, [0.1, 1.0]) + Matern52(1, [50.0, 5.0]), 10),  # the rough part decides
    ],
)
def test_neighbours_are_found_in_lengthscales(kernel, ratio):
    units = plan_for(kernel, waves(5000)[0]).units
    assert units[1] / units[0] == pytest.approx(ratio, rel=0.15)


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
    assert found.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, rel=1e-8)
    assert_same_distribution(found.latent(data.grid), exact.latent(data.grid))
    assert_same_distribution(found.loo(), exact.loo(), 1e-7)


def test_blocks_with_more_pairs_than_sixteen_bits_can_number():
    X, y = waves(1200)
    X = np.column_stack([X, np.random.default_rng(1).random((1200, 10))])
    assert any(p.index.dtype == np.uint32 for p in plan_for(Matern32(1, 1), X).patches)
    assert_gradient(Model(Matern32(isotropic=True), solver=Vecchia()).objective(X, y))


def test_the_evidence_is_the_product_of_conditionals():
    model, X, y = field(500, Matern32(1, [0.3, 0.1]), 0.1)
    error_sd = np.random.default_rng(1).uniform(0, 0.3, len(y))
    plan, C = plan_for(model.kernel, X, 12), model.kernel(X) + np.diag(0.01 + error_sd**2)
    order, expected = plan.ordering.rows, 0
    for rank, row in enumerate(order):
        distance = np.linalg.norm((X[order[:rank]] - X[row]) / plan.units, axis=1)
        near = order[np.argsort(distance)[:12]]
        slopes = np.linalg.solve(C[np.ix_(near, near)], C[near, row])
        expected += norm.logpdf(
            y[row], slopes @ y[near], (C[row, row] - slopes @ C[near, row]) ** 0.5
        )
    posterior = model.replace(solver=Vecchia(12)).fit(X, y, error_sd=error_sd)
    assert posterior.log_marginal_likelihood == pytest.approx(expected, rel=1e-10)


@settings(max_examples=25)
@given(problems(fixed=False, least=8), st.integers(1, 6))
def test_the_gradient_with_few_neighbours(problem, neighbors):
    kernel, data = problem
    model = Model(kernel, mean="linear", solver=Vecchia(neighbors))
    assert_gradient(model.objective(data.X, data.y))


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


def test_units_offsets_and_the_order_of_rows_do_not_matter():
    model, X, y = field(600, Matern32(1, 0.2), 0.1)
    order, moved = np.random.default_rng(1).permutation(600), lambda X: X * [1e3, 1e-3] + [1.7e9, 0]
    first = model.fit(X, y)
    second = model.replace(kernel=Matern32(1, [200, 2e-4])).fit(moved(X)[order], y[order])
    assert second.log_marginal_likelihood == pytest.approx(first.log_marginal_likelihood, rel=1e-6)
    grid = waves(650)[0][600:]
    assert_same_distribution(second.latent(moved(grid)), first.latent(grid), 1e-6)


def test_outputs_that_share_a_category_column():
    X, y = waves(600)
    table = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "kind": np.resize(["a", "b", "c"], 600)})
    kernel = Matern32(1, 0.3, columns=["x", "z"]) * Categorical(1, 1, rank=0, columns="kind")
    model = Model(kernel, Gaussian(0.1), mean=0, solver=Vecchia())
    found, exact = model.fit(table, y), dense(model).fit(table, y)
    assert found.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, abs=2)
    assert_same_distribution(found.latent(table[:30]), exact.latent(table[:30]), 0.01)


def test_predictions_stay_good_across_a_gap(clouded):
    found, exact = (posterior.latent(square(25)) for posterior in clouded)
    error = (found.mean - exact.mean) / exact.sd
    assert np.sqrt(np.mean(error[np.hypot(*(square(25) - 0.5).T) < 0.28] ** 2)) < 0.07
    assert np.abs(error).max() < 0.25
    # Conditioning exactly on some of the rows cannot claim too much.
    assert (found.sd - exact.sd).min() > -1e-9
    assert (found.sd / exact.sd).max() < 1.02


def test_a_prediction_does_not_depend_on_the_other_points(clouded):
    grid = np.vstack([square(12), [[-40, 3], [1e6, 0]]])
    together = clouded[0].latent(grid)
    for row in [*range(0, len(grid), 13), -2, -1]:
        alone = clouded[0].latent(grid[[row]])
        assert_allclose(
            [*alone.mean, *alone.sd], [together.mean[row], together.sd[row]], atol=1e-12
        )


def test_parts_add_up_and_are_near_the_dense_ones(clouded):
    (found, exact), grid = clouded, square(10)
    parts = {name: found.latent(grid, part=name) for name in found.parts}
    assert_allclose(sum(part.mean for part in parts.values()), found.latent(grid).mean, atol=1e-10)
    for name, part in parts.items():
        expected = exact.latent(grid, part=name)
        assert np.abs((part.mean - expected.mean) / expected.sd).max() < 0.6
        assert_allclose(part.sd, expected.sd, rtol=0.1)


def test_leave_one_out_is_near_the_dense_one(clouded):
    found, exact = (posterior.loo() for posterior in clouded)
    assert np.std((found.mean - exact.mean) / exact.sd) < 0.1
    assert_allclose(found.sd, exact.sd, rtol=0.05)


def test_the_joint_distribution_is_near_the_dense_one(clouded):
    grid = 0.1 + 0.8 * square(33)
    grid = np.vstack([grid, grid[:1]])
    found, exact = (posterior.latent(grid) for posterior in clouded)
    scale = np.outer(exact.sd, exact.sd)
    assert_allclose(found.covariance.diagonal(), found.variance, rtol=1e-9)
    assert np.abs((found.covariance - exact.covariance) / scale).max() < 0.1

    draws = found.sample(3000, rng=0) - found.mean  # too many points for the dense method
    assert_array_equal(draws[:, 0], draws[:, -1])
    assert np.abs(draws.mean(axis=0) / found.sd).max() < 4.5 / 3000**0.5
    assert np.abs((draws.T @ draws / 3000 - found.covariance) / scale).max() < 6 * (2 / 3000) ** 0.5
    # The average over the gap depends on the correlations at long range.
    assert draws.mean(axis=1).std() == pytest.approx(exact.covariance.mean() ** 0.5, rel=0.1)


def test_draws_of_a_smooth_function_on_a_fine_grid_stay_smooth():
    model, X, y = field(700, SquaredExponential(1, 0.2), 0.1)
    f = model.fit(X, y).latent(square(70))
    deviations = (f.sample(40, rng=0) - f.mean).reshape(40, 70, 70)
    assert np.std(deviations / f.sd.reshape(70, 70)) == pytest.approx(1, abs=0.1)
    exact = dense(model).fit(X, y).latent(square(70).reshape(70, 70, 2)[::10].reshape(-1, 2))
    bends = np.diff((exact.sample(200, rng=0) - exact.mean).reshape(200, 7, 70), 2)
    assert np.std(np.diff(deviations, 2)) < 1.5 * np.std(bends)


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
        model = Model(Matern32(1, 0.3), Gaussian(0.1), mean=0, solver=Vecchia())
        f = model.fit(X, y).latent(square(12))
        return np.hstack([*objective.value_and_gradient(objective.start), f.sd, f.mean])

    with joblib.parallel_config(n_jobs=1):
        expected = answer()
    assert_allclose(answer(), expected, rtol=1e-10)
    with (
        distributed.Client(processes=False, dashboard_address=None) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        assert_allclose(answer(), expected, rtol=1e-10)
    names = " ".join(task["key"] for task in stream.data)
    assert "run" in names  # patches
    assert "on_one_thread" in names  # cells


def test_a_pickled_posterior_leaves_its_blocks_behind(clouded):
    data = pickle.dumps(clouded[0])
    assert len(data) < 600 * len(clouded[0].loo())
    assert_same_distribution(pickle.loads(data).latent(square(4)), clouded[0].latent(square(4)))


def test_what_cannot_work_is_refused():
    for neighbors in (0, 2.5, True):
        with pytest.raises(ValueError, match="neighbors must be a whole number"):
            Vecchia(neighbors)
    with pytest.raises(ValueError, match="Vecchia does not serve Laplace"):
        Model(Matern32(), Poisson(), Laplace(), solver=Vecchia())
    with pytest.raises(MemoryError, match=r"on 50,000 rows needs .* GB.*fewer neighbors"):
        Model(Matern32(), solver=Vecchia(20_000)).fit(*waves(50_000))
