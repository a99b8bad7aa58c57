"""The likelihoods under test, each beside SciPy's distribution."""

import numpy as np
from scipy import special, stats

from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
    Beta,
    Binomial,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
    StudentT,
    Weibull,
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
    "gamma": (Gamma(3), {}, [0.02, 4], lambda f: stats.gamma(3, scale=np.exp(f) / 3)),
    "weibull": (Weibull(2), {}, [0.02, 4], lambda f: stats.weibull_min(2, scale=np.exp(f))),
    "beta": (
        Beta(9),
        {},
        [0.03, 0.6],
        lambda f: stats.beta(9 * special.expit(f), 9 * special.expit(-f)),
    ),
    "log": (
        Gaussian(0.4, transform="log"),
        {},
        [0.2, 7],
        lambda f: stats.lognorm(0.4, scale=np.exp(f)),
    ),
}


def one(value):
    return np.array([float(value)])


def predict(name, mean, variance):
    likelihood, known = CASES[name][:2]
    return likelihood.predict(one(mean), one(variance), **{k: one(v) for k, v in known.items()})
