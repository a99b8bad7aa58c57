import datetime
import decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from strategies import assert_same_distribution

from gpframe import Learned, Model
from gpframe.kernels import Constant, Linear, Matern32, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian

DAY = datetime.timedelta(days=1)
rng = np.random.default_rng(0)
X, y = rng.integers(0, 9, (12, 2)).astype(float), rng.integers(0, 5, 12).astype(float)
COLUMNS = {"age": X[:, 0], "dose": X[:, 1]}
MODEL = Model(Matern32(1, [2, 5]), Gaussian(0.3), mean=0)
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(object),
        lambda a: a.tolist(),
        lambda a: np.asfortranarray(a[::-1])[::-1],
        lambda a: np.ma.masked_array(a),
        lambda a: np.vectorize(decimal.Decimal)(a),
        xr.DataArray,
        pd.DataFrame,
        lambda a: pd.DataFrame(a).astype("Int64"),
        lambda a: pd.DataFrame(a).astype("category"),
        lambda a: pl.DataFrame(a).cast(pl.Int16),
        lambda a: pl.DataFrame(a).cast(pl.Decimal(5, 1)),
    ],
)
def test_any_container_of_numbers_gives_the_float64_answer(convert):
    found = MODEL.fit(convert(X), convert(y)).latent(convert(X))
    assert found.mean.dtype == np.float64
    assert_array_equal(found.mean, MODEL.fit(X, y).latent(X).mean)


def test_bools_are_zeros_and_ones():
    assert_array_equal(
        MODEL.fit(X > 4, y > 2).latent(X > 4).mean,
        MODEL.fit(1.0 * (X > 4), 1.0 * (y > 2)).latent(1.0 * (X > 4)).mean,
    )


@frames
def test_columns_are_chosen_by_name_and_others_may_hold_anything(frame):
    table = frame({"note": [None, "x"] * 6, "dose": X[:, 1], "gap": np.nan * y, "age": X[:, 0]})
    model = Model(Matern32(1, [2, 5], columns=["age", "dose"]), Gaussian(0.3), mean=0)
    found = model.fit(table, y).latent(frame(COLUMNS))
    assert_same_distribution(found, MODEL.fit(X, y).latent(X))


@frames
def test_names_reach_the_table(frame):
    table = frame({**COLUMNS, "pain": y})
    posterior = Model(Matern32()).fit(table[["age", "dose"]], table["pain"])
    assert "lengthscale[dose]" in str(posterior)
    assert posterior.training.y_name == "pain"


def test_pandas_polars_and_arrays_mix():
    posterior = MODEL.fit(pd.DataFrame(COLUMNS), pl.Series(y))
    expected = MODEL.fit(X, y).latent(X).mean
    index = pd.MultiIndex.from_arrays([X[:, 1], X[:, 0]], names=["dose", "age"])
    for rows in (pl.DataFrame(COLUMNS)["dose", "age"], X, index):
        assert_array_equal(posterior.latent(rows).mean, expected)


def test_a_series_is_a_named_column_or_a_row_of_the_frame():
    table = pd.DataFrame(COLUMNS)
    posterior = Model(Matern32(1, 2, columns="age"), Gaussian(0.3)).fit(table, y)
    assert_array_equal(posterior.latent(table.age).mean, posterior.latent(table).mean)
    assert_array_equal(posterior.latent(table.iloc[3]).mean, posterior.latent(table[3:4]).mean)
    with pytest.raises(ValueError, match="no column 'age'"):
        posterior.latent(table.dose)


def test_a_dictionary_is_a_frame_in_which_one_value_stands_for_a_column():
    posterior = MODEL.fit(COLUMNS, y)
    expected = posterior.latent([[1, 5], [2, 5]]).mean
    assert_array_equal(posterior.latent({"dose": 5, "age": range(1, 3)}).mean, expected)


@frames
def test_text_under_a_numeric_kernel_names_the_column_and_shows_a_value(frame):
    with pytest.raises(ValueError, match="column 'dose' of X holds text such as '2,5'"):
        Model(Matern32()).fit(frame({"age": [1, 2], "dose": ["1", "2,5"]}), [0, 1])
    with pytest.raises(ValueError, match=r"numbers in column 'dose' of X.*'2,5'"):
        MODEL.fit(frame(COLUMNS), y).latent(frame({"age": [1], "dose": ["2,5"]}))


@pytest.mark.parametrize(
    "column",
    [
        [1.0, None, 2.0],
        [1.0, pd.NA, 2.0],
        ["a", float("nan"), "b"],
        np.ma.masked_array([1, 2, 3], [0, 1, 0]),
        np.array(["2020", "NaT", "2021"], "datetime64[s]"),
        [datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 2)],
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series(["a", None, "b"], dtype="string"),
        pd.Series(["a", None, "b"], dtype="category"),
        pd.to_datetime(["2020", None, "2021"], utc=True),
        pd.to_timedelta(["1D", None, "2D"]),
        pl.Series([1, None, 2]),
        pl.Series(["a", None, "b"]),
        pl.Series([datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 2)]),
    ],
)
def test_every_kind_of_missing_value_is_refused_by_row(column):
    with pytest.raises(ValueError, match="Row 1 of column 0 of X"):
        Model(Constant()).fit(column, [1, 2, 3])


@pytest.mark.parametrize(
    ("rows", "values", "message"),
    [
        (X, y[:-1], "y has 11 rows, but X has 12"),
        (X, X, "y must be one column"),
        (X, 1.0, "y must have one value for each"),
        (X, ["a"] * 12, "y must hold numbers, but row 0 is 'a'"),
        (X[:0], y[:0], "X has no rows"),
        (X[:, :0], y, "X has no columns"),
        (X[None], y, "X must have shape"),
        ([[1, 2], [3]], [1, 2], "same length"),
        (X + 1j, y, "real numbers"),
        ({"a": [1, 2], "b": [1]}, y, "must have one length"),
        ({"a": X}, y, "must have shape"),
        (None, y, "X must be an array"),
        (pl.LazyFrame(COLUMNS), y, "Collect it"),
        (pl.DataFrame({"pair": X}), y, "one value per cell"),
        (pd.DataFrame({"pair": X.tolist()}), y, "one value per cell"),
        (pd.DataFrame(X, columns=["a", "a"]), y, "'a'"),
    ],
)
def test_bad_data_are_named(rows, values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Model(Matern32()).fit(rows, values)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (X, 2, "column 2, but X has only 2"),
        (X, "age", "X has no names"),
        (pd.DataFrame(COLUMNS), "Age", "no column 'Age'. It has 'age', 'dose'"),
        (pd.DataFrame(COLUMNS), ["age", 0], "one column twice"),
    ],
)
def test_bad_columns_are_named(rows, columns, message):
    with pytest.raises(ValueError, match=message):
        Matern32(1, 1, columns=columns)(rows)


def test_a_single_point_needs_its_row_and_no_points_give_no_values():
    posterior = MODEL.fit(X, y)
    with pytest.raises(ValueError, match=r"shape \(rows, 2\)"):
        posterior.latent([1, 2])
    assert posterior.latent(X[:0]).interval()[0].shape == (0,)


# Times.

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
    posterior = Model(Linear() + Matern32(), Gaussian(0.3), mean="linear").fit(UTC[6:], y[6:])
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
