import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from strategies import assert_same_distribution

from gpframe import Model
from gpframe.kernels import Categorical, Linear, Matern52, White
from gpframe.likelihoods import Gaussian
from gpframe.means import LevelMeans
from gpframe.solvers import InducingPoints, Vecchia
from gpframe.testing import check_kernel

GAIN = {"ice": -40.0, "sea": 1.0, "wind": 3.0}
LEVEL = {"ice": 900.0, "sea": 0.0, "wind": 7.0}


def truth(frame):
    return frame.output.map(LEVEL) + frame.output.map(GAIN) * np.sin(frame.x)


@pytest.fixture(scope="module")
def outputs():
    """Three outputs of one signal, in their own units. Ice was not measured beyond x = 6."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0, 10, 90), "output": rng.choice(list(GAIN), 90)})
    frame = frame[(frame.output != "ice") | (frame.x < 6)]
    return frame, truth(frame) + 0.05 * rng.standard_normal(len(frame))


@pytest.fixture(scope="module")
def posterior(outputs):
    kernel = Matern52() * Categorical(columns="output")
    return Model(kernel, mean=LevelMeans(columns="output")).fit(*outputs)


@pytest.mark.parametrize(
    ("levels", "rank"), [(1, None), (2, None), (4, None), (4, 0), (4, 1), (7, None)]
)
def test_it_conforms_alone_and_in_a_product(levels, rank):
    rows = np.column_stack([np.arange(21) % levels, np.linspace(0, 3, 21)])
    check_kernel(Categorical(rank=rank), rows[:, 0])
    check_kernel(Matern52() * Categorical(rank=rank, columns=0), rows)


def test_values_follow_the_formula():
    w, sds = np.array([0.5, -1.0, 2.0]), 2 * np.array([1, 3, 0.1])
    R = (np.outer(w, w) + np.eye(3)) / np.sqrt(np.outer(1 + w**2, 1 + w**2))
    kernel = Categorical(2, [3, 0.1], np.arcsinh(w), rank=1, levels=["z", "a", "m"])
    assert_allclose(kernel(["z", "a", "m"]), np.outer(sds, sds) * R)
    assert_allclose(kernel(["m"], ["z"]), [[sds[0] * sds[2] * R[0, 2]]])
    assert kernel.correlation.loc["a", "m"] == pytest.approx(R[1, 2])


def test_few_levels_can_have_any_correlation():
    R = np.array([[1, -0.45, -0.4], [-0.45, 1, -0.3], [-0.4, -0.3, 1]])  # no one factor gives it
    root = np.linalg.cholesky(R)
    loadings = np.arcsinh((root / root.diagonal()[:, None])[np.tril_indices(3, -1)])
    assert_allclose(Categorical(1, 1, loadings)([1, 2, 3]), R)


def test_an_output_is_filled_in_from_the_others(outputs, posterior):
    gap = pd.DataFrame({"output": "ice", "x": np.linspace(6.5, 9.5, 10)})
    frame, y = outputs
    ice = frame.output == "ice"
    alone = Model(Matern52()).fit(frame.x[ice], y[ice]).latent(gap.x)
    joint = posterior.latent(gap)
    error = np.abs(joint.mean - truth(gap))
    assert error.max() < 0.25 * np.abs(alone.mean - truth(gap)).max()
    assert np.all(error < 3 * joint.sd)


def test_correlations_and_scales_are_read_by_name(posterior):
    correlation = posterior.model.kernel.find("Categorical").correlation
    assert correlation.loc["ice", "sea"] < -0.95 < 0.95 < correlation.loc["wind", "sea"]
    assert_allclose(posterior.parameters["Categorical.scales"], [1 / 40, 3 / 40], rtol=0.15)
    assert f"ice and sea {correlation.loc['ice', 'sea']:.3f}" in str(posterior)
    assert "Categorical.scales[wind]" in str(posterior)


def test_a_first_level_that_opposes_all_the_rest_is_found_at_low_rank():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 10, 96), np.arange(96) % 6])
    y = np.where(X[:, 1], 1, -1) * np.sin(X[:, 0]) + 0.05 * rng.standard_normal(96)
    fitted = Model(Matern52() * Categorical(columns=1, rank=1)).fit(X, y).model.kernel
    assert np.all(fitted.find("Categorical").correlation.loc[0, 1:] < -0.9)


def test_text_categories_and_integer_codes_agree(outputs, posterior):
    frame, y = outputs
    codes = frame.output.map({"ice": 2, "sea": 10, "wind": 11})
    native = pl.DataFrame({"x": frame.x.tolist(), "output": frame.output.tolist()})
    model = Model(Matern52() * Categorical(columns="output"), mean=LevelMeans(columns="output"))
    expected = model.objective(frame, y)
    for X in [
        frame.astype({"output": "category"}),
        frame.assign(output=codes),
        frame.assign(output=codes.astype("category")),
        native,
        native.cast({"output": pl.Categorical}),
        native.cast({"output": pl.Enum(["wind", "ice", "sea"])}),
    ]:
        assert model.objective(X, y).value(expected.start) == expected.value(expected.start)


@pytest.mark.parametrize(("seen", "unseen"), [(["a", "b"], "c"), ([3, 7], 5)])
def test_an_unseen_level_is_named_at_once(seen, unseen):
    posterior = Model(Categorical()).fit(seen * 3, np.arange(6))
    with pytest.raises(ValueError, match=f"level {unseen!r} in column 0 of X"):
        posterior.latent([seen[0], unseen])


def test_the_fitted_model_keeps_its_levels_on_rows_that_lack_one(outputs, posterior):
    frame, y = outputs
    first = frame.output != "ice"
    stepwise = posterior.model.fit(frame[first], y[first]).update(frame[~first], y[~first])
    assert_same_distribution(stepwise.latent(frame), posterior.model.fit(frame, y).latent(frame))


def test_a_listed_level_with_no_rows_has_its_prior():
    kernel = Categorical(2, scales=1, rank=0, levels=["a", "b", "new"])
    latent = Model(kernel, Gaussian(0.1), mean=0).fit(["a", "b"], [1, 2]).latent(["new"])
    assert (latent.mean, latent.sd) == (0, 2)


@pytest.mark.parametrize("solver", [Vecchia(neighbors=90), InducingPoints(90)])
def test_approximate_solvers_take_it(outputs, posterior, solver):
    fitted = posterior.model
    again = Model(fitted.kernel, fitted.likelihood, mean=fitted.mean, solver=solver).fit(*outputs)
    assert_same_distribution(again.latent(outputs[0]), posterior.latent(outputs[0]), 1e-5)


def test_kernels_of_all_the_columns_pass_the_categorical_one_by(outputs):
    kernel = (Matern52() + Linear()) * Categorical(columns="output", scales=1, rank=0)
    names = Model(kernel, mean="linear").objective(*outputs).names
    assert [name for name in names if "[" in name] == ["mean.slope[x]"]


def test_white_on_labels_is_a_random_effect():
    posterior = Model(White(1), Gaussian(1), mean=0).fit(["a", "a", "b"], [3, 6, 2])
    assert_allclose(posterior.latent(["a", "b"]).mean, [3, 1])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Categorical(columns=[0, 1]), "one column"),
        (lambda: Categorical(rank=-1), "rank"),
        (lambda: Categorical(levels=["a", "a"]), "distinct"),
        (lambda: Categorical(levels="ab"), "distinct"),
        (lambda: Categorical().correlation, "Fit the model"),
        (lambda: Categorical(levels=[1, 2]).correlation, "Fit the model"),
        (lambda: Categorical(1)([[0, 1]]), "which column"),
        (lambda: Categorical(1, 1, 0, levels=["a"])(["b"]), "level 'b'"),
        (lambda: Categorical(1, [1, 2, 3], 0)(["a", "b"]), "scales has 3 values"),
        (lambda: (Categorical(1, 1, 0) * Matern52(1, 1))([1, 2]), "is categorical"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_many_small_groups_share_a_scale_so_that_intervals_cover():
    rng, group = np.random.default_rng(1), np.arange(800) % 40
    X = np.column_stack([rng.random(800), group])
    f = np.sin(5 * X[:, 0]) * rng.normal(1, 0.3, 40)[group] + rng.normal(0, 0.5, 40)[group]
    model = Model(Matern52() * Categorical(columns=1))
    latent = model.fit(X[:120], f[:120] + rng.normal(0, 0.2, 120)).latent(X[120:])
    lower, upper = latent.interval(0.95)
    shares = ((lower < f[120:]) & (f[120:] < upper)).reshape(-1, 40).mean(axis=0)
    assert shares.mean() > 0.95 - 3 * shares.std(ddof=1) / np.sqrt(40)
    assert np.std(latent.mean - f[120:]) < 0.5 * np.std(f)


def test_intervals_cover_with_three_rows_a_level():
    rng, shares = np.random.default_rng(1), []
    frame = pd.DataFrame({"x": rng.uniform(0, 3, 309), "group": np.resize(list("abc"), 309)})
    for _ in range(10):
        y = np.sin(frame.x) + (frame.group == "a") + 0.4 * rng.standard_normal(309)
        model = Model(Matern52(columns="x") * Categorical(columns="group"))
        lower, upper = model.fit(frame[:9], y[:9]).predictive(frame[9:]).interval(0.95)
        shares.append(np.mean((lower < y[9:]) & (y[9:] < upper)))
    assert abs(np.mean(shares) - 0.95) < 3 * np.std(shares, ddof=1) / np.sqrt(len(shares))


def test_many_outputs_can_all_be_closely_alike():
    rng = np.random.default_rng(0)
    x, level = rng.random(80), np.arange(80) % 8
    f = np.sin(7 * x) * rng.uniform(0.7, 1.5, 8)[level]
    posterior = Model(Matern52() * Categorical(columns=1)).fit(np.c_[x, level], rng.normal(f, 0.3))
    assert np.median(posterior.model.kernel.find("Categorical").correlation) > 0.9
    assert np.isfinite(posterior.log_evidence)
