import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from artists import band, bars, drawn, labels

from gpframe import Model, plots
from gpframe.kernels import RandomEffect, SquaredExponential
from gpframe.likelihoods import Binomial, Gaussian, Poisson, Softmax
from gpframe.means import LinearMean

X = np.linspace(0, 5, 12)
Y = np.sin(X)
GRID = np.linspace(-1, 6, 30)
MODEL = Model(SquaredExponential(1, 1), Gaussian(0.3), mean=0)


def test_bands_show_the_data_the_mean_and_both_intervals():
    posterior, given = MODEL.fit(X, Y), plt.subplots()[1]
    ax = plots.bands(posterior, GRID[::-1], level=0.8, ax=given)
    assert ax is given
    np.testing.assert_allclose(drawn(ax, "data").get_offsets(), np.column_stack([X, Y]))
    np.testing.assert_allclose(drawn(ax, "mean").get_ydata(), posterior.latent(GRID).mean)
    np.testing.assert_allclose(band(ax, "80% credible"), posterior.latent(GRID).interval(0.8))
    np.testing.assert_allclose(band(ax, "80% predictive"), posterior.predictive(GRID).interval(0.8))


def test_the_predictive_band_waits_for_the_errors_of_new_rows():
    posterior = MODEL.fit(X, Y, error_sd=np.linspace(0.1, 1, 12))
    assert "95% predictive" not in labels(plots.bands(posterior))
    expected = posterior.predictive(GRID, error_sd=2).interval(0.95)
    ax = plots.bands(posterior, GRID, error_sd=2)
    np.testing.assert_allclose(band(ax, "95% predictive"), expected)


def test_a_curve_through_several_columns_holds_the_others(table):
    posterior = MODEL.fit(table[["a", "b"]], table.y)
    ax = plots.bands(posterior, GRID, at={"a": 1.5})
    expected = posterior.latent(pd.DataFrame({"b": GRID, "a": 1.5})).mean
    np.testing.assert_allclose(drawn(ax, "mean").get_ydata(), expected)
    assert (ax.get_xlabel(), ax.get_title("right")) == ("b", "a = 1.5")
    shift = posterior.latent(table.assign(a=1.5)).mean - posterior.latent(table).mean
    points = np.column_stack([table.b, table.y + shift])
    np.testing.assert_allclose(drawn(ax, "partial residuals").get_offsets(), points)
    np.testing.assert_allclose(drawn(ax, "_rug").get_xdata(), np.sort(table.b))


@pytest.mark.parametrize("likelihood", [Poisson(), Gaussian(0.3, transform="log"), Binomial()])
def test_partial_residuals_are_moved_on_the_scale_of_the_link(table, likelihood):
    is_share = isinstance(likelihood, Binomial)
    y, known = np.arange(1.0, 41) % 9 + (not is_share), {"trials": 8} if is_share else {}
    mean = LinearMean(0.0, 0.5, origin=0, columns="b")
    posterior = Model(SquaredExponential(1, 1, columns="a"), likelihood, mean=mean).fit(
        table, y, **known
    )
    found = drawn(plots.bands(posterior, at={"b": 1}), "partial residuals").get_offsets()[:, 1]
    factor = np.exp(0.5 * (1 - table.b))
    expected = y * factor / (y * factor + 8 - y) if is_share else y * factor
    np.testing.assert_allclose(found, expected)


def test_each_level_has_a_curve_in_the_order_of_its_type(table):
    table = table.assign(dose=pd.Categorical(["low", "high"] * 20, ["low", "high"]))
    mean = LinearMean(columns=["dose", "b"])
    posterior = Model(SquaredExponential(1, 1, columns="a"), Gaussian(0.3), mean=mean).fit(
        table, table.y
    )
    ax = plots.bands(posterior, GRID, at={"b": 2})
    assert labels(ax) == ["partial residuals", "dose = low", "dose = high", "95% credible"]
    for dose in ("low", "high"):
        expected = posterior.latent(pd.DataFrame({"a": GRID, "b": 2, "dose": dose})).mean
        np.testing.assert_allclose(drawn(ax, f"dose = {dose}").get_ydata(), expected)
    assert len(ax.collections[0].get_offsets()) == 40
    chosen = drawn(plots.bands(posterior, GRID, at={"b": [1, 3], "dose": "low"}), "b = 3")
    expected = posterior.latent(pd.DataFrame({"a": GRID, "b": 3, "dose": "low"})).mean
    np.testing.assert_allclose(chosen.get_ydata(), expected)

    *_, last = axes = plots.effects(posterior, at={"a": 1, "b": 2})
    assert [ax.get_xlabel() for ax in axes] == ["a", "b", "dose"]
    expected = posterior.latent(pd.DataFrame({"a": 1, "b": 2, "dose": ["low", "high"]})).interval()
    np.testing.assert_allclose(bars(last, "95% credible"), expected)


def test_with_groups_the_curve_is_the_populations_and_new_rows_are_a_new_groups(table):
    table, y = table.assign(who=np.arange(40) % 10), np.arange(40) % 5
    kernel = SquaredExponential(1, 1, columns="a") + RandomEffect(0.5, columns="who")
    posterior = Model(kernel, Poisson(), mean=0).fit(table, y)
    ax, f = plots.bands(posterior, GRID), posterior.latent({"a": GRID}, without="who")
    np.testing.assert_allclose(drawn(ax, "population").get_ydata(), np.exp(f.mean + f.variance / 2))
    np.testing.assert_allclose(band(ax, "95% credible"), np.exp(f.interval()))
    new = posterior.predictive(pd.DataFrame({"a": GRID, "who": 99}))
    np.testing.assert_allclose(band(ax, "95% predictive"), new.interval())
    np.testing.assert_allclose(drawn(ax, "data").get_offsets()[:, 1], y)


def test_classes_are_drawn_as_probabilities():
    posterior = Model(SquaredExponential(1, 1), Softmax(), mean=0).fit(X, list("aaaabbbb_c_c"))
    ax, expected = plots.bands(posterior, GRID), posterior.predictive(GRID).probabilities
    assert [label.strip() for label in labels(ax)[:4]] == ["_", "a", "b", "c"]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines[:4]], expected.T)


def test_draws_are_those_of_the_prior_or_posterior():
    posterior = MODEL.fit(X, Y)
    for source, f in [(MODEL, MODEL.prior(GRID)), (posterior, posterior.latent(GRID))]:
        ax = plots.draws(source, GRID, 3, rng=1)
        np.testing.assert_allclose([line.get_ydata() for line in ax.lines], f.sample(3, rng=1))
        np.testing.assert_allclose(band(ax, "95% band"), f.interval(0.95))


def test_counts_are_drawn_as_rates():
    counts, exposure = np.arange(12), np.linspace(1, 3, 12)
    posterior = Model(SquaredExponential(1, 1), Poisson(), mean=0).fit(X, counts, exposure=exposure)
    ax, f = plots.bands(posterior, GRID, exposure=10), posterior.latent(GRID)
    np.testing.assert_allclose(drawn(ax, "data").get_offsets()[:, 1], counts / exposure)
    np.testing.assert_allclose(drawn(ax, "mean").get_ydata(), np.exp(f.mean + f.variance / 2))
    np.testing.assert_allclose(band(ax, "95% credible"), np.exp(f.interval(0.95)))
    expected = np.divide(posterior.predictive(GRID, exposure=10).interval(0.95), 10)
    np.testing.assert_allclose(band(ax, "95% predictive"), expected)
    assert ax.get_ylabel() == "y / exposure"
