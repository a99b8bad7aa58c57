import numpy as np
import pandas as pd
import pytest

from gpframe import datasets


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("wages", 205, ["age", "log_wage"]),
        ("co2", 468, ["month", "co2"]),
        ("ripley", 250, ["x1", "x2", "label"]),
        ("coal", 191, ["year"]),
        ("faithful", 272, ["eruptions", "waiting"]),
        ("galaxies", 82, ["velocity"]),
        ("chicks", 578, ["chick", "diet", "day", "weight"]),
        ("sleep", 180, ["subject", "day", "reaction"]),
        ("motorcycle", 133, ["time", "acceleration"]),
    ],
)
def test_tables_are_complete(name, rows, columns):
    table = getattr(datasets, name)()
    assert list(table.columns) == columns
    assert len(table.dropna()) == rows


@pytest.mark.parametrize(
    ("name", "reference", "columns"),
    [
        ("wages", "cps71", ["age", "logwage"]),
        ("co2", "mauna_loa_co2_r_1959_1997", ["co2"]),
        ("ripley", "ripley_synth_train", ["xs", "ys", "yc"]),
        ("coal", "coal_disasters", ["date"]),
        ("faithful", "faithful", ["eruptions", "waiting"]),
        ("galaxies", "galaxies", ["velocity_corrected"]),
    ],
)
def test_tables_equal_their_sources(shared, name, reference, columns):
    numbers = getattr(datasets, name)().select_dtypes("number")
    np.testing.assert_allclose(numbers, shared(reference)[columns], rtol=1e-7)


def test_co2_has_a_date_for_every_month():
    assert list(datasets.co2().month) == list(pd.date_range("1959-01", "1997-12", freq="MS"))
