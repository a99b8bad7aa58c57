"""The default fit against quadrature and closed forms, and the calls that rest on its points."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gpframe import Model, datasets
from gpframe.inference import MCMC, ConvergenceWarning, Exact
from gpframe.inference.averaging import average, tempering
from gpframe.kernels import Matern32, Matern52, SquaredExponential
from gpframe.likelihoods import BernoulliLogit, Gaussian, Poisson
from gpframe.means import LevelMeans, LinearMean
from gpframe.priors import HalfNormal, Jeffreys, LogNormal, Normal

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(3)
X = np.sort(rng.uniform(0, 6, 14))
Y = np.sin(X) + rng.normal(0, 0.3, 14)
MODEL = Model(
    Matern32(LogNormal(0, 1), 1.5), Gaussian(HalfNormal(1)), mean=Normal(0, 1)
)  # two unknowns and a coefficient


def on_a_grid(x, y, new):
    """MODEL by brute force: the log evidence, weights, both logs, and f's moments at `new`."""
    logs = np.stack(np.meshgrid(np.linspace(-5, 4, 91), np.linspace(-6, 1.5, 76))).reshape(2, -1)
    amplitude, noise_sd = np.exp(logs)[..., None, None]
    kernel = Matern32(1, 1.5)
    C = 1 + amplitude**2 * kernel(x) + noise_sd**2 * np.eye(len(x))
    cross, inverse = 1 + amplitude**2 * kernel(new, x), np.linalg.inv(C)
    log_p = -0.5 * (inverse @ y @ y + np.linalg.slogdet(2 * np.pi * C)[1])
    log_p += stats.norm.logpdf(logs[0]) + stats.halfnorm.logpdf(np.exp(logs[1])) + logs[1]
    means = cross @ inverse @ y
    variances = 1 + amplitude[:, 0] ** 2 - np.sum(cross @ inverse * cross, axis=-1)
    return special.logsumexp(log_p) + np.log(0.01), special.softmax(log_p), logs, means, variances


def test_f_the_parameters_and_the_evidence_match_quadrature():
    new, posterior = np.array([0.5, 3.0, 6.5, 20.0]), MODEL.fit(X, Y)
    evidence, weights, logs, means, variances = on_a_grid(X, Y, new)
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    assert_allclose((posterior.latent(new).mean - mean) / sd, 0, atol=0.05)
    assert_allclose(posterior.latent(new).sd, sd, rtol=0.05)
    assert posterior.log_evidence == pytest.approx(evidence, abs=0.1)
    for name, values in zip(["amplitude", "noise_sd"], np.exp(logs), strict=True):
        spread = np.sqrt(weights @ values**2 - (weights @ values) ** 2)
        found = posterior.summary().loc[name]
        assert found["mean"] == pytest.approx(weights @ values, abs=0.15 * spread)
        assert found["sd"] == pytest.approx(spread, rel=0.2)
        assert weights @ ((found.lower < values) & (values < found.upper)) > 0.9


def test_loo_is_the_fit_without_each_row():
    loo = MODEL.fit(X, Y).loo().log_density(Y)
    whole = on_a_grid(X, Y, X[:1])[0]
    without = [on_a_grid(np.delete(X, i), np.delete(Y, i), X[:1])[0] for i in range(len(X))]
    assert_allclose(loo, whole - np.array(without), atol=0.1)


@pytest.mark.parametrize("first", [4, 12])  # the first is too few for its points to serve
def test_an_update_is_the_posterior_given_all_the_rows(first):
    updated = MODEL.fit(X[:first], Y[:first]).update(X[first:], Y[first:])
    evidence, weights, _, means, variances = on_a_grid(X, Y, X)
    sd = np.sqrt(weights @ (variances + (means - weights @ means) ** 2))
    assert_allclose((updated.latent(X).mean - weights @ means) / sd, 0, atol=0.1)
    assert_allclose(updated.latent(X).sd, sd, rtol=0.07)
    assert updated.log_evidence == pytest.approx(evidence, abs=0.15)


def test_mcmc_has_the_same_summary_evidence_and_update():
    sampled = MODEL.replace(inference=MCMC()).fit(X[:10], Y[:10], rng=0).update(X[10:], Y[10:])
    evidence, weights, logs, *_ = on_a_grid(X, Y, X[:1])
    assert sampled.log_evidence == pytest.approx(evidence, abs=0.1)
    found = sampled.summary().loc["noise_sd"]
    assert found["mean"] == pytest.approx(weights @ np.exp(logs[1]), abs=0.15 * found["sd"])


def assert_log_medians(posterior, means, sds):
    """The logs are nearly symmetric, so their medians are near their means."""
    found = np.log(
        [posterior.parameters[name] for name in ("amplitude", "lengthscale", "noise_sd")]
    )
    assert_allclose((found - means) / sds, 0, atol=0.25)
    widths = np.log(posterior.summary(0.6827).eval("upper / lower")) / 2
    assert_allclose(widths, sds, rtol=0.3)  # 2.5 standard errors, for 64 draws


def test_wages_match_the_values_from_quadrature():
    wages = datasets.wages()
    age = (wages.age - wages.age.mean()) / wages.age.std()
    kernel = SquaredExponential(LogNormal(np.log(10), 1), LogNormal(0, 1))
    posterior = Model(kernel, Gaussian(Jeffreys()), mean=0).fit(age, wages.log_wage)
    f, y = posterior.latent([2.5]), posterior.predictive([2.5])
    found = np.hstack([f.mean, *f.interval(0.95), *y.interval(0.95)])
    assert_allclose(found, [11.838, 10.479, 13.262, 10.117, 13.608], atol=0.1)
    assert_log_medians(posterior, [2.3762, 0.6525, -0.6270], [0.4035, 0.2130, 0.0508])


def test_snelson_matches_the_values_from_quadrature(shared):
    table, kernel = shared("snelson"), SquaredExponential(LogNormal(0, 1), LogNormal(0, 1))
    posterior = Model(kernel, Gaussian(LogNormal(-1, 1)), mean=0).fit(table.x, table.y)
    assert_log_medians(posterior, [-0.0558, -0.4897, -1.2610], [0.2801, 0.1286, 0.0518])


def test_both_modes_get_their_weight():
    x = np.linspace(0, 1, 25)
    y = np.sin(5 * x) + 0.25 * np.sin(38 * x) + 0.1 * np.random.default_rng(0).normal(size=25)
    logs = np.stack(np.meshgrid(np.linspace(-5, 2, 71), np.linspace(-5, 1, 61))).reshape(2, -1)
    lengthscale, noise_sd = np.exp(logs)[..., None, None]
    C = 0.5 * np.exp(-0.5 * ((x[:, None] - x) / lengthscale) ** 2) + noise_sd**2 * np.eye(25)
    log_p = -0.5 * (np.linalg.inv(C) @ y @ y + np.linalg.slogdet(C)[1])
    weights = special.softmax(log_p + stats.norm.logpdf(logs, -2.5, 0.8).sum(axis=0))
    short = weights @ (logs[0] < np.log(0.1))
    assert 0.1 < short < 0.9
    kernel = SquaredExponential(0.5**0.5, LogNormal(-2.5, 0.8))
    found = Model(kernel, Gaussian(LogNormal(-2.5, 0.8)), mean=0).fit(x, y).summary()
    expected = np.exp(logs) @ weights
    assert_allclose((found["mean"] - expected) / found["sd"], 0, atol=0.2)


@pytest.mark.parametrize("likelihood", [Gaussian(), Poisson(), BernoulliLogit()])
def test_every_run_gives_the_same_answer(likelihood):
    one, other = (Model(Matern52(), likelihood).fit(X, Y > 0, rng=seed) for seed in (0, 1))
    assert_array_equal(one.latent(X).sd, other.latent(X).sd)


def test_the_model_is_fixed_at_the_medians_and_gives_the_marginal_likelihood():
    posterior = Model(Matern32()).fit(X, Y)
    p = posterior.parameters
    C = Matern32(p["amplitude"], p["lengthscale"])(X) + p["noise_sd"] ** 2 * np.eye(len(X))
    expected = stats.multivariate_normal.logpdf(Y - p["mean"], cov=C)
    assert posterior.log_marginal_likelihood == pytest.approx(expected)
    assert posterior.model.fit(X, Y).log_evidence == pytest.approx(expected)
    narrow = posterior.summary(1e-6)
    assert_allclose(narrow.lower, [p[name] for name in narrow.index], rtol=1e-3)


def test_a_summary_of_best_values_has_no_intervals():
    posterior = Model(Matern32(), inference=Exact(average=False)).fit(X, Y)
    summary = posterior.summary()
    assert summary["mean"].to_dict() == posterior.parameters
    assert summary[["sd", "lower", "upper"]].isna().all(axis=None)
    with pytest.raises(ValueError, match="between 0 and 1"):
        posterior.summary(95)


TABLE = pd.DataFrame(
    {"x": X, "z": np.cos(3 * X), "arm": np.array(["b", "a", "c"])[np.arange(14) % 3]}
)


def test_coefficients_of_numbers_and_levels_are_those_of_bayesian_regression():
    mean = LinearMean(Normal(0, 2), Normal(0, 2), origin=0, columns=["z", "arm"])
    kernel = Matern32(0.7, 1.5, columns="x")
    summary = Model(kernel, Gaussian(0.3), mean=mean).fit(TABLE, Y).summary()
    names = ["mean.intercept", "mean.slope[z]", "mean.slope[arm=b]", "mean.slope[arm=c]"]
    assert list(summary.index) == names
    H = np.column_stack([np.ones(14), TABLE.z, TABLE.arm == "b", TABLE.arm == "c"])
    weighted = np.linalg.solve(kernel(TABLE) + 0.09 * np.eye(14), H)
    covariance = np.linalg.inv(H.T @ weighted + np.eye(4) / 4)
    mean, sd = covariance @ weighted.T @ Y, np.sqrt(covariance.diagonal())
    half = stats.norm.ppf(0.975) * sd
    assert_allclose(summary, np.column_stack([mean, sd, mean - half, mean + half]), atol=1e-6)


def test_means_add_and_have_one_constant():
    def fitted(mean):
        kernel = Matern32(0.7, 1.5, columns="x")
        return Model(kernel, Gaussian(0.3), Exact(average=False), mean=mean).fit(TABLE, Y)

    added = fitted(LinearMean(columns="z") + LevelMeans(columns="arm"))
    assert len(added.summary()) == 4
    joint = fitted(LinearMean(columns=["z", "arm"]))
    assert_allclose(added.latent(TABLE).mean, joint.latent(TABLE).mean, atol=1e-6)


@pytest.mark.parametrize("second", [LinearMean(columns="arm"), LevelMeans(columns="arm")])
@pytest.mark.parametrize("swapped", [False, True])
def test_the_coefficients_of_added_means_have_their_own_names(second, swapped):
    first, y = LinearMean(columns="z"), 100 + 20 * TABLE.z + 50 * (TABLE.arm == "b") + Y
    mean = second + first if swapped else first + second
    posterior = Model(Matern32(columns="x"), mean=mean).fit(TABLE, y)
    assert posterior.summary()["mean"].filter(like="[z]").item() == pytest.approx(20, abs=1)
    assert_allclose(posterior.model.fit(TABLE, y).latent(TABLE).mean, y, atol=1)


def test_a_fitted_model_keeps_the_order_of_its_levels():
    typed = TABLE.assign(arm=pd.Categorical(TABLE.arm, ["c", "b", "a"]))
    y, mean = Y + 10 * typed.arm.cat.codes, LinearMean(columns="arm")
    fixed = Model(Matern32(columns="x"), Gaussian(by="arm"), mean=mean).fit(typed, y).model
    some = TABLE.arm != "b"
    assert_allclose(fixed.fit(TABLE[some], y[some]).latent(TABLE).mean, y, atol=2)


def test_the_printout_names_what_is_undetermined_and_ranks_many_columns():
    rng = np.random.default_rng(0)
    columns = rng.random((60, 12))
    noise = repr(Model(Matern52()).fit(columns[:, 0], rng.normal(size=60)))
    assert "lengthscale" in noise.partition("The data leave")[2].partition("undetermined")[0]
    y = np.sin(6 * columns[:, 7]) + rng.normal(0, 0.1, 60)
    lines = repr(Model(Matern52()).fit(columns, y)).splitlines()
    assert next(line for line in lines if "lengthscale[" in line).split()[0] == "lengthscale[7]"


def test_poor_weights_are_improved_and_only_then_warned_of(monkeypatch):
    expected = MODEL.fit(X, Y).latent(X).sd
    monkeypatch.setattr(average, "MOST_WEIGHTED", 0)
    assert_allclose(MODEL.fit(X, Y).latent(X).sd, expected, rtol=0.1)
    monkeypatch.setattr(tempering, "_longest_step", lambda *_: 0.0)
    with pytest.warns(ConvergenceWarning, match=r"MCMC\(\)"):
        assert "MCMC()" in repr(MODEL.fit(X, Y))
