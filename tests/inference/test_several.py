"""Several latent functions: a parameter that varies with X, and a function for each class."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gpframe import Model, datasets, load, plots
from gpframe.inference import EP, MCMC, Exact, Variational
from gpframe.kernels import Constant, Matern32, Matern52
from gpframe.likelihoods import (
    BernoulliLogit,
    Gaussian,
    Poisson,
    Softmax,
    StudentT,
    Varying,
    ZeroInflated,
)
from gpframe.priors import Normal
from gpframe.solvers import Dense, InducingPoints, StateSpace

RNG = np.random.default_rng(0)
X = np.round(RNG.uniform(0, 6, 30), 1)  # with repeats
Y = RNG.normal(np.sin(X), np.exp(0.4 * X - 2))
LABELS = np.array(["ash", "elm", "oak"])[
    RNG.gumbel([2 * np.sin(X), 2 * np.cos(X), 0 * X]).argmax(0)
]
NEW = np.array([-0.5, 2.2, 4.05])
MODELS = {
    "noise": (Model(Matern32(), Gaussian(Matern32(0.7, 4))), Y),
    "classes": (Model(Matern32(lengthscale=2), Softmax()), LABELS),
}


def constants(*sds):
    """A grid over independent normal constants, and the log of each node's prior mass."""
    z = np.array(list(product(np.linspace(-5, 5, 61), repeat=len(sds)))).T
    return z * np.array(sds)[:, None], special.log_softmax(-0.5 * np.square(z).sum(axis=0))


def moments(values, log_weights):
    weights = special.softmax(log_weights)
    mean = weights @ values
    return np.array([mean, np.sqrt(weights @ (values - mean) ** 2)])


@pytest.mark.parametrize("inference", [Variational(), MCMC(1500, 100, 2)], ids=["bound", "chain"])
def test_a_constant_mean_and_noise_agree_with_quadrature(inference):
    (f, g), log_prior = constants(0.4, 0.3)
    log_joint = log_prior + stats.norm.logpdf(Y[:, None], f, np.exp(g)).sum(axis=0)
    likelihood = Gaussian(Varying(Constant(0.3), mean=0))
    posterior = Model(Constant(0.4), likelihood, inference, mean=0).fit(X, Y, rng=0)
    for name, values in {"f": f, "noise_sd": g}.items():
        found, (mean, sd) = posterior.latent([0.0], name), moments(values, log_joint)
        assert_allclose([found.mean[0], found.sd[0]], [mean, sd], atol=0.1 * sd)
    assert abs(posterior.log_marginal_likelihood - special.logsumexp(log_joint)) < 0.02
    density = special.softmax(log_joint) @ stats.norm.pdf(1.7, f, np.exp(g))
    assert np.exp(posterior.predictive([0.0]).log_density([1.7])) == pytest.approx(
        density, rel=0.04
    )


@pytest.mark.parametrize("inference", [EP(), MCMC(1500, 100, 2)], ids=["EP", "chain"])
def test_constant_classes_agree_with_quadrature(inference):
    f, log_prior = constants(0.5, 0.5, 0.5)
    counts = np.unique(LABELS, return_counts=True)[1]
    log_joint = log_prior + counts @ special.log_softmax(f, axis=0)
    posterior = Model(Constant(0.5), Softmax(), inference, mean=0).fit(X, LABELS, rng=0)
    expected = special.softmax(f, axis=0) @ special.softmax(log_joint)
    assert_allclose(posterior.predictive([0.0]).probabilities[0], expected, atol=0.006)
    found, (mean, sd) = posterior.latent([0.0], "elm"), moments(f[1] - f.mean(axis=0), log_joint)
    assert found.mean == pytest.approx(mean, abs=0.1 * sd)
    assert found.sd == pytest.approx(sd, rel=0.1)
    assert abs(posterior.log_marginal_likelihood - special.logsumexp(log_joint)) < 0.02


@pytest.mark.parametrize("amplitude", [0.2, 0.5])
def test_noise_that_is_taken_to_vary_agrees_with_importance_sampling(amplitude):
    """The plain bound is 0.2 and 0.5 nats too low, which would favour the smaller amplitude."""
    x, rng = np.linspace(0, 6, 30), np.random.default_rng(1)
    y, kernel, second = rng.normal(np.sin(x), 0.3), Matern52(1, 2), Matern52(amplitude, 2)
    g = Model(second, mean=-1.2).prior(x).sample(3000, rng)
    roots = np.linalg.cholesky(kernel(x) + np.exp(2 * g)[..., None] * np.eye(30))
    white = np.linalg.solve(roots, y)
    log_weights = (stats.norm.logpdf(white) - np.log(roots.diagonal(0, 1, 2))).sum(axis=1)
    posterior = Model(kernel, Gaussian(Varying(second, mean=-1.2)), mean=0).fit(x, y)
    expected = special.logsumexp(log_weights, b=1 / 3000)
    assert posterior.log_marginal_likelihood == pytest.approx(expected, abs=0.1)
    sd = moments(g, log_weights)[1].mean()
    assert posterior.latent(x, "noise_sd").sd.mean() == pytest.approx(sd, rel=0.06)


@pytest.mark.parametrize("amplitude", [1, 3])
def test_the_evidence_of_three_classes_agrees_with_importance_sampling(amplitude):
    """Taken as independent, the functions would give 0.2 and 1 nat less."""
    model, x, y = Model(Matern52(amplitude, 3), Softmax(), mean=0), X[:12], LABELS[:12]
    f = Model(model.kernel, mean=0).prior(x).sample(3 * 40_000, rng=0).reshape(3, -1, 12)
    codes = np.unique(y, return_inverse=True)[1]
    log_weights = special.log_softmax(f, axis=0)[codes, :, np.arange(12)].sum(axis=0)
    expected = special.logsumexp(log_weights, b=1 / 40_000)
    assert model.fit(x, y).log_evidence == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("amplitude", [0.5, 20])
def test_a_fit_to_two_classes_is_that_of_the_logit(amplitude):
    y = LABELS == "ash"
    two = Model(Matern32(amplitude, 2), Softmax(), mean=Normal(0, 2)).fit(X, y)
    kernel = Matern32(2**0.5 * amplitude, 2)  # of the difference between two functions
    logit = Model(kernel, BernoulliLogit(), mean=Normal(0, 2**1.5)).fit(X, y)
    assert two.log_evidence == pytest.approx(logit.log_evidence, abs=0.005)
    half, whole = two.latent(NEW, True), logit.latent(NEW)
    assert_allclose([2 * half.mean, 2 * half.sd], [whole.mean, whole.sd], rtol=0.002, atol=0.002)
    assert_allclose(two.loo().log_density(y), logit.loo().log_density(y), atol=0.002)


def test_a_class_may_be_the_reference_for_another():
    y, likelihood = LABELS != "oak", Softmax([False, True], means=[0, Normal(0, 3)])
    two = Model(Matern32(0.2, 2), likelihood).fit(X, y)
    logit = Model(Matern32(0.08**0.5, 2), BernoulliLogit(), mean=Normal(0, 3)).fit(X, y)
    assert_allclose(two.predictive(NEW).probabilities[:, 1], logit.predictive(NEW).mean, atol=0.01)


@pytest.mark.parametrize("sd", [1e-4, 1.0, 30.0])
def test_two_classes_are_the_logit_of_their_difference(sd):
    mean, variance = np.array([[0.3], [1.0]]) * (1 + sd), np.array([[1.0], [6.0]]) * sd**2
    z = np.linspace(-9, 9, 20_001)
    chance = special.expit(np.diff(mean[:, 0]) + variance.sum() ** 0.5 * z)
    found = Softmax([0, 1]).predict(mean, variance).probabilities[1]
    assert found == pytest.approx(np.average(chance, weights=stats.norm.pdf(z)), abs=5e-4)


@pytest.mark.parametrize("name", MODELS)
def test_gradients_equal_differences_under_every_exact_solver(name):
    y = MODELS[name][1]
    likelihood = Softmax() if name == "classes" else Gaussian(Matern32())
    dense, series = (
        Model(Matern32(), likelihood, solver=s).objective(X, y) for s in (Dense(), StateSpace())
    )
    point = dense.start + 0.1 * np.cos(np.arange(len(dense.start)))
    rises = [dense.value(point + h) - dense.value(point - h) for h in 1e-2 * np.eye(len(point))]
    assert_allclose(
        dense.value_and_gradient(point)[1], np.divide(rises, 2e-2), rtol=0.02, atol=0.01
    )
    assert_allclose(*(np.hstack(o.value_and_gradient(point)) for o in (dense, series)), atol=1e-5)


def answers(posterior, y):
    functions = [posterior.latent(NEW, name) for name in posterior.latents]
    figures = [figure for f in functions for figure in (f.mean, f.sd)]
    return np.concatenate([*figures, posterior.predictive(NEW).log_density(y[:3])])


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("inference", [None, MCMC(20, 20, 2)], ids=["default", "chain"])
def test_every_later_call_works(name, inference, tmp_path):
    model, y = MODELS[name]
    posterior = model.replace(inference=inference).fit(pd.DataFrame({"x": X}), y, rng=0)
    posterior.save(tmp_path / "fit")
    for copy in (load(tmp_path / "fit"), pickle.loads(pickle.dumps(posterior))):
        assert repr(copy) == repr(posterior)
        assert_allclose(answers(copy, y), answers(posterior, y), atol=1e-10)
    last = posterior.latent(NEW, posterior.latents[-1])
    assert_allclose(last.covariance.diagonal(), last.variance, rtol=1e-7)
    assert_allclose(last.sample(4000, rng=0).std(axis=0), last.sd, rtol=0.08)
    fixed = posterior.model.objective(X, y)
    assert fixed.value([]) == pytest.approx(posterior.log_marginal_likelihood, abs=1e-3)
    label = "oak" if name == "classes" else None
    assert plots.bands(posterior, NEW).lines
    assert plots.part(posterior, posterior.latents[-1], NEW).lines
    assert np.all(np.diff(posterior.expected(NEW, label).interval(), axis=0) > 0)
    if inference:
        data = posterior.inference_data
        assert data["posterior"][f"f_{posterior.latents[-1]}"].shape == (2, 20, 30)
        assert np.isfinite(data["log_likelihood"]["y"].values).all()
        assert data["posterior_predictive"]["y"].shape == (2, 20, 30)


@pytest.mark.parametrize(
    ("likelihood", "y"), [(Gaussian(Matern32(0.7, 4)), Y), (Softmax(), LABELS)], ids=list(MODELS)
)
def test_loo_and_update_agree_with_fitting_again(likelihood, y):
    model = Model(Matern32(1, 2), likelihood)
    rests = [model.fit(np.delete(X, row), np.delete(y, row)) for row in range(6)]
    held_out = [rest.predictive(X[[i]]).log_density(y[[i]])[0] for i, rest in enumerate(rests)]
    whole = model.fit(X, y)
    assert_allclose(whole.loo().log_density(y)[:6], held_out, atol=0.1)
    assert_allclose(answers(rests[0].update(X[:1], y[:1]), y), answers(whole, y), atol=0.01)


def test_each_function_keeps_its_own_inducing_points(tmp_path):
    model = Model(Matern32(1, 2), Gaussian(Matern32(0.7, 4)), solver=InducingPoints(8))
    (posterior := model.fit(X, Y)).save(tmp_path / "fit")
    assert_allclose(answers(load(tmp_path / "fit"), Y), answers(posterior, Y), atol=1e-10)


def test_classes_have_labels_and_no_order():
    model = Model(Matern32(1, 2), Softmax())
    posterior = model.fit(X, LABELS)
    predictive = posterior.predictive(NEW)
    renamed = model.fit(X, pd.Series(LABELS).map({"ash": 9, "elm": 5, "oak": 7})).predictive(NEW)
    assert list(renamed.classes) == [5, 7, 9]
    assert_allclose(renamed.probabilities[:, [2, 0, 1]], predictive.probabilities, atol=1e-3)
    shares = np.mean(predictive.sample(10_000, rng=0) == "elm", axis=0)
    assert_allclose(shares, predictive.probabilities[:, 1], atol=0.02)
    assert_allclose(posterior.expected(NEW, "elm").mean, predictive.probabilities[:, 1])
    with pytest.raises(TypeError, match="probabilities"):
        predictive.interval()
    with pytest.raises(ValueError, match="'ash', 'elm', 'oak'"):
        posterior.latent(NEW)


def test_the_motorcycle_is_quiet_before_the_impact():
    time, acceleration = datasets.motorcycle().to_numpy().T
    posterior = Model(Matern52(), Gaussian(noise_sd=Matern52())).fit(time, acceleration)
    lower, upper = posterior.predictive([6.0, 30.0]).interval()
    assert -8 < lower[0] < upper[0] < 3
    assert upper[1] - lower[1] > 80


def test_noise_that_f_could_pass_through_is_bounded_from_above_alone():
    rng = np.random.default_rng([0, 30])
    X = rng.random((30, 3))
    y = rng.normal(np.sin(2.3 * X.sum(axis=1)), 0.005)
    kernel, slow = Matern52(1.2, 1.0), Matern52(0.3, 3.0)
    constant = Model(kernel).fit(X, y).summary().loc["noise_sd"]
    band = Model(kernel, Gaussian(noise_sd=slow)).fit(X, y).latent(X[:1], "noise_sd").interval()
    lower, upper = np.exp(band).ravel()
    assert lower < 3 * constant.lower and 0.005 < upper < 2 * constant.upper


def test_the_share_of_zeros_may_vary():
    x, rng = np.linspace(0, 1, 200), np.random.default_rng(3)
    y = rng.poisson(8, 200) * (rng.random(200) > special.expit(6 * x - 3))
    posterior = Model(Constant(0.1), ZeroInflated(Poisson(), zero=Matern52(3, 1))).fit(x, y)
    logit = posterior.latent([0.1, 0.9], "zero")
    assert np.all(abs(logit.mean - [-2.4, 2.4]) < 3 * logit.sd)
    assert logit.sd.max() < 0.6


def test_gross_outliers_hardly_move_a_student_fit():
    y = RNG.normal(np.sin(X), 0.1)
    clean = Model(Matern52()).fit(X, y).latent(NEW)
    robust = Model(Matern52(), StudentT()).fit(np.append(X, [2.2, 4]), np.append(y, [1e6, -9]))
    assert np.all(abs(robust.latent(NEW).mean - clean.mean) < clean.sd)


def test_exact_names_the_inference_for_varying_noise():
    with pytest.raises(ValueError, match=r"Use Variational\(\)"):
        Model(Matern52(), Gaussian(Matern52()), Exact())
