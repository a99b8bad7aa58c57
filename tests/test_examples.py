"""Runs each example as a user would, and checks its numbers against independent ones."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from artists import band
from scipy import stats

from gpframe.inference import MCMC

pytestmark = pytest.mark.filterwarnings("error::gpframe.samplers.SamplingWarning")


def squared_exponential(X, variance, lengthscale):
    X = np.reshape(X, (len(X), -1))
    return variance * np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2) / lengthscale**2)


def evidence(y, K, noise_variance):
    return stats.multivariate_normal(cov=K + noise_variance * np.eye(len(y))).logpdf(y)


def panels(number):
    """The axes of the example's figure with this number, from 0."""
    return plt.figure(plt.get_fignums()[number]).axes


def test_draws(run):
    example = run("draws", figures=4)
    sds = [[0.5, 0.25, 0.5], [(alpha + 1e-6) ** 0.5 for alpha, _ in example.settings]]
    for number, count in enumerate([5, 10]):
        for ax, sd in zip(panels(number), sds[number], strict=True):
            assert len(ax.lines) == count
            np.testing.assert_allclose(band(ax, "95% band")[1], 1.96 * sd, rtol=1e-4)
    for posterior in example.posteriors:  # with no other noise, draws pass through the points
        np.testing.assert_allclose(posterior.latent(example.x).sample()[0], example.y, atol=1e-4)

    expected = [
        evidence(example.y, squared_exponential(example.x, *setting), 1e-6)
        for setting in example.settings
    ]
    np.testing.assert_allclose(example.table["log marginal likelihood"], expected)
    assert list(np.argsort(expected)[::-1]) == [1, 0, 3, 2]  # the ranking that the manual explains

    first, second = example.models[1].prior(example.grid).sample(8000, rng=0).reshape(2, 4000, -1)
    covariance = np.cov(example.blend(first, second, 1.0).T)
    np.testing.assert_allclose(covariance, squared_exponential(example.grid, 1, 1), atol=0.1)


def test_wages(run):
    example = run("wages", figures=5)
    assert example.residual_sd == pytest.approx(0.53, abs=0.015)
    K = squared_exponential(example.x, 100, 0.5)
    assert example.posteriors["by hand"].log_marginal_likelihood == pytest.approx(
        evidence(example.y, K, example.residual_sd**2)
    )

    empirical, ends = example.posteriors["empirical Bayes"], [-2, 0, 2.5]
    assert empirical.parameters["lengthscale"] == pytest.approx(1.90677, rel=1e-3)
    f, y = empirical.latent(ends), empirical.predictive(ends)
    np.testing.assert_allclose(f.mean, [9.4574, 13.6885, 11.6792], atol=2e-3)
    np.testing.assert_allclose(f.interval()[1] - f.mean, [1.3764, 0.1353, 1.2056], atol=2e-3)
    np.testing.assert_allclose(y.interval()[1] - y.mean, [1.7307, 1.0579, 1.5982], atol=2e-3)

    # These are by quadrature. Each tolerance is four standard errors of 1,500 effective draws.
    full = example.posteriors["fully Bayes"]
    logs = {
        "amplitude": (2.3762, 0.4035),
        "lengthscale": (0.6525, 0.213),
        "noise_sd": (-0.627, 0.0508),
    }
    for name, (mean, sd) in logs.items():
        draws = full.inference_data["posterior"][name].to_numpy()
        assert np.log(draws).mean() == pytest.approx(mean, abs=4 * sd / 1500**0.5)
    np.testing.assert_allclose(np.ravel(full.latent([2.5]).interval()), [10.479, 13.262], atol=0.06)
    interval = np.ravel(full.predictive([2.5]).interval())
    np.testing.assert_allclose(interval, [10.117, 13.608], atol=0.06)

    # Amid the data the priors matter little, so the default must agree with the same references.
    default = example.posteriors["default"]
    noise = default.summary().loc["noise_sd"]
    expected = np.exp(-0.627 + 1.96 * 0.0508 * np.array([-1, 1]))
    np.testing.assert_allclose([noise.lower, noise.upper], expected, rtol=0.02)
    assert default.latent([0]).mean[0] == pytest.approx(13.6885, abs=0.02)

    # The comparison that the manual draws.
    studies = (
        (Path(__file__).parents[1] / "docs" / "studies.md").read_text("utf-8").replace("−", "-")
    )
    for name, (_, *found) in example.table.iterrows():
        shown = re.search(rf"\| {name} \|(.*)\|", studies)[1].split("|")
        assert np.all(np.abs(np.array(shown, float) - found) < [0.03, 0.03, 0.3])
    assert list(example.table["leave-one-out score"].drop("default").rank()) == [1, 3, 2]
    assert list(example.table["credible width"].rank()) == [3, 4, 1, 2]


@pytest.mark.long
def test_recovery(run):
    example = run("recovery", "--replicates", 1, "--sizes", 10, 60, figures=2)
    table, x = example.table, np.linspace(-2, 2, 401)
    for (size, method), posterior in example.shown.items():
        f, truth = posterior.latent(x), np.sin(2 * x) + x / 2
        error = np.sqrt(4 * np.mean((f.mean - truth) ** 2))
        assert table["L2 error", method][size] == pytest.approx(error, rel=0.03)
        inside = np.mean(np.abs(f.cdf(truth) - 0.5) < 0.475)
        assert table["credible coverage", method][size] == pytest.approx(inside, abs=0.03)
    # With about six degrees of freedom the mean squared error is 6 σ² / n, over a width of 4.
    assert np.all(table["L2 error"].loc[60] < 2 * (4 * 6 * 0.3**2 / 60) ** 0.5)
    assert np.all(table["L2 error"].loc[60] < table["L2 error"].loc[10])
    assert np.all(table["predictive coverage"].loc[60] > 0.95 - 3 * (0.05 * 0.95 / 81) ** 0.5)


def test_updating(run):
    example = run("updating")
    assert max(example.gaps.values()) < 1e-12

    # The textbook update, with the first posterior as the prior.
    prior = example.first.latent([*example.x2, *example.grid])
    mean, K = prior.mean, prior.covariance
    gain = np.linalg.solve(K[:3, :3] + 0.2**2 * np.eye(3), K[:3, 3:]).T
    at_once = example.at_once.latent(example.grid)
    np.testing.assert_allclose(mean[3:] + gain @ (example.y2 - mean[:3]), at_once.mean, atol=1e-12)
    np.testing.assert_allclose(K[3:, 3:] - gain @ K[:3, 3:], at_once.covariance, atol=1e-12)

    three, six = example.gained.values()
    assert np.all((three > -1e-12) & (six > three - 1e-12))
    assert six.max() > 0.95
    assert six[-1] < 1e-9


def test_temperature_with_simulated_stations(run, capsys):
    example = run("temperature", figures=2)
    assert "simulated" in capsys.readouterr().out
    for lengthscale, noise, found, *_ in example.table.to_numpy():
        K = squared_exponential(example.X.to_numpy(), 10, lengthscale)
        assert found == pytest.approx(evidence(example.temperature, K, noise))
    by_noise = example.table.query("lengthscale == 2")
    assert by_noise["largest residual"].iloc[0] < 1e-9
    assert by_noise["largest residual"].is_monotonic_increasing
    assert by_noise["variance at stations"].is_monotonic_increasing
    short, usual, long = (ax.collections[0].get_array().data for ax in panels(0)[1:6:2])
    assert usual.shape == (150, 150)
    assert np.median(short) == pytest.approx(10)
    assert long.mean() < 1 < usual.mean() < short.mean()


def test_temperature_with_a_file(run, shared, monkeypatch):
    shared("ukraine_temperature").to_csv("stations.csv", index=False)
    monkeypatch.setattr(plt.Figure, "savefig", lambda figure, path: None)  # the test above saves
    example = run("temperature", "stations.csv", figures=0)
    assert example.posteriors[2, 0.5].log_marginal_likelihood == pytest.approx(-22.268406)


def test_temperature_refuses_a_row_of_totals(run, tmp_path, capsys):
    (tmp_path / "stations.csv").write_text("Lon; Lat; Temp\n30; 50; 2\n24; 49; 1\n54; 99; 3\n")
    with pytest.raises(SystemExit):
        run("temperature", "stations.csv", figures=2)
    assert "lat must be in degrees, but row 2 is 99" in capsys.readouterr().err


def test_co2(run):
    example = run("co2", figures=2)
    posterior, months = example.posterior, example.past.month
    assert example.error < 1
    assert example.coverage > 0.9
    parts = {name: posterior.latent(months, part=name).mean for name in posterior.parts}
    level = posterior.latent(months).mean - sum(parts.values())
    np.testing.assert_allclose(level, level[0])
    assert posterior.summary().loc["mean", "lower"] < level[0] < posterior.summary().upper["mean"]
    assert np.all(np.diff(parts["trend"]) > 0)
    assert pd.Series(parts["seasons"]).groupby(months.dt.month).mean().idxmax() == 5


def test_births(run, tmp_path):
    days = pd.date_range("2001-01-01", periods=640)
    weekly = np.where(days.day_of_week > 4, -700, 280)
    yearly = 400 * np.sin(2 * np.pi * np.arange(640) / 365.25)
    births = np.random.default_rng(0).normal(9000 + weekly + yearly, 100).round()
    pd.DataFrame({"date": days, "births": births}).to_csv(tmp_path / "days.csv", index=False)
    example = run("births", "days.csv", figures=2)
    assert example.error < 125
    np.testing.assert_array_equal(
        example.restored.predictive(days).mean, example.posterior.predictive(days).mean
    )
    for name, truth in {"weekly": weekly, "yearly": yearly}.items():
        assert np.std(example.posterior.latent(days, part=name).mean - truth) < 30


def test_births_refuses_a_point_that_may_separate_thousands(run, tmp_path, capsys):
    (tmp_path / "days.csv").write_text("Date;Births\n1969-01-01;8.486\n")
    with pytest.raises(SystemExit):
        run("births", "days.csv")
    assert "but one is ['1969-01-01', '8.486']" in capsys.readouterr().err


def test_classification(run, monkeypatch):
    monkeypatch.setattr(MCMC.__init__, "__defaults__", (400, 200, 4))  # two fifths of the draws
    example = run("classification", figures=5)
    # From scikit-learn for the logit link, and GPy for the probit.
    evidence = example.table["evidence"][
        [("logit", "Laplace"), ("probit", "Laplace"), ("probit", "EP")]
    ]
    np.testing.assert_allclose(evidence, [-103.604, -90.339, -90.329], atol=2e-3)
    for link in example.links:
        gaps = example.table["largest gap in mean"][link]
        assert gaps["EP"] < 4.5 * 0.55 / 600**0.5  # the largest sd, over the root of the least ESS
        laplace, ep = (
            example.fits[link][name].latent(example.X).mean for name in ["Laplace", "EP"]
        )
        assert np.all((np.abs(laplace) < np.abs(ep))[np.abs(ep) > 2])
    # The probit's maps: a row for each method, with the mean, the variance and the probability.
    maps = np.array([ax.collections[0].get_array() for ax in panels(2)[3:9]])
    for mean, variance, probability in (maps[:3], maps[3:]):
        np.testing.assert_allclose(probability, stats.norm.cdf(mean / np.sqrt(1 + variance)))
    for number in (3, 4):  # the marginals are at sure places, and at one in doubt
        shown = [float(ax.get_title().split("=")[1]) for ax in panels(number)]
        np.testing.assert_allclose(shown, [0, 0.5, 1] * 2, atol=0.06)


@pytest.mark.parametrize(
    ("text", "message"),
    [("0.1,0.2,1\n0.3,0.4,0\n", "must name the columns"), ("id,x,y,z\n1,0,0,1\n", "--columns")],
)
def test_classification_refuses_an_unclear_file(run, tmp_path, capsys, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(SystemExit):
        run("classification", "points.csv", figures=5)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_coal(run):
    example = run("coal")
    assert example.count.sum() == 191
    for year in (1860, 1910):  # in steady periods, the rate is near the plain average
        nearby = example.count[(example.year - year).abs() < 10]
        error = np.sqrt(nearby.sum()) / len(nearby)
        np.testing.assert_allclose(example.table.loc[year], nearby.mean(), atol=error)
    # Both methods average over the same priors, so the draws are a reference for Laplace's band.
    laplace, sampled = (fit.latent(example.years) for fit in example.posteriors.values())
    assert np.all(np.abs(laplace.mean - sampled.mean) < 0.25 * sampled.sd)
    np.testing.assert_allclose(laplace.sd, sampled.sd, rtol=0.1)
