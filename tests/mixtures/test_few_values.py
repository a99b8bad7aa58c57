"""Columns of few values, and rounded ones."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score as agreement

from gpframe import load, plots
from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")  # short runs

rng = np.random.default_rng(0)
TRUTH = np.arange(300) % 2
NOISE = rng.normal(size=(300, 2))
BLOBS = NOISE + 7 * TRUTH[:, None]
EXTRA = {
    "0/1": rng.integers(2, size=300),
    "rare": rng.random(300) < 0.08,
    "five codes": rng.integers(5, size=300),
    "counts": rng.poisson(1, 300),
    "dummies": np.eye(4)[rng.integers(4, size=300)],
    "several": rng.integers(2, size=(300, 5)),
    "a rounded copy": np.round(NOISE[:, 0] + rng.normal(0, 0.5, 300)),
}


def quick(X, *settings):
    options = {"draws": 300, "warmup": 200, "chains": 2, "rounds": 1, "rng": 0}
    return DirichletProcessMixture(*settings).fit(X, **options)


@pytest.mark.parametrize("extra", EXTRA)
def test_such_a_column_leaves_the_clusters_of_the_others(extra):
    assert agreement(quick(np.column_stack([BLOBS, EXTRA[extra]])).labels, TRUTH) > 0.97


def test_rounding_leaves_the_clusters_and_their_correlation():
    X = np.round(NOISE @ [[1, 0.8], [0, 0.6]] + 7 * TRUTH[:, None])
    found = quick(X)
    assert agreement(found.labels, TRUTH) > 0.97 and not found.categorical
    np.testing.assert_allclose(found.covariances[0], np.cov(X[found.labels == 0].T), atol=0.15)


def test_a_column_that_carries_the_clusters_is_used():
    X = NOISE + [1.8, 0] * TRUTH[:, None]  # too close to be told apart alone
    assert agreement(quick(X).labels, TRUTH) < 0.5
    assert agreement(quick(np.column_stack([X, TRUTH, EXTRA["0/1"]])).labels, TRUTH) > 0.9


def test_a_table_of_nothing_else_has_its_latent_classes():
    X = np.random.default_rng(1).random((300, 8)) < np.where(TRUTH, 0.9, 0.1)[:, None]
    found = quick(X)
    assert agreement(found.labels, TRUTH) > 0.9 and repr(found)
    every = (np.arange(256)[:, None] >> np.arange(8)) % 2
    assert np.exp(found.log_density(every)).sum() == pytest.approx(1, abs=2e-3)
    assert found.sample(500, rng=0).std(axis=0) == pytest.approx(0.5, abs=0.02)
    assert found.density(X[:2]).sd.shape == (2,) and found.inference_data
    assert len(quick(EXTRA["several"]).sizes) == 1


def test_a_lone_column_and_a_fixed_scale_stay_gaussian():
    assert agreement(quick(10 * TRUTH).labels, TRUTH) == 1
    X = np.column_stack([NOISE[:, 0], TRUTH])
    assert not quick(X, NormalInverseWishart(scale=[None, 1])).categorical


@pytest.fixture(scope="module")
def fit():
    dose = np.where(np.random.default_rng(2).random(300) < np.where(TRUTH, 0.8, 0.3), 2.5, 0.5)
    sites = dict(zip("abcd", EXTRA["dummies"].T, strict=True))
    return quick(pd.DataFrame({"dose": dose, "x": BLOBS[:, 0].round(), **sites}))


def test_clusters_and_new_rows_have_the_values_of_the_data(fit):
    assert fit.categorical == ["dose", "a", "b", "c"] and fit.set_aside == ["d"]
    rows, new = fit.X[fit.labels == 0], fit.sample(4000, rng=0)
    np.testing.assert_allclose(fit.means[0], rows.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(fit.covariances[0, 2:, 2:], np.cov(rows[:, 2:].T, ddof=0))
    assert set(new[:, 0]) == {0.5, 2.5} and np.allclose(np.sort(new[:, 2:]), [0, 0, 0, 1])
    assert new[new[:, 1] > 3.5, 0].mean() == pytest.approx(fit.X[TRUTH == 1, 0].mean(), abs=0.1)


def test_the_density_is_a_probability_in_those_columns(fit):
    for place, name in ((0, "dose"), (3, "b")):
        values, counts = np.unique(fit.X[:, place], return_counts=True)
        found = fit.density(values, columns=name)
        np.testing.assert_allclose(found.mean, counts / 300, atol=0.005)
        np.testing.assert_allclose(found.sd, stats.beta(*counts).std(), rtol=0.15)
    x = np.linspace(-20, 30, 500)
    joint = fit.density(np.column_stack([x, 0 * x + 2.5]), columns=["x", "dose"]).mean
    assert np.trapezoid(joint, x) == pytest.approx(np.mean(fit.X[:, 0] == 2.5), abs=0.005)
    usual, unseen = fit.log_density([[0.5, 0, 1, 0, 0, 0], [9, 0, 1, 0, 0, 0]])
    assert -np.inf < unseen < usual - 5


def test_it_is_drawn_and_saved(fit, tmp_path):
    assert plots.clusters(fit).get_xlabel() == "x"
    assert list(plots.density(fit, along="dose").lines[0].get_xdata()) == [0.5, 2.5]
    plt.close("all")
    fit.save(tmp_path / "fit")
    np.testing.assert_array_equal(load(tmp_path / "fit").log_density(fit.X), fit.log_density(fit.X))
