"""Columns with a heap of equal values, and noise that is far from Gaussian."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score as agreement

from gpframe import load, plots
from gpframe.mixtures import DirichletProcessMixture

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")  # short runs

rng = np.random.default_rng(0)
TRUTH = np.arange(400) % 2
NOISE, UNIFORM = rng.normal(size=(400, 3)), rng.random(400)
BLOBS = NOISE[:, :2] + 7 * TRUTH[:, None]
EXTRA = {
    "uniform": UNIFORM,
    "row number": np.arange(400),
    "exponential": -np.log(UNIFORM),
    "zeros and amounts": (UNIFORM > 0.4) * np.exp(NOISE[:, 2]),
    "zeros that differ by group": (UNIFORM > 0.7 - 0.6 * TRUTH) * (5 + 8 * TRUTH + NOISE[:, 2]),
    "clipped at both ends": np.clip(NOISE[:, 2], -1, 1),
}


def quick(*columns):
    options = {"draws": 100, "warmup": 150, "chains": 2, "rounds": 1, "rng": 0}
    return DirichletProcessMixture().fit(np.column_stack(columns), **options)


@pytest.mark.parametrize("extra", EXTRA)
def test_such_a_column_leaves_the_clusters_of_the_others(extra):
    found = quick(BLOBS, EXTRA[extra])
    assert agreement(found.labels, TRUTH) > 0.97
    assert found.binned == [2] and not found.categorical and "binned" in repr(found)


def test_groups_that_differ_in_such_a_column_alone_are_still_found():
    three, ten = np.arange(400) % 3, np.arange(400) % 10
    assert (
        agreement(quick(NOISE[:, 0], (three > 0) * (7 * three + NOISE[:, 1])).labels, three) > 0.9
    )
    assert not quick(NOISE[:, 0], 8 * ten + NOISE[:, 1]).binned
    assert not quick(UNIFORM, np.sin(6 * UNIFORM) + 0.1 * NOISE[:, 0]).binned


def test_the_density_is_a_probability_at_the_heap_and_new_rows_follow_it(tmp_path):
    amounts = EXTRA["zeros that differ by group"]
    quick(BLOBS, amounts).save(tmp_path / "fit")
    found, share = load(tmp_path / "fit"), np.mean(amounts == 0)
    at_zero = found.density([0.0], columns=2)
    assert at_zero.mean == pytest.approx(share, abs=0.005)
    assert at_zero.sd == pytest.approx(np.sqrt(share * (1 - share) / 400), rel=0.2)
    x = 9 + np.sinh(np.linspace(-8, 8, 8000))
    assert np.trapezoid(found.density(x, columns=2).mean, x) == pytest.approx(1 - share, abs=0.005)
    ax = plots.density(found, np.arange(20), along=2)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1 - share)
    curve, heap = ax.lines
    assert 0 not in curve.get_xdata() and f"{at_zero.mean[0]:.2f}" in heap.get_label()
    plt.close("all")
    new = found.sample(4000, rng=0)
    assert stats.ks_2samp(new[:, 2], amounts).statistic < 0.05
    assert np.mean(new[new[:, 0] > 3.5, 2] == 0) == pytest.approx(0.1, abs=0.05)
    usual, far = found.log_density([[7, 7, 13], [7, 7, 1e6]])
    assert -np.inf < far < usual - 20


def test_a_row_just_outside_the_histogram_belongs_as_one_just_inside():
    small = np.arange(400) % 4 == 0
    for extra in (small * rng.gamma(3, 10, 400), UNIFORM):
        found = quick(NOISE[:, 0] + 5 * small, extra)
        inside, outside = found.membership([[2.5, extra.max()], [2.5, 1.01 * extra.max()]])
        assert found.binned == [1] and outside == pytest.approx(inside)


def test_new_counts_are_not_negative():
    heavy = (UNIFORM > 0.5) * np.ceil(np.exp(4 + 3 * NOISE[:, 2]))
    for counts in (heavy, np.floor(30 * UNIFORM)):
        found = quick(BLOBS, counts)
        assert found.binned == [2] and found.sample(2000, rng=0)[:, 2].min() == 0


def test_zeros_that_columns_share_are_not_copies_but_resampled_rows_are():
    found = quick((UNIFORM[:, None] < 0.4) * np.exp(NOISE[:, :2] / 2))
    assert not found.copied_rows
    assert np.mean(~found.sample(2000, rng=0).any(axis=1)) == pytest.approx(0.6, abs=0.08)
    picks = np.random.default_rng(1).integers(400, size=400)
    assert quick(BLOBS[picks]).copied_rows == 400 - len(set(picks))


def test_rows_that_are_equal_by_chance_all_count_in_the_choice_of_bins():
    assert quick(EXTRA["zeros and amounts"], TRUTH).binned == [0]
    groups = np.arange(3000) % 2
    found = quick(np.round(rng.normal(0, 2, (3000, 2)) + np.outer(groups, [7, 0])))
    assert not found.binned and agreement(found.labels, groups) > 0.7


def test_columns_that_each_look_like_noise_keep_their_joint_clusters():
    square = np.random.default_rng(1).random((400, 2))
    assert len(quick(square).sizes) == 1
    stripes = quick(square, (square.sum(axis=1) + 0.02 * NOISE[:, 0]) % 1)
    assert not stripes.binned and len(stripes.sizes) > 1


def test_many_rows_need_no_room_for_each_bin():
    found = DirichletProcessMixture().fit(
        np.column_stack([NOISE[:, 0], UNIFORM]), draws=10, warmup=10, chains=1, rng=0
    )
    found.log_density(found.sample(rng=0))
    tracemalloc.start()
    found.log_density(rows := found.sample(200_000, rng=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.binned == [1] and peak < 7 * rows.nbytes


def test_copies_do_not_make_noise_look_like_groups():
    found = quick(np.tile(np.column_stack([BLOBS, UNIFORM]), (3, 1)))
    assert found.binned == [2] and agreement(found.labels[:400], TRUTH) > 0.97


def test_a_heap_in_every_column_leaves_a_correlated_group_whole():
    X = NOISE[:, :2] @ [[1, 0.9], [0, 0.4]]
    assert list(quick(np.vstack([X, np.full((100, 2), -9)])).sizes) == [400, 100]
