"""A table that could be read in two ways gives the clean answer, or an error that says why."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal

from gpframe import Model, load
from gpframe.kernels import Categorical, Constant, Matern32, White
from gpframe.likelihoods import Gaussian
from gpframe.means import LevelMeans, LinearMean
from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.uniform(0, 3, (12, 3)), columns=["x", "z", "y"])
SHUFFLED = TABLE.sample(frac=1, random_state=0)
INDEPENDENT = {"amplitude": 1, "scales": 1, "rank": 0}


def model(kernel=None, **options):
    return Model(kernel or Matern32(1, 1, **options), Gaussian(0.3), mean=0)


ON_X = model(columns="x")


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: ON_X.fit(TABLE, SHUFFLED.y),
        lambda: ON_X.objective(TABLE.x, SHUFFLED[["y"]]),
        lambda: ON_X.fit(TABLE, TABLE.y, error_sd=SHUFFLED.z),
        lambda: ON_X.fit({"x": TABLE.x}, SHUFFLED.y),
        lambda: ON_X.fit(TABLE, TABLE.y).update(TABLE, SHUFFLED.y),
        lambda: ON_X.fit(TABLE, TABLE.y).predictive(TABLE, error_sd=SHUFFLED.z),
        lambda: Matern32(1, 1)({"x": TABLE.x, "z": SHUFFLED.z}),
    ],
)
def test_one_index_in_two_orders_is_refused(attempt):
    with pytest.raises(ValueError, match="same index in different orders"):
        attempt()


def test_other_indexes_are_paired_by_position():
    expected = ON_X.fit(TABLE[:-1], TABLE.y.to_numpy()[1:]).latent(TABLE).mean
    assert_array_equal(ON_X.fit(TABLE[:-1], TABLE.y[1:]).latent(TABLE).mean, expected)


@pytest.mark.parametrize("given", [["x", "z"], ["x", "z", "y"]])
@pytest.mark.parametrize("mean", [0, LinearMean(0, 1)])
def test_an_array_is_refused_when_the_columns_were_named_in_another_order(given, mean):
    kernel = Matern32(1, [1, 2, 3][: len(given)], columns=given[::-1])
    posterior = Model(kernel, Gaussian(0.3), mean=mean).fit(TABLE[given], rng.normal(size=12))
    with pytest.raises(ValueError, match="order is in doubt"):
        posterior.latent(TABLE[given[::-1]].to_numpy())


def test_an_array_is_taken_when_its_order_is_clear():
    posterior = model(Matern32(1, [1, 2], columns=["z", "x"])).fit(TABLE, TABLE.y)
    assert_array_equal(posterior.latent(TABLE.to_numpy()).mean, posterior.latent(TABLE).mean)
    with pytest.raises(ValueError, match="order is in doubt"):
        posterior.latent(TABLE[["z", "x"]].to_numpy())
    posterior = model(Matern32(1, [1, 2], columns=["x", "z"])).fit(TABLE, TABLE.y)
    found = posterior.latent(TABLE[["x", "z"]].to_numpy())
    assert_array_equal(found.mean, posterior.latent(TABLE).mean)
    posterior = model(Matern32(1, [1, 2], columns=[1, 0])).fit(TABLE[["x", "z"]], TABLE.y)
    found = posterior.latent(TABLE[["x", "z"]].to_numpy())
    assert_array_equal(found.mean, posterior.latent(TABLE).mean)


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_a_mixture_refuses_values_whose_columns_are_in_doubt():
    mixture = DirichletProcessMixture(NormalInverseWishart(mean=[0, 9]), columns=["z", "x"])
    with pytest.raises(ValueError, match="order is in doubt"):
        mixture.fit(TABLE)
    fit = DirichletProcessMixture(columns=["z", "x"]).fit(TABLE, draws=10, warmup=10, rng=0)
    rows = TABLE[["z", "x"]].to_numpy()
    for call in (fit.log_density, fit.density):
        with pytest.raises(ValueError, match="order is in doubt"):
            call(rows)
    assert_allclose(fit.density(rows, columns=["z", "x"]).mean, fit.density(TABLE).mean)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_series_of_another_name_is_refused(frame):
    table = frame(TABLE.to_dict("list"))
    posterior = model().fit(table["x"], table["y"])
    with pytest.raises(ValueError, match=r"no column 'x'. It has 'z'.*rename"):
        posterior.latent(table["z"])
    assert_array_equal(posterior.latent(pd.Series([1.5])).mean, posterior.latent([1.5]).mean)


@pytest.mark.parametrize("frame", [pd.DataFrame, dict])
def test_a_number_that_is_both_a_name_and_another_position_is_refused(frame):
    table = frame({1: TABLE.x, 2: TABLE.z})
    for key in (1, 2):
        with pytest.raises(ValueError, match=f"Column {key} is ambiguous"):
            model(columns=[key]).fit(table, TABLE.y)
    with pytest.raises(ValueError, match="Column 1 is ambiguous"):
        model().fit(table, TABLE.y).derivative(table, 1)
    assert_array_equal(Matern32(1, 1, columns="1")(table), Matern32(1, 1)(TABLE.x))
    in_place = frame({0: TABLE.x, 1: TABLE.z})
    assert_array_equal(Matern32(1, 1, columns=1)(in_place), Matern32(1, 1)(TABLE.z))


@pytest.mark.parametrize(
    "pair", [("a", "a "), ("a", "A"), ("a b", "a\xa0b"), ("\xe9", "e\u0301"), (1, "1")]
)
@pytest.mark.parametrize(
    "reader",
    [
        model(Categorical(**INDEPENDENT)),
        model(White(1, columns=0)),
        Model(Constant(1), Gaussian(0.3), mean=LevelMeans(columns=0)),
        Model(Constant(1), Gaussian(0.3), mean=LinearMean(columns=0)),
    ],
)
def test_labels_that_read_alike_are_refused(reader, pair):
    with pytest.raises(ValueError, match=r"differ only in case.*categorical type"):
        reader.fit([*pair, "other"], [1, 2, 3])


def test_a_categorical_type_or_a_list_says_that_they_differ():
    genes = ["AA", "Aa", "aa"]
    assert_array_equal(Categorical(**INDEPENDENT, levels=genes)(genes), np.eye(3))
    for typed in (
        pd.Categorical(genes),
        pd.Series(genes, dtype="category"),
        pl.Series(genes, dtype=pl.Categorical),
        pl.Series(genes, dtype=pl.Enum(genes)),
        pa.array(genes).dictionary_encode(),
    ):
        assert_array_equal(Categorical(**INDEPENDENT)(typed), np.eye(3))
        assert_array_equal(White(1)(typed), np.eye(3))


def test_a_linear_mean_takes_its_first_level_from_a_type_of_numbers_too():
    table = pd.DataFrame({"dose": pd.Categorical([5, 10, 20] * 4, [20, 5, 10])})
    names = Model(Constant(1), mean=LinearMean(columns="dose")).objective(table, TABLE.y).names
    assert [name for name in names if "=" in name] == ["mean.slope[dose=5]", "mean.slope[dose=10]"]


IDS = [2**60 + 1, 2**60 + 2, 2**60 + 1, 2**60 + 3]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"x": 0.5, "id": IDS}),
        pd.DataFrame({"x": 0.5, "id": pd.array(IDS, "UInt64")}),
        pd.DataFrame({"x": 0.5, "id": pd.Categorical(IDS)}),
        pl.DataFrame({"x": 0.5, "id": IDS}),
        pa.table({"x": [0.5] * 4, "id": IDS}),
        np.array([[0, id] for id in IDS]),
        [[0.5, id] for id in IDS],
        [[0.5, id + 2**70] for id in IDS],
    ],
)
def test_large_ids_stay_distinct(table):
    same = np.equal.outer(IDS, IDS)
    assert_array_equal(Categorical(**INDEPENDENT, columns=1)(table), same)
    assert_array_equal(White(1, columns=1)(table, table), same)
    assert_array_equal((Matern32(1, 1) * White(1, columns=1))(table), same)
    with pytest.raises(ValueError, match="float64 cannot tell them apart"):
        Matern32(1, 1)(table)


def test_large_ids_are_listed_saved_and_never_matched_to_floats(tmp_path):
    kernel = Categorical(**INDEPENDENT, levels=sorted(set(IDS)))
    assert_array_equal(kernel(IDS), np.equal.outer(IDS, IDS))
    model(White(1, columns=0)).fit(IDS, [1, 2, 1, 3]).save(tmp_path / "fit")
    posterior = load(tmp_path / "fit")
    assert_allclose(posterior.latent([2**60 + 2, 2**60 + 4]).mean, [2 / 1.09, 0])
    with pytest.raises(ValueError, match="cannot hold an id"):
        posterior.latent(np.array(IDS, float))


CODED = pa.array(["a", None, "b"]).dictionary_encode()


@pytest.mark.parametrize(
    "column",
    [
        CODED,
        pa.chunked_array([CODED[:1], CODED[1:]]),
        pa.table({"g": CODED}),
        pa.record_batch({"g": pa.array([3, None, 4]).dictionary_encode()}),
        pa.array(["a", None, "b"]).dictionary_encode("encode"),
        pd.Series(pd.arrays.ArrowExtensionArray(CODED)),
    ],
)
def test_a_null_among_arrows_categories_is_missing(column):
    with pytest.raises(ValueError, match="Row 1 of column"):
        Categorical(**INDEPENDENT)(column)


@pytest.mark.parametrize("zone", [tz.gettz("Europe/Paris"), tz.tzoffset(None, 3600), tz.tzlocal()])
def test_times_may_have_a_zone_of_dateutils(zone):
    times = pd.date_range("2021-03-27", periods=6, freq="7h", tz="UTC")
    kernel, local = Matern32(1, pd.Timedelta("1D")), times.tz_convert(zone)
    listed = [time.astimezone(zone) for time in times.to_pydatetime()]
    for same in (local, pd.DataFrame({"t": local}), listed):
        assert_array_equal(kernel(same, times), kernel(times))


@pytest.mark.parametrize(
    "frame",
    [
        lambda columns, names: pd.DataFrame(np.transpose(columns), columns=names),
        pa.Table.from_arrays,
        pa.RecordBatch.from_arrays,
    ],
)
def test_a_repeated_name_matters_only_if_it_is_used(frame):
    table = frame(list(TABLE.to_numpy().T), names=["x", "note", "note"])
    expected = ON_X.fit(TABLE, TABLE.y).latent(TABLE).mean
    assert_array_equal(ON_X.fit(table, TABLE.y).latent(table).mean, expected)
    for columns in ("note", 2, None):
        with pytest.raises(ValueError, match="several columns named 'note'"):
            model(columns=columns).fit(table, TABLE.y)
