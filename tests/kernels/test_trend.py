"""Trend's formula, and its forecasts."""

import numpy as np
import pytest

from gpframe import Learned, Model
from gpframe.kernels import Trend
from gpframe.likelihoods import Gaussian
from gpframe.testing import check_kernel


def test_is_a_kernel():
    check_kernel(Trend(), np.linspace(3, 9, 30), tolerance=1e-5)


def test_changes_are_those_of_an_integrated_slope():
    lags = np.array([0.1, 1, 10])
    K = Trend(2, 3, 0.5, horizon=1e7)(np.append(0, lags))
    wandering = 2 * 2**2 * 3**2 * (lags / 3 + np.expm1(-lags / 3))
    changes = K[0, 0] + K.diagonal()[1:] - 2 * K[0, 1:]
    np.testing.assert_allclose(changes, wandering + (0.5 * lags) ** 2, rtol=1e-5)


def test_forecasts_carry_on_and_fan_out_wherever_time_is_counted_from():
    t, ahead = np.arange(60.0), np.array([60, 90, 600.0])
    y = 3 * t + np.random.default_rng(0).normal(0, 2, 60)
    f, moved = (Model(Trend()).fit(t + zero, y).latent(ahead + zero) for zero in (0, 2_459_000))
    assert np.all(np.abs(f.mean - 3 * ahead) < 3 * f.sd)
    lower, upper = f.interval(0.95)
    np.testing.assert_allclose(upper - lower, [4.43, 28.4, 433], rtol=0.1)  # by 160,000 MCMC draws
    assert f.sd[2] > 5 * f.sd[1] > 10 * f.sd[0]
    np.testing.assert_allclose([moved.mean, moved.sd], [f.mean, f.sd], rtol=1e-3)


def test_updating_equals_fitting_at_once():
    t, model = np.arange(50.0), Model(Trend(0.3, 4, 1), Gaussian(0.5))
    stepwise, whole = model.fit(t[:3], t[:3]).update(t[3:], t[3:]), model.fit(t, t)
    np.testing.assert_allclose(stepwise.latent([70]).sd, whole.latent([70]).sd)


def test_the_horizon_is_not_learned():
    with pytest.raises(TypeError, match="horizon is not learned"):
        Trend(horizon=Learned())
