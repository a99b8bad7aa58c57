"""Checks MCMC's draws of f on Ripley's binary outcomes against the same model in Stan.

It needs cmdstanpy, and CmdStan (`cmdstan` on conda-forge) in the folder that CMDSTAN names.
"""

import shutil
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from cmdstanpy import CmdStanModel
from pages import ROOT

from gpframe import Model, datasets
from gpframe.inference import MCMC
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit

KERNEL = {"amplitude": 1.0, "lengthscale": 0.5}
MOST_STANDARD_ERRORS = 4.5  # of 1,000 normal errors, one is larger in 0.7% of runs


def gap(both):
    """The greatest difference of two samplers' means, in Monte Carlo standard errors."""
    means = [draws.mean(axis=(0, 1)) for draws in both]
    errors = [array_stats.mcse(draws, 0, 1, "mean") for draws in both]
    return np.max(np.abs(np.subtract(*means)) / np.hypot(*errors))


if __name__ == "__main__":
    (ROOT / "build").mkdir(exist_ok=True)
    source = shutil.copy(Path(__file__).with_name("classification.stan"), ROOT / "build")
    stan, points = CmdStanModel(stan_file=source), datasets.ripley()
    X, y = points[["x1", "x2"]].to_numpy(), points.label.to_numpy()
    for probit, likelihood in enumerate([BernoulliLogit(), BernoulliProbit()]):
        data = {"n": len(y), "d": 2, "x": X, "y": y, "jitter": 1e-6, "probit": probit, **KERNEL}
        theirs = stan.sample(data, chains=4, seed=0, show_progress=False).stan_variable("f")
        posterior = Model(SquaredExponential(**KERNEL), likelihood, MCMC(), mean=0).fit(X, y, rng=0)
        draws = posterior.inference_data["posterior"]["f"].values, theirs.reshape(4, -1, len(y))
        means, sds = gap(draws), gap([(f - f.mean(axis=(0, 1))) ** 2 for f in draws])
        print(f"{likelihood}: means within {means:.1f} standard errors, and sds within {sds:.1f}")
        assert max(means, sds) < MOST_STANDARD_ERRORS
