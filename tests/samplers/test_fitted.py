"""The mixture that proposes, and the moves that use it."""

import numpy as np
import pytest
from scipy import optimize, stats

from gpframe.samplers import FittedProposal
from gpframe.samplers.proposal import StudentMixture
from gpframe.samplers.target import FunctionTarget, Mode

MARGIN = stats.loggamma(1.5)
POOR = [
    Mode(np.array([1.0, -1.0, 0.0]), np.array([[1, 0, 0], [0.3, 0.5, 0], [0, -0.4, 0.6]])),
    Mode(np.zeros(3), 0.4 * np.eye(3), -1.0),
]


def log_density(x):
    return np.sum(1.5 * x - np.exp(x), axis=-1)


@pytest.mark.parametrize("local", [False, True], ids=["jumps", "local"])
def test_exact_draws_stay_exact_under_a_poor_mixture(local):
    rng, target = np.random.default_rng(0), FunctionTarget(log_density, None, scalar=False)
    target.modes, starts, ends = POOR, MARGIN.rvs((1000, 3), rng), []
    walker = FittedProposal().walker(target, starts[0], rng)
    walker.adopt(walker.mixture, -2.0 if local else np.inf, 2)
    if local:
        walker._jump = lambda warming: False
    for start in starts:
        walker.place(target, start)
        ends.append(walker.step(False)["position"])
    assert np.mean(np.any(ends != starts, axis=1)) > 0.3
    assert min(stats.kstest(column, MARGIN.cdf).pvalue for column in np.transpose(ends)) > 0.003
    change = log_density(np.array(ends)) - log_density(starts)
    assert abs(change.mean()) < 4 * change.std() / len(change) ** 0.5


def test_a_refitted_mixture_follows_a_skewed_target_and_knows_its_own_density():
    rng, mixture = np.random.default_rng(0), StudentMixture.around([Mode(np.zeros(3), np.eye(3))])
    for _ in range(3):
        points = mixture.sample(4000, rng)
        weights = np.exp(MARGIN.logpdf(points).sum(axis=1) - mixture.log_density(points))
        assert abs(weights.mean() - 1) < 4 * weights.std() / len(weights) ** 0.5
        mixture = mixture.refit(points, log_density(points), mixture.log_density(points))
    assert weights.mean() ** 2 / np.mean(weights**2) > 0.8
    slopes = optimize.approx_fprime(points[0], lambda x: mixture.log_density(x[None])[0])
    np.testing.assert_allclose(mixture.gradient(points[:1])[0], slopes, atol=1e-5)
