"""Draws that can be called anywhere have the posterior's moments, whatever the batches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpframe import Model
from gpframe.inference import MCMC
from gpframe.kernels import (
    Categorical,
    Constant,
    Elementary,
    Geographic,
    Interaction,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Oscillator,
    Periodic,
    RandomEffect,
    RationalQuadratic,
    SquaredExponential,
    Stationary,
    Trend,
    White,
)
from gpframe.likelihoods import BernoulliProbit, Gaussian, Poisson, Softmax
from gpframe.solvers import Basis, InducingPoints, StateSpace, Vecchia

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")

RNG, COUNT = np.random.default_rng(0), 3000
ROWS = pd.DataFrame(RNG.uniform(0, 6, (80, 2)), columns=["x", "z"])
ROWS["level"], ROWS["who"] = np.resize(["a", "b"], 80), np.resize(["p", "q", "r"], 80)
Y = np.sin(ROWS.x) + 0.1 * RNG.normal(size=80)
NEW = pd.DataFrame({"x": [1, 1.1, 3, 6.5, 40, 40.6], "z": [2, 2, 5, 1, -20, -20.3]})
NEW["level"], NEW["who"] = list("aabaab"), list("ppqnnm")
X = {"columns": "x"}


class Cauchy(Stationary):
    def profile(self, r2):
        return 1 / (1 + r2)

    def profile_slope(self, r2):
        return -1 / (1 + r2) ** 2


def assert_same_moments(posterior, rows, part=None):
    functions, f = posterior.functions(COUNT, rng=1, part=part), posterior.latent(rows, part)
    draws = functions(rows)
    # Four standard errors. That of a covariance is a little above √(2 / count), from the features.
    assert np.abs((draws.mean(axis=0) - f.mean) / f.sd).max() < 4 / COUNT**0.5
    assert np.abs((np.cov(draws.T) - f.covariance) / np.outer(f.sd, f.sd)).max() < 7 / COUNT**0.5
    assert_allclose(functions(rows[:2:-1]), draws[:, :2:-1], atol=1e-9)


@pytest.mark.parametrize(
    "kernel",
    [
        Matern12(1, 2, **X) + White(0.2, **X),
        Matern52(1, 2, **X),
        SquaredExponential(1, [3, 1], rotation=30, columns=["x", "z"]),
        RationalQuadratic(1, 1, shape=0.3, **X) + Cauchy(1, 2, columns="z"),
        Periodic(1, 0.7, 6, **X) * Matern32(1, 20, **X) + Linear([0.1, 1], columns=["x", "z"]),
        Oscillator(1, 6, 50, **X) + Oscillator(1, 6, 0.1, columns="z"),
        Trend(1, 2, 0.1, **X) + Constant(2),
        Geographic(Matern32(1, 300), longitude="x", latitude="z"),
        Matern32(1, 2, **X) * Categorical(1, 2, 0.8, columns="level"),
        RandomEffect(1, 0.2, 0.5, columns="who", slopes="x"),
        Interaction(Matern52(1, 2, **X), Matern52(1, 3, columns="z")),
    ],
    ids=lambda kernel: kernel.outline(),
)
def test_every_kernel(kernel):
    assert_same_moments(Model(kernel, Gaussian(0.1)).fit(ROWS, Y), NEW)


FIXED = Matern32(1, 2)
MODELS = {
    "averaged": (Model(Matern52(), mean="linear"), Y),
    "sampled": (Model(Matern32(1), Gaussian(0.1), MCMC(20, 20, 1)), Y),
    "binary": (Model(FIXED, BernoulliProbit()), Y > 0),
    "sampled counts": (Model(FIXED, Poisson(), MCMC(50, 20, 1)), RNG.poisson(np.exp(Y))),
    "classes": (Model(FIXED, Softmax()), np.digitize(Y, [-0.4, 0.4])),
    **{
        type(solver).__name__: (Model(FIXED, Gaussian(0.1), solver=solver), Y)
        for solver in (StateSpace(), Basis(), Vecchia(), InducingPoints(60))
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_every_inference_and_solver(name):
    model, y = MODELS[name]
    posterior = model.fit(ROWS.x, y, rng=0)
    assert_same_moments(posterior, NEW.x.to_numpy(), 1 if name == "classes" else None)


def test_draws_pass_through_exact_values_and_slopes():
    x = np.linspace(0, 5, 6)
    posterior = Model(Matern52(1, 2), Gaussian(0), mean="linear").fit(
        x, np.sin(x), gradients=np.cos(x)
    )
    functions = pickle.loads(pickle.dumps(posterior.functions(5, rng=0)))
    assert_allclose(functions(x), np.tile(np.sin(x), (5, 1)), atol=1e-8)
    slopes = (functions(x + 1e-5) - functions(x - 1e-5)) / 2e-5
    assert_allclose(slopes, np.tile(np.cos(x), (5, 1)), atol=1e-5)
    assert_same_moments(posterior, NEW.x.to_numpy()[1:] + 0.4)


def test_many_points_in_one_call_equal_a_few():
    functions = Model(Matern52()).fit(ROWS.x, Y).functions(3, rng=0)
    grid = np.append(np.linspace(-5, 10, 3000), 1e200)
    assert_allclose(functions(grid)[:, ::500], functions(grid[::500]), atol=1e-9)
    assert functions([]).shape == (3, 0)


def test_a_kernel_without_a_spectrum_is_refused():
    class Brownian(Elementary):
        def formula(self, pairs):
            return np.minimum(*pairs.column(self.active[0]))

    class Wave(Cauchy):
        def profile(self, r2):
            return np.sinc(np.sqrt(r2))

    for kernel in (Brownian(1), Wave(1, 1)):
        with pytest.raises(ValueError, match=r"latent\(X\).sample"):
            Model(kernel, Gaussian(0.1)).fit(ROWS.x, Y).functions(2)
