"""Fits under the default priors, as a user makes them."""

import pickle
import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, stats

from gpframe import Learned, load
from gpframe.mixtures import DirichletProcessMixture, MixturePosterior, NormalInverseWishart
from gpframe.mixtures.base import correlation_of
from gpframe.mixtures.chain import MixtureChain, Moves
from gpframe.mixtures.hyperpriors import Hyperpriors
from gpframe.mixtures.partitions import by_size, least_loss, losses
from gpframe.priors import Gamma, Jeffreys, LogNormal, Prior, Uniform
from gpframe.samplers import SamplingWarning

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")  # short runs


def blobs(n, centres, seed=0):
    truth = np.arange(n) % len(centres)
    return np.random.default_rng(seed).normal(np.array(centres, float)[truth]), truth


def quick(X, *settings, **options):
    options = {"draws": 100, "warmup": 150, "chains": 2, "rounds": 1, "rng": 0, **options}
    return DirichletProcessMixture(*settings).fit(X, **options)


TWO, TRUTH = blobs(100, [[0, 0], [8, 8]])


@pytest.fixture(scope="module")
def fit():
    return quick(pd.DataFrame(TWO, columns=["a", "b"]), draws=500)


@pytest.mark.parametrize(
    ("unit", "origin"), [(1e-5, 0), (1e5, 0), ([1e-8, 1e8], 0), (1, 1.7e9)], ids=str
)
def test_units_change_nothing(fit, unit, origin):
    scaled = quick(TWO * unit + origin, draws=500)
    np.testing.assert_array_equal(scaled.labels, TRUTH)
    np.testing.assert_allclose((scaled.means - origin) / unit, fit.means, atol=0.01)
    jacobian = np.log(np.broadcast_to(unit, 2)).sum()
    found = scaled.log_density(TWO * unit + origin) + jacobian
    np.testing.assert_allclose(found, fit.log_density(TWO), atol=0.1)


def test_variances_do_not_shrink_with_the_number_of_columns():
    rng = np.random.default_rng(1)
    X = np.vstack([rng.normal(size=(60, 20)) @ rng.normal(size=(20, 20)) + c for c in (0, 99)])
    found = quick(X)
    own = [X[found.labels == k].var(axis=0, ddof=1) for k in (0, 1)]
    ratios = found.covariances[:2].diagonal(0, 1, 2) / own
    assert list(found.sizes) == [60, 60] and ratios.mean() == pytest.approx(1, abs=0.08)


def test_clusters_are_described_largest_first():
    rng = np.random.default_rng(0)
    parts = [
        rng.normal([9, 0], 0.3, (200, 2)),
        rng.multivariate_normal([0, 0], [[2, 1], [1, 1]], 600),
    ]
    found = quick(np.vstack(parts))
    np.testing.assert_allclose(found.weights, [0.75, 0.25])
    np.testing.assert_allclose(found.means, [part.mean(axis=0) for part in parts[::-1]], atol=0.01)
    np.testing.assert_allclose(found.covariances, [np.cov(p.T) for p in parts[::-1]], atol=0.02)
    assert list(np.median(found.ranked_sizes[:, :2], axis=0)) == pytest.approx([600, 200], abs=5)


@pytest.mark.parametrize(
    ("n", "apart", "mixed"),
    [
        (60, [10] + [0] * 9, False),
        (200, [3] * 10, False),
        (200, [10] + [0] * 9, True),
        (300, [10] + [0] * 24, False),
    ],
    ids=["one column", "all columns", "correlated", "25 columns"],
)
def test_two_blobs_in_many_dimensions_are_found_from_one_cluster(n, apart, mixed):
    X, truth = blobs(n, [np.zeros(len(apart)), apart])
    X = X @ np.random.default_rng(1).normal(size=(10, 10)) if mixed else X
    np.testing.assert_array_equal(quick(X, start="one", chains=1, warmup=500).labels, truth)


@pytest.mark.parametrize(("n", "d", "groups"), [(150, 20, 3), (120, 30, 2), (100, 20, 1)])
def test_small_groups_in_many_correlated_columns_are_found(n, d, groups):
    rng, truth = np.random.default_rng(d), np.arange(n) % groups
    correlation = 0.9 ** np.abs(np.arange(d)[:, None] - np.arange(d))
    X = rng.multivariate_normal(np.zeros(d), correlation, n) + rng.normal(size=(groups, d))[truth]
    found = quick(X, draws=50, warmup=200)
    np.testing.assert_array_equal(found.labels, truth)


def test_a_stated_scale_is_diagonal_unless_its_correlations_have_a_prior():
    X = TWO @ [[1, 1], [0, 0.3]]
    assert quick(X, NormalInverseWishart(scale=Gamma(2, 1))).parameters["scale"][0, 1] == 0
    found = quick(X, NormalInverseWishart(dof=30, scale=Gamma(2, 0.1), lkj_shape=1))
    assert correlation_of(found.parameters["scale"])[0, 1] == pytest.approx(0.96, abs=0.03)


def test_it_is_the_splits_that_find_them():
    X, _ = blobs(200, [[0] * 10, [3] * 10])
    hyperpriors = Hyperpriors.of(
        [1.0, 0.1, 12.0, np.inf, *[1.5] * 10, *[12.0] * 10], np.eye(10), None
    )
    for splits, largest in ((0.0, 200), (1.0, 100)):
        chain = MixtureChain(
            X, np.zeros(200), hyperpriors, Moves(splits=splits), np.random.default_rng(0)
        )
        chain.advance(20, warming=False)
        assert np.bincount(chain.labels).max() == pytest.approx(largest, abs=5)


def test_many_clusters_are_found_from_either_start():
    X, truth = blobs(900, [[10 * i, 10 * j] for i in range(6) for j in range(5)])
    for start in ("one", "many"):
        found = quick(X, start=start, chains=1, warmup=500)
        assert losses(truth[None], found.labels) < 0.02  # which allows a stray row


def test_summaries_ignore_how_draws_number_their_clusters():
    rng = np.random.default_rng(0)
    truth = by_size(rng.integers(4, size=60))
    draws = np.where(rng.random((300, 60)) < 0.25, rng.integers(4, size=(300, 60)), truth)
    renumbered = np.array([rng.permutation(4)[draw] for draw in draws])
    assert not (draws == truth).all(axis=1).any()  # so the answer is none of the draws
    np.testing.assert_array_equal(least_loss(renumbered), truth)
    assert losses(renumbered, truth) == pytest.approx(losses(draws, truth))


def test_the_density_integrates_to_one_and_new_rows_follow_it():
    found = quick(blobs(20, [[0], [6]])[0], draws=300)
    x = 3 + np.sinh(np.linspace(-12, 12, 3001))
    cdf = integrate.cumulative_simpson(np.exp(found.log_density(x)), x=x, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    assert (
        stats.kstest(found.sample(20_000, rng=0)[:, 0], lambda v: np.interp(v, x, cdf)).pvalue
        > 1e-3
    )


def test_drawn_densities_average_to_the_predictive_one():
    found = quick(TWO[:12], NormalInverseWishart([4, 4], 0.1, 4, [[6, 2], [2, 4]]), 3.0)
    for density in (found.density([[0, 0], [4, 4], [8, 9]]), found.density([0, 4, 9], columns=1)):
        draws = density.sample(6000, rng=0)
        assert np.all(np.abs(draws.mean(axis=0) - density.mean) < 4 * stats.sem(draws))
    x = np.linspace(-60, 60, 1201)
    joint = np.exp(found.log_density(np.column_stack([x, np.full_like(x, 4)])))
    assert np.trapezoid(joint, x) == pytest.approx(density.mean[1], rel=1e-3)


def test_the_band_of_one_gaussian_is_that_of_its_parameters():
    x, rng = np.random.default_rng(0).normal(size=30), np.random.default_rng(1)
    found = quick(x, NormalInverseWishart(0, 1, 3, 2), 1e-9, draws=500)
    variance = (2 + np.sum(x**2) - x.sum() ** 2 / 31) / rng.chisquare(33, (100_000, 1))
    values = stats.norm(rng.normal(x.sum() / 31, (variance / 31) ** 0.5), variance**0.5).pdf([0, 2])
    for bound, level in zip(found.density([0, 2]).interval(0.9), (0.05, 0.95), strict=True):
        np.testing.assert_allclose(
            (values < bound).mean(axis=0), level, atol=4 * (0.0475 / 1000) ** 0.5
        )


def test_membership_and_novelty(fit):
    new = pl.DataFrame({"b": [0.0, 8, 4, 1e9], "a": [0.0, 8, 4, -1e9], "note": list("wxyz")})
    membership, novelty = fit.membership(new), fit.novelty(new)
    np.testing.assert_allclose(membership.sum(axis=1), 1)
    np.testing.assert_allclose(membership[:2], np.eye(2), atol=0.01)
    assert 0.1 < membership[2, 0] < 0.9 and novelty[0] < 0.01 and novelty[3] > 0.5
    assert fit.membership(TWO[:0]).shape == (0, 2) and fit.log_density(TWO[:0]).shape == (0,)
    with pytest.raises(ValueError, match="no column 'b'"):
        fit.log_density(pd.DataFrame({"a": [1.0], "c": [1.0]}))


def test_arviz_data_and_the_table_carry_the_names(fit):
    import arviz

    posterior = fit.inference_data["posterior"]
    assert posterior["n_clusters"].shape == posterior["concentration"].shape == (2, 500)
    assert "scale[b]" in arviz.summary(fit.inference_data).index
    assert "a ± sd" in repr(fit)
    assert "&lt;b&gt;" in quick(pd.DataFrame(TWO, columns=["<b>", "c"]))._repr_html_()


def test_settings_follow_the_one_rule():
    base = NormalInverseWishart([0, None], Learned(lower=2, upper=3), Uniform(0, 1.5), [None, 2.0])
    found = quick(TWO, base, 0.7)
    draws = {name: values.values for name, values in found.inference_data["posterior"].items()}
    assert np.all(draws["concentration"] == 0.7) and found.parameters["scale"][1, 1] == 2
    assert np.ptp(draws["mean"], axis=(0, 1)).astype(bool).tolist() == [False, True]
    assert 2 < draws["mean_count"].min() < draws["mean_count"].max() < 3
    assert 1 < draws["dof"].min() < draws["dof"].max() < 1.5


def test_the_default_prior_of_the_scale_is_the_stated_one():
    x, rng = np.array([0.0, 0.01, 0.02, 3.0]), np.random.default_rng(0)
    found = quick(x, NormalInverseWishart(mean=1, mean_count=1), 1e-9, draws=4000, rounds=2)
    dof = rng.lognormal(np.log(4), 1, 400_000)
    scale = dof * rng.gamma(0.5, 2 * x.var(), len(dof))
    after = scale + 4 * x.var() + 0.8 * (x.mean() - 1) ** 2
    weights = (scale > 1e-4 / 12) * dof * (dof + 2) * (scale / after) ** (dof / 2) / after**2
    for name, values in {"dof": dof, "scale": scale}.items():
        logs = np.log(found.inference_data["posterior"][name].values)
        expected = np.average(np.log(values), weights=weights)
        assert logs.mean() == pytest.approx(expected, abs=4 * logs.std() / 4000**0.5)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (Gamma(0.3, 2), stats.gamma(0.3, scale=0.5)),
        (LogNormal(9, 1e-4), stats.lognorm(1e-4, scale=np.exp(9))),
        (Uniform(5, 9), stats.uniform(5, 4)),
    ],
    ids=["skewed", "narrow and far off", "bounded"],
)
def test_one_row_leaves_the_concentration_its_prior(prior, law):
    found = quick([[1]], NormalInverseWishart(0, 1, 3, 1), prior, rounds=20, chains=1, draws=1000)
    draws = found.inference_data["posterior"]["concentration"].values[0]
    assert stats.kstest(draws, law.cdf).pvalue > 1e-3


class HalfCauchy(Prior):
    def log_density(self, x):
        return -np.log1p(x**2)


@pytest.mark.parametrize(
    ("concentration", "workers"), [(None, "loky"), (HalfCauchy(), "threading")]
)
def test_draws_depend_on_neither_workers_nor_blocks(concentration, workers, monkeypatch):
    monkeypatch.setattr("gpframe.mixtures.chain.MOST_LABELS", 3000)
    fits = []
    for backend, n_jobs in (("loky", 1), (workers, 2)):
        with joblib.parallel_config(backend, n_jobs=n_jobs):
            fits.append(quick(TWO, None, concentration))
    np.testing.assert_array_equal(fits[0].partitions, fits[1].partitions)
    assert fits[0].inference_data["posterior"].equals(fits[1].inference_data["posterior"])


def test_no_rng_means_fresh_draws():
    assert len({quick(TWO, rng=None).parameters["concentration"] for _ in range(2)}) == 2


def test_thinning_keeps_every_so_many_of_the_same_draws(monkeypatch):
    whole = quick(TWO)
    monkeypatch.setattr("gpframe.mixtures.chain.MOST_LABELS", 3000)
    thinned = quick(TWO)
    assert thinned.partitions.nbytes <= 3000
    np.testing.assert_array_equal(
        thinned.partitions, whole.partitions.reshape(2, 100, -1)[:, ::7].reshape(-1, 100)
    )
    np.testing.assert_array_equal(thinned.labels, TRUTH)


def test_a_run_that_has_not_mixed_goes_on_and_keeps_its_draws_in_step(monkeypatch):
    monkeypatch.setattr("gpframe.mixtures.chain.MOST_LABELS", 300_000)
    X = blobs(1000, [[0, 0], [3.5, 0]])[0]
    with pytest.warns(SamplingWarning, match="Raise"):
        short = quick(X, draws=501, rounds=1)  # as the default run starts
    with warnings.catch_warnings(action="error"):
        found = quick(X, draws=501, rounds=None)
    counts, before = (fit.inference_data["posterior"]["n_clusters"] for fit in (found, short))
    assert counts.shape == (2, 501) and not counts.equals(before)
    np.testing.assert_array_equal(found.partitions.max(axis=1) + 1, np.ravel(counts[:, ::4]))


def test_many_rows_need_little_memory(monkeypatch):
    X, truth = blobs(20_000, [[0, 0], [12, 0]])
    tracemalloc.start()
    found = quick(X, draws=20, warmup=30, start="one")
    assert np.array_equal(found.labels, truth) and np.isfinite(found.log_density(X)).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 8
    monkeypatch.setattr("gpframe.foundation.memory.free_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"3\.2 GB.*rows="):
        found.coclustering()


def test_a_fit_is_its_own_and_pickles():
    X = TWO.copy()
    found = quick(X)
    X[:] = 0
    copy = pickle.loads(pickle.dumps(found))
    assert isinstance(copy, MixturePosterior) and copy.model == found.model
    np.testing.assert_array_equal(copy.log_density(TWO), quick(TWO).log_density(TWO))


def test_a_short_run_warns():
    with pytest.warns(SamplingWarning, match="Raise"):
        quick(TWO, draws=20)


def test_copied_rows_count_once(tmp_path):
    rows = np.repeat(np.arange(100), 1 + np.arange(100) % 7)
    quick(TWO[rows]).save(tmp_path / "fit")
    found = load(tmp_path / "fit")
    np.testing.assert_array_equal(found.labels, by_size(TRUTH[rows]))
    np.testing.assert_allclose(found.log_density(TWO), quick(TWO).log_density(TWO))
    assert "copies of others: 295 rows" in repr(found) and not quick(TWO.round()).copied_rows


def test_clusters_that_are_one_repeated_value_are_finite_and_remarked_on():
    with pytest.warns(SamplingWarning, match="one repeated value of column"):
        found = quick(np.vstack([TWO, np.full((30, 2), -9)]))
    assert list(found.sizes) == [50, 50, 30] and np.isfinite(found.log_density([[-9, -9]]))


def test_constant_and_dependent_columns_are_set_aside(fit):
    X = pd.DataFrame({"k": 0.1, "a": TWO[:, 0], "b": TWO[:, 1], "c": TWO @ [1, -2] + 5})
    found = quick(X, draws=500)
    assert found.set_aside == ["k", "c"] and "'k', 'c'" in repr(found)
    np.testing.assert_allclose(found.log_density(X), fit.log_density(TWO))
    for k, a, b, c in (found.sample(9, rng=0).T, found.means.T):
        np.testing.assert_allclose(np.column_stack([k, c - a + 2 * b]), [[0.1, 5]] * len(k))
    with pytest.raises(ValueError, match="column 'k' of X, which was set aside"):
        found.density([0.1], columns="k")


def test_one_row_needs_a_scale():
    for X in ([[1, 2]], [[1, 2]] * 5):
        with pytest.raises(ValueError, match=r"cannot be learned.*scale="):
            quick(X)
    found = quick([[1, 2]], NormalInverseWishart(scale=1), Gamma(3, 1), draws=2000)
    assert found.cluster_counts() == {1: 1.0} and np.isfinite(found.log_density([[0, 0]]))
    assert "given 1 row:" in repr(found)
    # One row says nothing about the concentration.
    assert found.parameters["concentration"] == pytest.approx(stats.gamma(3).median(), abs=0.15)


def test_more_columns_than_rows():
    X, truth = blobs(12, [[0] * 30, [6] * 30])
    found = quick(X, draws=500, warmup=500, chains=4)  # one wide cluster is a second, lesser mode
    np.testing.assert_array_equal(found.labels, truth)
    assert np.isfinite(found.log_density(X)).all() and not found.set_aside


def test_a_wild_outlier_sits_alone():
    found = quick(np.vstack([TWO, [1e7, -1e7]]), draws=300, warmup=500)
    np.testing.assert_array_equal(found.labels, [*TRUTH, 2])


def test_dates_are_days_and_other_columns_are_ignored():
    when = np.datetime64("2020-01-01") + (TWO[:, 0] * 86400).astype("timedelta64[s]")
    X = pd.DataFrame({"name": "x", "when": when, "b": TWO[:, 1]})
    found = DirichletProcessMixture(columns=["when", "b"]).fit(X, draws=50, warmup=50, rng=0)
    assert np.array_equal(found.labels, TRUTH) and "2020-01-0" in repr(found)
    with pytest.raises(ValueError, match="column 'name' of X holds text"):
        quick(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quick([[1, 2], [np.nan, 3]]), "Row 1 of column 0"),
        (lambda: quick(TWO * 1e200), "Change their unit"),
        (lambda: quick(TWO, start="two"), "start must be one of"),
        (lambda: quick(TWO, draws=0), "draws must be"),
        (lambda: quick(TWO, rounds=0), "rounds must be"),
        (lambda: quick(TWO, NormalInverseWishart(mean=[0, 0, 0])), "for 3 columns, but X has 2"),
        (lambda: quick(TWO, NormalInverseWishart(dof=1)), "dof must exceed 1"),
        (lambda: quick(TWO, NormalInverseWishart(dof=Learned(upper=0.5))), "dof must exceed 1"),
        (lambda: NormalInverseWishart(scale=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: NormalInverseWishart(scale=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: NormalInverseWishart(mean=[0], scale=np.eye(2)), "scale is for 2 columns"),
        (lambda: NormalInverseWishart(scale=[1, None], lkj_shape=2), "none of it can be fixed"),
        (lambda: NormalInverseWishart(mean_count=0), "mean_count must be finite and positive"),
        (lambda: DirichletProcessMixture(concentration=-1), "concentration must be"),
        (lambda: DirichletProcessMixture(concentration=[1, 2]), "one number or one prior"),
        (lambda: DirichletProcessMixture(concentration=Jeffreys()), "improper"),
        (lambda: DirichletProcessMixture(2.0), "given as concentration="),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
