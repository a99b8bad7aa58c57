"""Each likelihood's density, and its integrals over a Gaussian f."""

import numpy as np
import pytest
from likelihoods.cases import CASES, one, predict
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from gpframe.likelihoods import (
    Binomial,
    NegativeBinomial,
    Poisson,
)

LATENTS = [(0.3, 0), (1, 1e-7), (-2, 1e-4), (0.5, 0.01), (1, 0.6), (-8, 4), (3, 25), (3, 1e4)]


def log_mass(distribution, y):
    return distribution.logpmf(y) if hasattr(distribution.dist, "pmf") else distribution.logpdf(y)


@pytest.mark.parametrize("name", CASES)
def test_densities_equal_scipys(name):
    likelihood, known, ys, given = CASES[name]
    f = np.linspace(-3, 3, 7)
    for y in ys:
        assert_allclose(likelihood.log_density(one(y), f, **known), log_mass(given(f), y), 1e-9)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("mean", "variance"), LATENTS[1:])
def test_predictions_equal_a_very_fine_grid(name, mean, variance):
    likelihood, known, ys, given = CASES[name]
    sd = variance**0.5
    f = np.union1d(mean + sd * np.linspace(-80, 80, 16001), np.linspace(-40, 40, 20001))
    f = np.union1d(f, np.linspace(6, 8, 4001))  # where 2,000 counts put a spike
    f = f[np.append(True, np.diff(f) > 1e-9) & (abs(f - mean) <= 80 * sd)]
    log_prior, found = stats.norm.logpdf(f, mean, sd), predict(name, mean, variance)
    for y in ys:
        with np.errstate(all="ignore"):
            terms = log_prior + likelihood.log_density(one(y), f, **known)
            below = given(np.clip(f, -600, 600) if name != "student" else f).cdf(y)
        expected = terms.max() + np.log(integrate.simpson(np.exp(terms - terms.max()), x=f))
        assert_allclose(found.log_density(one(y)), expected, atol=1e-6)
        assert_allclose(
            found.cdf(one(y)), integrate.simpson(below * np.exp(log_prior), x=f), atol=1e-6
        )


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][0].support == "counts"])
def test_moments_and_quantiles_equal_sums_over_the_counts(name):
    found, counts = predict(name, 0.7, 0.5), np.arange(900.0)
    mass = np.exp(found.log_density(counts))
    assert_allclose([1, *found.mean], [mass.sum(), mass @ counts], 1e-6)
    assert_allclose(found.variance, mass @ (counts - found.mean) ** 2, 1e-5)
    for q in (0.025, 0.4, 0.975):
        assert found.quantile(q) == np.searchsorted(mass.cumsum(), q)


# y ≤ k exactly when f is below a threshold, which is a function of a gamma or a beta variable.
THRESHOLDS = {
    "poisson": (Poisson(), {"exposure": 2}, lambda k, u: np.log(stats.gamma.ppf(u, k + 1) / 2)),
    "negative binomial": (
        NegativeBinomial(0.01),
        {},
        lambda k, u: np.log(100) - special.logit(stats.beta.isf(u, 100, k + 1)),
    ),
    "binomial": (
        Binomial(),
        {"trials": 2e9},
        lambda k, u: special.logit(stats.beta.ppf(u, k + 1, 2e9 - k)),
    ),
    "binomial probit": (
        Binomial("probit"),
        {"trials": 2e9},
        lambda k, u: special.ndtri(stats.beta.ppf(u, k + 1, 2e9 - k)),
    ),
}


@pytest.mark.parametrize("name", THRESHOLDS)
@pytest.mark.parametrize("count", [12, 150, 1e5, 1e9])
def test_the_cdf_of_large_counts_is_an_average_over_their_threshold(name, count):
    likelihood, known, threshold = THRESHOLDS[name]
    z, weights = np.polynomial.hermite_e.hermegauss(20)
    thresholds = threshold(count, special.ndtr(z))
    sd = np.array([1.5, 4, 30]) * (threshold(count, 0.84) - threshold(count, 0.5))
    mean = threshold(count, 0.5) + 0.7 * sd
    expected = weights @ special.ndtr((thresholds[:, None] - mean) / sd) / weights.sum()
    assert_allclose(likelihood.predict(mean, sd**2, **known).cdf(count), expected, atol=1e-6)


@pytest.mark.parametrize("likelihood", [Poisson(), NegativeBinomial(0.01), NegativeBinomial(20)])
@pytest.mark.parametrize("q", [1e-6, 0.025, 0.5, 0.975])
def test_a_quantile_is_the_least_count_that_reaches_its_level(likelihood, q):
    rng = np.random.default_rng(0)
    found = likelihood.predict(rng.uniform(-5, 21, 100), 10 ** rng.uniform(-8, 0.5, 100))
    counts = found.quantile(q)
    assert np.all((found.cdf(counts - 1) < q) & (q <= found.cdf(counts)))


def test_a_narrow_latent_far_from_zero():
    found = Poisson().predict(one(np.log(500)), one(1e-4))
    assert_allclose(found.mean, 500.025, atol=1e-3)
    assert_allclose(np.exp(found.log_density(np.arange(300.0, 700))).sum(), 1, 1e-8)
