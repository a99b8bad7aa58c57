"""Contrasts, averages and bands, against dense algebra on the joint covariance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from gpframe import Model
from gpframe.inference import MCMC, Exact
from gpframe.kernels import Matern32, Matern52, RandomEffect
from gpframe.likelihoods import Gaussian, Poisson, Softmax
from gpframe.priors import Jeffreys
from gpframe.solvers import Basis, InducingPoints, StateSpace, Vecchia

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 6, 40)
Y = np.sin(X) + 0.3 * RNG.normal(size=40)
A, B = np.array([0.5, 2.0, 7.0, 2.0]), np.array([0.6, 5.0, -1.0, 2.5])
FIXED = Matern32(1, 1.5)
CASES = {
    "averaged": (Model(Matern52(), mean="linear"), Y),
    "sampled": (Model(Matern32(1), Gaussian(0.3), MCMC(20, 20, 1)), Y),
    "scale-free": (Model(Matern32(), Gaussian(Jeffreys()), Exact(integrate_scale=True)), Y),
    "counts": (Model(FIXED, Poisson()), RNG.poisson(np.exp(Y))),
    "sampled counts": (Model(FIXED, Poisson(), MCMC(20, 20, 1)), RNG.poisson(np.exp(Y))),
    "classes": (Model(FIXED, Softmax()), np.digitize(Y, [-0.4, 0.4])),
    **{
        type(solver).__name__: (Model(FIXED, Gaussian(0.3), solver=solver), Y)
        for solver in (StateSpace(), Basis(), Vecchia(50), InducingPoints(30))
    },
}


def assert_is_sum(found, weights, joint):
    covariance = weights @ joint.covariance @ weights.T
    assert_allclose(found.mean, weights @ joint.mean, atol=1e-9)
    assert_allclose(found.variance, covariance.diagonal(), rtol=1e-6, atol=1e-12)
    assert_allclose(found.covariance, covariance, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_sums_equal_dense_algebra(name):
    model, y = CASES[name]
    posterior, part = model.fit(X, y, rng=0), 1 if name == "classes" else None
    joint, differences = posterior.latent([*A, *B], part), np.hstack([np.eye(4), -np.eye(4)])
    contrast = posterior.contrast(A, B, part)
    assert_is_sum(contrast, differences, joint)
    assert_is_sum(contrast.average(), differences.mean(axis=0, keepdims=True), joint)
    by, weights = np.array(list("bbaabcca")), np.arange(1.0, 9)
    shares = (by == np.array([["a"], ["b"], ["c"]])) * weights
    average = posterior.average([*A, *B], by, weights=weights, part=part)
    assert_is_sum(average, shares / shares.sum(axis=1, keepdims=True), joint)
    assert list(average.groups) == ["a", "b", "c"]
    assert_allclose(contrast.sample(4000, 1).std(axis=0), contrast.sd, rtol=0.08)


@pytest.mark.parametrize("solver", [None, StateSpace()])
def test_long_sums_are_taken_in_blocks(solver):
    posterior = Model(FIXED, Gaussian(0.3), solver=solver).fit(X, Y)
    grid = np.linspace(-1, 7, 2100)
    joint = posterior.latent(grid)
    assert_is_sum(posterior.average(grid), np.full((1, 2100), 1 / 2100), joint)
    C = joint.covariance
    assert_allclose(
        posterior.contrast(grid, grid[:1]).variance, C.diagonal() + C[0, 0] - 2 * C[0], atol=1e-10
    )


def test_average_slope_is_the_mean_of_the_slopes():
    slopes = Model(Matern52(), mean="linear").fit(X, Y).derivative(A)
    assert_is_sum(slopes.average(), np.full((1, 4), 0.25), slopes)


def test_new_groups_keep_their_identity_across_a_contrast():
    frame = pd.DataFrame({"x": X, "who": np.resize(["Ann", "Bo", "Cy"], 40)})
    posterior = Model(FIXED + RandomEffect(2, columns="who"), Gaussian(0.3)).fit(frame, Y)
    first, second = {"x": 1.0, "who": ["Di", "Ed"]}, {"x": 1.0, "who": ["Ed", "Ed"]}
    contrast = posterior.contrast(first, second)
    assert_allclose(contrast.variance, [2 * 2**2, 0], atol=1e-12)
    assert_allclose(contrast.band()[1], [1.96 * 8**0.5, 0], rtol=0.03)
    population = posterior.contrast({"x": [1.0]}, {"x": [2.0]}, without="who")
    within = posterior.contrast({"x": [1.0], "who": "Bo"}, {"x": [2.0], "who": "Bo"})
    assert_allclose([population.mean, population.sd], [within.mean, within.sd])
    by_name = posterior.average(frame, "who")
    assert_allclose(
        by_name.mean, frame.assign(f=posterior.latent(frame).mean).groupby("who").f.mean()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.contrast([1, 2], [1, 2, 3]), "A has 2 rows and B has 3"),
        (lambda p: p.contrast([1.0], [np.nan]), "of B"),
        (lambda p: p.average([1, 2], ["a"]), "by has 1 rows"),
        (lambda p: p.average([1, 2], ["a", None]), "Row 1 of by"),
        (lambda p: p.average([1, 2], ["a", "A "]), "differ only in case"),
        (lambda p: p.average([1, 2], weights=[0, 0]), "weight is above 0"),
        (lambda p: p.latent([1, 2]).band(95), "between 0 and 1"),
    ],
)
def test_bad_questions_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(Model(FIXED, Gaussian(0.3)).fit(X, Y))


def test_band_of_a_normal_has_the_exact_multiplier():
    f = Model(FIXED, Gaussian(0.3)).fit(X, Y).latent([1.0, 1.3, 4.0, 8.0])
    normal = stats.multivariate_normal(cov=f.covariance / np.outer(f.sd, f.sd), seed=0)
    exact = optimize.brentq(
        lambda c: normal.cdf([c] * 4, lower_limit=[-c] * 4) - 0.9, 1, 4, xtol=1e-3
    )
    lower, upper = f.band(0.9)
    assert_allclose(np.append(upper - f.mean, f.mean - lower) / np.tile(f.sd, 2), exact, atol=0.05)


@pytest.mark.parametrize("ask", ["latent", "expected", "predictive"])
def test_band_holds_fresh_draws_at_every_point(ask):
    posterior = Model(Matern52(), Poisson()).fit(X, CASES["counts"][1])
    distribution = getattr(posterior, ask)(np.linspace(0, 7, 30))
    (lower, upper), draws = distribution.band(0.9), distribution.sample(4000, rng=5)
    held = ((lower <= draws) & (draws <= upper)).all(axis=1).mean()
    assert 0.88 < held < (0.94 if ask == "predictive" else 0.92)
    assert ask == "latent" or lower.min() >= 0
    assert ask != "predictive" or not (upper % 1).any()


def test_an_approximate_solver_reads_a_long_average_from_draws():
    rng, grid = np.random.default_rng(1), np.linspace(0, 6, 4200)
    x = rng.uniform(0, 6, 450)
    model, y = Model(FIXED, Gaussian(0.3), mean=0), np.sin(x) + 0.3 * rng.normal(size=450)
    found = model.replace(solver=Basis()).fit(x, y).average(grid, grid > 2)
    assert_allclose(found.sd, model.fit(x, y).average(grid, grid > 2).sd, rtol=4 * 0.016)


def test_a_rate_without_its_groups_needs_no_column_of_them():
    frame = pd.DataFrame({"x": X, "who": np.resize(["Ann", "Bo", "Cy"], 40)})
    model = Model(FIXED + RandomEffect(1, columns="who"), Poisson())
    posterior = model.fit(frame, CASES["counts"][1])
    f = posterior.latent({"x": A}, without="who")
    assert_allclose(
        posterior.expected({"x": A}, without="who").mean, np.exp(f.mean + f.variance / 2)
    )
