import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from strategies import assert_gradient, best_value, textbook

from gpframe import Learned, Model
from gpframe.kernels import Categorical, Matern32
from gpframe.likelihoods import Gaussian
from gpframe.means import FunctionMean, LevelMeans, LinearMean
from gpframe.priors import Normal

rng = np.random.default_rng(0)
X = rng.uniform(0, 5, (25, 2))
y = 3 + X @ [2, -1] + np.sin(3 * X[:, 0])
KERNEL, NOISE = Matern32(1, 0.7), Gaussian(0.2)
C = KERNEL(X) + 0.04 * np.eye(25)
FAR = [[100.0, 200.0]]


def fit(mean, rows=X):
    return best_value(KERNEL, NOISE, mean=mean).fit(rows, y)


def least_squares(basis):
    return np.linalg.solve(basis.T @ np.linalg.solve(C, basis), basis.T @ np.linalg.solve(C, y))


@pytest.mark.parametrize(
    ("mean", "formula"),
    [
        (-2.5, lambda rows: -2.5),
        (LinearMean(1, [2, 3]), lambda rows: 1 + rows @ [2, 3]),
        (LinearMean(1, 2, origin=4, columns=1), lambda rows: 1 + 2 * (rows[:, 1] - 4)),
        (lambda rows: rows[:, 0] ** 2, lambda rows: rows[:, 0] ** 2),
        (FunctionMean(np.sin, columns=1), lambda rows: np.sin(rows[:, 1])),
        (lambda rows: 7, lambda rows: 7),
    ],
)
def test_a_fixed_mean_shifts_the_textbook_answer(mean, formula):
    expected, _, evidence = textbook(KERNEL, X, y - formula(X), 0.04, X + 0.5)
    assert_allclose(fit(mean).latent(X + 0.5).mean, formula(X + 0.5) + expected, atol=1e-9)
    assert fit(mean).log_marginal_likelihood == pytest.approx(evidence)


def test_a_mean_left_out_is_the_generalised_least_squares_constant():
    (expected,) = least_squares(np.ones((25, 1)))
    assert fit(None).parameters["mean"] == pytest.approx(expected)
    assert_allclose(fit(None).latent(FAR).mean, expected)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_linear_mean_is_the_generalised_least_squares_line(offset):
    intercept, *slope = least_squares(np.column_stack([np.ones(25), X]))
    posterior = fit("linear", X + offset)
    assert_allclose(posterior.parameters["mean.slope"], slope, rtol=1e-5)
    far = posterior.latent(np.add(FAR, offset)).mean
    assert_allclose(far, intercept + np.dot(FAR, slope), atol=1e-3)


def test_a_fixed_intercept_is_the_value_at_zero():
    assert_allclose(fit(LinearMean(intercept=0)).parameters["mean.slope"], least_squares(X))


def test_a_prior_on_the_mean_gives_the_conjugate_mode():
    weights = np.linalg.solve(C, np.ones(25))
    expected = (weights @ y + -4 / 0.5**2) / (weights.sum() + 1 / 0.5**2)
    assert fit(Normal(-4, 0.5)).parameters["mean"] == pytest.approx(expected, abs=1e-4)


def test_a_bounded_mean_stops_at_its_bound():
    posterior = fit(Learned(upper=-1))
    assert posterior.parameters["mean"] == pytest.approx(-1)
    assert "at its upper bound" in str(posterior)


def test_level_means_are_least_squares_on_indicators():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": np.arange(25) % 3 * 10})
    posterior = fit(LevelMeans(columns="site"), frame)
    assert_allclose(posterior.parameters["mean"], least_squares(np.eye(3)[np.arange(25) % 3]))
    assert "mean[20]" in str(posterior)
    assert_gradient(Model(Matern32(), mean=LevelMeans(columns="site")).objective(frame, y))


def test_a_mean_function_sees_values_that_do_not_depend_on_the_training_rows():
    seen = []
    frame = pd.DataFrame({"day": pd.to_datetime(["1970-01-11", "1970-01-13"]), "site": [7, 3]})
    kernel = Matern32(1, datetime.timedelta(1)) * Categorical(1, 1, 0, columns="site")
    Model(kernel, NOISE, mean=lambda rows: seen.append(rows) or 0).fit(frame, [0, 1])
    assert_allclose(seen[-1], [[10, 7], [12, 3]])
    assert list(seen[-1]["day"]) == list(frame.day)
    assert list(seen[-1]["site"]) == [7, 3]


def test_a_mean_function_cannot_change_the_data():
    def careless(rows):
        rows *= 0
        return rows[:, 0]

    assert_allclose(fit(careless).latent(X).mean, fit(0).latent(X).mean)


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        (lambda: "quadratic", "mean must be a number"),
        (lambda: LinearMean, "mean must be a number"),
        (lambda: [1, 2], "mean has 2 values"),
        (lambda: LinearMean(slope=[1, 2, 3]), "mean.slope has 3 values"),
        (lambda: LinearMean(origin=[1, 2, 3]), "origin must be one value"),
        (lambda: LinearMean(origin="2020-01-01"), "origin must be a number"),
        (lambda: np.sin, "mean function's result must be one column"),
        (lambda: lambda rows: np.where(rows[:, 0] > 1, np.nan, 0), "mean function's result is nan"),
        (lambda: lambda rows: rows["age"], "asks for 'age'"),
    ],
)
def test_mistakes_are_named(mean, message):
    with pytest.raises(ValueError, match=message):
        fit(mean())
