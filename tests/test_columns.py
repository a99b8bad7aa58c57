"""Dates, times and durations as inputs."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strategies import assert_same_distribution, best_value

from gpframe import Learned, Model
from gpframe.kernels import Linear, Matern32, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian

DAY = datetime.timedelta(days=1)
rng = np.random.default_rng(0)
X, y = rng.integers(0, 9, (12, 2)).astype(float), rng.integers(0, 5, 12).astype(float)


UTC = pd.date_range("2021-03-27", periods=12, freq="7h", tz="UTC")  # Europe's clocks go forward
NAIVE = UTC.tz_localize(None)
TIMED = Model(Matern32(1, DAY) + Periodic(1, 1, DAY) + Linear(0.2), Gaussian(0.3), mean=0)
IN_DAYS = Model(Matern32(1, 1) + Periodic(1, 1, 1) + Linear(0.2), Gaussian(0.3), mean=0)
ZONED = [
    UTC,
    pd.Series(UTC.tz_convert("Europe/Paris").as_unit("s")),
    pd.DataFrame({"t": UTC.tz_convert(datetime.timezone(-DAY / 8)).as_unit("ns")}),
    [time.astimezone(ZoneInfo("Europe/London")) for time in UTC.to_pydatetime()],
    pl.Series(UTC.to_pydatetime().tolist()).dt.convert_time_zone("Asia/Kolkata"),
]
UNZONED = [
    NAIVE,
    list(NAIVE),
    NAIVE.to_pydatetime(),
    NAIVE.to_period("h"),
    *(NAIVE.to_numpy().astype(f"datetime64[{unit}]") for unit in ("h", "s", "ns")),
    pl.Series(NAIVE.to_numpy()).dt.cast_time_unit("ms"),
]
ELAPSED = [UTC - UTC[0], list(UTC - UTC[0]), pl.Series((UTC - UTC[0]).to_numpy())]


@pytest.mark.parametrize("forms", [ZONED, UNZONED, ELAPSED])
def test_the_same_instants_give_the_same_answer(forms):
    days = np.arange(12) * 7 / 24
    expected = IN_DAYS.fit(days, y).latent(days)
    first = TIMED.fit(forms[0], y).latent(forms[0])
    assert_same_distribution(first, expected)
    for fitted, asked in zip(forms, forms[1:] + forms[:1], strict=True):
        assert_array_equal(TIMED.fit(fitted, y).latent(asked).mean, first.mean)


def test_dates_months_and_single_times_are_read():
    months = np.arange("2020-01", "2021-01", dtype="datetime64[M]")
    dates = months.astype("datetime64[D]").tolist()
    posterior = Model(Matern32(1, np.timedelta64(2, "M")), Gaussian(0.3)).fit(months, y)
    expected = posterior.latent(months).mean
    for same in (dates, pl.Series(dates), pd.period_range("2020-01", periods=12, freq="M")):
        assert_array_equal(posterior.latent(same).mean, expected)
    for one in (dates[3], pd.Timestamp(dates[3]), months[3]):
        assert_allclose(posterior.latent(one).mean, expected[3])


def test_nanoseconds_are_kept_and_centuries_do_not_overflow():
    ticks = np.datetime64("2024-05-05T23:59:59.999999998") + np.arange(4)
    found = SquaredExponential(1, np.timedelta64(2, "ns"))(ticks)
    assert_allclose(found, SquaredExponential(1, 2)(np.arange(4)), rtol=1e-9)
    years = np.array(["1700", "2200"], "datetime64[ns]")
    found = Matern32(1, 1e5 * DAY)(np.array(["1500"], "datetime64[Y]"), years)
    assert_allclose(found, Matern32(1, 1e5)([0], [73049, 255670]))


@pytest.mark.parametrize("week", [7 * DAY, np.timedelta64(168, "h"), pd.Timedelta("7D")])
def test_durations_are_given_and_shown_as_such(week):
    kernel = Periodic(period=week) + Matern32(lengthscale=Learned(start=DAY, upper=week))
    posterior = Model(kernel).fit(UTC, y)
    assert posterior.parameters["Periodic.period"] == 7 * DAY
    assert posterior.parameters["Matern32.lengthscale"] <= 7 * DAY
    assert "7 days" in str(posterior) and "period=7 days" in repr(posterior.model)


def test_a_period_is_learned_from_dates():
    hours = pd.date_range("2024-01-01", periods=120, freq="5h")
    wave = np.sin(np.arange(120) * 5 / 24 * 2 * np.pi / 3.5) + rng.normal(0, 0.1, 120)
    period = Model(Periodic()).fit(hours, wave).parameters["period"]
    assert period / DAY == pytest.approx(3.5, rel=0.01)


def test_a_fitted_model_on_dates_does_not_depend_on_which_row_is_first():
    posterior = best_value(Linear() + Matern32(), Gaussian(0.3), mean="linear").fit(UTC[6:], y[6:])
    updated = posterior.update(UTC[:6], y[:6])
    assert_same_distribution(posterior.model.fit(UTC, y).latent(UTC), updated.latent(UTC))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Matern32(1, 7)(UTC), r"timedelta\(days=7\)"),
        (lambda: Matern32(1, DAY)(y), "lengthscale is a duration"),
        (lambda: Matern32(1, "7 days"), "lengthscale must be a number, a datetime.timedelta"),
        (lambda: Matern32(1, np.timedelta64("NaT", "s")), "lengthscale must be"),
        (lambda: Matern32(1, -DAY), "lengthscale must be finite and positive"),
        (lambda: Linear(1, origin=0)(UTC), "origin must be a date"),
        (lambda: TIMED.fit(UTC, y).latent(NAIVE), "time zone"),
        (lambda: TIMED.fit(NAIVE, y).latent([3.0]), "Expected dates"),
        (lambda: TIMED.fit(NAIVE, y).latent(["2021-03-27"]), "Expected dates"),
        (lambda: TIMED.fit([UTC[0], NAIVE[1]], y[:2]), "with and without a zone"),
        (
            lambda: Model(Matern32(isotropic=True)).fit(pd.DataFrame({"t": UTC, "x": y}), y),
            "same units",
        ),
        (lambda: Periodic(1, 1, isotropic=True)({"t": UTC, "x": y}), "same units"),
    ],
)
def test_mistakes_with_times_are_named(attempt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attempt()
