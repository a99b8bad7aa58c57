"""MCMC under Gaussian noise."""

import warnings

import calibration
import joblib
import numpy as np
import pytest
from monte_carlo import assert_mean, assert_moments
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from strategies import best_value

from gpframe import Learned, Model, datasets
from gpframe.distributions.marginals import MixedMarginals, NormalMarginals
from gpframe.inference import MCMC
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.mcmc.collapsed import posterior_target
from gpframe.kernels import Linear, Matern32, Matern52, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.means import LinearMean, ParametricMean
from gpframe.priors import Gamma, HalfNormal, Jeffreys, LogNormal, Normal, Prior, Uniform
from gpframe.samplers import NUTS, EllipticalSlice, SamplingWarning, Slice

rng = np.random.default_rng(0)
X = np.sort(rng.uniform(0, 5, 14))
Y = np.sin(X) + 0.3 * rng.normal(size=14)


def draws_of(posterior):
    return {name: v.values for name, v in posterior.inference_data["posterior"].items()}


@pytest.mark.long
def test_wages_match_quadrature_plateau_included():
    wages = datasets.wages()
    age = (wages.age - wages.age.mean()) / wages.age.std()
    kernel = SquaredExponential(LogNormal(np.log(10), 1), LogNormal(0, 1))
    model = Model(kernel, Gaussian(Jeffreys()), MCMC(draws=4000), mean=0)
    posterior = model.fit(age, wages.log_wage, rng=0)
    draws = draws_of(posterior)
    assert_moments(np.log(draws["amplitude"]), 2.3762, 0.4035)
    assert_moments(np.log(draws["lengthscale"]), 0.6525, 0.2130)
    assert_moments(np.log(draws["noise_sd"]), -0.6270, 0.0508)
    assert_mean(draws["lengthscale"] > 4, 0.0093)
    # The conditional means have an sd of about 0.3, and there are over 10,000 effective draws.
    assert_allclose(posterior.latent([2.5]).mean, 11.838, atol=0.012)
    assert_allclose(np.ravel(posterior.latent([2.5]).interval()), [10.479, 13.262], atol=0.02)
    assert_allclose(np.ravel(posterior.predictive([2.5]).interval()), [10.117, 13.608], atol=0.02)


def test_snelson_matches_quadrature(shared):
    table, kernel = shared("snelson"), SquaredExponential(LogNormal(0, 1), LogNormal(0, 1))
    model = Model(kernel, Gaussian(LogNormal(-1, 1)), MCMC(), mean=0)
    draws = draws_of(model.fit(table.x, table.y, rng=0))
    assert_moments(np.log(draws["amplitude"]), -0.0558, 0.2801)
    assert_moments(np.log(draws["lengthscale"]), -0.4897, 0.1286)
    assert_moments(np.log(draws["noise_sd"]), -1.2610, 0.0518)


class HalfNormalVariance(Prior):
    def log_density(self, sd):
        return np.log(sd) - sd**4 / 2


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
@pytest.mark.parametrize("sampler", [None, Slice(), NUTS(), EllipticalSlice()], ids=repr)
def test_posteriordb_gp_regr(shared, sampler):
    table, kernel = (
        shared("posteriordb_gp_pois_regr"),
        SquaredExponential(HalfNormal(2), Gamma(25, 4)),
    )
    inference = MCMC(draws=500, warmup=200, sampler=sampler)
    model = Model(kernel, Gaussian(HalfNormalVariance()), inference, mean=0)
    draws = draws_of(model.fit(table.x, table.y, rng=0))
    assert_moments(draws["lengthscale"], 6.874, 1.266, 0.013)
    assert_moments(draws["amplitude"], 2.442, 0.782, 0.008)
    assert_moments(draws["noise_sd"] ** 2, 1.829, 0.505, 0.005)


def test_default_priors_and_a_learned_mean_match_quadrature():
    posterior = Model(Matern32(lengthscale=2), Gaussian(0.3), MCMC()).fit(X, Y, rng=0)
    assert f"Normal(mean={Y.mean():.6g}, sd={2 * Y.std():.6g}), by default" in repr(posterior)
    logs, means = np.meshgrid(np.linspace(-4, 4, 161), np.linspace(-7, 7, 281))
    sizes, axes = np.linalg.eigh(Matern32(1, 2)(X))
    variances = np.exp(2 * logs)[..., None] * sizes + 0.3**2
    log_p = stats.norm.logpdf((Y - means[..., None]) @ axes, 0, np.sqrt(variances)).sum(axis=-1)
    log_p += stats.norm.logpdf(logs, np.log(2 * Y.std()), 1.5)
    weights = special.softmax(log_p + stats.norm.logpdf(means, Y.mean(), 2 * Y.std()))
    draws = draws_of(posterior)
    for found, grid in ((np.log(draws["amplitude"]), logs), (draws["mean"], means)):
        mean = np.sum(weights * grid)
        assert_moments(found, mean, np.sqrt(np.sum(weights * (grid - mean) ** 2)))


def test_the_samplers_gradient_equals_finite_differences():
    columns = np.column_stack([X, np.cos(7 * X), X**2])
    kernel = Matern52(Learned(upper=3)) + Linear(Uniform(0.01, 2), isotropic=True)
    target = posterior_target(Model(kernel).objective(columns, Y).latent)
    x = np.random.default_rng(1).normal(size=7)
    value, gradient = target.value_and_gradient(x)
    assert value == pytest.approx(target.value(x))
    assert_allclose(gradient, optimize.approx_fprime(x, target.value, 1e-7), atol=1e-4)


@pytest.mark.long
def test_calibration_holds_and_can_fail():
    inference = MCMC(draws=100, warmup=100, chains=2)
    assert min(calibration.p_values(60, inference).values()) > 0.002
    assert calibration.p_values(20, inference, misstated_noise=10)["noise_sd"] < 0.002


def test_the_jacobian_is_in_the_sampler_and_not_the_optimiser():
    parts = SquaredExponential(1, Gamma(3, 1)), Gaussian(1)
    mode = best_value(*parts, mean=0).fit([0], [1]).parameters["lengthscale"]
    assert mode == pytest.approx(2, 1e-3)
    draws = draws_of(Model(*parts, MCMC(), mean=0).fit([0], [1], rng=0))
    assert_moments(draws["lengthscale"], 3, 3**0.5)


def test_jeffreys_noise_stops_at_a_stated_floor_with_one_warning():
    x = np.arange(8.0)
    with pytest.warns(SamplingWarning, match="noise_sd reach its floor") as caught:
        posterior = Model(SquaredExponential(), Gaussian(Jeffreys()), MCMC()).fit(
            x, np.sin(x), rng=0
        )
    assert [warning.filename for warning in caught] == [__file__]
    floor = 1e-6 * np.sin(x).std()
    assert f"Jeffreys(), from {floor:.5g}" in repr(posterior)
    assert floor <= draws_of(posterior)["noise_sd"].min() < 2 * floor


def test_chains_weigh_both_modes_that_the_search_found():
    x = np.arange(12.0)  # on whole numbers, a period of 4 and one of 4/3 are the same function

    class TwoBumps(Prior):
        def log_density(self, p):
            return np.logaddexp(
                *(stats.norm.logpdf(1 / p, c, 0.01) for c in (0.25, 0.75))
            ) - 2 * np.log(p)

    model = Model(Periodic(1, 2, TwoBumps()), Gaussian(0.3), MCMC(), mean=0)
    assert_mean(draws_of(model.fit(x, np.sin(np.pi * x / 2), rng=0))["period"] > 2, 0.5)


def test_a_second_mode_that_no_subset_shows_is_found(shared):
    table = np.random.default_rng(0).permutation(shared("uci_concrete").to_numpy())[:500]
    table = (table - table.mean(axis=0)) / table.std(axis=0, ddof=1)
    kernel = SquaredExponential(LogNormal(0, 1), LogNormal(1, 1))
    model = Model(kernel, Gaussian(LogNormal(-1, 1)), mean=0)
    first, second, *_ = posterior_target(model.objective(table[:, :-1], table[:, -1]).latent).modes
    assert first.log_mass - second.log_mass < 2
    assert abs(first.centre[8] - second.centre[8]) > 0.5  # in the log lengthscale of age


@pytest.fixture(scope="module")
def small():
    kernel = Matern32(LogNormal(0, 0.5), LogNormal(0.5, 0.5))
    return Model(kernel, Gaussian(LogNormal(-1, 0.3)), MCMC(draws=400, warmup=200), mean=0)


def test_predictions_are_the_mixture_over_the_draws_to_within_its_error(small):
    posterior, grid = small.fit(X, Y, rng=0), np.array([-1.0, 2.0, 2.2, 7.0])
    amplitude, lengthscale, noise_sd = (v.reshape(-1, 1, 1) for v in posterior.draws.values())

    def k(left, right):
        s = 3**0.5 * np.abs(left[:, None] - right) / lengthscale
        return amplitude**2 * (1 + s) * np.exp(-s)

    gain = np.linalg.solve(k(X, X) + noise_sd**2 * np.eye(len(X)), k(X, grid)).mT
    means, covariances = gain @ Y, k(grid, grid) - gain @ k(X, grid)
    covariance = covariances.mean(axis=0) + np.cov(means.T, ddof=0)
    latent, predictive, sd = (
        posterior.latent(grid),
        posterior.predictive(grid),
        covariance.diagonal() ** 0.5,
    )
    error = 1 / np.sqrt(len(means) / 2)  # in sds: that of half as many independent draws of f
    assert_allclose((latent.mean - means.mean(axis=0)) / sd, 0, atol=error)
    assert_allclose((latent.covariance - covariance) / np.outer(sd, sd), 0, atol=2 * error)
    each = stats.norm(means, np.sqrt(covariances.diagonal(0, 1, 2) + noise_sd[:, 0] ** 2))
    assert_allclose(each.cdf(predictive.quantile(0.975)).mean(axis=0), 0.975, atol=0.16 * error)
    assert_allclose(predictive.log_density(0.3), np.log(each.pdf(0.3).mean(axis=0)), atol=2 * error)
    offsets = predictive.sample(8000, rng=0) - latent.mean
    assert_mean([offsets[:, 1] * offsets[:, 2]], covariance[1, 2])
    assert posterior.parameters["amplitude"] == pytest.approx(np.median(amplitude), 1e-12)


def test_more_draws_predict_where_the_parameters_are_all_the_uncertainty():
    mean = ParametricMean(lambda x, rate: np.sin(rate * x), rate=Normal(1, 0.2))
    posterior = Model(Matern32(1e-4, 1), Gaussian(0.3), MCMC(500, 100), mean=mean).fit(X, Y, rng=0)
    curves = np.sin(3 * posterior.draws["mean.rate"].ravel())
    ends = np.ravel(posterior.latent([3.0]).interval(0.95))
    assert_allclose(np.mean(curves[:, None] < ends, axis=0), [0.025, 0.975], atol=0.002)


@pytest.mark.parametrize("noise_sd", [0.3, LogNormal(np.log(0.3), 1e-3)], ids=["fixed", "learned"])
@pytest.mark.parametrize("latent_sampler", [None, EllipticalSlice()], ids=["collapsed", "with f"])
def test_coefficients_are_those_of_bayesian_regression(noise_sd, latent_sampler):
    mean, kernel = LinearMean(Normal(1, 2), Normal(1, 2), origin=0), Matern32(0.7, 1.5)
    model = Model(
        kernel, Gaussian(noise_sd), MCMC(300, 50, latent_sampler=latent_sampler), mean=mean
    )
    with warnings.catch_warnings(action="ignore", category=SamplingWarning):
        posterior = model.fit(X, Y, rng=0)
    intercept, slope = (v for name, v in posterior.draws.items() if name != "noise_sd")
    H = np.column_stack([np.ones(len(X)), X])
    weighted = np.linalg.solve(kernel(X) + 0.09 * np.eye(len(X)), H)
    covariance = np.linalg.inv(H.T @ weighted + np.eye(2) / 4)
    centre = covariance @ (weighted.T @ Y + 1 / 4)
    for row in np.array([[1, 0], [0, 1], [1, 2.5], [1, 40]]):
        found, variance = row[0] * intercept + row[1] * slope, row @ covariance @ row
        assert_moments(found, row @ centre, variance**0.5)
    assert_mean(found, posterior.latent([40.0]).mean[0], (variance / 600) ** 0.5)


@pytest.mark.parametrize("kernel", [Matern52(), Matern32(2, columns=1) + Linear()], ids=repr)
def test_densities_that_are_found_together_equal_those_found_alone(kernel):
    columns = np.column_stack([X, np.cos(7 * X)]).round()  # some rows repeat
    target = posterior_target(
        ExactLatent(Model(kernel, mean="linear").objective(columns, Y).problem.integrating())
    )
    points = target.modes[0].centre + np.random.default_rng(0).normal(
        size=(6, len(target.modes[0].centre))
    )
    for point, together in zip(points, target.prepare(points), strict=True):
        alone = target.value(point)
        assert together == pytest.approx(alone)
        assert_allclose(together.note[0], alone.note[0], atol=1e-9)


def test_a_mixtures_quantile_is_not_a_normals():
    components = NormalMarginals(np.array([[-2.0], [2.0]]), np.full((2, 1), 0.01))
    mixture = MixedMarginals(components, np.full((2, 1), 0.5))
    assert_allclose(mixture.quantile(0.975), 2 + 0.1 * stats.norm.ppf(0.95))
    assert_allclose(mixture.quantile(0.25), -2)


def test_loo_equals_refitting_without_the_row(small):
    loo = small.fit(X, Y, rng=0).loo()
    for row in (0, 6):
        refit = small.fit(np.delete(X, row), np.delete(Y, row), rng=1).predictive(X[[row]])
        # Conditional scores vary by about 0.25, over some 1,000 effective draws on each side.
        assert_allclose(loo.log_density(Y)[row], refit.log_density(Y[row]), atol=0.045)


def test_draws_depend_on_the_seed_alone(small):
    def draws(seed, workers):
        with joblib.parallel_config(n_jobs=workers):
            posterior = small.fit(X, Y, rng=seed)
            return np.append(draws_of(posterior)["amplitude"], posterior.latent(X).sample(9, rng=0))

    assert_array_equal(draws(0, 1), draws(0, 2))
    assert not np.array_equal(draws(None, 1), draws(None, 1))


@pytest.mark.long
def test_noiseless_and_pure_noise_data_mix_without_a_warning():
    with warnings.catch_warnings(action="error", category=SamplingWarning):
        line = Model(SquaredExponential(), inference=MCMC()).fit(X, 2 * X + 1, rng=0)
        Model(Matern52(), inference=MCMC()).fit(X, np.random.default_rng(3).normal(size=14), rng=0)
    assert_allclose(line.latent([2.0]).mean, 5, atol=1e-4)


def test_tiny_units_only_rescale_the_answer():
    model = Model(Matern32(), inference=MCMC(draws=200, warmup=100))
    with warnings.catch_warnings(action="ignore", category=SamplingWarning):
        usual, tiny = (model.fit(X, unit * Y, rng=0).latent([2.0, 7.0]).sd for unit in (1, 1e-30))
    assert_allclose(tiny * 1e30, usual, rtol=0.1)


def test_a_prior_that_keeps_the_mean_positive_is_obeyed():
    model = Model(Matern32(1e-3, 1), Gaussian(1), MCMC(), mean=Gamma(2, 1))
    grid = np.linspace(0, 10, 2001)
    weights = grid * np.exp(-grid) * stats.norm.pdf(-1, grid)
    assert_mean(draws_of(model.fit([0], [-1], rng=0))["mean"], weights @ grid / weights.sum())


def test_a_nan_prior_is_an_error_that_shows_the_values():
    class Broken(Prior):
        def log_density(self, x):
            return np.where(x < 3, -x, np.nan)

    with pytest.raises(ValueError, match=r"nan at .*lengthscale=\d"):
        Model(Matern32(lengthscale=Broken()), inference=MCMC()).fit(X, Y, rng=0)


def test_an_update_samples_the_posterior_of_all_the_rows(small):
    posterior = small.fit(X[:6], Y[:6], rng=0).update(X[6:], Y[6:])
    expected = small.replace(inference=None).fit(X, Y).summary()
    for name, draws in posterior.draws.items():
        assert_mean(draws, expected.loc[name, "mean"], 0.05 * expected.loc[name, "sd"])
    assert all(word in repr(posterior) for word in ("median", "97.5%", "ESS", "R-hat"))
