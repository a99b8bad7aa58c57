"""Compares the default fit with a long MCMC run, and rewrites docs/averaging.md's tables.

With names of cases it prints their rows alone. The chains' answers are kept in build/.
"""

import sys
import warnings

import numpy as np
from pages import bold, markdown, remembered, rewrite
from scipy import special
from truths import TRUTHS, coverage

from gpframe import Model
from gpframe.inference import MCMC
from gpframe.kernels import Categorical, Linear, Matern32, Matern52, Periodic, SquaredExponential
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit, Gaussian, NegativeBinomial, Poisson
from gpframe.samplers import NUTS

HELD_OUT, SEEDS = 200, 5


def wave(X):
    return np.sin(6 * X[:, 0])


def ripple(X):
    """A weak short wave on a long one, which a short lengthscale or more noise explains."""
    return np.sin(4 * X[:, 0]) + 0.3 * np.sin(45 * X[:, 0])


def few_of_many(X):
    return np.sin(4 * X[:, 0]) + 4 * (X[:, 1] - 0.5) ** 2 + X[:, 2] * X[:, -1]


def seasons(X):
    return 2 * X[:, 0] + np.sin(2 * np.pi * X[:, 0] / 0.2)


def flat(X):
    return 0 * X[:, 0]


def by_level(X):
    return np.sin(4 * X[:, 0] + X[:, 1] / 3) + X[:, 1] / 4


# The model, the rows, the columns, the true f and the sd of any Gaussian noise.
CASES = {
    "5 rows": (Model(Matern52()), 5, 1, wave, 0.3),
    "12 rows, SE": (Model(SquaredExponential()), 12, 1, wave, 0.2),
    "no signal": (Model(Matern52()), 100, 1, flat, 1.0),
    "no signal, 500 rows": (Model(SquaredExponential()), 500, 1, flat, 1.0),
    "two modes": (Model(SquaredExponential()), 45, 1, ripple, 0.2),
    "two modes, 90 rows": (Model(Matern52()), 90, 1, ripple, 0.35),
    "one column, 500 rows": (Model(Matern52(), mean="linear"), 500, 1, wave, 0.5),
    "trend and seasons": (Model(Matern32() + Periodic(period=0.2)), 60, 1, seasons, 0.3),
    "unknown period": (Model(Linear() + Periodic()), 40, 1, seasons, 0.4),
    "3 columns": (Model(Matern52()), 25, 3, few_of_many, 0.2),
    "8 columns": (Model(Matern52()), 30, 8, few_of_many, 0.2),
    "8 columns, 500 rows": (Model(Matern52()), 500, 8, few_of_many, 0.3),
    "15 columns": (Model(Matern52()), 60, 15, few_of_many, 0.2),
    "27 columns": (Model(Matern52()), 40, 27, few_of_many, 0.2),
    "27 columns, 200 rows": (Model(Matern52()), 200, 27, few_of_many, 0.3),
    "12 slopes": (Model(Matern52(columns=0), mean="linear"), 40, 12, few_of_many, 0.3),
    "5 levels": (Model(Matern52() * Categorical(columns=1)), 40, 2, by_level, 0.2),
    "counts": (Model(Matern52(), Poisson()), 30, 1, wave, None),
    "rare counts": (Model(Matern52(), Poisson()), 80, 1, lambda X: 1.5 * wave(X) - 1.5, None),
    "counts, 3 columns": (Model(Matern52(), Poisson()), 60, 3, few_of_many, None),
    "overdispersed": (Model(Matern52(), NegativeBinomial()), 50, 1, lambda X: 2 + wave(X), None),
    "classes, 10 rows": (Model(Matern52(), BernoulliLogit()), 10, 1, lambda X: 3 * wave(X), None),
    "classes": (Model(Matern52(), BernoulliProbit()), 80, 2, lambda X: 3 * wave(X), None),
    "classes, 6 columns": (
        Model(Matern52(), BernoulliProbit()),
        60,
        6,
        lambda X: 3 * few_of_many(X) - 3,
        None,
    ),
}


def simulate(name, seed):
    model, rows, columns, truth, noise_sd = CASES[name]
    rng = np.random.default_rng([seed, rows, columns])
    X = rng.random((rows + HELD_OUT, columns))
    if truth is by_level:
        X[:, 1] = np.arange(len(X)) % 5
    f = truth(X)
    if isinstance(model.likelihood, Gaussian):
        y = rng.normal(f, noise_sd)
    elif isinstance(model.likelihood, NegativeBinomial):
        y = rng.negative_binomial(4, 4 / (4 + np.exp(f)))
    elif isinstance(model.likelihood, Poisson):
        y = rng.poisson(np.exp(f))
    else:
        y = rng.random(len(f)) < special.expit(f)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def answers(posterior, Z, truth):
    f = posterior.latent(Z)
    score = posterior.predictive(Z).log_density(truth).mean()
    return {"sd": f.sd, "mean": f.mean, "score": score, "summary": posterior.summary()}


@remembered
def by_mcmc(name, seed):
    (X, y, Z, truth), model = simulate(name, seed), CASES[name][0]
    inference = MCMC(2000, 1000)
    if isinstance(model.likelihood, Gaussian) and len(model.objective(X, y).names) > 10:
        inference = MCMC(500, 300, sampler=NUTS())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return answers(model.replace(inference=inference).fit(X, y, rng=seed), Z, truth)


def gaps(name, seed):
    X, y, Z, truth = simulate(name, seed)
    ours, chains = answers(CASES[name][0].fit(X, y), Z, truth), by_mcmc(name, seed)
    score, sd = ours["score"] - chains["score"], np.mean(ours["sd"] / chains["sd"]) - 1
    return score, sd, len(ours["summary"])


def agreement(name):
    scores, sds, unknowns = np.transpose([gaps(name, seed) for seed in range(SEEDS)])
    cells = [bold(f"{x:+.3f}", abs(x) > 0.02) for x in (scores.mean(), max(scores, key=abs))]
    cells += [bold(f"{x:+.0%}", abs(x) > 0.1) for x in (sds.mean(), max(sds, key=abs))]
    return name, CASES[name][1], int(unknowns[0]), *cells


def covered(name):
    shares = coverage(name, count := TRUTHS[name][1])
    pairs = zip(shares.mean(axis=0), shares.std(axis=0) / count**0.5, strict=True)
    return name, count, *("" if np.isnan(mean) else f"{mean:.1%} ± {se:.1%}" for mean, se in pairs)


if __name__ == "__main__":
    heads = ["Model and data", "Rows", "Unknowns", "Score", "At worst", "Sd of f", "At worst"]
    print(first := markdown(heads, map(agreement, sys.argv[1:] or CASES)))
    if not sys.argv[1:]:
        second = markdown(["Truth", "Data sets", "f", "Coefficient", "New y"], map(covered, TRUTHS))
        rewrite("averaging", "### Against MCMC", first, "### Coverage", second)
