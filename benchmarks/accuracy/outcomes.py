"""Compares each likelihood's default fit with a long MCMC run, for docs/outcomes.md's table.

With names of cases it prints their rows alone. The chains' answers are kept in build/.
"""

import re
import sys
import warnings

import numpy as np
from averaging import ROOT, remembered
from scipy import special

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

PAGE = ROOT / "docs" / "outcomes.md"
MARKER = "<!-- Everything below is written by benchmarks/accuracy/outcomes.py. -->"
ROWS, HELD_OUT = 60, 200


def simulate(seed, rows=ROWS + HELD_OUT):
    """x, the true f, and for each case its likelihood, y and which rows are censored."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, rows)
    f, noise_sd = np.sin(1.3 * x) + 0.2 * x, np.exp(0.35 * x - 2.2)
    noisy, share, rate = rng.normal(f, 0.3), special.expit(f), np.exp(f + 1)
    outliers = (rng.random(rows) < 0.05) * rng.normal(0, 8, rows)
    time, end = np.exp(f) * rng.weibull(2, rows), rng.exponential(4, rows)
    counts, spread = rng.poisson(rate), rng.poisson(rng.gamma(5, rate / 5))
    kept, size = rng.random(rows), np.exp(3 - 0.6 * x)
    classes = rng.gumbel([2 * np.sin(x), 2 * np.cos(x), 0 * x]).argmax(axis=0)
    rating = np.searchsorted([-1, 0.5, 2, 3.5], rng.logistic(2 * f))
    return (
        x,
        f,
        {
            "varying noise": (Gaussian(Matern52()), rng.normal(f, noise_sd), None),
            "outliers": (StudentT(), noisy + outliers, None),
            "outliers, varying scale": (
                StudentT(Matern52()),
                f + noise_sd * rng.standard_t(4, rows),
                None,
            ),
            "Box–Cox": (Gaussian(transform="boxcox"), (noisy + 3) ** 2, None),
            "detection limit": (Gaussian(), np.maximum(noisy, 0.3), -1 * (noisy < 0.3)),
            "positive values": (Gamma(), rng.gamma(3, np.exp(f) / 3), None),
            "proportions": (Beta(), rng.beta(8 * share, 8 * (1 - share)), None),
            "times": (Weibull(), time, None),
            "censored times": (Weibull(), np.minimum(time, end), time > end),
            "extra zeros": (ZeroInflated(Poisson()), counts * (kept > 0.3), None),
            "extra zeros, overdispersed": (
                ZeroInflated(NegativeBinomial()),
                spread * (kept > 0.3),
                None,
            ),
            "varying zeros": (
                ZeroInflated(Poisson(), Matern52()),
                counts * (kept > special.expit(x - 4)),
                None,
            ),
            "varying dispersion": (
                NegativeBinomial(Matern52()),
                rng.poisson(rng.gamma(size, 3 * rate / size)),
                None,
            ),
            "five ratings": (Ordinal(range(5)), rating, None),
            "three classes": (Softmax(), classes, None),
        },
    )


def answers(name, seed, inference=None):
    x, _, cases = simulate(seed)
    likelihood, y, censored = cases[name]
    known = [
        {} if censored is None else {"censored": part}
        for part in np.split(y if censored is None else censored, [ROWS])
    ]
    posterior = Model(Matern52(), likelihood, inference).fit(
        x[:ROWS], y[:ROWS], rng=seed, **known[0]
    )
    grid, names = np.linspace(0, 6, 25), posterior.latents
    return {
        "inference": type(posterior.model.inference).__name__,
        "score": posterior.predictive(x[ROWS:], **known[1]).log_density(y[ROWS:]).mean(),
        "sds": np.array([posterior.latent(grid, one if names[1:] else None).sd for one in names]),
        "summary": posterior.summary(),
    }


@remembered
def by_mcmc(name, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return answers(name, seed, MCMC())


def table(names):
    lines = [
        "| Data | Inference | Score | Mean sd of f | Of the other function |",
        "|---" * 5 + "|",
    ]
    for name in names:
        ours, chains = answers(name, 0), by_mcmc(name, 0)
        score, ratios = ours["score"] - chains["score"], np.mean(ours["sds"] / chains["sds"], 1) - 1
        ratios = [ratios.mean()] if "classes" in name else ratios
        cells = [
            (f"{score:+.3f}", abs(score) > 0.03),
            *((f"{r:+.0%}", abs(r) > 0.15) for r in ratios),
        ]
        shown = [f"**{text}**" if misses else text for text, misses in cells]
        lines.append(f"| {' | '.join([name, ours['inference'], *shown, ''][:5])} |")
        print(lines[-1], flush=True)
    return re.sub(r"-(?=\d)", "−", "\n".join(lines))


if __name__ == "__main__":
    found = table(sys.argv[1:] or simulate(0)[2])
    if not sys.argv[1:]:
        PAGE.write_text(f"{PAGE.read_text().partition(MARKER)[0]}{MARKER}\n\n{found}\n")
