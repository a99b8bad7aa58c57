"""Published values, and inputs on which other libraries stumble."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import assert_same_distribution, best_value, regression_data

from gpframe import Learned, Model, datasets
from gpframe.inference import Exact
from gpframe.kernels import (
    Constant,
    Elementary,
    Linear,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
    Stationary,
)
from gpframe.likelihoods import Gaussian
from gpframe.means import LinearMean
from gpframe.priors import Jeffreys
from gpframe.solvers import Dense

SE = SquaredExponential


def scales(posterior):
    return [posterior.parameters[name] for name in ("lengthscale", "amplitude", "noise_sd")]


def test_gpml_introduction(shared):
    posterior = best_value(SE(), mean=0).fit(*shared("gpml_demo_intro").to_numpy().T)
    assert_allclose(np.log(scales(posterior)), [-0.6352, -0.1045, -2.3824], atol=2e-4)


def test_gpml_regression(shared):
    x, y = shared("gpml_demo_regression").to_numpy().T
    fixed = best_value(Matern32(1, 0.25), Gaussian(0.1), mean=LinearMean(1, 0.5)).fit(x, y)
    assert fixed.log_marginal_likelihood == pytest.approx(-11.97, abs=0.005)
    learned = best_value(SE(), mean=0).fit(x, y)
    assert learned.log_marginal_likelihood == pytest.approx(-14.13, abs=0.005)
    assert learned.parameters["noise_sd"] == pytest.approx(0.15, abs=0.005)


@pytest.mark.parametrize(("setting", "expected"), [(float, -87.034), (Learned, -83.214)])
def test_mauna_loa(setting, expected):
    co2, s = datasets.co2().co2, setting
    year = 1959 + np.arange(len(co2)) / 12
    kernel = (
        SE(s(66), s(67))
        + SE(s(2.4), s(90)) * Periodic(1, s(1.3), period=1)
        + RationalQuadratic(s(0.66), s(1.2), shape=s(0.78))
        + SE(s(0.18), s(0.134))
    )
    posterior = best_value(kernel, Gaussian(s(0.19)), mean=0).fit(year, co2 - co2.mean())
    # The published optimum is the one nearest to the start, and a search may find a higher.
    gain = posterior.log_marginal_likelihood - expected
    assert -1e-3 < gain < (1e-3 if setting is float else 0.5)


def test_snelson(shared):
    x, y = shared("snelson").to_numpy().T
    posterior = best_value(SE(), mean=0).fit(x, y - y.mean())
    assert_allclose(scales(posterior), [0.59676, 0.82661, 0.28213], rtol=2e-4)
    assert posterior.log_marginal_likelihood == pytest.approx(-55.56471, abs=1e-5)


def test_ukraine(shared):
    table = shared("ukraine_temperature")
    model = Model(SE(10**0.5, 2, columns=["lon", "lat"]), Gaussian(0.5**0.5), mean=0)
    posterior = model.fit(table, table.temp)
    assert posterior.log_marginal_likelihood == pytest.approx(-22.268406, abs=1e-6)


def test_wages_by_empirical_bayes():
    table = datasets.wages()
    model = Model(SE(), Gaussian(Jeffreys()), Exact(integrate_scale=True), mean=0)
    posterior = model.fit((table.age - table.age.mean()) / table.age.std(), table.log_wage)
    lengthscale, amplitude, sigma = scales(posterior)
    assert_allclose([amplitude / sigma, lengthscale, sigma], [17.7436, 1.90677, 0.53216], rtol=2e-4)
    latent, predictive = posterior.latent([-2, 0, 2.5]), posterior.predictive([-2, 0, 2.5])
    assert_allclose(latent.mean, [9.4574, 13.6885, 11.6792], atol=2e-4)
    assert_allclose(latent.interval()[1] - latent.mean, [1.3764, 0.1353, 1.2056], atol=2e-4)
    assert_allclose(predictive.interval()[1] - latent.mean, [1.7307, 1.0579, 1.5982], atol=2e-4)


@pytest.mark.parametrize("amplitude", [1e-5, 1, 1e5])
def test_a_singular_prior_gives_draws_of_the_right_size(amplitude):
    x = np.linspace(0, 5, 100)
    draws = Model(SE(amplitude, 2)).prior(x).sample(4000, rng=0) / amplitude
    assert_allclose(draws.T @ draws / 4000, SE(1, 2)(x), atol=0.09)  # 4 standard errors
    assert np.abs(np.diff(draws, 4)).max() < 1e-4  # no jitter roughens them


@pytest.mark.parametrize("amplitude", [1e-5, 1, 1e5])
def test_jitter_is_relative_small_and_recorded(amplitude):
    x = np.linspace(0, 5, 100)
    posterior = Model(SE(amplitude, 2), Gaussian(0), mean=0).fit(x, amplitude * np.sin(x))
    assert float(str(posterior).split("jitter: ")[1].split()[0]) <= 1e-13
    assert_allclose(posterior.latent(x + 0.02).mean / amplitude, np.sin(x + 0.02), atol=1e-5)
    assert "jitter" not in str(Model(SE(amplitude, 2), Gaussian(amplitude / 10)).fit(x, x))


def test_variances_stay_in_range_with_almost_no_noise():
    x, grid = np.linspace(0, 1, 40), np.linspace(-0.5, 1.5, 201)
    latent = Model(SE(1, 0.5), Gaussian(1e-5), mean=0).fit(x, np.sin(x)).latent(grid)
    assert np.all((latent.variance > 0) & (latent.variance <= 1))
    assert_allclose(latent.variance, latent.covariance.diagonal(), rtol=0, atol=1e-14)


def test_a_fit_to_timestamps_is_the_same_as_without_their_offset():
    x = np.arange(12.0)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 12)
    near, far = (Model(SE()).fit(x + shift, y).latent(x + 0.5 + shift) for shift in (0, 1.7e9))
    assert_same_distribution(far, near, 1e-6)  # float64 holds such times to 2e-7


def test_large_units_fit_well_by_default():
    x = np.linspace(0, 1e5, 40)
    f = 5e4 + 1e3 * np.sin(x / 1e4)
    posterior = Model(SE()).fit(x, f + np.random.default_rng(0).normal(0, 50, 40))
    assert np.std(posterior.latent(x).mean - f) < 30 < posterior.parameters["noise_sd"] < 70


@settings(max_examples=20)
@given(
    regression_data(2, least=15),
    st.sampled_from([SE(), Matern32() + Linear(), Linear() * Matern52()]),
    st.tuples(*[st.sampled_from([1e-7, 0.3, 1e8])] * 3),
    st.sampled_from([None, 0, "linear"]),
)
def test_a_change_of_units_only_rescales_the_answer(data, kernel, units, mean):
    *x_units, y_unit = units
    model = Model(kernel, mean=mean)
    plain, scaled = model.fit(data.X, data.y), model.fit(data.X * x_units, data.y * y_unit)
    evidence = scaled.log_marginal_likelihood + len(data) * np.log(y_unit)
    assert evidence == pytest.approx(plain.log_marginal_likelihood, abs=1e-2)
    found, expected = scaled.predictive(data.grid * x_units), plain.predictive(data.grid)
    assert_allclose(np.divide(found.interval(), y_unit), expected.interval(), atol=1e-2)


@pytest.mark.parametrize("unit", [1e-7, 1, 1e8])
def test_a_period_is_found_in_any_units(unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 40, 80)
    y = np.exp(np.sin(2 * np.pi * x / 2.3)) + rng.normal(0, 0.1, 80)
    period = Model(Periodic()).fit(x * unit, y / unit).parameters["period"]
    assert period / unit == pytest.approx(2.3, rel=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_better_optimum_is_found_by_default(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 60)
    y = np.sin(6 * x) + 0.2 * rng.standard_normal(60)
    helped = best_value(SE(Learned(1), Learned(0.3)), Gaussian(Learned(0.2)), mean=0).fit(x, y)
    found = best_value(SE(), mean=0).fit(x, y)
    assert found.log_marginal_likelihood > helped.log_marginal_likelihood - 1e-3
    assert found.parameters["noise_sd"] < 0.3


@pytest.mark.parametrize("kernel", [SE(), Matern52(), Linear() + Constant()])
def test_a_line_without_noise_fits_and_names_the_bound(kernel):
    x = np.linspace(0, 1, 30)
    posterior = best_value(kernel).fit(x, 2 * x + 1)
    assert_allclose(posterior.latent([0.51, 1.05]).mean, [2.02, 3.1], atol=1e-3)
    (row,) = (line for line in str(posterior).splitlines() if "noise_sd" in line)
    assert "at its lower bound" in row


@pytest.mark.parametrize("kernel", [SE(), Matern32() * Periodic() + Linear()])
@pytest.mark.parametrize("mean", [None, 0, "linear"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.arange(8.0), np.full(8, 0.1)),
        (np.arange(8.0), np.zeros(8)),
        ([2.0], [3.0]),
        (np.full(8, 0.1), np.arange(8.0)),
        (np.column_stack([np.arange(8.0), np.full(8, 0.1)]), np.sin(np.arange(8.0))),
    ],
    ids=["constant y", "zero y", "one row", "constant x", "constant column"],
)
def test_degenerate_data_give_finite_predictions(X, y, mean, kernel):
    posterior = Model(kernel, mean=mean).fit(X, y)
    assert np.isfinite(posterior.predictive(np.add(X, 0.5)).interval()).all()
    lower, upper = posterior.predictive(X).interval(0.999)
    assert np.all((lower <= y) & (y <= upper))


def test_trial_points_that_cannot_be_factored_are_rejected():
    class Fragile(Stationary):
        """A squared exponential that is no covariance at long lengthscales."""

        def profile(self, r2):
            return np.exp(-r2 / 2) * (1 if r2.max() > 9 or not r2.any() else np.nan)

        def profile_slope(self, r2):
            return -self.profile(r2) / 2

    X = np.random.default_rng(0).uniform(0, 10, (40, 2))
    y = np.sin(X).sum(axis=1)
    found, expected = (best_value(kind(), Gaussian(0.1)).fit(X, y) for kind in (Fragile, SE))
    assert found.log_marginal_likelihood == pytest.approx(expected.log_marginal_likelihood)


def test_a_kernel_that_is_no_covariance_is_named():
    class Backwards(Elementary):
        def formula(self, pairs):
            return np.abs(np.subtract(*pairs.column(0)))

    with pytest.raises(np.linalg.LinAlgError, match=r"not positive definite.*Backwards"):
        Model(Backwards(1), Gaussian(0.1), mean=0, solver=Dense()).fit([0, 1, 2], [0, 1, 2])
