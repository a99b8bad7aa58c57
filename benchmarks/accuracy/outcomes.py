"""Compares each likelihood's default fit with a long MCMC run, for docs/outcomes.md's table.

With names of cases it prints their rows alone. The chains' answers are kept in build/.
"""

import sys
import warnings

import numpy as np
from pages import bold, markdown, remembered, rewrite
from scipy import special, stats

from gpframe import Model
from gpframe.inference import MCMC
from gpframe.kernels import Matern52
from gpframe.likelihoods import (
    Beta,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Softmax,
    StudentT,
    Weibull,
    ZeroInflated,
)

ROWS, HELD_OUT, SEEDS = 60, 200, 12


def simulate(seed):
    """x, and for each case its likelihood, y, its true functions if known, and values per row."""
    rng, rows = np.random.default_rng(seed), ROWS + HELD_OUT
    x = rng.uniform(0, 6, rows)
    f, noise_sd = np.sin(1.3 * x) + 0.2 * x, np.exp(0.35 * x - 2.2)
    noisy, share, rate = rng.normal(f, 0.3), special.expit(f), np.exp(f + 1)
    outliers = (rng.random(rows) < 0.05) * rng.normal(0, 8, rows)
    time, end = np.exp(f) * rng.weibull(2, rows), rng.exponential(4, rows)
    counts, spread = rng.poisson(rate), rng.poisson(rng.gamma(5, rate / 5))
    chance, size = rng.random(rows), np.exp(3 - 0.6 * x)
    scores = np.array([2 * np.sin(x), 2 * np.cos(x), 0 * x])
    classes = rng.gumbel(scores).argmax(axis=0)
    rating = np.searchsorted([-1, 0.5, 2, 3.5], rng.logistic(2 * f))
    heavy, limited = f + noise_sd * rng.standard_t(4, rows), np.maximum(noisy, 0.3)
    patchy, loose = counts * (chance > special.expit(x - 4)), rng.gamma(size, rate / size)
    kept, varying = chance > 0.3, Matern52()
    scatter, level = [f, np.log(noise_sd)], [f, np.full(rows, np.log(0.3))]
    dispersion = [f + 1, -np.log(size)]
    return x, {
        "varying noise": (Gaussian(varying), rng.normal(f, noise_sd), scatter, {}),
        "constant noise, taken to vary": (Gaussian(varying), noisy, level, {}),
        "outliers": (StudentT(), noisy + outliers, f, {}),
        "outliers, varying scale": (StudentT(varying), heavy, scatter, {}),
        "Box–Cox": (Gaussian(transform="boxcox"), (noisy + 3) ** 2, np.zeros((0, rows)), {}),
        "detection limit": (Gaussian(), limited, f, {"censored": -1 * (noisy < 0.3)}),
        "positive values": (Gamma(), rng.gamma(3, np.exp(f) / 3), f, {}),
        "proportions": (Beta(), rng.beta(8 * share, 8 * (1 - share)), f, {}),
        "times": (Weibull(), time, f, {}),
        "censored times": (Weibull(), np.minimum(time, end), f, {"censored": time > end}),
        "extra zeros": (ZeroInflated(Poisson()), counts * kept, f + 1, {}),
        "extra zeros, overdispersed": (ZeroInflated(NegativeBinomial()), spread * kept, f + 1, {}),
        "varying zeros": (ZeroInflated(Poisson(), varying), patchy, [f + 1, x - 4], {}),
        "varying dispersion": (NegativeBinomial(varying), rng.poisson(loose), dispersion, {}),
        "five ratings": (Ordinal(range(5)), rating, 2 * f + 1, {}),
        "three classes": (Softmax(), classes, scores[0] - scores.mean(axis=0), {}),
    }


def answers(name, seed, **changes):
    x, cases = simulate(seed)
    likelihood, y, truth, known = cases[name]
    fitted, held = ({n: v[rows] for n, v in known.items()} for rows in np.s_[:ROWS, ROWS:])
    model = Model(Matern52(), likelihood).replace(**changes)
    posterior = model.fit(x[:ROWS], y[:ROWS], rng=seed, **fitted)
    names, rows = posterior.latents, slice(ROWS, ROWS + 40)
    functions = [posterior.latent(x[rows], one if names[1:] else None) for one in names]
    bands = zip((one.interval() for one in functions), np.atleast_2d(truth)[:, rows], strict=False)
    return {
        "inference": type(posterior.model.inference).__name__,
        "score": posterior.predictive(x[ROWS:], **held).log_density(y[ROWS:]).mean(),
        "sds": np.array([function.sd for function in functions]),
        "coverage": [np.mean((lower < true) & (true < upper)) for (lower, upper), true in bands],
    }


@remembered
def by_mcmc(name, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return answers(name, seed, inference=MCMC())


def row(name):
    each, chains = [answers(name, seed) for seed in range(SEEDS)], by_mcmc(name, 0)
    ours, shares = each[0], [one["coverage"] for one in each]
    score, ratios = ours["score"] - chains["score"], np.mean(ours["sds"] / chains["sds"], 1) - 1
    ratios = [ratios.mean()] if "classes" in name else ratios
    sds = [*(bold(f"{ratio:+.0%}", abs(ratio) > 0.15) for ratio in ratios), ""][:2]
    covered = [f"{np.mean(one):.0%} ± {stats.sem(one):.0%}" for one in np.transpose(shares)]
    scored = bold(f"{score:+.3f}", abs(score) > 0.03)
    return name, ours["inference"], scored, *sds, *[*covered, "", ""][:2]


def cost_of_varying_noise():
    name = "constant noise, taken to vary"
    costs = [
        answers(name, seed, likelihood=Gaussian())["score"] - answers(name, seed)["score"]
        for seed in range(SEEDS)
    ]
    return (
        f"Where the noise is constant, letting it vary costs {np.mean(costs):.3f} ± "
        f"{stats.sem(costs):.3f} nats a row on those data sets."
    )


if __name__ == "__main__":
    heads = [
        "Data",
        "Inference",
        "Score",
        "Mean sd of f",
        "Of the second function",
        "Coverage of f",
        "Of the second",
    ]
    print(table := markdown(heads, map(row, sys.argv[1:] or simulate(0)[1])))
    if not sys.argv[1:]:
        rewrite("outcomes", table, cost_of_varying_noise())
