import numpy as np
import pandas as pd
import polars as pl
import pytest
from strategies import assert_same_distribution

from gpframe import Model
from gpframe.kernels import Matern32
from gpframe.likelihoods import Gaussian

rng = np.random.default_rng(0)
X, y = rng.integers(0, 9, (12, 2)).astype(float), rng.integers(0, 5, 12).astype(float)
COLUMNS = {"age": X[:, 0], "dose": X[:, 1]}
MODEL = Model(Matern32(1, [2, 5]), Gaussian(0.3), mean=0)
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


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


@frames
def test_text_under_a_numeric_kernel_names_the_column_and_shows_a_value(frame):
    with pytest.raises(ValueError, match="column 'dose' of X holds text such as '2,5'"):
        Model(Matern32()).fit(frame({"age": [1, 2], "dose": ["1", "2,5"]}), [0, 1])
    with pytest.raises(ValueError, match=r"numbers in column 'dose' of X.*'2,5'"):
        MODEL.fit(frame(COLUMNS), y).latent(frame({"age": [1], "dose": ["2,5"]}))


@pytest.mark.parametrize(
    ("rows", "values", "message"),
    [
        (X, y[:-1], "y has 11 rows, but X has 12"),
        (X, X, "y must be one column"),
        (X, 1.0, "y must have one value for each"),
        (X, ["a"] * 12, "y must be a number under Gaussian, but row 0 is 'a'"),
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
