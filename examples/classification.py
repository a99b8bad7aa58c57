"""Binary outcomes on a map, under two links, by Laplace's approximation, EP and MCMC.

Give the path of a CSV file with a header and three columns: two coordinates, then the outcome.
Without one, it uses Ripley's synthetic data.
"""

import argparse
import csv
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model, datasets, plots
from gpframe.inference import EP, MCMC, Laplace
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", type=Path)
parser.add_argument("--columns", nargs=3, help="the three to use, if the file has more")
parser.add_argument("--lengthscale", type=float, default=0.5, help="in the coordinates' unit")
arguments = parser.parse_args()
Path("figures").mkdir(exist_ok=True)


def read_points(path, columns):
    points = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
    points = points.dropna(how="all").dropna(how="all", axis=1)
    names = list(points.rename(columns=str.strip))
    if pd.to_numeric(pd.Series(names), errors="coerce").notna().any():
        raise ValueError(f"the first line must name the columns, but it is {names}")
    if len(columns or names) != 3 or not set(columns or names) <= set(names):
        raise ValueError(f"its columns are {names}. Choose three of them with --columns")
    return points.set_axis(names, axis=1)[columns or names]


try:
    data = read_points(arguments.path, arguments.columns) if arguments.path else datasets.ripley()
except (OSError, ValueError, csv.Error) as error:
    parser.error(f"{arguments.path}: {error}")
X, y = data.iloc[:, :2], data.iloc[:, 2]

kernel = SquaredExponential(amplitude=1, lengthscale=arguments.lengthscale)
links = {"logit": BernoulliLogit(), "probit": BernoulliProbit()}
methods = {"MCMC": MCMC(), "Laplace": Laplace(), "EP": EP()}

fits, rows = {link: {} for link in links}, {}
for link, likelihood in links.items():
    for method, inference in methods.items():
        start = time.perf_counter()
        model = Model(kernel, likelihood, inference, mean=0)
        posterior = fits[link][method] = model.fit(X, y, rng=0)
        seconds = time.perf_counter() - start
        f, sampled = posterior.latent(X), fits[link]["MCMC"].latent(X)
        rows[link, method] = {
            "seconds": seconds,
            "evidence": np.nan if method == "MCMC" else posterior.log_marginal_likelihood,
            "leave-one-out score": posterior.loo().log_density(y).sum(),
            "largest gap in mean": np.abs(f.mean - sampled.mean).max(),
            "largest gap in sd": np.abs(f.sd - sampled.sd).max(),
        }
table = pd.DataFrame(rows).T
print(fits["probit"]["EP"], end="\n\n")
print("Gaps are in f at the training points, from MCMC.")
print(table.round(3).to_string(na_rep=""))

# 1. The posterior of f at the training points.
figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, link in zip(axes, links, strict=True):
    f = fits[link]["MCMC"].latent(X)
    order = np.argsort(f.mean)
    lower, upper = np.array(f.interval(0.95))[:, order]
    ax.vlines(range(len(X)), lower, upper, color="0.8", linewidth=1, label="MCMC, 95% interval")
    for (method, posterior), dashes in zip(fits[link].items(), ["-", "--", ":"], strict=True):
        ax.plot(posterior.latent(X).mean[order], dashes, label=f"{method}, mean")
    ax.set(title=link, xlabel="training points, in order of their mean", ylabel="f")
    ax.label_outer()
axes[0].legend(fontsize="small")
figure.savefig("figures/classification_training.png")

# 2. Maps around the data.
for link in links:
    figure, axes = plt.subplots(3, 3, figsize=(12, 7.4), layout="compressed")
    for (mean, variance, chance), (method, posterior) in zip(axes, fits[link].items(), strict=True):
        plots.mean_map(posterior, limits=(-3.5, 3.5), legend=False, ax=mean)
        mean.set_title(f"{method}, {link}")
        plots.variance_map(posterior, limits=(0, 1), legend=False, ax=variance)
        plots.probability_map(posterior, legend=False, ax=chance)
    figure.legend(*chance.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(f"figures/classification_maps_{link}.png")

# 3. One value of f under each method, where the outcome is in doubt and where it is not.
new = np.random.default_rng(0).uniform(X.min(), X.max(), (500, 2))
places = {"training": X, "new": pd.DataFrame(new, columns=X.columns)}
for link in links:
    figure, axes = plt.subplots(2, 3, figsize=(10.5, 5), layout="constrained")
    for row, (kind, points) in zip(axes, places.items(), strict=True):
        probability = fits[link]["EP"].predictive(points).mean
        for ax, target in zip(row, [0, 0.5, 1], strict=True):
            nearest = np.argmin(np.abs(probability - target))
            plots.marginal(fits[link], points.iloc[[nearest]], ax=ax)
            ax.set_title(f"{link}, {kind} point, Pr = {probability[nearest]:.3f}", size="medium")
    figure.savefig(f"figures/classification_marginals_{link}.png")
print("Saved figures/classification_*.png")
