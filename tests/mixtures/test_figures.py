"""The plots of mixtures, and the examples that draw them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path

from gpframe import datasets, plots
from gpframe.mixtures import DirichletProcessMixture

pytestmark = pytest.mark.filterwarnings("error::gpframe.samplers.SamplingWarning")


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    X = (
        rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 1000)
        + 12 * (np.arange(1000) % 2)[:, None]
    )
    when = np.datetime64("2020-01-01") + (X[:, 1] * 86400).astype("timedelta64[s]")
    frame = pd.DataFrame({"constant": 1, r"$\a$": X[:, 0], "when": when})
    with pytest.warns(UserWarning, match="Raise"):
        yield DirichletProcessMixture().fit(frame, draws=30, warmup=100, rng=0)
    plt.close("all")


def test_ellipses_hold_their_share_of_the_rows(fit):
    ax = plots.clusters(fit, level=0.8)
    ax.figure.canvas.draw()  # which fails if the name is read as mathematics
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\a$", "when")
    for line, dots in zip(ax.lines, ax.collections, strict=True):
        inside = Path(line.get_xydata()).contains_points(dots.get_offsets())
        assert inside.mean() == pytest.approx(0.8, abs=4 * (0.16 / 500) ** 0.5)
    with pytest.raises(ValueError, match="use density"):
        plots.clusters(fit, "when")


def test_the_drawn_marginal_density_has_unit_area(fit):
    x, height = plots.density(fit, along="when").lines[0].get_xydata().T
    assert np.trapezoid(height, x) == pytest.approx(1, abs=0.01)
    assert len(plots.density(fit, [3, 1, 2]).lines[0].get_xdata()) == 3


def test_coclustering_is_sorted_into_blocks(fit):
    image = plots.coclustering(fit, most=40).images[0].get_array()
    assert np.abs(image - np.kron(np.eye(2), np.ones((20, 20)))).mean() < 0.05


def test_table_sizes():
    assert [bar.get_height() for bar in plots.table_sizes(list("abbcbc")).patches] == [3, 2, 1]


@pytest.mark.long
def test_restaurant(run):
    example = run("restaurant", figures=2)
    mean, sd, expected = example.table.to_numpy().T
    assert np.all(np.abs(mean - expected) < 4 * sd / 1000**0.5)
    right, wrong = example.checks.values()
    assert right.passed and not wrong.passed
    error = (2 / right.ess["concentration"]) ** 0.5
    assert right.chain["concentration"].mean() == pytest.approx(2, abs=4 * error)


def test_clustering(run):
    example = run("clustering", figures=2)
    pinwheel, faithful = example.fits.values()
    shared = pd.crosstab(pinwheel.labels, example.arm).to_numpy()
    assert shared.max(axis=1).sum() > 0.98 * 400  # no cluster spans two arms
    assert np.count_nonzero(pinwheel.sizes > 15) == 10  # the manual says two for each arm
    long = datasets.faithful()["eruptions"] > 3
    assert np.mean((faithful.labels == 0) == long) > 0.98
    assert example.novelty[-1] > 0.9 > 0.05 > example.novelty[:-1].max()


def test_galaxies(run):
    fit = run("galaxies", figures=1).fit
    velocity = datasets.galaxies()["velocity"].to_numpy()
    for group in (velocity < 11_000, velocity > 31_000):  # far from all the others
        np.testing.assert_array_equal(fit.labels == fit.labels[group][0], group)
    lower, upper = fit.density([9700, 13_000, 20_000]).interval()
    assert upper[1] < lower[0] and upper[0] < lower[2]
