"""The search and the default scales, on data that could mislead them."""

import numpy as np
import pandas as pd
import pytest
from bench import MISS, Landscape, problem_of, scores
from families import TUNING
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gpframe import Learned, Model, load
from gpframe.inference import Exact
from gpframe.kernels import Linear, Matern32, Matern52, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.priors import Uniform


@pytest.mark.parametrize("family", TUNING)
def test_a_slice_of_the_bench(family):
    problem = problem_of(family, 0)
    posterior, landscape = problem.model.fit(problem.X, problem.y), Landscape(problem)
    found, known = (landscape.ascend_from(one)[0] for one in (posterior.parameters, problem.truth))
    assert found > known - MISS
    assert found > known + MISS or scores(posterior, problem)["coverage"] > 0.7


KERNELS = {
    "Matern52": Matern52(),
    "a line and a curve": Linear(columns=0) + SquaredExponential(columns=1),
}


def simulated(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (30, 2))
    return X[:25], (X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.2, 30))[:25], X[25:]


powers = st.floats(-8, 8).map(lambda power: 10**power)


@settings(max_examples=15)
@given(
    st.sampled_from(list(KERNELS)),
    st.integers(0, 99),
    st.tuples(powers, powers, powers),
    st.tuples(*[st.floats(-1e5, 1e5)] * 3),
    st.permutations(range(25)),
)
def test_units_origins_and_the_order_of_rows_change_nothing(name, seed, units, shifts, order):
    (X, y, Z), model = simulated(seed), Model(KERNELS[name])
    plain = model.fit(X, y).predictive(Z)
    X, Z, y = (X + shifts[:2]) * units[:2], (Z + shifts[:2]) * units[:2], (y + shifts[2]) * units[2]
    moved = model.fit(X[order], y[order]).predictive(Z)
    assert_allclose((moved.mean / units[2] - shifts[2] - plain.mean) / plain.sd, 0, atol=1e-3)
    assert_allclose(moved.sd / units[2], plain.sd, rtol=1e-3)


@settings(max_examples=12)
@given(st.floats(-2, 6), st.sampled_from([0, 1e7]), st.sampled_from([None, 0]), st.integers(0, 9))
def test_draws_agree_with_the_sd(log_slope, offset, mean, seed):
    x = np.arange(40.0)
    y = np.random.default_rng(seed).normal(offset + 10**log_slope * x)
    f = Model(Matern52(), mean=mean).fit(x, y).latent(np.linspace(0, 39, 30))
    assert f.sd.min() > 0.1  # the mean of 40 rows has an sd of 0.16
    assert_allclose(f.sample(4000, rng=0).std(axis=0), f.sd, rtol=0.07)


@pytest.mark.parametrize(("slope", "offset", "mean"), [(300, 0, None), (0.1, 1e7, 0)])
def test_small_noise_on_a_large_signal_is_found(slope, offset, mean):
    x = np.arange(60.0)
    y = np.random.default_rng(1).normal(offset + slope * x)
    posterior = Model(Matern52(), mean=mean).fit(x, y)
    assert posterior.parameters["noise_sd"] == pytest.approx(1, rel=0.3)
    assert posterior.predictive(x).sd == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize("origin", [0, 1990, 2.45e6])
def test_a_trend_is_found_wherever_time_is_counted_from(origin):
    t = np.linspace(0, 15, 80)
    y = np.random.default_rng(0).normal(0.3 * t + np.sin(2 * np.pi * t), 0.3)
    posterior = Model(Linear() + Periodic(period=1)).fit(origin + t, y)
    assert np.diff(posterior.latent(origin + np.array([0, 20])).mean) == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("kernel", [Matern32(), Matern52(), SquaredExponential()])
def test_a_far_input_gets_the_prior(kernel):
    X, y, _ = simulated(0)
    f = Model(kernel).fit(X[:, 1], y).latent([1e7, 1e100, -1e200])
    assert_allclose([f.mean, f.sd], np.outer([f.mean[0], f.sd[0]], np.ones(3)))


def test_a_column_that_is_constant_up_to_rounding_is_constant():
    X, y, Z = simulated(0)
    rounded = np.where(np.arange(25) % 2, 0.1 + 0.2, 0.3)
    fits = [Model(Matern52()).fit(np.column_stack([X, c]), y) for c in (rounded, 0 * y + 0.3)]
    one, other = (fit.latent(np.column_stack([Z, np.full(5, 0.3)])) for fit in fits)
    assert_allclose([(one.mean - other.mean) / one.sd, one.sd / other.sd - 1], 0, atol=0.05)


def test_rows_that_were_entered_twice_count_once(tmp_path):
    (X, y, Z), rows = simulated(0), np.append(np.arange(25), np.arange(8))
    clean, twice = Model(Matern52()).fit(X, y), Model(Matern52()).fit(X[rows], y[rows])
    assert "33 rows" in repr(twice) and "8 duplicate rows" in repr(twice)
    twice.save(tmp_path / "fit")
    for posterior in (twice, load(tmp_path / "fit"), clean.update(X[:8], y[:8])):
        assert_allclose(posterior.predictive(Z).sd, clean.predictive(Z).sd, rtol=1e-6)
        assert_allclose(posterior.loo().mean, clean.loo().mean[rows], rtol=1e-6)


def test_duplicates_are_found_in_a_rounded_table_with_true_replicates():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 40, 50)
    y = rng.normal(10 * np.sin(x / 6), 3).round()
    clean, twice = (Model(Matern52()).fit(np.tile(x, k), np.tile(y, k)) for k in (1, 2))
    assert "duplicate" not in repr(clean)
    assert twice.parameters["noise_sd"] == pytest.approx(clean.parameters["noise_sd"], rel=0.1)


@pytest.mark.parametrize("seed", [2, 4])
def test_a_wave_beside_trends_in_every_column(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (390, 6))
    f = np.cos(3 * X[:, 1]) + X.sum(axis=1) / 4
    mean = Model(Matern52()).fit(X[:90], rng.normal(f[:90], 0.1)).latent(X[90:]).mean
    assert np.std(mean - f[90:]) < 0.2


def test_a_period_far_below_the_gaps_between_random_times():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 1000, 50)
    posterior = Model(Periodic()).fit(t, rng.normal(np.sin(2 * np.pi * t / 0.9), 0.2))
    assert posterior.parameters["period"] == pytest.approx(0.9, rel=1e-3)


@pytest.mark.parametrize("setting", [Learned(lower=0.3, upper=5), Uniform(0.3, 5)])
@pytest.mark.parametrize("period", [0.42, 3.55])
def test_a_period_near_one_of_its_bounds_is_found(setting, period):
    rng = np.random.default_rng(4)
    nights = np.sort(rng.choice(280, 75, replace=False)) + rng.normal(0, 0.15, 75)
    flux = rng.normal(np.sin(2 * np.pi * nights / period), 0.3)
    found = Model(Periodic(period=setting)).fit(nights, flux).parameters["period"]
    assert found == pytest.approx(period, rel=2e-3)


@pytest.mark.parametrize("seed", range(2))
def test_two_columns_that_matter_only_together_are_found_among_many(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (330, 12))
    f = 2 * np.sin(5 * X[:, 3]) * np.cos(5 * X[:, 8])
    posterior = Model(Matern52()).fit(X[:130], rng.normal(f[:130], 0.2))
    assert np.std(posterior.latent(X[130:]).mean - f[130:]) < 0.5 * f.std()


def test_the_printout_says_when_rounding_error_hides_the_noise():
    x = np.arange(60.0)
    y = np.random.default_rng(0).normal(1e6 * x)
    assert "noise_sd may be less" in repr(Model(Matern52()).fit(x, y))


def test_equal_rows_all_count_if_the_noise_is_known_or_y_is_rounded_or_the_fit_is_plain():
    x, y = np.repeat([0.0, 1, 2], 4), np.array([1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5])
    assert "duplicate" not in repr(Model(Matern52()).fit(x, y))
    plain = Model(Matern52(), inference=Exact(average=False))
    assert "duplicate" not in repr(plain.fit(x, x**2))
    known = Model(Matern52(1, 1e-3), Gaussian(1), mean=0).fit(x, x**2)
    assert known.latent([0.0]).variance == pytest.approx(1 / 5)


def test_a_floor_of_zeros_does_not_prove_that_there_is_no_noise():
    """Rows with no past earnings all happen to earn nothing, and f could make them alike."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 2, (30, 4)), columns=list("abcd"))
    table["age"], table["past"] = (
        rng.integers(20, 55, 30),
        rng.gamma(2, 4000, 30) * (table.index > 11),
    )
    y = rng.gamma(2, 4000, 30) * (table.past > 0)
    assert Model(Matern52()).fit(table, y).predictive(table[:12]).sd.min() > 50


def test_ties_from_symmetry_leave_a_noiseless_function_noiseless():
    x = np.arange(-5.0, 6)
    assert Model(Matern52()).fit(x, x**2).parameters["noise_sd"] < 0.1
