"""Exact regression against the textbook's formulas, and against itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats
from strategies import (
    assert_gradient,
    assert_same_distribution,
    best_value,
    generators,
    problems,
    textbook,
)

from gpframe import Model
from gpframe.inference import Exact
from gpframe.kernels import Matern12, Matern32, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.priors import Jeffreys
from gpframe.solvers import Dense

rng = np.random.default_rng(0)
x = rng.permutation(np.repeat(np.arange(5.0), 3))
y = np.sin(x) + 0.2 * rng.standard_normal(15)
GRID = np.linspace(-1, 6, 8)


@given(problems(), generators, st.booleans())
def test_the_posterior_is_the_textbooks(problem, rng, errors):
    kernel, data = problem
    error_sd, new_sd = errors * rng.uniform(0, 1, len(data)), errors * 0.7
    known, new = ({"error_sd": sd} if errors else {} for sd in (error_sd, new_sd))
    posterior = Model(kernel, Gaussian(0.3), mean=1).fit(data.X, data.y, **known)
    mean, covariance, evidence = textbook(kernel, data.X, data.y - 1, 0.09 + error_sd**2, data.grid)
    latent, size = posterior.latent(data.grid), 1 + kernel.diagonal(data.grid).max()
    assert_allclose(latent.mean, 1 + mean, atol=1e-8 * size)
    assert_allclose(latent.covariance, covariance, atol=1e-8 * size)
    predictive = posterior.predictive(data.grid, **new)
    assert_allclose(predictive.variance, latent.variance + 0.09 + new_sd**2)
    assert posterior.log_marginal_likelihood == pytest.approx(evidence)


@given(problems(), st.data())
def test_updating_in_any_order_equals_conditioning_at_once(problem, choices):
    kernel, data = problem
    order = np.array(choices.draw(st.permutations(range(len(data)))))
    cuts = choices.draw(st.sets(st.integers(1, len(data) - 1), min_size=1, max_size=4))
    first, *rest = np.split(order, sorted(cuts))
    model = Model(kernel, Gaussian(0.3), mean=0)
    stepwise, whole = model.fit(data.X[first], data.y[first]), model.fit(data.X, data.y)
    for rows in rest:
        stepwise = stepwise.update(data.X[rows], data.y[rows])
    assert_same_distribution(stepwise.latent(data.grid), whole.latent(data.grid), 1e-7)
    assert_allclose(stepwise.loo().mean, whole.loo().mean[order], atol=1e-6)
    assert stepwise.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood)


@given(problems(), st.sampled_from([1e-6, 0.1, 10]))
def test_posterior_variance_never_exceeds_the_priors(problem, noise_sd):
    kernel, data = problem
    model = Model(kernel, Gaussian(noise_sd), mean=0)
    variance = model.fit(data.X, data.y).latent(data.grid).variance
    assert np.all((variance >= 0) & (variance <= model.prior(data.grid).variance * (1 + 1e-12)))


@given(problems(), generators)
def test_leave_one_out_equals_leaving_each_out(problem, rng):
    kernel, data = problem
    error_sd = rng.uniform(0, 1, len(data))
    loo = Model(kernel, Gaussian(0.3), mean=1).fit(data.X, data.y, error_sd=error_sd).loo()
    C, residual = kernel(data.X) + np.diag(0.09 + error_sd**2), data.y - 1
    for row, rest in enumerate(~np.eye(len(data), dtype=bool)):
        weights = np.linalg.solve(C[rest][:, rest], C[rest, row])
        assert loo.mean[row] == pytest.approx(1 + weights @ residual[rest], abs=1e-6)
        assert loo.variance[row] == pytest.approx(C[row, row] - weights @ C[rest, row])


def test_an_update_keeps_the_learned_parameters_and_the_old_posterior():
    posterior = best_value(Matern32()).fit(x[:10], y[:10])
    before, updated = posterior.latent(GRID).mean, posterior.update(x[10:], y[10:])
    assert updated.parameters == posterior.parameters
    assert_same_distribution(updated.latent(GRID), posterior.model.fit(x, y).latent(GRID))
    assert_allclose(posterior.latent(GRID).mean, before, rtol=0)


def test_an_update_factors_only_the_new_rows(monkeypatch):
    posterior = Model(Matern32(1, 1), Gaussian(0.1), solver=Dense()).fit(x + y, y)
    device, sizes = type(Dense().primitives()), []
    cholesky = device.cholesky
    monkeypatch.setattr(device, "cholesky", lambda s, A: sizes.append(len(A)) or cholesky(s, A))
    posterior.update([9, 10], [0, 1]).latent(GRID).interval()
    assert sizes == [2]


def test_distributions_are_normal_with_joint_draws():
    posterior = Model(Matern32(1, 2), Gaussian(0.3)).fit(x, y)
    latent, predictive = posterior.latent(GRID), posterior.predictive(GRID)
    normal = stats.norm(latent.mean, latent.sd)
    assert_allclose(latent.interval(0.9), normal.interval(0.9))
    assert_allclose(latent.quantile(0.2), normal.ppf(0.2))
    assert_allclose(latent.log_density(GRID), normal.logpdf(GRID))
    for distribution, noise in [(latent, 0), (predictive, 0.09)]:
        root = np.linalg.cholesky(latent.covariance + noise * np.eye(8))
        white = np.linalg.solve(root, (distribution.sample(10_000, rng=0) - latent.mean).T)
        assert_allclose(white @ white.T / 10_000, np.eye(8), atol=0.06)  # 4 standard errors


@pytest.mark.parametrize("error_sd", [None, rng.uniform(0, 0.3, 15), np.arange(15) % 2 / 5])
def test_gradients_hold_with_repeated_rows(error_sd):
    assert_gradient(Model(Matern32(), mean="linear").objective(x, y, error_sd=error_sd))


def test_without_noise_the_mean_passes_through_the_data():
    posterior = best_value(Matern32(), Gaussian(0)).fit(x, np.sin(x))
    assert_allclose(posterior.latent(x).mean, np.sin(x), atol=1e-9)
    assert posterior.latent(x).sd.max() < 1e-6
    assert_allclose(posterior.latent(x).sample(3, rng=0), [np.sin(x)] * 3, atol=1e-6)
    once = posterior.model.fit(np.arange(5), np.sin(np.arange(5)))
    assert posterior.log_marginal_likelihood == pytest.approx(once.log_marginal_likelihood)
    assert_same_distribution(once.update(x, np.sin(x)).latent(GRID), posterior.latent(GRID))


def test_without_noise_conflicting_rows_are_named():
    model = Model(Matern32(), Gaussian(0))
    with pytest.raises(ValueError, match="Rows 1 and 3 have the same inputs"):
        model.fit([0, 1, 2, 1], [0, 5, 0, 6])
    with pytest.raises(ValueError, match="Rows 1 and 3 have the same inputs"):
        model.fit([0, 1, 2], [0, 5, 0]).update([1], [6])


def test_an_exact_row_among_noisy_repeats_follows_the_textbook():
    error_sd = np.full(15, 0.2)
    error_sd[[np.argmax(x == 1), np.argmax(x == 3)]] = 0
    kernel = Matern12(1, 2)
    posterior = Model(kernel, Gaussian(0), mean=0).fit(x, y, error_sd=error_sd)
    mean, _, evidence = textbook(kernel, x, y, error_sd**2, GRID)
    assert_allclose(posterior.latent(GRID).mean, mean)
    assert posterior.log_marginal_likelihood == pytest.approx(evidence)
    inverse = np.linalg.inv(kernel(x) + np.diag(error_sd**2))
    assert_allclose(posterior.loo().mean, y - inverse @ y / inverse.diagonal())
    assert_allclose(posterior.loo().variance, 1 / inverse.diagonal())


SCALE_FREE = Model(SquaredExponential(), Gaussian(Jeffreys()), Exact(integrate_scale=True), mean=0)


def test_integrating_the_scale_equals_quadrature():
    posterior = SCALE_FREE.fit(x, y)
    found = posterior.parameters
    kernel = SquaredExponential(found["amplitude"] / found["noise_sd"], found["lengthscale"])
    C = kernel(x) + np.eye(15)
    log_variances = np.linspace(-9, 4, 400)  # uniform, under Jeffreys's prior
    weights = np.array([stats.multivariate_normal.pdf(y, cov=v * C) for v in np.exp(log_variances)])
    evidence = integrate.trapezoid(weights, log_variances)
    assert posterior.log_marginal_likelihood == pytest.approx(np.log(evidence))
    assert found["noise_sd"] ** 2 == pytest.approx(y @ np.linalg.solve(C, y) / 15)
    mean, covariance, _ = textbook(kernel, x, y, 1.0, GRID)
    for distribution, noise in [(posterior.latent(GRID), 0), (posterior.predictive(GRID), 1)]:
        variances = np.outer(np.exp(log_variances), covariance.diagonal() + noise)
        below = stats.norm.cdf(distribution.quantile(0.975), mean, np.sqrt(variances))
        assert_allclose(weights @ below / weights.sum(), 0.975)
        assert_allclose(distribution.variance, weights @ variances / weights.sum(), rtol=1e-6)
        draws = distribution.sample(20_000, rng=0)
        assert_allclose(np.mean(draws < distribution.quantile(0.975), axis=0), 0.975, atol=0.0045)
    assert_gradient(SCALE_FREE.objective(x, y))


def test_with_the_scale_integrated_out_loo_is_a_ratio_of_evidences():
    posterior = SCALE_FREE.fit(x, y)
    objective = SCALE_FREE.objective(x, y)
    vector = np.log([posterior.parameters[name] for name in objective.names])
    without = [
        SCALE_FREE.objective(np.delete(x, row), np.delete(y, row)).value(vector)
        for row in range(15)
    ]
    assert_allclose(posterior.loo().log_density(y), objective.value(vector) - np.array(without))


@pytest.mark.parametrize(
    ("kernel", "noise"), [(Matern32(), None), (Matern32(amplitude=1), Jeffreys())]
)
def test_integrating_the_scale_says_what_it_needs(kernel, noise):
    with pytest.raises(ValueError, match=r"needs Gaussian\(noise_sd=Jeffreys"):
        Model(kernel, Gaussian(noise), Exact(integrate_scale=True))
