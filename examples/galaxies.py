"""The density of 82 galaxies' velocities, and how many groups they form."""

from pathlib import Path

import matplotlib.pyplot as plt

from gpframe import datasets, plots
from gpframe.mixtures import DirichletProcessMixture

Path("figures").mkdir(exist_ok=True)
fit = DirichletProcessMixture().fit(datasets.galaxies(), rng=0)
print(fit)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=[2, 1], layout="constrained")
plots.density(fit, ax=axes[0]).set(xlabel="velocity (km/s)")
for least, name in {1: "all", 5: "of 5 or more galaxies"}.items():
    counts = fit.cluster_counts(least)
    axes[1].bar(counts.keys(), counts.values(), alpha=0.6, label=name)
axes[1].set(xlabel="number of clusters", ylabel="posterior probability")
axes[1].legend(fontsize="small")
figure.savefig("figures/galaxies.png")
print("Saved figures/galaxies.png")
