"""Simulation-based calibration of the default MCMC (Talts and others 2018).

Parameters and data are drawn from the model, so the truth's rank among the posterior draws must be
uniform. The tests run a few replicates. For a long run: python tests/calibration.py 1000
"""

import sys
import warnings

import numpy as np
from scipy import stats

from gpframe import Model
from gpframe.inference import MCMC
from gpframe.kernels import Matern52
from gpframe.likelihoods import Gaussian
from gpframe.priors import LogNormal, Normal

PRIORS = {
    "amplitude": LogNormal(0, 0.7),
    "lengthscale": LogNormal(-1, 0.7),
    "noise_sd": LogNormal(-1.5, 0.7),
    "mean": Normal(0, 1),
}


def model(values, inference=None):
    kernel = Matern52(values["amplitude"], values["lengthscale"])
    return Model(kernel, Gaussian(values["noise_sd"]), inference, mean=values["mean"])


def replicate(seed, inference, misstated_noise=1.0):
    """The share of the posterior below the truth, for each parameter and for f at a new point."""
    rng = np.random.default_rng(seed)
    truth = {name: float(prior.sample(1, rng)[0]) for name, prior in PRIORS.items()}
    x = rng.uniform(0, 2, 21)
    f = model(truth).prior(x).sample(1, rng)[0]
    y = f + rng.normal(0, misstated_noise * truth["noise_sd"], len(x))
    with warnings.catch_warnings(action="ignore"):
        posterior = model(PRIORS, inference).fit(x[1:], y[1:], rng=rng)
    draws = posterior.inference_data["posterior"]
    ranks = {name: float((draws[name] < value).mean()) for name, value in truth.items()}
    return ranks | {"f": float(posterior.latent(x[:1]).cdf(f[:1])[0])}


def p_values(count, inference, **options):
    """For each quantity, of the hypothesis that its ranks are uniform."""
    ranks = [replicate(seed, inference, **options) for seed in range(count)]
    return {name: stats.kstest([r[name] for r in ranks], "uniform").pvalue for name in ranks[0]}


if __name__ == "__main__":
    found = p_values(int(sys.argv[1]) if sys.argv[1:] else 1000, MCMC())
    print(*(f"{name}: p = {p:.3f}" for name, p in found.items()), sep="\n")
    sys.exit(int(min(found.values()) < 0.001))
