"""What all the plots share."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from artists import drawn
from matplotlib import dates

from gpframe import Model, plots
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian

X = np.linspace(0, 5, 12)
Y = np.sin(X)
MODEL = Model(SquaredExponential(1, 1), Gaussian(0.3), mean=0)


def test_matplotlib_loads_on_first_use():
    code = "import sys, gpframe.plots; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("plot", [plots.bands, plots.draws, plots.residuals])
def test_names_are_shown_as_plain_text(plot):
    x, y = pd.Series(X, name=r"cost $\oops$"), pd.Series(Y, name="$a_$")
    ax = plot(MODEL.fit(x, y))
    ax.figure.canvas.draw()  # as mathematics, neither name would parse
    assert "$a_$" in ax.get_xlabel() + ax.get_ylabel()


def test_times_are_placed_at_their_instants_and_ticked_in_their_zone():
    times = pd.Series(pd.date_range("2024-03-01", periods=12, freq="h", tz="Asia/Tokyo"), name="t")
    kernel = SquaredExponential(1, timedelta(hours=2))
    ax = plots.bands(Model(kernel, Gaussian(0.3)).fit(times, Y))
    np.testing.assert_allclose(drawn(ax, "data").get_offsets()[:, 0], dates.date2num(times), 1e-12)
    assert ax.get_xlabel() == "t (Asia/Tokyo)"
    assert "10:00" in [tick.get_text() for tick in ax.get_xticklabels()]


def test_durations_are_ticked_in_a_unit_that_suits_them():
    elapsed = pd.Series(pd.to_timedelta(5 * np.arange(12), "min"), name="elapsed")
    ax = plots.bands(Model(SquaredExponential(), Gaussian(0.3)).fit(elapsed, Y))
    assert ax.get_xlabel() == "elapsed (minutes)"
    ticks = {tick.get_text(): tick.get_position()[0] for tick in ax.get_xticklabels()}
    assert ticks["30"] == pytest.approx(30 / 1440)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda wide: plots.bands(wide), "along='a'"),
        (lambda wide: plots.mean_map(wide), r"along=\['a', 'b'\]"),
        (lambda wide: plots.bands(wide, along="z"), "no column 'z'"),
        (lambda wide: plots.bands(wide, 100, along="a"), "several values"),
        (lambda wide: plots.mean_map(MODEL.fit(X, Y)), "two columns"),
        (lambda wide: plots.probability_map(wide, along=["a", "b"]), "binary outcome"),
        (lambda wide: plots.parts(wide, axes=[]), "one for each"),
        (lambda wide: plots.coefficients(wide), "LinearMean"),
        (lambda wide: plots.bands(wide, along="a", at={"b": [1, 2], "c": [1, 2]}), "one value"),
        (lambda wide: plots.probability_map(wide, above=1, below=2, along=[0, 1]), "just one"),
        (lambda wide: plots.traces(wide), "needs draws"),
        (lambda wide: plots.marginal(wide, pd.DataFrame(np.eye(3), columns=[*"abc"])), "one row"),
        (lambda wide: plots.draws(MODEL), "needs a grid"),
        (lambda wide: plots.bands(MODEL), "needs a posterior"),
    ],
)
def test_misuse_is_explained(table, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(MODEL.fit(table[["a", "b", "c"]], table.y))
