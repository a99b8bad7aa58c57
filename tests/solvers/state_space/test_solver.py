"""The state-space solver equals the dense one."""

import pickle
import subprocess
import sys
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solvers.rounding import rounding_error
from solvers.state_space.series import both, close, same_distribution, series

from gpframe import Learned, Model
from gpframe.inference import EP, MCMC, Laplace
from gpframe.kernels import (
    Constant,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    SquaredExponential,
    Trend,
    White,
)
from gpframe.likelihoods import BernoulliProbit, Gaussian, Poisson
from gpframe.means import LinearMean
from gpframe.priors import LogNormal
from gpframe.solvers import Dense, StateSpace
from gpframe.testing import check_solver

MATERNS = [Matern12, Matern32, Matern52]


def powers(low, high):
    return st.floats(low, high).map(lambda power: 10.0**power)


@st.composite
def kernels(draw):
    kinds = draw(
        st.lists(st.sampled_from([*MATERNS, *MATERNS, Constant, White]), min_size=1, max_size=3)
    )
    terms = []
    for index, kind in enumerate(kinds):
        extra = [Learned(draw(powers(-6, 6)))] if kind in MATERNS else []
        terms.append(kind(Learned(draw(powers(-1, 1))), *extra, name=f"term{index}"))
    return reduce(add, terms)


@st.composite
def times(draw):
    """Unsorted, with repeats, near coincidences and long gaps."""
    gap = st.sampled_from([0, 1e-12, 1e-9, 1e-5, 1e3]) | st.floats(0.01, 2)
    t = np.cumsum(draw(st.lists(gap, min_size=1, max_size=25)))
    return np.array(draw(st.permutations(t))) + draw(st.sampled_from([0, 1.7e9]))


@pytest.mark.parametrize(
    "kernel",
    [
        Matern12(),
        Matern32(),
        Matern52(),
        Matern52() + White() + (Constant() + Matern32()).named("a"),
    ],
    ids=lambda kernel: kernel.outline(),
)
def test_conforms(kernel):
    check_solver(StateSpace(), kernel)


def test_conforms_when_compiled_for_its_size():
    check_solver(StateSpace(), Matern32(), series(500)[0])


@given(kernels(), times(), powers(-1.5, 1), st.integers(0, 99))
def test_equals_dense(kernel, t, noise_sd, seed):
    rng = np.random.default_rng(seed)
    y = rng.standard_normal(len(t))
    models = both(kernel, Gaussian(Learned(noise_sd)))
    ours, dense = (model.objective(t, y) for model in models)
    found, expected = (o.value_and_gradient(dense.start) for o in (ours, dense))
    fixed = dense.problem.kernel.fixed(dense.layout, dense.layout.start_values)
    new = np.concatenate([t[:3], t[:2] + 1e-11, t[:3] + rng.standard_normal(len(t[:3])), [-5]])
    K = fixed(np.append(t, new))  # a variance is a difference of numbers as large as these
    error = rounding_error(K, noise_sd**2) * max(K.max(), len(K))
    close(found[0], expected[0], error)
    close(found[1], expected[1], error + 1e-9)  # the forms are differenced

    ours, dense = (model.fit(t, y) for model in both(fixed, Gaussian(noise_sd), mean=0.5))
    for part in [None, "term0"]:
        same_distribution(ours.latent(new, part), dense.latent(new, part), error)
        close(ours.latent(new, part).covariance, dense.latent(new, part).covariance, error)
    same_distribution(ours.loo(), dense.loo(), error)
    ours, dense = (p.update(new, np.cos(np.arange(len(new)))) for p in (ours, dense))
    close(ours.log_marginal_likelihood, dense.log_marginal_likelihood, error)
    same_distribution(ours.latent(t), dense.latent(t), error)


def test_derivatives():
    kernel = Matern52(1, 4, name="slow") + Constant(2) + Matern32(0.5, 0.7)
    ours, dense = (model.fit(*series(40)) for model in both(kernel, Gaussian(0.3), mean=0))
    grid = np.linspace(-2, 32, 9)
    for part in (None, "slow"):
        found, expected = (p.derivative(grid, part=part) for p in (ours, dense))
        same_distribution(found, expected)
        close(found.covariance, expected.covariance)


@pytest.mark.parametrize("asked", [{"part": "a"}, {"part": "both"}, {"without": ["a", "c"]}])
def test_centred_parts_are_the_dense_ones(asked):
    both_terms = (Matern52(1, 4, name="b") + Matern12(0.5, 1, name="c")).named("both")
    kernel, grid = Matern32(2, 20, name="a") + both_terms, [33, 5, 5, -2, 17.5]
    ours, dense = (model.fit(*series(150)) for model in both(kernel, Gaussian(0.3)))
    found, expected = (p.latent(grid, **asked, centred=True) for p in (ours, dense))
    same_distribution(found, expected)
    close(found.covariance, expected.covariance)
    sizes, draws = np.outer(expected.sd, expected.sd), found.sample(4000, rng=0)
    close(np.cov(draws.T) / sizes, expected.covariance / sizes, 4 * (2 / 4000) ** 0.5)


def test_dates_with_a_regression_on_another_column():
    """Rows are then distinct though their times are equal."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 30, 60), "D")
    frame = pd.DataFrame({"price": rng.normal(size=60), "day": days})
    y = 2 * frame.price + np.sin(days.day / 3) + rng.normal(0, 0.2, 60)
    kernel = Matern32(columns="day") + White(0.1, columns="day")
    models = both(kernel, mean=LinearMean(columns="price"))
    ours, dense = (model.fit(frame, y, error_sd=np.linspace(0, 0.1, 60)) for model in models)
    close(ours.log_marginal_likelihood, dense.log_marginal_likelihood, 1e-6)
    same_distribution(ours.latent(frame), dense.latent(frame), 1e-4)


@pytest.mark.parametrize("inference", [Laplace(), EP()])
@pytest.mark.parametrize("likelihood", [BernoulliProbit(), Poisson()])
def test_sites_equal_dense(likelihood, inference):
    t, f = series(50)
    t, y = t.round(), (f > 0) * 1.0
    ours, dense = (m.objective(t, y) for m in both(Matern32() + Matern12(), likelihood, inference))
    close(*(np.hstack(o.value_and_gradient(dense.start)) for o in (ours, dense)), 1e-7)
    ours, dense = (m.fit(t, y) for m in both(Matern32(30, 2), likelihood, inference, mean=0))
    same_distribution(ours.latent(t + 0.5), dense.latent(t + 0.5), 1e-6)


def test_mcmc_agrees_with_quadrature_on_the_dense_evidence():
    t, y = series(60)
    kernel, inference = Matern32(1, LogNormal(0, 1)), MCMC(500, 200, 2)
    posterior = Model(kernel, Gaussian(0.3), inference, mean=0, solver=StateSpace()).fit(
        t, y, rng=0
    )
    logs, grid = np.linspace(-1, 2.5, 60), [5.0, 31.0]
    fits = [Model(Matern32(1, np.exp(v)), Gaussian(0.3), mean=0).fit(t, y) for v in logs]
    weights = np.exp([fit.log_marginal_likelihood for fit in fits] - logs**2 / 2)
    weights /= weights.sum()
    sd = np.sqrt(weights @ logs**2 - (weights @ logs) ** 2)
    median = np.interp(0.5, np.cumsum(weights) - weights / 2, logs)
    close(np.log(posterior.parameters["lengthscale"]), median, 0.25, sd)  # 4 se, at an ESS of 400
    close(posterior.latent(grid).mean, weights @ [fit.latent(grid).mean for fit in fits], 0.02)


def test_a_long_series_is_fitted_unasked_and_pickles():
    t, y = series(30_000, span=600)
    posterior = pickle.loads(pickle.dumps(Model(Matern32()).fit(t, y)))
    assert "solver: StateSpace(), exact" in repr(posterior)
    assert posterior.parameters["noise_sd"] == pytest.approx(0.3, rel=4 / 60_000**0.5)
    # Far rows say nothing, so the dense solver on a window must agree at its centre.
    near, grid = np.abs(t - 300) < 8, np.linspace(299.5, 300.5, 5)
    window = posterior.model.replace(solver=Dense()).fit(t[near], y[near])
    same_distribution(posterior.model.fit(t, y).latent(grid), window.latent(grid))
    same_distribution(posterior.latent(grid), window.latent(grid), 1e-3)
    assert posterior.latent(t).sample(2, rng=0).shape == (2, 30_000)


class Altered(Matern32):
    def profile(self, r2):
        return super().profile(2 * r2)


@pytest.mark.parametrize(
    ("kernel", "shape", "expected"),
    [
        (Matern32(), (499, 1), Dense),
        (Matern32(), (900, 1), StateSpace),
        (Matern32(1, 1), (2000, 1), Dense),
        (Matern32(1, 1), (3000, 1), StateSpace),
        (Matern52() + Matern12() + White(), (500, 1), StateSpace),
        (Matern32(columns=1), (900, 2), StateSpace),
        (Matern32(), (900, 2), Dense),
        (Matern32(columns=0) + Matern32(columns=1), (900, 2), Dense),
        (Matern32() * Matern12(), (900, 1), StateSpace),
        (Trend() + Periodic(period=1) * Matern12(), (900, 1), StateSpace),
        (Periodic(lengthscale=0.1), (900, 1), Dense),
        (Periodic(lengthscale=0.01), (9000, 1), Dense),
        (Linear() * Matern12(), (900, 1), Dense),
        (Matern32() + SquaredExponential(), (900, 1), Dense),
        (Altered(), (900, 1), Dense),
    ],
)
def test_the_choice(kernel, shape, expected):
    X = np.random.default_rng(0).normal(size=shape)
    assert Model(kernel).objective(X, X[:, 0] ** 2).problem.plan.solver == expected()


def test_a_short_series_does_not_load_numba():
    code = (
        "import sys, gpframe, gpframe.kernels as k;"
        "gpframe.Model(k.Matern32()).fit([0, 1, 2], [0, 1, 0]); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_refusals():
    for kernel in (SquaredExponential(), Periodic() * SquaredExponential(), Altered()):
        with pytest.raises(ValueError, match=r"StateSpace\(\) takes .*=Dense\(\)"):
            Model(kernel, solver=StateSpace())
    with pytest.raises(ValueError, match="one input column"):
        Model(Matern32(columns=[0, 1]), solver=StateSpace())
    with pytest.raises(ValueError, match="this one reads 2"):
        Model(Matern32(), solver=StateSpace()).fit(np.eye(2), [0, 1])


def test_a_fast_wave_that_no_subset_shows_is_found():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 1000, 20_000)
    y = np.sin(t) + 2 * np.sin(t / 50) + rng.normal(0, 2, len(t))
    told = Model(Matern32(1.5, 5), Gaussian(2), mean=0).fit(t, y)
    assert Model(Matern32()).fit(t, y).log_marginal_likelihood > told.log_marginal_likelihood
