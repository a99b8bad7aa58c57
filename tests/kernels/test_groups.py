"""`White` on a column of labels is a random effect, and on a measurement a nugget."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strategies import assert_same_distribution

from gpframe import Model, load
from gpframe.kernels import Categorical, Matern52, White
from gpframe.likelihoods import Gaussian

rng = np.random.default_rng(0)
x, CODES = rng.uniform(0, 5, 24), np.repeat(np.arange(6), 4)
y = np.sin(x) + rng.normal(size=6)[CODES] + rng.normal(0, 0.3, 24)
NUMBERED = pd.DataFrame({"x": x, "subject": CODES})
NAMED = NUMBERED.assign(subject=np.array(list("ucsdab"))[CODES])
SMOOTH, EFFECT = Matern52(1, 2, columns="x"), White(0.7, columns="subject")
labelled = pytest.mark.parametrize(
    "table",
    [
        NAMED,
        NAMED.astype({"subject": "category"}),
        NUMBERED,
        NUMBERED.astype(float),
        NUMBERED.assign(subject=CODES + 2**60),
    ],
)


def fixed(kernel, mean=0):
    return Model(kernel, Gaussian(0.3), mean=mean)


@labelled
def test_a_kernel_of_all_the_columns_passes_the_groups_by(table):
    assert_array_equal((Matern52(1, 2) + EFFECT)(table), (SMOOTH + EFFECT)(NUMBERED))
    names = Model(Matern52() + White(columns="subject"), mean="linear").objective(table, y).names
    assert not any("subject" in name for name in names)


@labelled
def test_each_unseen_label_is_a_group_of_its_own(table):
    posterior = fixed(Matern52(1, 2) + EFFECT).fit(table[:16], y[:16])
    effects = posterior.latent(table[16:], part="White")
    assert_array_equal(effects.mean, 0)
    assert_allclose(effects.covariance, 0.49 * np.equal.outer(CODES[16:], CODES[16:]))


@labelled
def test_an_update_keeps_its_new_groups_apart(table, tmp_path):
    posterior = fixed(Matern52(1, 2) + EFFECT).fit(table[:8], y[:8])
    posterior = posterior.update(table[8:14], y[8:14]).update(table[14:20], y[14:20])
    posterior.save(tmp_path / "fit")
    expected = fixed(SMOOTH + EFFECT).fit(NUMBERED[:20], y[:20]).latent(NUMBERED[::-1])
    for same in (posterior, load(tmp_path / "fit")):
        assert_same_distribution(same.latent(table[::-1]), expected)


def test_an_averaged_fit_takes_new_groups_as_it_does_new_numbers():
    model = Model(Matern52() + White(columns="subject"))
    named, numbered = (
        model.fit(table[:20], y[:20]).update(table[20:], y[20:]) for table in (NAMED, NUMBERED)
    )
    assert_allclose(named.latent(NAMED).mean, numbered.latent(NUMBERED).mean, atol=0.02)
    assert "'subject' is taken for groups" in str(numbered)


def test_a_mean_function_is_told_that_a_group_is_new():
    posterior = fixed(EFFECT, lambda X: 5.0 * np.equal(X["subject"], None)).fit(NAMED, y)
    assert_allclose(posterior.latent({"x": 0, "subject": ["p", "q"]}).mean, 5)


@pytest.mark.parametrize(
    ("kernel", "label", "message"),
    [
        (EFFECT, "A ", "differ only in case"),
        (EFFECT, 7, "as text in both places"),
        (EFFECT + Categorical(1, 1, rank=0, columns="subject"), "new", "unknown to the model"),
    ],
)
def test_a_doubtful_new_label_is_refused(kernel, label, message):
    with pytest.raises(ValueError, match=message):
        fixed(kernel).fit(NAMED, y).latent({"subject": [label]})


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (NUMBERED, None),
        (NUMBERED, ["x", "subject"]),
        (NUMBERED[["subject"]], "subject"),
        ({"t": CODES / 4, "x": x}, "t"),
        ({"t": np.arange(24), "x": x}, "t"),
        ({"row": CODES, "seat": np.arange(24) % 4, "x": x}, ["row", "seat"]),
    ],
)
def test_a_nugget_hides_no_column(table, columns):
    smooth, nugget = Matern52(1, 2), White(0.7, columns=columns)
    assert_allclose((smooth + nugget)(table), smooth(table) + nugget(table))


def test_numbers_that_another_kernel_names_are_not_labels():
    parts = Matern52(1, 2), Matern52(1, 9, columns="subject"), EFFECT
    found = (parts[0] + parts[1] + parts[2])(NUMBERED)
    assert_allclose(found, sum(part(NUMBERED) for part in parts))
