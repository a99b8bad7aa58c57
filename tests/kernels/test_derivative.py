import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import SMOOTH, Cauchy, best_value, problems

from gpframe import Model
from gpframe.kernels import (
    Categorical,
    Geographic,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    SquaredExponential,
    White,
)
from gpframe.likelihoods import Gaussian
from gpframe.means import LinearMean
from gpframe.solvers import Dense, InducingPoints, StateSpace, Vecchia

x = np.linspace(0, 10, 40)
y = np.sin(x) + 0.05 * np.random.default_rng(0).standard_normal(40)


def assert_equals_differences(posterior, grid, column, step=1e-4, part=None):
    """f′ is the limit of (f(x + h) − f(x − h)) / 2h, whose distribution `latent` gives."""
    shift = step * (np.arange(grid.shape[1]) == column)
    both = posterior.latent(np.vstack([grid + shift, grid - shift]), part)
    difference = np.hstack([np.eye(len(grid)), -np.eye(len(grid))]) / (2 * step)
    covariance = difference @ both.covariance @ difference.T
    found = posterior.derivative(grid, column, part)
    size = np.abs(covariance).max() + 0.01 * posterior.model.kernel.diagonal(grid).max()
    assert_allclose(found.mean, difference @ both.mean, atol=1e-4 * size**0.5)
    assert_allclose(found.covariance, covariance, atol=3e-3 * size)  # Matérn 3/2 errs by O(step)
    assert_allclose(found.variance, found.covariance.diagonal(), atol=1e-9 * size)


@given(problems([*SMOOTH, Cauchy]), st.data())
def test_sums_and_products_of_smooth_kernels_equal_differences(problem, choices):
    kernel, data = problem
    posterior = Model(kernel, Gaussian(0.3), mean=LinearMean(1, -2)).fit(data.X, data.y)
    column = choices.draw(st.integers(0, data.X.shape[1] - 1))
    assert_equals_differences(posterior, data.grid, column)


@pytest.mark.parametrize("column", [0, 1])
def test_on_the_globe_it_is_per_degree(column):
    places = np.random.default_rng(0).uniform(40, 50, (30, 2))
    kernel = Geographic(Matern52(1, 300), longitude=1, latitude=0)
    posterior = Model(kernel, Gaussian(0.1)).fit(places, np.sin(places).sum(axis=1))
    assert_equals_differences(posterior, places[:5] + 0.3, column)


def test_the_squared_exponentials_covariance_is_accurate_to_rounding():
    far = Model(SquaredExponential(2, 1.5), Gaussian(1), mean=0).fit([1e3], [0]).derivative(x)
    r2 = (x[:, None] - x) ** 2 / 1.5**2
    assert_allclose(far.covariance, 4 / 1.5**2 * (1 - r2) * np.exp(-r2 / 2), atol=1e-11)


def test_the_derivative_of_a_sine_is_found_with_honest_bands():
    slope = Model(SquaredExponential()).fit(x, y).derivative(x[3:-3])
    assert 0.3 < np.std((slope.mean - np.cos(x[3:-3])) / slope.sd) < 2
    assert slope.sd.max() < 0.06
    draws = slope.sample(4000, rng=0)
    assert_allclose(np.cov(draws.T), slope.covariance, atol=0.1 * slope.variance.max())


@pytest.mark.parametrize("part", [None, "slow"])
@pytest.mark.parametrize("solver", [StateSpace(), Vecchia(neighbors=40), InducingPoints(40)])
def test_every_solver_gives_the_dense_derivative(solver, part):
    kernel, grid = Matern52(1, 2, name="slow") + Matern32(0.1, 1), [-1, x[3], 5, 11]
    found, expected = (
        Model(kernel, Gaussian(0.1), solver=one).fit(x, y).derivative(grid, part=part)
        for one in (solver, Dense())
    )
    assert_allclose(found.mean, expected.mean, atol=1e-6)
    assert_allclose(found.covariance, expected.covariance, atol=1e-6)


def test_a_mean_function_is_differentiated_too():
    model = Model(Matern32(1, 1), Gaussian(0.1), mean=lambda X: X**3)
    assert_allclose(model.fit(x, x**3).derivative(x).mean, 3 * x**2, atol=1e-6)


def test_times_count_in_days_and_categories_need_no_choice_of_column():
    days = pd.date_range("2024-03-01", periods=40, freq="6h", tz="Asia/Tokyo")
    frame = pd.DataFrame({"site": ["a", "b"] * 20, "when": days})
    kernel = Matern52(1, datetime.timedelta(days=2)) * Categorical(1, 1, 1, columns="site")
    posterior = best_value(kernel, Gaussian(0.1), mean="linear").fit(frame, 3 * np.arange(40) / 4)
    assert_allclose(posterior.derivative(frame).mean, 3, rtol=1e-6)
    with pytest.raises(ValueError, match="column 'site' of X is categorical"):
        posterior.derivative(frame, "site")


@pytest.mark.parametrize("rough", [Matern12(0.1, 1), White(0.1)])
def test_a_rough_kernel_is_refused_but_a_smooth_part_is_not(rough):
    posterior = Model(Matern52(1, 2, name="smooth") + rough, Gaussian(0.1), mean="linear").fit(x, y)
    with pytest.raises(ValueError, match=f"{type(rough).__name__} gives f no derivative"):
        posterior.derivative(x)
    assert_equals_differences(posterior, x[:5, None], 0, part="smooth")


def test_a_kernel_may_be_rough_in_other_columns():
    X = np.column_stack([x, np.cos(x)])
    kernel = Linear(1, origin=3, columns=0) * Matern12(1, 1, columns=1)
    posterior = Model(kernel, Gaussian(0.1)).fit(X, y)
    assert_equals_differences(posterior, X[:5], 0)
    with pytest.raises(ValueError, match=r"column must be one of \[0, 1\]"):
        posterior.derivative(X)
