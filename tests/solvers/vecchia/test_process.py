"""Vecchia's predictions, against the dense solver's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from solvers.rounding import EPSILON
from solvers.vecchia.fields import dense, field, square
from strategies import assert_same_distribution

from gpframe import Model, load
from gpframe.kernels import Matern32, Matern52, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.solvers import Vecchia
from gpframe.solvers.vecchia import check

# n ε κ for a cell of `clouded`. Its κ is at most n times the ratio of f's variance to the noise's.
CELL_ROWS = 450
ROUNDING = CELL_ROWS * EPSILON * (CELL_ROWS * 1.49 / 0.1**2)


@pytest.fixture(scope="module")
def clouded():
    """Vecchia's and the exact posterior, for a field of two scales with a wide gap."""
    kernel = Matern32(0.7, 0.04, name="fine") + Matern52(1, 0.4, name="broad")
    model, X, y = field(1800, kernel, 0.1, hole=0.28)
    return model.fit(X, y), dense(model).fit(X, y)


def test_predictions_stay_good_across_a_gap(clouded):
    found, exact = (posterior.latent(square(25)) for posterior in clouded)
    error = (found.mean - exact.mean) / exact.sd
    assert np.sqrt(np.mean(error[np.hypot(*(square(25) - 0.5).T) < 0.28] ** 2)) < 0.1
    assert np.abs(error).max() < 0.3
    # Conditioning exactly on some of the rows cannot claim too much.
    assert (found.sd - exact.sd).min() > -ROUNDING
    assert (found.sd / exact.sd).max() < 1.02


def test_a_prediction_does_not_depend_on_the_other_points(clouded):
    grid = np.vstack([square(12), [[-40, 3], [1e6, 0]]])
    together = clouded[0].latent(grid)
    for row in [*range(0, len(grid), 13), -2, -1]:
        alone = clouded[0].latent(grid[[row]])
        assert_allclose(
            [*alone.mean, *alone.sd], [together.mean[row], together.sd[row]], atol=ROUNDING
        )


def test_maps_in_space_and_time_have_no_seams():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.repeat(rng.random((50, 2)), 60, axis=0), np.tile(np.arange(60), 50)])
    y = np.sin(5 * X[:, 0] + X[:, 2] / 6) * X[:, 1] + rng.normal(0, 0.5, len(X))
    posterior = Model(Matern32(1, [0.5, 0.5, 10]), Gaussian(0.5), solver=Vecchia(10)).fit(X, y)
    f = posterior.latent(np.linspace([0, 0.2, 20], [1, 0.7, 30], 4000))
    # A change of rows without blending is a step of about a tenth of an sd.
    assert np.abs(np.diff([f.mean, f.sd], 2)).max() < 0.005 * f.sd.min()


def test_contrasts_of_near_points_are_near_the_dense_ones(clouded):
    points = np.linspace([0.05, 0.1], [0.6, 0.5], 400)
    found, exact = (np.diff(np.diff(p.latent(points).covariance).T).diagonal() for p in clouded)
    assert_allclose(found, exact, rtol=0.05)


def test_parts_add_up_and_are_near_the_dense_ones(clouded):
    (found, exact), grid = clouded, square(10)
    parts = {name: found.latent(grid, part=name) for name in found.parts}
    assert_allclose(
        sum(part.mean for part in parts.values()), found.latent(grid).mean, atol=ROUNDING
    )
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
    assert_allclose(found.covariance.diagonal(), found.variance, atol=ROUNDING, rtol=0)
    assert np.abs((found.covariance - exact.covariance) / scale).max() < 0.1

    draws = found.sample(3000, rng=0) - found.mean
    assert_allclose(draws[:, 0], draws[:, -1], atol=1e-14)
    assert np.abs(draws.mean(axis=0) / found.sd).max() < 4.5 / 3000**0.5
    assert np.abs((draws.T @ draws / 3000 - found.covariance) / scale).max() < 6 * (2 / 3000) ** 0.5
    # The average over the gap depends on the correlations at long range.
    assert draws.mean(axis=1).std() == pytest.approx(exact.covariance.mean() ** 0.5, rel=0.1)


def test_draws_of_a_smooth_function_on_a_fine_grid_stay_smooth(monkeypatch):
    monkeypatch.setattr(check, "MOST_NEAR", 4)  # as on many rows, where a cell has few of them
    model, X, y = field(700, SquaredExponential(1, 0.2), 0.1)
    f = model.fit(X, y).latent(square(70))
    deviations = (f.sample(40, rng=0) - f.mean).reshape(40, 70, 70)
    assert np.std(deviations / f.sd.reshape(70, 70)) == pytest.approx(1, abs=0.1)
    exact = dense(model).fit(X, y).latent(square(70).reshape(70, 70, 2)[::10].reshape(-1, 2))
    bends = np.diff((exact.sample(200, rng=0) - exact.mean).reshape(200, 7, 70), 2)
    assert np.std(np.diff(deviations, 2)) < 1.5 * np.std(bends)


def test_draws_in_a_wide_gap_of_a_smooth_field_have_each_point_s_sd(monkeypatch):
    monkeypatch.setattr(check, "MOST_NEAR", 4)
    model, X, y = field(1500, SquaredExponential(1, 0.3), 0.02, hole=0.3)
    f, count = model.fit(X, y).latent(square(33)), 2000
    assert_allclose(f.sample(count, rng=0).std(axis=0), f.sd, rtol=4 / (2 * count) ** 0.5)


def test_a_pickled_posterior_leaves_its_blocks_behind(clouded):
    data = pickle.dumps(clouded[0])
    assert len(data) < 600 * len(clouded[0].loo())
    assert_same_distribution(pickle.loads(data).latent(square(4)), clouded[0].latent(square(4)))


def test_a_very_smooth_field_takes_more_rows_or_says_that_its_bands_are_wide(monkeypatch, tmp_path):
    model, X, y = field(1500, SquaredExponential(1, 0.3), 0.3, hole=0.28)
    grid = 0.1 + 0.8 * square(10)
    exact = dense(model).fit(X, y).latent(grid)
    assert_allclose(model.fit(X, y).latent(grid).sd, exact.sd, rtol=0.02)
    monkeypatch.setattr(check, "MOST_NEAR", 2)
    (few := model.fit(X, y)).save(tmp_path / "fit")
    assert np.all(few.latent(grid).sd > exact.sd)
    assert_array_equal(load(tmp_path / "fit").latent(grid).sd, few.latent(grid).sd)
    assert "wider than the exact ones" in repr(load(tmp_path / "fit"))


def test_points_in_many_columns(monkeypatch):
    monkeypatch.setattr(check, "MOST_NEAR", 4)
    rng = np.random.default_rng(0)
    X, new = np.split(rng.normal(size=(1350, 20)), [1300])
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, len(X))
    model = Model(Matern32(2, [3, 5] + 18 * [40]), Gaussian(0.1), mean=0, solver=Vecchia())
    found, exact = model.fit(X, y).latent(new), dense(model).fit(X, y).latent(new)
    # Under the model, the means differ with the variance that the rows left out would explain.
    error, unexplained = found.mean - exact.mean, found.variance - exact.variance
    assert np.all(np.abs(error) < 3 * np.sqrt(unexplained))
    assert np.sqrt(np.mean(error**2 / exact.variance)) < 0.12
    assert_allclose(found.sd, exact.sd, rtol=0.06)


@pytest.mark.long
def test_bands_cover_where_a_pattern_drifts_and_the_kernel_does_not():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 100, 4000)
    y = np.sin(t / 20) + (1 + t / 100) * np.sin(2 * np.pi * t) + rng.normal(0, 0.1, len(t))
    kernel = SquaredExponential(10, 20) + Periodic(0.3, 2, 1)
    posterior = Model(kernel, Gaussian(0.15), solver=Vecchia()).fit(t[:3000], y[:3000])
    lower, upper = posterior.predictive(t[3000:]).interval(0.95)
    whole = dense(posterior.model).fit(t[:3000], y[:3000]).predictive(t[3000:]).interval(0.95)
    assert np.mean((lower < y[3000:]) & (y[3000:] < upper)) > 0.92
    assert np.mean((whole[0] < y[3000:]) & (y[3000:] < whole[1])) < 0.85
