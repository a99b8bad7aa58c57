"""The default priors: what they are, and what they do on few rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from strategies import best_value

from gpframe import Learned, Model
from gpframe.inference import EP, Exact, Laplace
from gpframe.kernels import Linear, Matern32, Matern52, SquaredExponential
from gpframe.likelihoods import BernoulliProbit, Gaussian

rng = np.random.default_rng(0)
X = rng.uniform(0, 5, (30, 2))
y = np.sin(X[:, 0]) + 0.1 * rng.standard_normal(30)


def test_the_default_priors_are_the_documented_ones():
    """The evidence of two rows is their density, averaged over draws from those priors."""
    rows, values, count = np.array([[0.0, 0.0], [1.0, 3000.0]]), np.array([1.0, 4.0]), 200_000
    rng, spread = np.random.default_rng(0), values.std()
    amplitude = 2 * spread * np.exp(1.5 * rng.normal(size=count))
    noise_sd = 2 * spread * np.abs(rng.normal(size=count))
    # Two deviations that add up to 0 have the square of Student's density.
    grid = np.linspace(-8, 8, 4001)
    weights = stats.t.pdf(grid, 4) ** 2
    deviation = rng.choice(grid, count, p=weights / weights.sum())
    logs = 1.5 * rng.normal(size=count) + np.array([deviation, -deviation])
    r2 = ((rows[1] / (rows.std(axis=0) * 2**0.5 * 2)) ** 2) @ np.exp(-2 * logs)
    shared = (2 * spread) ** 2 + amplitude**2 * np.exp(-r2 / 2)
    own = (2 * spread) ** 2 + amplitude**2 + noise_sd**2
    density = stats.norm.pdf(3 / 2**0.5, 0, np.sqrt(own - shared)) / np.sqrt(
        2 * np.pi * (own + shared)
    )
    found = Model(SquaredExponential()).fit(rows, values).log_evidence
    assert found == pytest.approx(np.log(density.mean()), abs=0.1)  # from some 100 points


@pytest.mark.parametrize(
    "kernel", [Matern32(), Matern32(lengthscale=Learned()), Matern52() + Linear()]
)
def test_a_best_value_has_no_hidden_prior(kernel):
    posterior, objective = best_value(kernel).fit(X, y), Model(kernel).objective(X, y)
    *positive, mean = np.hstack(list(posterior.parameters.values()))
    value, gradient = objective.value_and_gradient([*np.log(positive), mean])
    assert value == pytest.approx(posterior.log_marginal_likelihood, abs=1e-6)
    assert_allclose(gradient, 0, atol=0.02)


@pytest.mark.parametrize("inference", [Laplace(), EP()])
def test_every_inference_has_the_same_priors(inference):
    exact, other = (Model(Matern52(), Gaussian(), one).fit(X, y) for one in (Exact(), inference))
    assert_allclose(other.predictive(X[:5] + 0.1).sd, exact.predictive(X[:5] + 0.1).sd, rtol=0.05)
    assert other.log_evidence == pytest.approx(exact.log_evidence, abs=0.2)


def test_pooling_yields_when_the_data_insist():
    relevant, idle = Model(SquaredExponential()).fit(X, y).parameters["lengthscale"]
    assert idle > 5 * relevant


def test_data_without_noise_are_still_followed_closely():
    rows, points = np.split(np.random.default_rng(2).random((140, 2)), [40])
    f, truth = (np.sin(5 * Z[:, 0]) + np.cos(3 * Z[:, 1]) for Z in (rows, points))
    error = Model(Matern52()).fit(rows, f).latent(points).mean - truth
    assert np.sqrt(np.mean(error**2)) < 0.02 * truth.std()


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_very_few_rows_give_intervals_on_the_scale_of_the_data(rows):
    sd = Model(Matern52()).fit(X[:rows], y[:rows]).predictive(X[rows:]).sd
    assert np.all((0.1 * y[:rows].std() < sd) & (sd < 30 * y[:rows].std()))


@pytest.mark.parametrize("name", ["uci_concrete", "uci_kin8nm"])
def test_intervals_cover_on_few_rows_of_real_tables(shared, name):
    table, shares = shared(name).to_numpy(), []
    for seed in range(8):
        train, test = np.split(np.random.default_rng(seed).permutation(table)[:330], [30])
        posterior = Model(Matern52()).fit(train[:, :-1], train[:, -1])
        lower, upper = posterior.predictive(test[:, :-1]).interval(0.95)
        shares.append(np.mean((lower < test[:, -1]) & (test[:, -1] < upper)))
    assert 0.95 - 3 * stats.sem(shares) < np.mean(shares) < 0.99


def test_a_chance_separation_does_not_take_the_amplitude_to_its_bound():
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(20, 6))
    labels = rows[:, 0] + rows[:, 1] > 0
    averaged, plain = (
        build(Matern52(), BernoulliProbit()).fit(rows, labels).parameters["amplitude"]
        for build in (Model, best_value)
    )
    assert 1 < averaged < 20 < plain


def test_little_noise_is_added_beside_known_errors():
    posterior = Model(Matern52()).fit(X, y, error_sd=0.2)
    assert posterior.summary().loc["noise_sd", "upper"] < 0.2
