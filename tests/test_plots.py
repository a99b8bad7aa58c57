import subprocess
import sys
from datetime import timedelta

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from scipy import special, stats

from gpframe import Model, plots
from gpframe.inference import MCMC, Laplace
from gpframe.kernels import Periodic, SquaredExponential, White
from gpframe.likelihoods import BernoulliProbit, Binomial, Gaussian, Poisson

X = np.linspace(0, 5, 12)
Y = np.sin(X)
GRID = np.linspace(-1, 6, 30)
MODEL = Model(SquaredExponential(1, 1), Gaussian(0.3), mean=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 4, (40, 3)), columns=["a", "b", "c"])
    return table.assign(y=np.sin(table.a) + table.b / 2)


def drawn(ax, label):
    (artist,) = (child for child in ax.get_children() if child.get_label() == label)
    return artist


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band(ax, label):
    """The lower and upper edges of a filled band."""
    edges = pd.DataFrame(drawn(ax, label).get_paths()[0].vertices).groupby(0)[1]
    return edges.min(), edges.max()


def test_matplotlib_loads_on_first_use():
    code = "import sys, gpframe.plots; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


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


def test_a_curve_through_several_columns_holds_the_others(table):
    posterior = MODEL.fit(table[["a", "b"]], table.y)
    ax = plots.bands(posterior, GRID, at={"a": 1.5})
    expected = posterior.latent(pd.DataFrame({"b": GRID, "a": 1.5})).mean
    np.testing.assert_allclose(drawn(ax, "mean").get_ydata(), expected)
    assert (ax.get_xlabel(), ax.get_title("right")) == ("b", "a = 1.5")
    assert "data" not in labels(ax)


def test_draws_are_those_of_the_prior_or_posterior():
    posterior = MODEL.fit(X, Y)
    for source, f in [(MODEL, MODEL.prior(GRID)), (posterior, posterior.latent(GRID))]:
        ax = plots.draws(source, GRID, 3, rng=1)
        np.testing.assert_allclose([line.get_ydata() for line in ax.lines], f.sample(3, rng=1))
        np.testing.assert_allclose(band(ax, "95% band"), f.interval(0.95))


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


def test_each_part_runs_along_its_own_column(table):
    smooth = SquaredExponential(1, 1, columns="a", name="smooth")
    kernel = smooth + Periodic(1, 1, 0.5, columns="b", name="cycle")
    posterior = Model(kernel, Gaussian(0.3)).fit(table, table.y)
    first, second = plots.parts(posterior, centred=False)
    assert (first.get_xlabel(), second.get_xlabel()) == ("a", "b")
    assert np.ptp(second.get_xlim()) == pytest.approx(2 * 0.5)
    f = posterior.latent(pd.DataFrame({"a": first.lines[0].get_xdata(), "b": 0}), part="smooth")
    np.testing.assert_allclose(band(first, "95% credible"), f.interval(0.95))


def test_a_centred_part_has_the_band_of_its_departures_from_its_average():
    kernel = SquaredExponential(1, 1, name="short") + SquaredExponential(3, 20, name="long")
    posterior = Model(kernel, Gaussian(0.1)).fit(X, Y)
    f, centre = posterior.latent(GRID, part="short"), np.eye(30) - 1 / 30
    mean, sd = centre @ f.mean, np.sqrt(np.diag(centre @ f.covariance @ centre))
    scores = (np.array(band(plots.part(posterior, "short", GRID), "95% credible")) - mean) / sd
    # The 2.5% point of 1,000 normal draws has a standard error of 0.085.
    np.testing.assert_allclose(scores, np.outer([-1.96, 1.96], np.ones(30)), atol=0.35)


def test_a_part_on_a_column_of_groups_has_an_interval_for_each(table):
    table = table.assign(group=["$a_$", "b"] * 20)
    kernel = SquaredExponential(1, 1, columns="a") + White(1, columns="group", name="effect")
    posterior = Model(kernel, Gaussian(0.3)).fit(table, table.y)
    ax = plots.part(posterior, "effect", centred=False)
    ax.figure.canvas.draw()
    expected = posterior.latent(table[:2], part="effect").interval(0.95)
    np.testing.assert_allclose(np.array(drawn(ax, "95% credible").get_segments()).T[1], expected)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["$a_$", "b"]


def test_durations_are_ticked_in_a_unit_that_suits_them():
    elapsed = pd.Series(pd.to_timedelta(5 * np.arange(12), "min"), name="elapsed")
    ax = plots.bands(Model(SquaredExponential(), Gaussian(0.3)).fit(elapsed, Y))
    assert ax.get_xlabel() == "elapsed (minutes)"
    ticks = {tick.get_text(): tick.get_position()[0] for tick in ax.get_xticklabels()}
    assert ticks["30"] == pytest.approx(30 / 1440)


def test_residuals_are_standardised_by_refits_without_each_row():
    refits = [MODEL.fit(np.delete(X, i), np.delete(Y, i)).predictive(X[[i]]) for i in range(12)]
    expected = [(y - refit.mean[0]) / refit.sd[0] for y, refit in zip(Y, refits, strict=True)]
    points = plots.residuals(MODEL.fit(X, Y), along=0).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([X, expected]), atol=1e-9)


@pytest.mark.parametrize("true_sd", [0.3, 0.6])
def test_calibration_finds_the_true_coverage(true_sd):
    x = np.linspace(0, 5, 600)
    y = np.sin(x) + np.random.default_rng(0).normal(0, true_sd, 600)
    claimed, found = drawn(plots.calibration(MODEL.fit(x, y)), "observed").get_data()
    expected = 2 * stats.norm.cdf(stats.norm.ppf((1 + claimed) / 2) * 0.3 / true_sd) - 1
    np.testing.assert_allclose(found, expected, atol=1.63 / 600**0.5)  # Kolmogorov's 99% point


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
        (lambda wide: plots.traces(wide), "needs draws"),
        (lambda wide: plots.marginal(wide, pd.DataFrame(np.eye(3), columns=[*"abc"])), "one row"),
        (lambda wide: plots.draws(MODEL), "needs a grid"),
        (lambda wide: plots.bands(MODEL), "needs a posterior"),
    ],
)
def test_misuse_is_explained(table, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(MODEL.fit(table[["a", "b", "c"]], table.y))


@pytest.fixture(scope="module")
def sampled():
    return Model(SquaredExponential(), inference=MCMC(500, 300, 2)).fit(X, Y + X % 0.3, rng=0)


def test_traces_take_logs_of_the_positive_parameters_only(sampled):
    draws, axes = sampled.inference_data["posterior"], plots.traces(sampled)
    shown = {ax.get_title("left"): [line.get_ydata() for line in ax.lines] for ax in axes[:, 0]}
    assert list(shown) == ["log amplitude", "log lengthscale", "log noise_sd", "mean"]
    np.testing.assert_allclose(shown["log lengthscale"], np.log(draws["lengthscale"]))
    np.testing.assert_allclose(shown["mean"], draws["mean"])
    assert plots.traces(sampled, "noise_sd")[0, 1].get_xlabel() == "log noise_sd"
    with pytest.raises(ValueError, match="must be among"):
        plots.traces(sampled, "noise")


def test_marginals_are_each_fits_density(sampled):
    fits = {"fixed": MODEL.fit(X, Y), "$sampled_$": sampled}
    ax = plots.marginal(fits, 5.5)
    ax.figure.canvas.draw()
    for name, posterior in fits.items():
        values, density = drawn(ax, name).get_data()
        assert np.trapezoid(density, values) == pytest.approx(1, abs=0.002)
        mean = np.trapezoid(values * density, values)
        assert mean == pytest.approx(posterior.latent([5.5]).mean[0], abs=0.005)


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


@pytest.mark.parametrize(
    ("likelihood", "known"), [(Poisson(), {}), (BernoulliProbit(), {}), (Binomial(), {"trials": 3})]
)
def test_discrete_residuals_are_standard_normal_under_the_true_model(likelihood, known):
    rng, x = np.random.default_rng(0), np.linspace(0, 5, 300)
    model = Model(SquaredExponential(1, 1), likelihood, mean=0)
    posterior = model.fit(x, likelihood.draw(np.sin(x), rng, **known), **known)
    scores = plots.residuals(posterior, rng=rng).collections[0].get_offsets()[:, 1]
    assert stats.kstest(np.asarray(scores), "norm").pvalue > 0.01


def test_binary_calibration_compares_shares_with_probabilities():
    x = np.linspace(-2, 2, 200)
    y = np.where(np.random.default_rng(0).random(200) < special.ndtr(x), 1, -1)
    posterior = Model(SquaredExponential(1, 2), BernoulliProbit(), mean=0).fit(x, y)
    claimed, found = drawn(plots.calibration(posterior), "observed").get_data()
    assert found.mean() == pytest.approx(np.mean(y == 1))
    assert np.all(np.abs(found - claimed) < 3.5 * np.sqrt(claimed * (1 - claimed) / 20))


def test_sampled_latent_values_are_binned_at_a_training_row():
    model = Model(SquaredExponential(1, 1), Poisson(), MCMC(300, 100, 2), mean=0)
    counts = np.full(12, 30)  # so many that Laplace's Gaussian is close to the posterior
    fits = {
        "MCMC": model.fit(X, counts, rng=0),
        "L": model.replace(inference=Laplace()).fit(X, counts),
    }
    heights, edges, _ = drawn(plots.marginal(fits, X[3]), "MCMC").get_data()
    gap = np.cumsum(heights * np.diff(edges)) - fits["L"].latent(X[[3] * 40]).cdf(edges[1:])
    assert np.abs(gap).max() < 0.1
