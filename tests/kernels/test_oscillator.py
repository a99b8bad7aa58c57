"""The oscillator, against celerite2, its spectrum and simulated stars."""

import numpy as np
import pytest
from scipy.integrate import quad

from gpframe import Learned, Model
from gpframe.kernels import Matern32, Oscillator
from gpframe.likelihoods import Gaussian
from gpframe.solvers import Dense, StateSpace
from gpframe.testing import check_kernel

T = np.arange(50) * 0.37 + 0.1 * np.sin(np.arange(50) ** 2)


@pytest.mark.parametrize("quality", [0.1, 0.5, 5])
def test_is_a_kernel(quality):
    check_kernel(Oscillator(period=Learned(3), quality=Learned(quality)), T)


@pytest.mark.parametrize("quality", [0.1, 0.5, 0.5001, 4])
def test_is_the_transform_of_its_spectrum(quality):
    def spectrum(w):
        return 2 / (np.pi * quality) / ((w * w - 1) ** 2 + (w / quality) ** 2)

    expected = [quad(spectrum, 0, 300, weight="cos", wvar=lag, limit=500)[0] for lag in (0, 1, 4)]
    found = Oscillator(1, 2 * np.pi, quality)([0], [0, 1, 4])[0]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_critical_damping_is_a_matern():
    np.testing.assert_allclose(Oscillator(2, 2 * np.pi, 0.5)(T), Matern32(2, 3**0.5)(T))


@pytest.mark.parametrize("solver", [StateSpace(), Dense()], ids=repr)
@pytest.mark.parametrize(
    ("quality", "expected"), [(0.2, -36.7864089896), (0.7, -35.9523785991), (30, 0.7016310973)]
)
def test_has_the_log_likelihood_of_celerite2(solver, quality, expected):
    """The values are those of celerite2 0.3.3, for SHOTerm(sigma=1.3, rho=2.9, Q=quality)."""
    model = Model(Oscillator(1.3, 2.9, quality), Gaussian(0.2), mean=0, solver=solver)
    assert model.fit(T, np.cos(2 * T)).log_marginal_likelihood == pytest.approx(expected, abs=1e-8)


def test_a_period_is_found_on_julian_days():
    rng = np.random.default_rng(0)
    t = 2_459_000 + np.arange(400) / 4
    f = Model(Oscillator(1e-3, 3.7, 10), mean=1).prior(t).sample(1, rng=rng)[0]
    posterior = Model(Oscillator(), solver=StateSpace()).fit(t, f + rng.normal(0, 5e-4, len(t)))
    period = posterior.summary(0.99).loc["period"]
    assert 3.3 < period.lower < 3.7 < period.upper < 4.1


def test_takes_one_column():
    with pytest.raises(ValueError, match=r"Oscillator takes one column.*columns="):
        Model(Oscillator()).fit(np.eye(3), [0, 1, 2])
