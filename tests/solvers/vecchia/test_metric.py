"""Neighbours are the rows that the kernel ties most closely."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from solvers.vecchia.fields import dense, field, plan_for, waves
from strategies import assert_same_distribution

from gpframe import Model, load
from gpframe.kernels import (
    Categorical,
    Geographic,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    SquaredExponential,
)
from gpframe.likelihoods import Gaussian
from gpframe.solvers import Vecchia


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
    units = list(plan_for(kernel, waves(5000)[0]).metric.units.values())
    assert units[1] / units[0] == pytest.approx(ratio, rel=0.15)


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


def scattered(size):
    return np.random.default_rng(0).uniform(0, 100, (size, 1))


def round_the_pole(size):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.uniform(-180, 180, size), 90 - 20 * rng.random(size) ** 0.5])


def astride_the_date_line(size):
    X = np.random.default_rng(0).uniform([170, -10], [190, 10], (size, 2))
    return np.where(X > 180, X - 360, X)


@pytest.mark.parametrize(
    ("kernel", "inputs"),
    [
        (Periodic(1, 0.1, 1), scattered),
        (Periodic(1, 0.3, 1) * Matern32(1, 20), scattered),
        (Geographic(Matern32(1, 500), longitude=0, latitude=1), round_the_pole),
        (Geographic(Matern32(1, 500), longitude=0, latitude=1), astride_the_date_line),
    ],
)
def test_neighbours_cross_periods_and_the_date_line(kernel, inputs):
    X, new = np.split(inputs(1400), [1200])
    model = Model(kernel, Gaussian(0.1), mean=0, solver=Vecchia())
    y = model.prior(X).sample(1, rng=1)[0] + np.random.default_rng(2).normal(0, 0.1, len(X))
    found, exact = model.fit(X, y), dense(model).fit(X, y)
    lost = exact.log_marginal_likelihood - found.log_marginal_likelihood
    assert abs(lost) < 0.025 * len(X)
    assert_allclose(found.latent(new).sd, exact.latent(new).sd, rtol=0.03)


@pytest.mark.parametrize("nugget", [False, True])
def test_neighbours_follow_a_rotation_and_are_saved(nugget, tmp_path):
    kernel = Matern32(1, [0.6, 0.03], rotation=41)
    model, X, y = field(1500, kernel + Matern12(0.05, 0.3) if nugget else kernel, 0.1)
    found, exact = model.fit(X, y), dense(model).fit(X, y)
    assert found.model.solver == Vecchia()
    assert abs(exact.log_marginal_likelihood - found.log_marginal_likelihood) < 0.004 * len(X)
    found.save(tmp_path / "ridges")
    assert_same_distribution(load(tmp_path / "ridges").latent(X[:9]), found.latent(X[:9]), 1e-9)


def test_a_period_is_learned():
    t = scattered(2000)[:, 0]
    y = np.exp(np.sin(2 * np.pi * t / 1.7)) + np.random.default_rng(1).normal(0, 0.2, len(t))
    found = Model(Periodic(), solver=Vecchia()).fit(t, y).parameters
    assert found["period"] == pytest.approx(1.7, rel=1e-3)
    assert found["noise_sd"] == pytest.approx(0.2, rel=4 / 4000**0.5)


def test_columns_that_the_kernel_does_not_read_play_no_part():
    X = np.random.default_rng(0).random((100, 6))
    model = Model(Matern32(columns=[1, 4]), mean="linear", solver=Vecchia())
    assert model.objective(X, X[:, 0]).problem.plan.metric(X).shape == (100, 2)
