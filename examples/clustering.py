"""Dirichlet-process mixtures cluster a pinwheel, and the eruptions of Old Faithful."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gpframe import datasets, plots
from gpframe.mixtures import DirichletProcessMixture


def pinwheel(arms, each, rng):
    """Narrow Gaussian spokes, bent by turning each point more the farther out it lies."""
    arm = np.repeat(np.arange(arms), each)
    spoke = rng.normal(1, 0.25, len(arm)) + 1j * rng.normal(0, 0.05, len(arm))
    points = spoke * np.exp(1j * (2 * np.pi * arm / arms + 0.7 * spoke.real))
    return np.column_stack([points.real, points.imag]), arm


Path("figures").mkdir(exist_ok=True)
X, arm = pinwheel(5, 80, np.random.default_rng(0))

fits = {}
for name, data in {"pinwheel": X, "faithful": datasets.faithful()}.items():
    fits[name] = DirichletProcessMixture().fit(data, rng=0)
    print(fits[name], end="\n\n")
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    plots.clusters(fits[name], ax=axes[0]).set(title="The partition of least loss")
    plots.coclustering(fits[name], ax=axes[1]).set(title="Co-clustering")
    figure.savefig(f"figures/clustering_{name}.png")

new = {"eruptions": [1.8, 3.0, 4.5, 1.5], "waiting": [52, 66, 82, 100]}
membership, novelty = fits["faithful"].membership(new), fits["faithful"].novelty(new)
for length, wait, shares, novel in zip(*new.values(), membership, novelty, strict=True):
    print(f"{length} min, then {wait} min: membership {shares.round(2)}, novelty {novel:.2f}")
print("Saved figures/clustering_pinwheel.png and figures/clustering_faithful.png")
