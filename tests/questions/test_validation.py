"""Cross-validation against fits made by hand, and comparisons against their formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpframe import Model, compare, cross_validate
from gpframe.kernels import Linear, Matern52, RandomEffect
from gpframe.likelihoods import Gaussian, Ordinal, Poisson, Softmax

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.uniform(0, 6, 36), "site": np.resize(list("abcdef"), 36)})
FRAME["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.permutation(36) // 2, "D")
Y = np.sin(FRAME.x.to_numpy()) + 0.2 * RNG.normal(size=36)
FIXED = Model(Matern52(1, 1.5, columns="x"), Gaussian(0.2), mean=0)


def assert_held_out(found, places, model, train, test):
    expected = model.fit(FRAME[train], Y[train]).predictive(FRAME[test])
    assert_allclose(found.mean[places], expected.mean)
    assert_allclose(np.array(found.interval())[:, places], expected.interval())
    assert_allclose(found.log_density(Y[found.rows])[places], expected.log_density(Y[test]))


def test_a_fold_for_each_row_is_loo():
    found, expected = cross_validate(FIXED, FRAME, Y, folds=36), FIXED.fit(FRAME, Y).loo()
    assert_allclose(
        [found.mean, found.sd, found.cdf(Y)], [expected.mean, expected.sd, expected.cdf(Y)]
    )
    assert_allclose(found.cdf(found.band(0.9)[1]), (1 + 0.9 ** (1 / 36)) / 2)
    assert found.sample(3, rng=0).shape == (3, 36)


def test_a_fold_learns_its_parameters_from_the_other_rows():
    model, folds = Model(Matern52(columns="x")), np.arange(36) % 2
    found = cross_validate(model, FRAME, Y, folds)
    assert_held_out(found, folds == 1, model, folds == 0, folds == 1)


def test_a_group_is_left_out_whole_and_is_new():
    model = FIXED.replace(kernel=FIXED.kernel + RandomEffect(3, columns="site"))
    found, own = cross_validate(model, FRAME, Y, groups="site"), (FRAME.site == "c").to_numpy()
    assert_held_out(found, own, model, ~own, own)
    assert cross_validate(model, FRAME, Y, 2, FRAME.site).sd.min() > 3


def test_forward_blocks_see_only_the_past():
    found, day = cross_validate(FIXED, FRAME, Y, 2, forward="day"), FRAME.day.dt.day.to_numpy()
    assert_allclose(found.rows, np.flatnonzero(day > 6))
    assert_held_out(found, day[found.rows] > 12, FIXED, day <= 12, day > 12)


def test_a_class_that_a_fold_lacks_still_has_a_probability():
    labels = np.where(np.arange(36) == 0, "rare", np.where(Y > 0, "up", "down"))
    found = cross_validate(Model(FIXED.kernel, Softmax()), FRAME, labels, 3)
    assert_allclose(found.probabilities.sum(axis=1), 1)
    assert np.isfinite(found.log_density(labels)).all()
    assert np.mean(found.mode == labels) > 0.8


def test_compare_gives_sums_and_their_standard_errors():
    line = Model(Linear(1, columns="x"), Gaussian(0.6)).fit(FRAME, Y)
    curve = cross_validate(FIXED, FRAME, Y)
    table, own = compare({"line": line, "curve": curve}), line.loo().log_density(Y)
    gaps = own - curve.log_density(Y)
    assert list(table.index) == ["curve", "line"]
    expected = [own.sum(), 6 * own.std(ddof=1), gaps.sum(), 6 * gaps.std(ddof=1)]
    assert_allclose(table.loc["line"], expected)
    assert not table.loc["curve", ["difference", "difference_se"]].any()


def test_errors_count_whole_groups():
    found = cross_validate(FIXED, FRAME, Y, groups="site")
    totals = pd.Series(found.log_density(Y)).groupby(FRAME.site).sum()
    assert_allclose(compare({"only": found}).score_se, 6**0.5 * totals.std())


def test_beside_counts_a_density_becomes_a_probability():
    counts = np.random.default_rng(1).poisson(0.1, 36)
    normal = FIXED.replace(likelihood=Gaussian(0.3)).fit(FRAME, counts).loo()
    table = compare({"normal": normal, "counts": Model(FIXED.kernel, Poisson()).fit(FRAME, counts)})
    mass = normal.cdf(counts + 0.5) - normal.cdf(counts - 0.5)
    assert_allclose(table.score["normal"], np.log(mass).sum())


@pytest.mark.parametrize(
    "other",
    [
        lambda: FIXED.fit(FRAME[1:], Y[1:]),
        lambda: FIXED.fit(FRAME[::-1], Y[::-1]),
        lambda: FIXED.fit(FRAME, 2 * Y),
        lambda: cross_validate(FIXED, FRAME, Y, 2, forward="day"),
    ],
)
def test_fits_of_different_rows_are_refused(other):
    with pytest.raises(ValueError, match="same rows"):
        compare({"whole": FIXED.fit(FRAME, Y), "other": other()})


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match=r"loo\(\) or cross_validate"):
        compare({"fitted": FIXED.fit(FRAME, Y).predictive(FRAME)})
    for arguments, message in [
        ({"folds": 1}, "at least 2"),
        ({"groups": np.zeros(36)}, "at least two"),
        ({"groups": "site", "forward": "day"}, "Give one of"),
        ({"forward": "day", "folds": 30}, "Use fewer"),
        ({"groups": FRAME.site[::-1]}, "different orders"),
    ]:
        with pytest.raises(ValueError, match=message):
            cross_validate(FIXED, FRAME, Y, **arguments)


def test_forward_follows_an_ordered_type_and_refuses_other_text():
    months = np.repeat(["Jan", "Feb", "Mar"], 12)
    ordered = pd.Categorical(months, ["Jan", "Feb", "Mar"], ordered=True)
    assert_allclose(cross_validate(FIXED, FRAME, Y, 2, forward=ordered).rows, np.arange(12, 36))
    with pytest.raises(ValueError, match="no order in time"):
        cross_validate(FIXED, FRAME, Y, 2, forward=months)


def test_likelihoods_that_number_classes_differently_are_compared():
    ratings = 1 + np.digitize(Y, [-0.4, 0.4])
    likelihoods = {"ordered": Ordinal([1, 2, 3], first=-0.5, gaps=1.0), "plain": Softmax()}
    fits = {n: Model(FIXED.kernel, one).fit(FRAME, ratings).loo() for n, one in likelihoods.items()}
    for name, score in compare(fits).score.items():
        assert_allclose(score, fits[name].log_density(ratings).sum())
