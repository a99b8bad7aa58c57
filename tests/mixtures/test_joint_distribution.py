"""Geweke's check of the whole sampler, and the prior that it rests on."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart, chinese_restaurant
from gpframe.priors import Gamma, HalfNormal, LogNormal, Normal, Prior, Uniform
from gpframe.testing import geweke


class OwnGamma(Gamma):
    """Not a built-in prior."""


class OwnLaplace(Prior):
    def log_density(self, x):
        return -np.abs(x - 1)

    def sample(self, count, rng):
        return rng.laplace(1, 1, count)


BASE = NormalInverseWishart(
    mean=[Normal(1, 0.7), Uniform(-2, 0), Normal(0, 1)],
    mean_count=HalfNormal(2),
    dof=Gamma(20, 3),
    scale=[Gamma(4, 1), LogNormal(0.5, 0.5), LogNormal(1, 0.5)],
    lkj_shape=Gamma(4, 2),
)
MIXTURE = DirichletProcessMixture(BASE, Gamma(2, 1))


def check(mixture, step, draws):
    def statistics(state, X):
        return {
            "concentration": state.concentration,
            "numbers": [state.mean_count, state.dof, 1 / (1 + state.lkj_shape), *state.mean],
            "scale": state.scale[np.tril_indices(len(state.mean))],
            "n_clusters": state.n_clusters,
            "largest": np.bincount(state.labels).max(),
            "fit": np.abs(X - state.mean).mean(axis=0) / state.scale.diagonal() ** 0.5,
            "pair": np.abs(X[0] - X[1]).sum() * (state.labels[0] == state.labels[1]),
        }

    def draw_prior(rng):
        return mixture.prior_state(5, rng)

    return geweke(draw_prior, lambda s, rng: s.draw_data(rng), step, statistics, draws=draws, rng=0)


def test_the_sampler_keeps_the_joint_distribution():
    result = check(MIXTURE, MIXTURE.step, 3000)
    assert result.passed, result


def test_priors_of_your_own_do_too():
    mixture = DirichletProcessMixture(NormalInverseWishart(OwnLaplace(), 1, 3, 2), OwnGamma(2, 1))
    result = check(mixture, mixture.step, 1500)
    assert result.passed, result


@pytest.mark.parametrize(
    ("wrong", "statistic"),
    [
        (DirichletProcessMixture(BASE, Gamma(1, 1)), "concentration"),
        (DirichletProcessMixture(BASE.replace(scale=Gamma(3, 1)), Gamma(2, 1)), "scale[0]"),
    ],
    ids=["concentration", "scale"],
)
def test_a_forgotten_jacobian_is_caught(wrong, statistic):
    # Sampling log x without the Jacobian lowers a gamma prior's shape by one.
    result = check(MIXTURE, wrong.step, 1000)
    assert not result.passed and result.z[statistic][0] < -4


def test_a_step_leaves_its_state_alone():
    state = MIXTURE.prior_state(5, rng=0)
    before = replace(state, labels=state.labels.copy(), mean=state.mean.copy())
    MIXTURE.step(state, state.draw_data(0), 0)
    assert np.array_equal(state.labels, before.labels) and np.array_equal(
        state.packed, before.packed
    )
    with pytest.raises(ValueError, match=r"shape \(5, 3\)"):
        MIXTURE.step(state, np.zeros((4, 3)))


@pytest.mark.parametrize("alpha", [0.3, 2.0, 50.0])
def test_the_restaurant_has_its_mean_number_of_tables(alpha):
    rng = np.random.default_rng(0)
    seatings = np.array([chinese_restaurant(200, alpha, rng) for _ in range(2000)])
    opens = alpha / (alpha + np.arange(200))
    error = np.sqrt(np.sum(opens * (1 - opens)) / 2000)
    assert np.mean(seatings.max(axis=1) + 1) == pytest.approx(opens.sum(), abs=4 * error)
    assert np.diff(np.maximum.accumulate(seatings, axis=1)).max() == 1
    # Customers are exchangeable, so the last two share a table as often as the first two.
    together = stats.binomtest(np.sum(seatings[:, -1] == seatings[:, -2]), 2000, 1 / (1 + alpha))
    assert together.pvalue > 1e-3


def test_prior_data_have_the_moments_of_the_base():
    scale = np.array([[8.0, -3.0], [-3.0, 4.0]])
    base = NormalInverseWishart([1, -2], mean_count=0.5, dof=9, scale=scale)
    X, labels = DirichletProcessMixture(base, 1e9).sample_prior(40_000, rng=0)
    assert labels.max() > 39_900
    np.testing.assert_allclose(X.mean(axis=0), [1, -2], atol=0.04)
    np.testing.assert_allclose(np.cov(X.T), scale / (9 - 3) * (1 + 1 / 0.5), rtol=0.05)


def test_the_prior_needs_everything_stated():
    with pytest.raises(ValueError, match="left out: concentration, scale"):
        DirichletProcessMixture(NormalInverseWishart(0, 1, 3)).sample_prior(5)
