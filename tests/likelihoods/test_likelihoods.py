from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from gpframe import Model
from gpframe.kernels import Matern52
from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
    Binomial,
    Likelihood,
    NegativeBinomial,
    Poisson,
    StudentT,
)

# Each likelihood, its values known for a row, some y, and SciPy's distribution of y given f.
CASES = {
    "logit": (BernoulliLogit(), {}, [0, 1], lambda f: stats.bernoulli(special.expit(f))),
    "probit": (BernoulliProbit(), {}, [0, 1], lambda f: stats.bernoulli(special.ndtr(f))),
    "binomial": (Binomial(), {"trials": 40}, [0, 13], lambda f: stats.binom(40, special.expit(f))),
    "binomial probit": (
        Binomial("probit"),
        {"trials": 3},
        [1],
        lambda f: stats.binom(3, special.ndtr(f)),
    ),
    "poisson": (Poisson(), {"exposure": 2}, [0, 3, 2000], lambda f: stats.poisson(2 * np.exp(f))),
    "negative binomial": (
        NegativeBinomial(0.25),
        {},
        [0, 50],
        lambda f: stats.nbinom(4, 4 / (4 + np.exp(f))),
    ),
    "student": (StudentT(0.2, 3), {}, [0.3, 9], lambda f: stats.t(3, f, 0.2)),
}
LATENTS = [(0.3, 0), (1, 1e-7), (-2, 1e-4), (0.5, 0.01), (1, 0.6), (-8, 4), (3, 25), (3, 1e4)]


def one(value):
    return np.array([float(value)])


def predict(name, mean, variance):
    likelihood, known = CASES[name][:2]
    return likelihood.predict(one(mean), one(variance), **{k: one(v) for k, v in known.items()})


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


@pytest.mark.parametrize("name", [name for name in CASES if name != "student"])
def test_moments_and_quantiles_equal_sums_over_the_counts(name):
    found, counts = predict(name, 0.7, 0.5), np.arange(900.0)
    mass = np.exp(found.log_density(counts))
    assert_allclose([1, *found.mean], [mass.sum(), mass @ counts], 1e-6)
    assert_allclose(found.variance, mass @ (counts - found.mean) ** 2, 1e-5)
    for q in (0.025, 0.4, 0.975):
        assert found.quantile(q) == np.searchsorted(mass.cumsum(), q)


def test_the_logit_probabilities_that_shortcuts_miss():
    found = [predict("logit", *latent).mean[0] for latent in [(3, 25), (-8, 4), (3, 1e4)]]
    assert_allclose(found, [0.7140, 0.002311, 0.5120], rtol=2e-4)


def test_a_narrow_latent_far_from_zero():
    found = Poisson().predict(one(np.log(500)), one(1e-4))
    assert_allclose(found.mean, 500.025, atol=1e-3)
    assert_allclose(np.exp(found.log_density(np.arange(300.0, 700))).sum(), 1, 1e-8)


@pytest.mark.parametrize("f", [-5, -29.9, -30.1, -40, -1e4])
def test_probit_stays_exact_far_out(f):
    likelihood, step = BernoulliProbit(), 1e-4 * abs(f)
    values = np.array([f - step, f, f + step])
    chain = [likelihood.log_density(one(1), values), *likelihood.derivatives(one(1), values)]
    assert chain[0][1] == pytest.approx(stats.norm.logcdf(f))
    for function, slope in pairwise(chain):
        assert slope[1] == pytest.approx((function[2] - function[0]) / (2 * step), rel=1e-3)


class OwnPoisson(Likelihood):
    log_concave = True

    def log_density(self, y, f):
        return y * f - np.exp(f) - special.gammaln(y + 1)

    def derivatives(self, y, f):
        return y - np.exp(f), -np.exp(f), -np.exp(f)

    def draw(self, f, rng):
        return rng.poisson(np.exp(f))


def test_three_methods_are_enough_for_a_likelihood():
    y = [0, 2, 5, 9, 4, 1]
    own, ours = (
        Model(Matern52(1, 2), k, mean=1).fit(range(6), y) for k in (OwnPoisson(), Poisson())
    )
    assert own.log_marginal_likelihood == pytest.approx(ours.log_marginal_likelihood)
    found, expected = own.predictive([2.5, 5.5]), ours.predictive([2.5, 5.5])
    assert_allclose([found.mean, found.sd], [expected.mean, expected.sd], 1e-6)
    assert_array_equal(found.interval(), expected.interval())


def classify(y, **options):
    return Model(Matern52(2, 1), BernoulliLogit(**options), mean=0).fit(range(len(y)), y)


def test_labels_of_any_usual_kind_agree():
    ones = np.array([0, 1, 1, 0, 1])
    words, expected = np.where(ones, "yes", "no"), classify(ones).predictive([1.5]).mean
    for y in (2 * ones - 1, ones == 1, words, pd.Series(words, dtype="category"), ones.tolist()):
        assert_array_equal(classify(y).predictive([1.5]).mean, expected)
    assert "class 1 is 'yes'" in repr(classify(words))
    assert_allclose(classify(words).predictive([1.5]).log_density(["yes"]), np.log(expected))
    assert_allclose(classify(ones + 1, classes=(2, 1)).predictive([1.5]).mean, 1 - expected)
    assert classify([1, 1, 1]).predictive([1]).mean > 0.7


@pytest.mark.parametrize(
    ("likelihood", "y", "known", "message"),
    [
        (BernoulliLogit(), [0, 0.5, 0], {}, r"row 1 is 0\.5"),
        (BernoulliProbit(), [-1, 1, 0], {}, "row 2 is 0"),
        (BernoulliLogit(), ["a", "b", "c"], {}, "row 2 is 'c'"),
        (BernoulliLogit(), ["a", None, "b"], {}, "row 1 is None"),
        (Poisson(), [1, -2, 3], {}, "row 1 is -2"),
        (NegativeBinomial(), [1, 2, 3.5], {}, r"row 2 is 3\.5"),
        (Poisson(), [1, 2, 3], {"exposure": [1, 0, 1]}, "exposure must be positive, but row 1"),
        (Binomial(), [1, 5, 3], {"trials": 4}, "0 to trials, but row 1 is 5"),
        (Binomial(), [1, 2, 3], {}, "needs trials="),
    ],
)
def test_impossible_values_are_shown_with_their_row(likelihood, y, known, message):
    with pytest.raises(ValueError, match=message):
        Model(Matern52(), likelihood).fit([0, 1, 2], y, **known)
