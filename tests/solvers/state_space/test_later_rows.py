"""Later rows and forecasts do not revisit a long series, and agree with a fit to all of it."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpframe import Model, load
from gpframe.inference import Exact, Laplace, weighted
from gpframe.kernels import Matern32
from gpframe.likelihoods import BernoulliLogit, Gaussian, Poisson
from gpframe.solvers import StateSpace
from gpframe.solvers.state_space import solver

OLD, STEP = 1200, 80
RNG = np.random.default_rng(0)
T = np.sort(RNG.uniform(0, 144, OLD + 3 * STEP))
F = np.sin(T) + 0.5 * np.sin(T / 7)
Y = 5 + F + RNG.normal(0, 0.3, len(T))
FUTURE = T[-1] + np.array([-3, 0, 0.5, 30])
CASES = {
    "averaged": (Model(Matern32()), Y),
    "best value": (Model(Matern32(), inference=Exact(average=False), mean="linear"), Y),
    "counts": (Model(Matern32(1), Poisson(), Laplace()), RNG.poisson(np.exp(1.5 * F - 1))),
    "classes": (Model(Matern32(2, 2), BernoulliLogit()), RNG.logistic(size=len(T)) < 2 * F),
    "varying noise": (Model(Matern32(1, 2), Gaussian(Matern32(0.5, 30))), Y),
}


@pytest.fixture
def filtered(monkeypatch):
    """The number of rows in each run of the filter."""
    from gpframe.solvers.state_space import loops

    counts, run = [], loops.filter_rows
    monkeypatch.setattr(loops, "filter_rows", lambda *a: counts.append(len(a[1])) or run(*a))
    return counts


def assert_close(found, expected, share):
    assert_allclose((found.mean - expected.mean) / expected.sd, 0, atol=share)
    assert_allclose(found.sd, expected.sd, rtol=share)


@pytest.mark.parametrize("case", CASES)
def test_updates_equal_a_refit(case, filtered, tmp_path):
    model, y = CASES[case]
    model = model.replace(solver=StateSpace())
    first = model.fit(T[:OLD], y[:OLD])
    posterior = first.update(T[OLD : OLD + STEP], y[OLD : OLD + STEP])
    filtered.clear()
    for rows in np.split(np.arange(OLD + STEP, len(T)), 2):
        posterior = posterior.update(T[rows[::-1]], y[rows[::-1]])
    forecast = posterior.latent(FUTURE)
    assert np.isfinite(posterior.predictive(FUTURE).sd).all()
    assert max(filtered) < OLD / 2

    # Two averages over a few points each differ by a few hundredths of an sd.
    refit, share = (first.model, 1e-6) if case == "best value" else (model, 0.05)
    refit = refit.fit(T, y)
    assert_close(forecast, refit.latent(FUTURE), share)
    assert_close(posterior.latent(T[::100]), refit.latent(T[::100]), share)
    assert posterior.log_evidence == pytest.approx(refit.log_evidence, abs=6 * share)
    assert_array_equal(np.sort(posterior.training.data.X[:, 0]), T)
    assert_array_equal(pickle.loads(pickle.dumps(posterior)).latent(FUTURE).mean, forecast.mean)
    posterior.save(tmp_path / "fit")
    assert_close(load(tmp_path / "fit").latent(FUTURE), forecast, share / 5)


def test_a_part_is_centred_on_the_later_rows_too():
    model = Model(Matern32(1, 2, name="a"), Gaussian(0.3), solver=StateSpace())
    updated = model.fit(T[:OLD], Y[:OLD]).update(T[OLD:], Y[OLD:])
    found, expected = (p.latent(FUTURE, "a", centred=True) for p in (updated, model.fit(T, Y)))
    assert_close(found, expected, 1e-3)


def test_averaging_is_the_same_where_it_smooths_with_a_fixed_lag(monkeypatch):
    expected = Model(Matern32()).fit(T, Y)
    monkeypatch.setattr(solver, "LAG", 30)
    found = Model(Matern32()).fit(T, Y)
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)
    assert_close(found.latent(FUTURE), expected.latent(FUTURE), 1e-3)


def test_surprising_rows_and_early_ones_get_a_pass_over_the_series():
    model = Model(Matern32())
    posterior = model.fit(T[:OLD], Y[:OLD]).update(T[OLD:-1], Y[OLD:-1])
    surprised = posterior.update(T[-1:], Y[-1:] + 10)
    expected = model.fit(T, [*Y[:-1], Y[-1] + 10]).parameters["noise_sd"]
    assert expected > 1.1 * posterior.parameters["noise_sd"]
    assert surprised.parameters["noise_sd"] == pytest.approx(expected, rel=0.01)
    early, refit = posterior.update([1.0], [6.5]), model.fit([*T[:-1], 1], [*Y[:-1], 6.5])
    assert_close(early.latent([1.0, 144]), refit.latent([1.0, 144]), 0.05)


def test_forecasts_need_no_pass_where_the_factors_are_too_large_to_keep(filtered, monkeypatch):
    monkeypatch.setattr(weighted, "MOST_KEPT", 0)
    posterior = Model(Matern32()).fit(T, Y)
    expected = posterior.latent([0, *FUTURE]).mean[1:]
    posterior.latent(FUTURE[:1]).interval()
    filtered.clear()
    assert_allclose(posterior.latent(FUTURE).mean, expected, rtol=1e-9)
    assert max(filtered) < OLD / 2


def test_a_forecast_after_an_update_survives_being_sent_to_a_worker():
    posterior = Model(Matern32(), solver=StateSpace()).fit(T[:OLD], Y[:OLD])
    posterior = posterior.update(T[OLD : OLD + 20], Y[OLD : OLD + 20])
    expected = posterior.latent(FUTURE).sd
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert_allclose(posterior.latent(FUTURE).sd, expected)
