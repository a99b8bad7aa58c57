import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from gpframe.inference.mcmc.warps import Funnel, Plateau

WARPS = [Plateau(1, -0.3), Funnel(2, np.array([0]), 0.4, 20)]
POINTS = np.random.default_rng(0).normal(0, 0.8, (5, 3))


@pytest.mark.parametrize("warp", WARPS, ids=lambda warp: type(warp).__name__)
def test_the_inverse_the_jacobian_and_the_gradient_match_the_map(warp):
    def log_density(x):
        plain, jacobian = warp.straighten(x)
        return -0.5 * plain @ plain + jacobian

    for x, plain, jacobian in zip(POINTS, *warp.straighten(POINTS), strict=True):
        assert_allclose(warp.bend(plain), x)
        slopes = approx_fprime(x, lambda x: warp.straighten(x)[0])
        assert_allclose(jacobian, np.linalg.slogdet(slopes)[1], atol=1e-5)
        assert_allclose(warp.pull_back(x, -plain), approx_fprime(x, log_density), 1e-4, 1e-5)
