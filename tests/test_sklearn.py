import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpframe import Model
from gpframe.inference import MCMC, Laplace
from gpframe.kernels import Categorical, Geographic, Linear, Matern52
from gpframe.likelihoods import BernoulliProbit, Gaussian, Poisson, Softmax
from gpframe.sklearn import DPClusterer, GPClassifier, GPRegressor

rng = np.random.default_rng(0)
X = rng.uniform(0, 5, (60, 2))
y = np.sin(X).sum(axis=1) + rng.normal(0, 0.1, 60)
BLOBS, LABELS = make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
FOLDS = KFold(3, shuffle=True, random_state=0)


# The checks fit some two hundred times, so the costlier estimators get light settings.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        GPRegressor(),
        GPClassifier(Matern52(amplitude=2, lengthscale=2), inference=Laplace(), mean=0),
        DPClusterer(draws=40, warmup=40, chains=1),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_regressor_is_the_model():
    expected = Model(Matern52()).fit(X, y).predictive(X + 0.1)
    regressor = GPRegressor().fit(X, y)
    assert_allclose(regressor.predict(X + 0.1), expected.mean)
    assert_allclose(regressor.predict(X + 0.1, return_std=True), [expected.mean, expected.sd])


def test_the_regressor_works_in_pipelines_and_searches():
    pipeline = make_pipeline(StandardScaler(), GPRegressor())
    assert cross_val_score(pipeline, X, y, cv=FOLDS).min() > 0.9
    grid = {"gpregressor__kernel": [Linear(), Matern52()]}
    best = GridSearchCV(pipeline, grid, cv=FOLDS).fit(X, y).best_params_
    assert best == {"gpregressor__kernel": Matern52()}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_names_dates_and_categories(frame):
    days = np.datetime64("2024-01-01", "ms") + np.arange(60) * np.timedelta64(1, "D")
    table = frame({"day": days, "site": ["a", "b"] * 30})
    values = np.sin(np.arange(60) / 5) * np.tile([1, -3], 30) + rng.normal(0, 0.05, 60)
    regressor = GPRegressor(Matern52(columns="day") * Categorical(columns="site"))
    assert cross_val_score(regressor, table, values, cv=FOLDS).min() > 0.9
    assert list(regressor.fit(table, values).feature_names_in_) == ["day", "site"]


def test_values_known_for_each_row_travel_with_the_folds():
    errors = {"error_sd": np.full(60, 0.1)}
    assert cross_val_score(GPRegressor(), X, y, cv=FOLDS, params=errors).min() > 0.9
    counts = GPRegressor(likelihood=Poisson()).fit(X, rng.poisson(50, 60), exposure=10)
    assert_allclose(counts.predict(X, exposure=2), 10, rtol=0.2)


def test_values_known_for_each_row_are_routed_to_the_score_too():
    exposure = np.linspace(1, 30, 60)
    counts = np.random.default_rng(0).poisson(20 * exposure)
    regressor = GPRegressor(Matern52(0.1, 9), Poisson())
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(regressor, X, counts, cv=FOLDS, params={"exposure": exposure})
        assert scores.min() > 0.9
        asking = GPRegressor(Matern52(1, 2)).set_fit_request(error_sd=True)
        scores = cross_val_score(asking, X, y, cv=FOLDS, params={"error_sd": np.full(60, 0.1)})
        assert scores.min() > 0.9


def test_the_covariance_is_that_of_a_new_y():
    regressor, kernel = GPRegressor(Matern52(1, 2), Gaussian(0.3), mean=0), Matern52(1, 2)
    Z, noise = X[:4] + 0.1, 0.09
    weights = np.linalg.solve(kernel(X) + noise * np.eye(60), kernel(X, Z))
    mean, covariance = regressor.fit(X, y).predict(Z, return_cov=True)
    assert_allclose(mean, y @ weights)
    assert_allclose(covariance, kernel(Z) - kernel(Z, X) @ weights + noise * np.eye(4))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda fitted: fitted.predict(X, return_sd=True), "return_sd"),
        (lambda fitted: fitted.predict(X, return_std=True, return_cov=True), "not both"),
        (lambda fitted: fitted.fit(X, y, sample_weight=np.ones(60)), "larger error_sd"),
        (lambda fitted: fitted.fit(pd.DataFrame(X), pd.Series(y)[::-1]), "different orders"),
        (lambda fitted: fitted.set_params(kernel__length_scale=1), "length_scale"),
        (lambda fitted: fitted.set_params(kernel__lengthscale=-1), "positive"),
        (lambda fitted: fitted.set_params(solver__neighbors=9), "Give the estimator that part"),
    ],
)
def test_mistakes_are_named(attempt, message):
    fitted = GPRegressor(Matern52(1, 2), Gaussian(0.3), mean=0).fit(X, y)
    with pytest.raises((TypeError, ValueError), match=message):
        attempt(fitted)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_sample_weight_may_be_passed_as_none():
    fixed = {"kernel": Matern52(1, 2), "mean": 0}
    for estimator in (GPRegressor(**fixed), GPClassifier(**fixed), DPClusterer(draws=9, warmup=9)):
        assert estimator.fit(BLOBS, LABELS, sample_weight=None).predict(BLOBS).shape == (60,)


def test_a_search_reaches_the_arguments_of_each_part():
    grid = {"kernel__lengthscale": [0.01, 2], "likelihood__noise_sd": [0.1, 30]}
    best = GridSearchCV(GPRegressor(), grid, cv=FOLDS, error_score="raise").fit(X, y)
    model = best.best_estimator_
    assert (model.kernel, model.likelihood) == (Matern52(lengthscale=2), Gaussian(0.1))


def test_the_terms_of_a_kernel_go_by_their_printed_names():
    def changed(kernel, **params):
        return GPRegressor().set_params(kernel=kernel, **params).kernel

    one, place = Matern52(), {"longitude": 0, "latitude": 1}
    assert changed(one + one, kernel__Matern52_2__amplitude=3) == one + Matern52(3)
    found = changed(one * Linear(name="trend") + one, kernel__trend__origin=3)
    assert found == one * Linear(origin=3, name="trend") + one
    found = changed(Geographic(one, **place), kernel__amplitude=3)
    assert found == Geographic(Matern52(3), **place)
    with pytest.raises(ValueError, match="'Matern52', 'Linear'"):
        changed(one + Linear(), kernel__lengthscale=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_state_seeds_the_sampler():
    first, again, other = (
        GPRegressor(inference=MCMC(20, 20, 1), random_state=seed).fit(X[:9], y[:9]).predict(X)
        for seed in (np.random.RandomState(0), np.random.RandomState(0), 1)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_two_classes_are_one_model():
    names = np.where(y > 0.3, "high", "low")
    expected = Model(Matern52(), BernoulliProbit()).fit(X, names).predictive(X).mean
    assert_allclose(GPClassifier().fit(X, names).predict_proba(X), np.c_[1 - expected, expected])


def test_several_classes_get_softmax_unless_a_binary_likelihood_is_named():
    kernel = Matern52(2, 3)
    each = [Model(kernel, BernoulliProbit()).fit(BLOBS, k == LABELS) for k in range(3)]
    expected = np.column_stack([posterior.predictive(X).mean for posterior in each])
    found = GPClassifier(kernel, BernoulliProbit()).fit(BLOBS, LABELS).predict_proba(X)
    assert_allclose(found, expected / expected.sum(axis=1, keepdims=True))
    expected = Model(kernel, Softmax()).fit(BLOBS, LABELS).predictive(X).probabilities
    assert_allclose(GPClassifier(kernel).fit(BLOBS, LABELS).predict_proba(X), expected)
    pipeline = make_pipeline(StandardScaler(), GPClassifier())
    assert cross_val_score(pipeline, BLOBS, LABELS, cv=2, scoring="neg_log_loss").min() > -0.2


def test_the_classifier_needs_a_binary_likelihood():
    with pytest.raises(ValueError, match="likelihood must be BernoulliProbit"):
        GPClassifier(likelihood=Gaussian()).fit(BLOBS, LABELS)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_clusterer_finds_blobs_and_scores_new_rows():
    pipeline = make_pipeline(StandardScaler(), DPClusterer(draws=100, warmup=100, random_state=0))
    labels = pipeline.fit_predict(BLOBS)
    assert adjusted_rand_score(labels, LABELS) == 1
    assert_array_equal(pipeline.predict(BLOBS + 0.1), labels)
    one_normal = -(1 + np.log(2 * np.pi))  # about what a single cluster would score
    assert cross_val_score(pipeline, BLOBS, cv=FOLDS).min() > one_normal + 0.5
