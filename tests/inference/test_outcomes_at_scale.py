"""Outcomes under the solvers for groups, maps and series, each against the dense one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpframe import Model, load
from gpframe.kernels import Matern12, Matern52, Oscillator, Periodic, RandomEffect, Trend
from gpframe.likelihoods import Gaussian, Ordinal, Softmax, StudentT, Weibull
from gpframe.solvers import Basis, Dense, StateSpace

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.uniform(0, 6, 450), "site": RNG.integers(0, 12, 450)})
F = np.sin(TABLE.x) + RNG.normal(0, 0.5, 12)[TABLE.site]
NOISY = RNG.normal(F, 0.1 + 0.1 * TABLE.x)
CLASSES = np.digitize(NOISY, [-0.4, 0.4])


def assert_alike(posterior, dense, X, share):
    for name in posterior.latents if len(posterior.latents) > 1 else [None]:
        found, expected = posterior.latent(X, name), dense.latent(X, name)
        assert np.all(np.abs(found.mean - expected.mean) < share * expected.sd)
        assert_allclose(found.sd, expected.sd, rtol=share / 2)


@pytest.mark.parametrize(
    ("likelihood", "y", "known"),
    [
        (Gaussian(Matern52(1, 4, columns="x")), NOISY, {}),
        (StudentT(0.3, 4), NOISY, {}),
        (Weibull(3), np.exp(np.minimum(NOISY, 1)), {"censored": NOISY > 1}),
        (Ordinal(gaps=3), CLASSES, {}),
        (Softmax(), CLASSES, {}),
    ],
    ids=["noise", "outliers", "times", "ratings", "classes"],
)
def test_a_curve_and_groups_on_a_lattice(likelihood, y, known, tmp_path):
    kernel = Matern52(1.5, 2, columns="x") + RandomEffect(0.7, columns="site")
    posterior, dense = (
        Model(kernel, likelihood, solver=solver).fit(TABLE, y, **known)
        for solver in (Basis(), Dense())
    )
    assert "lattice" in repr(posterior)
    assert_alike(posterior, dense, TABLE[:20], 0.1)
    posterior.save(tmp_path / "fit")
    assert_alike(load(tmp_path / "fit"), posterior, TABLE[:20], 1e-8)


def test_a_series_with_seasons_and_noise_that_varies():
    t, y = TABLE.x[:60], np.exp(NOISY[:60])
    kernel = Trend(1, 3, growth=1) + Periodic(0.5, 2, period=2) * Matern12(1, 20)
    likelihood = Gaussian(Oscillator(0.5, 8, 0.7), transform="log")
    posterior, dense = (
        Model(kernel, likelihood, solver=s).fit(t, y) for s in (StateSpace(), Dense())
    )
    assert_alike(posterior, dense, [1.0, 7.0], 1e-4)
