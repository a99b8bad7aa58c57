"""Simulated truths, and how often the default fit's 95% intervals hold them."""

from functools import partial

import numpy as np
from scipy import special

from gpframe import Model
from gpframe.kernels import Matern52
from gpframe.likelihoods import BernoulliProbit, Gaussian, Poisson
from gpframe.means import LinearMean
from gpframe.priors import HalfNormal, LogNormal, Normal

NEW = 20


def observe(rng, likelihood, f, noise_sd):
    if isinstance(likelihood, Poisson):
        return rng.poisson(np.exp(f))
    if isinstance(likelihood, BernoulliProbit):
        return rng.random(len(f)) < special.ndtr(f)
    return rng.normal(f, noise_sd)


def from_the_prior(rows, likelihood, rng):
    """A curve in the first column, and a slope in the second."""
    amplitude, lengthscale, slope = HalfNormal(1), LogNormal(-1, 0.7), Normal(0, 1)
    X, mean = rng.random((rows + NEW, 2)), LinearMean(slope, slope, origin=0, columns=1)
    kernel = Matern52(*(float(prior.sample(1, rng)[0]) for prior in (amplitude, lengthscale)))
    level, effect = slope.sample(2, rng)
    f = Model(kernel).prior(X[:, 0]).sample(1, rng)[0] + level + effect * X[:, 1]
    y = observe(rng, likelihood, f, HalfNormal(0.5).sample(1, rng))
    return (
        Model(Matern52(amplitude, lengthscale, columns=0), likelihood, mean=mean),
        X,
        y,
        f,
        effect,
    )


def fixed(rows, curve, effect, rng):
    X = rng.random((rows + NEW, 2))
    f = curve(X[:, 0]) + effect * X[:, 1]
    model = Model(Matern52(columns=0), mean=LinearMean(columns=1))
    return model, X, rng.normal(f), f, effect


NOISY = Gaussian(HalfNormal(0.5))
TRUTHS = {  # with the number of data sets
    "from the prior, 6 rows": (partial(from_the_prior, 6, NOISY), 600),
    "from the prior, 40 rows": (partial(from_the_prior, 40, NOISY), 600),
    "from the prior, 40 counts": (partial(from_the_prior, 40, Poisson()), 300),
    "from the prior, 40 labels": (partial(from_the_prior, 40, BernoulliProbit()), 300),
    "flat, 10 rows": (partial(fixed, 10, lambda x: 0 * x, 0.0), 300),
    "flat, 100 rows": (partial(fixed, 100, lambda x: 0 * x, 0.0), 300),
    "a weak line, 100 rows": (partial(fixed, 100, lambda x: x / 2, 0.5), 300),
    "a steep line, 30 rows": (partial(fixed, 30, lambda x: 15 * x, 3.0), 300),
    "a weak wave, 100 rows": (partial(fixed, 100, lambda x: np.sin(6 * x) / 2, 0.5), 300),
    "three weak cycles, 100 rows": (partial(fixed, 100, lambda x: np.sin(20 * x) / 2, 0.5), 300),
}


def coverage(name, count):
    """For each data set, the shares that are covered: of f, of the slope and of a continuous y."""

    def share(lower, upper, truth):
        return np.mean((lower <= truth) & (truth <= upper))

    shares = []
    for seed in range(count):
        model, X, y, f, effect = TRUTHS[name][0](np.random.default_rng([seed, *name.encode()]))
        posterior, Z = model.fit(X[:-NEW], y[:-NEW]), X[-NEW:]
        slope = posterior.summary().loc["mean.slope"]
        found = [share(*posterior.latent(Z).interval(), f[-NEW:])]
        found.append(share(slope.lower, slope.upper, effect))
        is_real = y.dtype == float
        found.append(share(*posterior.predictive(Z).interval(), y[-NEW:]) if is_real else np.nan)
        shares.append(found)
    return np.array(shares)
