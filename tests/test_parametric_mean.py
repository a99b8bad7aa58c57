"""A mean whose parameters are learned with the GP."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpframe import Learned, Model, load
from gpframe.inference import EP, MCMC, Exact, Laplace
from gpframe.kernels import Matern32
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.means import ConstantMean, LinearMean, ParametricMean
from gpframe.priors import LogNormal, Normal

T = np.linspace(0, 100, 60)


def growth(t, top, rate, middle):
    return top / (1 + np.exp(-rate * (t - middle)))


Y = growth(T, 500, 0.12, 40) + 8 * np.sin(T / 5) + np.random.default_rng(0).normal(0, 5, 60)


def test_intervals_match_quadrature():
    mean = ParametricMean(growth, top=500, rate=LogNormal(-2, 1), middle=40)
    posterior = Model(Matern32(8, 10), Gaussian(5), mean=mean).fit(T, Y)
    rates, C = np.linspace(0.08, 0.17, 400), Matern32(8, 10)(T) + 25 * np.eye(60)
    residuals = Y - growth(T, 500, rates[:, None], 40)
    logs = -0.5 * np.sum(residuals * np.linalg.solve(C, residuals.T).T, axis=1)
    weights = np.exp(logs - 0.5 * (np.log(rates) + 2) ** 2) / rates
    weights /= weights.sum()
    sd = np.sqrt(weights @ rates**2 - (weights @ rates) ** 2)
    expected = np.interp([0.025, 0.975], np.cumsum(weights) - weights / 2, rates)
    assert_allclose(posterior.summary().loc["mean.rate", ["lower", "upper"]], expected, atol=sd / 3)


def test_intervals_allow_for_a_kernel_that_could_mimic_the_curve():
    """Where the curve is linear in its parameters, they can be integrated out to compare."""
    rng = np.random.default_rng(2)
    t, prior = np.sort(rng.uniform(0, 100, 50)), Normal(0, 1000)
    X = np.column_stack([t, growth(t, 1, 0.12, 40)])
    y = 500 * X[:, 1] + Model(Matern32(8, 15), mean=0).prior(t).sample(1, rng)[0]
    y += rng.normal(0, 5, 50)
    kernel = Matern32(LogNormal(2.5, 1.5), LogNormal(3.3, 1.5), columns=0)
    curve = ParametricMean(lambda X, low, top: low + top * X[:, 1], low=prior, top=prior)
    model = Model(kernel, Gaussian(LogNormal(1.6, 1)), mean=curve)
    exact = model.replace(mean=LinearMean(prior, prior, origin=0, columns=[1]), inference=MCMC())
    found, expected = (one.fit(X, y, rng=0).summary(0.9).iloc[-2:] for one in (model, exact))
    # Such long tails give a width a Monte Carlo error of 7%. Without the funnel it falls by 40%.
    assert_allclose(found.upper - found.lower, expected.upper - expected.lower, rtol=0.25)


def test_a_curve_is_found_with_no_start_and_is_saved(tmp_path):
    posterior = Model(Matern32(), mean=ParametricMean(growth)).fit(T, Y)
    found = posterior.summary().loc[["mean.top", "mean.rate", "mean.middle"]]
    assert np.all(np.abs(found["mean"] - [500, 0.12, 40]) < 3 * found.sd)
    assert np.all(found.sd < [30, 0.015, 2])
    above, below = (posterior.latent([40 + step]).mean for step in (1e-3, -1e-3))
    assert_allclose(posterior.derivative([40]).mean, (above - below) / 2e-3, rtol=1e-5)
    posterior.save(tmp_path / "fit")
    assert_allclose(
        load(tmp_path / "fit", mean=growth).latent([120]).sd, posterior.latent([120]).sd
    )
    fixed = posterior.model.fit(T, Y)
    assert fixed.log_marginal_likelihood == pytest.approx(posterior.log_marginal_likelihood)


@pytest.mark.parametrize(
    ("likelihood", "inference"), [(Gaussian(), Exact()), (Poisson(), Laplace()), (Poisson(), EP())]
)
def test_gradients_equal_differences(likelihood, inference):
    mean = ParametricMean(growth, top=Learned(2), rate=Learned(0.1), middle=Learned(30))
    model = Model(Matern32(), likelihood, inference, mean=mean + ConstantMean())
    objective = model.objective(T.round(-1), np.abs(Y / 50).round())
    steps = 1e-4 * np.diag(objective.layout.units)
    rises = [
        objective.value(objective.start + s) - objective.value(objective.start - s) for s in steps
    ]
    gradient = objective.value_and_gradient(objective.start)[1]
    assert_allclose(2 * steps @ gradient, rises, rtol=1e-3, atol=1e-8)


def test_a_duration_on_dates():
    def fading(X, life):
        return 10 * np.exp(-(X["day"] - np.datetime64("2024")) / np.timedelta64(1, "D") / life)

    X = pd.DataFrame({"day": pd.date_range("2024", periods=50)})
    y = fading(X, 12) + np.random.default_rng(0).normal(0, 0.05, 50)
    mean = ParametricMean(fading, life=Learned(timedelta(days=5)))
    life = Model(Matern32(), mean=mean).fit(X, y).parameters["mean.life"]
    assert abs(life - timedelta(days=12)) < timedelta(hours=6)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"also needs top, rate, middle.*ParametricMean"):
        Model(Matern32(), mean=growth)
    with pytest.raises(TypeError, match="unexpected keyword argument 'height'"):
        ParametricMean(growth, height=1)
    with pytest.raises(ValueError, match="the mean function's result has 3 rows"):
        Model(Matern32(), mean=ParametricMean(lambda X, a: a * X[:3])).fit(T, Y)
