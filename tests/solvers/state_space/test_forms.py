"""Every state-space form gives what its kernel's formula gives."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from solvers.state_space.series import both, close, same_distribution, series

from gpframe import Learned, Model, load
from gpframe.kernels import (
    Constant,
    Elementary,
    Linear,
    Markov,
    Matern12,
    Matern32,
    Matern52,
    Oscillator,
    Periodic,
    Trend,
)
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.solvers import StateSpace
from gpframe.solvers.state_space import blocks, kalman
from gpframe.testing import check_solver


class Brownian(Elementary):
    """From the time −100."""

    def formula(self, pairs):
        return 100 + np.minimum(*pairs.column(self.active[0]))

    def state_space(self, start):
        variance = self.amplitude**2
        return Markov([[0]], [[variance]], [[variance * (100 + start)]], stationary=False)


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(kalman, "segment_rows", lambda states: 7)


@pytest.fixture(params=["rows", "blocks"])
def either_filter(request, monkeypatch, short_segments):
    monkeypatch.setattr(blocks, "BLOCKS_FROM", 0 if request.param == "blocks" else np.inf)


@pytest.mark.parametrize(
    "kernel",
    [
        *(Oscillator(quality=Learned(q)) for q in (0.02, 0.5, 0.5 + 1e-9, 3, 1e5)),
        Oscillator() * Matern32() + Linear(),
        Periodic(),
        Periodic(lengthscale=Learned(0.3)) * Matern12(),
        Periodic() * (Matern52() + Constant()),
        Linear() * Periodic(),
        Trend() + Periodic(period=2) * Matern12(),
        Brownian() + Matern12(),
    ],
    ids=repr,
)
def test_conforms(kernel, either_filter):
    check_solver(StateSpace(), kernel)


def test_derivatives_of_each_part(either_filter):
    kernel = Trend(0.1, 5, 0.2) + Periodic(1, 0.8, 6) * Matern32(1, 20) + Oscillator(0.5, 3, 0.2)
    models = both(kernel + Linear(0.1), Gaussian(0.3))
    (ours, dense), grid = (model.fit(*series(60)) for model in models), np.linspace(-5, 40, 9)
    for part in (None, *ours.parts):
        found = ours.derivative(grid, part=part)
        same_distribution(found, dense.derivative(grid, part=part))
        close(found.covariance, dense.derivative(grid, part=part).covariance)
        above, below = (ours.latent(grid + step, part).mean for step in (1e-5, -1e-5))
        close(found.mean, (above - below) / 2e-5, 1e-6)


def test_counts_on_dates_are_saved_and_loaded(tmp_path, either_filter):
    rng, days = np.random.default_rng(0), pd.date_range("2024", periods=100).delete(range(40, 60))
    y = rng.poisson(np.exp(1 + np.sin(2 * np.pi * days.day_of_year / 7)))
    week, later = timedelta(weeks=1), days + timedelta(days=30)
    kernel = Trend(0.01, 4 * week, 0.01) + Periodic(1, 1, week) + Oscillator(0.2, 3 * week, 2)
    ours, dense = (model.fit(days, y) for model in both(kernel, Poisson()))
    same_distribution(ours.latent(later), dense.latent(later), 1e-6)
    same_distribution(ours.loo(), dense.loo(), 1e-6)
    ours.save(tmp_path / "fit")
    same_distribution(load(tmp_path / "fit").latent(later), ours.latent(later))


def test_far_points_get_the_prior_and_spoil_no_others():
    kernel = Periodic(1, 1, 6) * Matern12(1, 50) + Oscillator(1, 3, 1e4) + Periodic(1, 1, 2)
    posterior = Model(kernel, Gaussian(0.3), mean=0, solver=StateSpace()).fit(*series(40))
    f = posterior.latent([-1e200, 5, 1e200])
    close(f.variance[1], posterior.latent([5]).variance[0], 1e-6)
    assert np.all((f.variance[::2] > 1.99) & (f.variance[::2] < 3.01))


def test_what_has_no_small_form_is_refused_with_the_reason():
    with pytest.raises(ValueError, match=r"Periodic needs 1,550 states.*longer lengthscale"):
        Model(Periodic(1, 0.01, 1), solver=StateSpace()).fit(*series(20))
    with pytest.raises(ValueError, match=r"Linear \* Matern12, the product's noise would grow"):
        Model(Linear() * Matern12(), solver=StateSpace()).fit(*series(20))
