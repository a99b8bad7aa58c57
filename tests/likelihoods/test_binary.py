from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from likelihoods.cases import one, predict
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpframe import Model
from gpframe.kernels import Matern52
from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
)


def test_the_logit_probabilities_that_shortcuts_miss():
    found = [predict("logit", *latent).mean[0] for latent in [(3, 25), (-8, 4), (3, 1e4)]]
    assert_allclose(found, [0.7140, 0.002311, 0.5120], rtol=2e-4)


@pytest.mark.parametrize("f", [-5, -29.9, -30.1, -40, -1e4])
def test_probit_stays_exact_far_out(f):
    likelihood, step = BernoulliProbit(), 1e-4 * abs(f)
    values = np.array([f - step, f, f + step])
    chain = [likelihood.log_density(one(1), values), *likelihood.derivatives(one(1), values)]
    assert chain[0][1] == pytest.approx(stats.norm.logcdf(f))
    for function, slope in pairwise(chain):
        assert slope[1] == pytest.approx((function[2] - function[0]) / (2 * step), rel=1e-3)


def classify(y, **options):
    return Model(Matern52(2, 1), BernoulliLogit(**options), mean=0).fit(range(len(y)), y)


def test_labels_of_any_usual_kind_agree():
    ones = np.array([0, 1, 1, 0, 1])
    words, expected = np.where(ones, "yes", "no"), classify(ones).predictive([1.5]).mean
    for y in (2 * ones - 1, ones == 1, words, pd.Series(words, dtype="category"), ones.tolist()):
        assert_array_equal(classify(y).predictive([1.5]).mean, expected)
    assert "class 1 is 'yes'" in repr(classify(words))
    assert_allclose(classify(words).predictive([1.5]).log_density(["yes"]), np.log(expected))
    assert_allclose(classify(ones + 1, classes=(2, 1)).predictive([1.5]).mean, 1 - expected)
    assert classify([1, 1, 1]).predictive([1]).mean > 0.7


@pytest.mark.parametrize("classes", [None, (2, 1)])
def test_a_binary_cdf_takes_any_number(classes):
    found = classify([0, 1, 1] if classes is None else [2, 1, 1], classes=classes).predictive([1.5])
    zero = 1 - found.mean[0]
    assert_allclose([found.cdf(y)[0] for y in (-1, 0, 0.5, 1, 2)], [0, zero, zero, 1, 1])


RANKS = ["low", "high", "high", "low"]


@pytest.mark.parametrize(
    "y",
    [
        ["no", "Yes", "Yes", "no"],
        ["No", " yes", " yes", "No"],
        pd.Categorical(["no", "Yes", "Yes", "no"]),
        pd.Categorical(RANKS, ["low", "high"], ordered=True),
        pd.Series(pd.Categorical(RANKS, ["low", "middle", "high"], ordered=True)),
        pd.cut([5, 15, 15, 5], [2, 10, 20]),
        pl.Series(RANKS, dtype=pl.Enum(["low", "high"])),
        pa.DictionaryArray.from_arrays([0, 1, 1, 0], ["low", "high"], ordered=True),
    ],
)
def test_class_1_is_the_higher_in_rank_or_the_later_in_the_alphabet(y):
    expected = classify([0, 1, 1, 0]).predictive([1.5]).mean
    assert_array_equal(classify(y).predictive([1.5]).mean, expected)


def test_a_lone_label_needs_its_class_to_be_known():
    with pytest.raises(ValueError, match=r"one label, 'no'.*classes="):
        classify(["no", "no"])
    with pytest.raises(ValueError, match=r"differ only in case.*classes="):
        classify(["yes", "Yes"])
    expected = classify([0, 0]).predictive([1]).mean
    named = classify(["no", "no"], classes=("no", "yes"))
    for posterior in (named, classify(pd.Categorical(["no", "no"], ["no", "yes"]))):
        assert_array_equal(posterior.predictive([1]).mean, expected)


def test_the_second_class_may_come_in_an_update():
    first = classify(["yes", "yes"])
    assert_allclose(np.exp(first.predictive([1]).log_density("no")), 1 - first.predictive([1]).mean)
    updated, at_once = first.update([2], ["no"]), classify([1, 1, 0])
    assert_allclose(updated.predictive([1.5]).mean, at_once.predictive([1.5]).mean, 1e-5)
    assert "class 1 is 'yes', and class 0 is 'no'" in repr(updated)
    with pytest.raises(ValueError, match="row 0 is 'maybe'"):
        updated.update([3], ["maybe"])


def test_a_replaced_likelihood_fits_as_one_that_was_given():
    given = Model(Matern52(2, 1), BernoulliLogit(), mean=0)
    replaced = Model(Matern52(2, 1), mean=0).replace(likelihood=BernoulliLogit())
    assert replaced == given
    assert repr(replaced.fit(range(4), RANKS)) == repr(given.fit(range(4), RANKS))
