from functools import partial
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from artists import drawn
from scipy import special, stats

from gpframe import Model, plots
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import BernoulliProbit, Gaussian, Ordinal, Poisson
from gpframe.means import LinearMean

MODEL = Model(SquaredExponential(1, 1), Gaussian(0.3), mean=0)


@pytest.mark.parametrize(
    ("plot", "moment"), [(plots.mean_map, "mean"), (plots.variance_map, "variance")]
)
def test_maps_put_each_value_at_its_place(table, plot, moment):
    posterior = MODEL.fit(table[["a", "b", "c"]], table.y)
    ax = plot(posterior, [0, 1, 2], [1, 3], along=["c", "a"], at={"b": 2})
    points = [[a, 2, c] for a in (1, 3) for c in (0, 1, 2)]
    expected = getattr(posterior.latent(points), moment).reshape(2, 3)
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    assert moment in ax.collections[0].colorbar.ax.get_ylabel()


def test_a_probability_map_names_the_classes(table):
    verdict = pd.Series(np.where(table.y > 1.4, "wet", "dry"), name="soil")
    posterior = Model(SquaredExponential(1, 1), BernoulliProbit()).fit(table[["a", "b"]], verdict)
    ax = plots.probability_map(posterior, [0, 2, 4], [0, 4])
    f = posterior.latent([[a, b] for b in (0, 4) for a in (0, 2, 4)])
    expected = special.ndtr(f.mean / np.sqrt(1 + f.variance))
    np.testing.assert_allclose(ax.collections[0].get_array().ravel(), expected)
    assert ax.collections[0].colorbar.ax.get_ylabel() == "Pr(soil = wet)"
    wet = table.loc[verdict == "wet", ["a", "b"]]
    np.testing.assert_allclose(drawn(ax, "soil = wet").get_offsets(), wet)


@pytest.fixture(scope="module")
def counts(table):
    kernel, mean = SquaredExponential(1, 1, columns=["a", "b"]), LinearMean(0.0, 0.4, columns="c")
    return Model(kernel, Poisson(), mean=mean).fit(table, np.arange(40) % 6, exposure=2)


def test_a_raster_gives_its_covariates_and_its_gaps_stay_blank(counts):
    a, b = np.meshgrid([0, 0.5, 1, 2, 2.5], np.arange(4.0))  # there is no cell at a = 1.5
    raster = pd.DataFrame({"c": (a * b).ravel() / 3, "b": b.ravel(), "a": a.ravel()})
    f = counts.latent(raster)
    raster.loc[6, "c"] = np.nan
    maps = {
        plots.mean_map: np.exp(f.mean + f.variance / 2),
        partial(plots.mean_map, of="f"): f.mean,
        partial(plots.probability_map, above=1.5): stats.norm.sf(np.log(1.5), f.mean, f.sd),
        partial(plots.probability_map, below=2, of="y", exposure=3): counts.predictive(
            raster.fillna(0), exposure=3
        ).cdf(1),
    }
    for plot, values in maps.items():
        mesh = plot(counts, grid=raster.sample(frac=1, random_state=0)).collections[0]
        expected = np.insert(np.where(raster.c.isna(), np.nan, values).reshape(4, 5), 3, np.nan, 1)
        np.testing.assert_allclose(mesh.get_array().filled(np.nan), expected, atol=2e-3)
        assert mesh.cmap.name != "RdBu_r"
    with pytest.raises(ValueError, match="no column 'c'"):
        plots.mean_map(counts, raster[["a", "b"]])
    with pytest.raises(ValueError, match="several rows at the same a and b"):
        plots.mean_map(counts, pd.concat([raster, raster]))


def test_cells_on_no_lattice_colour_the_places_nearest_to_them(table, counts):
    mesh = plots.mean_map(counts, table, of="f").collections[0]
    edges = mesh.get_coordinates()
    row, column = np.searchsorted(edges[:, 0, 1], table.b), np.searchsorted(edges[0, :, 0], table.a)
    np.testing.assert_allclose(mesh.get_array()[row - 1, column - 1], counts.latent(table).mean)


def test_a_map_with_a_held_covariate_shows_every_row(table, counts):
    points = plots.mean_map(counts, [0, 4], [0, 4], at={"c": 1}, limits=(0, 99)).collections[1]
    np.testing.assert_allclose(points.get_offsets(), table[["a", "b"]])
    expected = np.arange(40) % 6 / 2 * np.exp(0.4 * (1 - table.c))
    np.testing.assert_allclose(points.get_array(), expected)


def test_ordered_classes_can_be_exceeded(table):
    grade = pd.cut(table.y, 3, labels=["low", "fair", "high"]).rename("grade")
    model = Model(SquaredExponential(1, 1), Ordinal(first=0, gaps=1), mean=0)
    posterior = model.fit(table[["a", "b"]], grade)
    mesh = plots.probability_map(posterior, [0, 4], [1, 3], above="low").collections[0]
    expected = 1 - posterior.predictive([[0, 1], [4, 1], [0, 3], [4, 3]]).probabilities[:, 0]
    np.testing.assert_allclose(mesh.get_array().ravel(), expected)
    assert mesh.colorbar.ax.get_ylabel() == "Pr(grade > low)"
    high = drawn(plots.mean_map(posterior, [0, 2, 4], [0, 2, 4]), "high").get_offsets()
    np.testing.assert_allclose(high, table.loc[grade == "high", ["a", "b"]])


def test_eastings_are_written_in_full_and_apart(table):
    places = 500 * table[["a", "b"]] + [5_478_000, 329_000]
    posterior = Model(SquaredExponential(1, 500), Gaussian(0.3)).fit(places, table.y)
    ax = plots.mean_map(posterior, ax=plt.subplots(figsize=(4, 3))[1])
    ax.figure.draw_without_rendering()
    boxes = [tick.get_window_extent() for tick in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    assert all(float(tick.get_text()) == tick.get_position()[0] for tick in ax.get_xticklabels())
