"""Recover a known function from simulated data, by the default fit, empirical Bayes and MCMC."""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model, plots
from gpframe.inference import MCMC, Exact
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.priors import Jeffreys, LogNormal
from gpframe.samplers import SamplingWarning

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--replicates", type=int, default=60)
parser.add_argument("--sizes", type=int, nargs="+", default=[10, 30, 100])
arguments = parser.parse_args()
Path("figures").mkdir(exist_ok=True)


def truth(x):
    return np.sin(2 * x) + x / 2


NOISE_SD = 0.3
grid = np.linspace(-2, 2, 81)
noise = Gaussian(noise_sd=Jeffreys())
models = {
    "default": Model(SquaredExponential()),
    "empirical Bayes": Model(SquaredExponential(), noise, Exact(integrate_scale=True), mean=0),
    "fully Bayes": Model(
        SquaredExponential(LogNormal(0, 1), LogNormal(0, 1)), noise, MCMC(draws=500), mean=0
    ),
}


def share_inside(distribution, values):
    lower, upper = distribution.interval(0.95)
    return np.mean((lower < values) & (values < upper))


rng = np.random.default_rng(0)
rows, shown = [], {}
for size in arguments.sizes:
    for replicate in range(arguments.replicates):
        x = rng.uniform(-2, 2, size)
        y, new_y = rng.normal(truth(x), NOISE_SD), rng.normal(truth(grid), NOISE_SD)
        for method, model in models.items():
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always", SamplingWarning)
                posterior = model.fit(x, y, rng=replicate)
            shown.setdefault((size, method), posterior)
            f = posterior.latent(grid)
            rows.append(
                {
                    "size": size,
                    "method": method,
                    "L2 error": np.trapezoid((f.mean - truth(grid)) ** 2, grid) ** 0.5,
                    "credible coverage": share_inside(f, truth(grid)),
                    "predictive coverage": share_inside(posterior.predictive(grid), new_y),
                    "share of fits that warned": bool(warned),
                }
            )

groups = pd.DataFrame(rows).groupby(["size", "method"])
table, errors = groups.mean().unstack(), groups.sem().unstack()
cells = table.map("{:.3f}".format) + errors.map(" ± {:.3f}".format)
print(f"Means over {arguments.replicates} replicates, with their standard errors")
for measure in table.columns.unique(0):
    print(f"\n{measure}\n{cells[measure]}")

shape = len(arguments.sizes), len(models)
options = {"sharex": True, "sharey": True, "squeeze": False}
figure, axes = plt.subplots(*shape, figsize=(11, 2.6 * shape[0]), layout="constrained", **options)
for ax, ((size, method), posterior) in zip(axes.flat, shown.items(), strict=True):
    ax.plot(grid, truth(grid), "--", color="tab:orange", zorder=4, label="truth")
    plots.bands(posterior, grid, legend=False, ax=ax)
    ax.set_title(f"{method}, n = {size}", fontsize="medium")
    ax.label_outer()
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
figure.savefig("figures/recovery.png")

plots.traces(shown[arguments.sizes[0], "fully Bayes"])
plt.savefig("figures/recovery_traces.png")
print("Saved figures/recovery*.png")
