"""The default fit's intervals hold the truth: for f, for coefficients and for new rows."""

import numpy as np
import pandas as pd
import pytest
import truths
from scipy import stats

from gpframe import Model
from gpframe.inference import MCMC
from gpframe.kernels import Categorical, Linear, Matern52, White
from gpframe.likelihoods import BernoulliProbit, Poisson
from gpframe.means import LinearMean

DEFAULT = Model(Matern52())


def covered(distribution, truth):
    lower, upper = distribution.interval(0.95)
    return np.mean((lower <= truth) & (truth <= upper))


def assert_covers(shares, least=0.9, most=1.0):
    """Each row of `shares` is from one data set. The bounds get three standard errors."""
    shares = np.reshape(shares, (len(shares), -1))
    mean, error = shares.mean(axis=0), np.sqrt(0.05 * 0.95 / len(shares))
    error = np.minimum(error, np.maximum(stats.sem(shares), error / 4))
    assert np.all((mean > least - 3 * error) & (mean < most + 3 * error)), (mean, error)


def generators(count):
    return map(np.random.default_rng, range(count))


def test_data_from_the_prior_are_covered_at_the_stated_rate():
    shares = truths.coverage("from the prior, 6 rows", 120)
    assert_covers(shares[:, [0, 2]], 0.95, 0.95)
    assert stats.binomtest(int(shares[:, 1].sum()), 120, 0.95).pvalue > 0.003


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_a_weak_or_flat_line(slope):
    shares = []
    for rng in generators(25):
        x = rng.random(100)
        f = DEFAULT.fit(x, rng.normal(slope * x)).latent(x)
        shares.append(covered(f, slope * x))
        assert f.sd.min() > 0.07  # the mean of 100 rows has an sd of 0.1
    assert_covers(shares)


def test_a_weak_effect_gets_the_interval_of_least_squares():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"weight": rng.normal(130, 30, 190), "smoke": rng.random(190) < 0.4})
    table["visits"] = rng.poisson(0.3, 190)
    y = rng.normal(3000 - 250 * table.smoke, 700)
    H = np.column_stack([np.ones(190), table.astype(float)])
    estimates, (squares,), *_ = np.linalg.lstsq(H, y)
    errors = np.sqrt(squares / 186 * np.linalg.inv(H.T @ H).diagonal())
    curve, mean = Matern52(columns="weight"), LinearMean(columns=["smoke", "visits"])
    effect = Model(curve, mean=mean).fit(table, y).derivative(table[:1], "smoke")
    assert effect.mean == pytest.approx(estimates[2], abs=0.2 * errors[2])
    assert effect.sd == pytest.approx(errors[2], rel=0.1)
    shrunk = Model(curve + Linear(columns=["smoke", "visits"])).fit(table, y)
    assert 0.6 * errors[3] < shrunk.derivative(table[:1], "visits").sd < 1.1 * errors[3]


def test_a_trend_is_uncertain_far_beyond_the_stations():
    model, shares = Model(Matern52(columns=["x", "y"]), mean=LinearMean(columns="height")), []
    for rng in generators(25):
        table = pd.DataFrame(rng.random((40, 2)), columns=["x", "y"])
        f = Model(Matern52(1, 0.3)).prior(table).sample(1, rng)[0]
        table["height"] = np.append(rng.uniform(0, 300, 20), rng.uniform(800, 1400, 20))
        f += 15 - 0.0065 * table.height
        shares.append(
            covered(model.fit(table[:20], rng.normal(f, 0.3)[:20]).latent(table[20:]), f[20:])
        )
    assert_covers(shares)


def test_noise_about_a_line_is_not_taken_for_a_rough_f():
    x, model = np.arange(30.0), Model(Matern52(), mean="linear")
    noises = [model.fit(x, rng.normal(x / 2, 2)).parameters["noise_sd"] for rng in generators(12)]
    assert min(noises) > 1
    assert np.median(noises) == pytest.approx(2, rel=0.2)


def test_a_constant_rate_has_the_interval_of_its_counts():
    y = np.random.default_rng(0).poisson(5, 30)
    f = Model(Matern52(), Poisson()).fit(np.arange(30.0), y).latent([15.0])
    assert 1 <= f.sd * np.sqrt(y.sum()) < 1.8
    assert covered(f, np.log(y.mean()))


def test_five_labels_of_one_class_leave_room_for_the_other():
    posterior = Model(Matern52(), BernoulliProbit()).fit(np.arange(5.0), np.zeros(5))
    assert 0.03 < posterior.predictive([2.0]).mean < 1 / 7  # Laplace's rule of succession


def test_one_large_count_among_zeros_gives_means_of_the_order_of_the_data():
    x = np.arange(60.0)
    mean = Model(Matern52(), Poisson()).fit(x, 50 * (x == 17)).predictive(x).mean
    assert 25 < mean[17] < 100
    assert np.delete(mean, 17).max() < 10


def one_column(rng, rows):
    x = rng.random(rows)
    return x, rng.normal(np.sin(6 * x + rng.uniform(0, 6)), 0.3)


def twenty_columns(rng, rows):
    X = rng.normal(size=(rows, 20))
    return X, rng.normal(X[:, 0])


def ten_levels(rng, rows):
    X = np.column_stack([rng.random(rows), np.arange(rows) % 10])
    return X, rng.normal(np.sin(4 * X[:, 0]) + rng.normal(0, 0.5, 10)[np.arange(rows) % 10], 0.3)


@pytest.mark.parametrize(
    ("model", "simulate", "rows", "count"),
    [
        (DEFAULT, one_column, 5, 25),
        (DEFAULT, one_column, 12, 25),
        (Model(Matern52(columns=0), mean="linear"), twenty_columns, 30, 10),
        (Model(Matern52() * Categorical(columns=1)), ten_levels, 35, 3),
    ],
)
def test_few_rows_cover_new_ones(model, simulate, rows, count):
    shares = []
    for rng in generators(count):
        X, y = simulate(rng, rows + 100)
        shares.append(covered(model.fit(X[:rows], y[:rows]).predictive(X[rows:]), y[rows:]))
    assert np.mean(shares) > 0.9


def test_loo_does_not_reward_columns_of_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 21))
    y = rng.normal(np.sin(X[:, 0]), 0.5)
    plain, noisy = (Model(Matern52(columns=0), mean=mean).fit(X, y) for mean in (None, "linear"))
    assert noisy.loo().log_density(y).sum() < plain.loo().log_density(y).sum() - 5


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
@pytest.mark.parametrize("inference", [None, MCMC(150, 150, 2), MCMC(20, 60, 2)])
def test_loo_integrates_over_a_rows_own_latent_value(inference):
    rng = np.random.default_rng(0)
    x, y = np.arange(20.0), rng.poisson(np.exp(rng.normal(5, 0.7, 20)))
    # The counts pin each f down, so each log count is predicted as a new draw from a normal.
    others = np.log([np.delete(y, row) for row in range(20)])
    scale = others.std(axis=1, ddof=1) * np.sqrt(1 + 1 / 19)
    expected = stats.t.logpdf(np.log(y), 18, others.mean(axis=1), scale) - np.log(y)
    loo = Model(White(), Poisson(), inference).fit(x, y, rng=0).loo()
    assert loo.log_density(y).sum() == pytest.approx(expected.sum(), abs=1.0)
