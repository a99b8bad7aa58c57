"""Observed slopes, against a GP on central differences of the kernel's own values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from gpframe import Model, load
from gpframe.inference import MCMC, Exact
from gpframe.kernels import (
    Geographic,
    Interaction,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Oscillator,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
    Trend,
)
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.solvers import Vecchia

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (9, 2))
X[8] = X[0]
Y = np.sin(X[:, 0]) * X[:, 1] + 0.1 * RNG.normal(size=9)
G = np.column_stack([np.cos(X[:, 0]) * X[:, 1], np.sin(X[:, 0])]) + 0.2 * RNG.normal(size=(9, 2))
G[[1, 4], 0] = G[[4, 5], 1] = np.nan
NEW, STEP = RNG.uniform(0, 3, (3, 2)), 2e-4


def differences(points):
    """Shifted points, and the matrix that turns f there into values and then slopes by column."""
    shifts = STEP * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    stencil = np.array([[2 * STEP, 0, 0, 0, 0], [0, 1, -1, 0, 0], [0, 0, 0, 1, -1]]) / (2 * STEP)
    return np.vstack(points + shifts[:, None]), np.kron(stencil, np.eye(len(points)))


@pytest.mark.parametrize(
    "kernel",
    [
        SquaredExponential(1.5, [1, 2]),
        Matern32(1, [2, 1]),
        Matern52(1, [2, 1], rotation=25),
        RationalQuadratic(1, 1.5, shape=2) + Linear([1, 0.5], origin=0),
        Periodic(1, 1.5, [4, 5]) * Matern52(1, 3),
        Oscillator(1, 5, 2, columns=0) + Trend(1, 2, 1, origin=0, horizon=9, columns=1),
        Geographic(Matern52(1, 150), longitude=0, latitude=1),
    ],
    ids=lambda kernel: kernel.outline(),
)
def test_slopes_equal_dense_algebra(kernel):
    likelihood = Gaussian(0.1, gradient_sd=[0.2, 0.3])
    posterior = Model(kernel, likelihood, mean=lambda X: X[:, 0] ** 2).fit(X, Y, gradients=G)
    points, D = differences(np.vstack([X, NEW]))
    mean, K = D @ points[:, 0] ** 2, D @ kernel(points) @ D.T
    values = np.vstack([np.column_stack([Y, G]), np.full((3, 3), np.nan)]).T.ravel()
    seen, new = ~np.isnan(values), np.tile(np.arange(12) >= 9, 3)
    C = (K + np.diag(np.repeat([0.1, 0.2, 0.3], 12) ** 2))[np.ix_(seen, seen)]
    gain = np.linalg.solve(C, K[np.ix_(seen, new)]).T
    found = [posterior.latent(NEW), posterior.derivative(NEW, 0), posterior.derivative(NEW, 1)]
    expected = mean[new] + gain @ (values - mean)[seen]
    variance = (K[np.ix_(new, new)] - gain @ K[np.ix_(seen, new)]).diagonal()
    tolerance = 3e-3 if isinstance(kernel, Matern32 | type(kernel + kernel)) else 1e-5
    assert_allclose(np.hstack([f.mean for f in found]), expected, atol=tolerance)
    assert_allclose(np.hstack([f.variance for f in found]), variance, atol=tolerance)
    evidence = stats.multivariate_normal(mean[seen], C).logpdf(values[seen])
    assert_allclose(posterior.log_marginal_likelihood, evidence, atol=30 * tolerance)


def test_parts_add_up_and_follow_exact_slopes():
    first, second = Matern52(1, 2, columns=0, name="a"), Matern52(1, 2, columns=1, name="b")
    kernel = first + second + Interaction(first, second)
    posterior = Model(kernel, Gaussian(0)).fit(X[:8], Y[:8], gradients=G[:8])
    assert_allclose(posterior.derivative(X[:4], 1).mean, G[:4, 1], atol=1e-7)
    part, rest = posterior.latent(NEW, "a"), posterior.latent(NEW, without="a")
    assert_allclose(part.mean + rest.mean, posterior.latent(NEW).mean)
    assert abs(posterior.average(X[:8], part="a").mean[0]) < 1e-9


def test_the_evidence_has_the_right_gradient():
    model = Model(Matern52() + Periodic(columns=0), mean="linear")
    objective = model.objective(X, Y, gradients=G)
    vector = objective.start + 0.1
    expected = optimize.approx_fprime(vector, objective.value, 1e-7)
    assert_allclose(objective.value_and_gradient(vector)[1], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_noisy_slopes_are_learned_from_in_any_units(unit):
    rng, grid = np.random.default_rng(1), np.linspace(0, 6, 50)
    x = rng.uniform(0, 6, 25)
    y, slopes = np.sin(x) + 0.5 * rng.normal(size=25), np.cos(x) + 0.1 * rng.normal(size=25)
    posterior = Model(Matern52()).fit(x * unit, y, gradients=slopes / unit)
    f, noise = posterior.latent(grid * unit), posterior.summary().loc["gradient_sd"]
    assert noise.lower < 0.1 / unit < noise.upper
    assert np.all(np.abs(f.mean - np.sin(grid)) < 3 * f.sd)
    assert f.sd.mean() < 0.7 * Model(Matern52()).fit(x, y).latent(grid).sd.mean()


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_mcmc_agrees_with_the_average():
    model = Model(Matern52(2, isotropic=True), Gaussian(0.1, gradient_sd=0.2))
    averaged = model.fit(X, Y, gradients=G).latent(NEW)
    sampled = model.replace(inference=MCMC(200, 100, 2)).fit(X, Y, gradients=G, rng=0).latent(NEW)
    assert np.all(np.abs(sampled.mean - averaged.mean) < 0.1 * averaged.sd)
    assert_allclose(sampled.sd, averaged.sd, rtol=0.1)


def test_frames_updates_files_and_loo(tmp_path):
    frame, slopes = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(G, columns=["a", "b"])
    model = Model(Matern52(1, 2), Gaussian(0.1, gradient_sd=0.2), mean=0)
    whole = model.fit(frame, Y, gradients=slopes[["b", "a"]])
    whole.save(tmp_path / "fit.gp")
    stepwise = model.fit(frame[:5], Y[:5], gradients=slopes[["a"]][:5])
    stepwise = stepwise.update(frame[5:], Y[5:], gradients=slopes[5:])
    fewer = G.copy()
    fewer[:5, 1] = np.nan
    assert_allclose(stepwise.latent(NEW).mean, model.fit(X, Y, gradients=fewer).latent(NEW).mean)
    for other in (load(tmp_path / "fit.gp"), pickle.loads(pickle.dumps(whole))):
        assert_allclose(other.latent(NEW).mean, model.fit(X, Y, gradients=G).latent(NEW).mean)
    without = model.fit(X[1:], Y[1:], gradients=G[1:]).predictive(X[:1])
    assert_allclose([whole.loo().mean[0], whole.loo().sd[0]], [*without.mean, *without.sd])
    assert "gradient_sd" in repr(whole)


def test_a_few_slopes_among_many_rows():
    x = np.random.default_rng(2).uniform(0, 6, 400)
    y, slopes = np.sin(x) + np.random.default_rng(3).normal(size=400), np.full(400, np.nan)
    slopes[7] = np.cos(x[7])
    model = Model(Matern52(), Gaussian(gradient_sd=0), Exact(average=False))
    assert_allclose(model.fit(x, y, gradients=slopes).derivative(x[7:8]).mean, slopes[7])


@pytest.mark.parametrize(
    ("model", "gradients", "message"),
    [
        (Model(Matern12()), G, "no derivative"),
        (Model(Matern52(), solver=Vecchia()), G, r"solver=Dense\(\)"),
        (Model(Matern52(), Poisson()), G, "needs Gaussian noise"),
        (Model(Matern52(), Gaussian(transform="log")), G, "give log y"),
        (Model(Matern52()), G[:, 0], "2 were expected"),
        (Model(Matern52()), G[:5], "gradients has 5 rows"),
        (Model(Matern52()), np.inf + 0 * X, "finite numbers"),
        (Model(Matern52(columns=0), Gaussian(0), mean="linear"), G, "No kernel reads column 1"),
    ],
)
def test_slopes_that_cannot_be_used_are_refused(model, gradients, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.arange(1, 10), gradients=gradients)


def test_a_copied_row_is_left_out_with_its_original():
    model = Model(Matern52(1, 2), Gaussian(gradient_sd=0.2), mean=0)
    once = model.fit(X[:4], Y[:4], gradients=G[:4]).loo()
    rows = [0, 1, 2, 3] * 2
    assert_allclose(model.fit(X[rows], Y[rows], gradients=G[rows]).loo().sd, once.sd[rows])
    with pytest.raises(ValueError, match="no column 'bb'"):
        model.fit({"a": X[:, 0], "b": X[:, 1]}, Y, gradients={"a": G[:, 0], "bb": G[:, 1]})
