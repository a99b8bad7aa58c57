"""The Chinese restaurant process, and Geweke's check of the sampler for mixtures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import plots
from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart, chinese_restaurant
from gpframe.priors import Gamma, Normal
from gpframe.testing import geweke

Path("figures").mkdir(exist_ok=True)
rng = np.random.default_rng(1)

figure, axes = plt.subplots(1, 4, figsize=(10, 2.8), layout="constrained")
rows = {}
for ax, alpha in zip(axes, [0.5, 2, 10, 50], strict=True):
    plots.table_sizes(chinese_restaurant(200, alpha, rng), ax=ax).set(title=f"α = {alpha}")
    tables = [chinese_restaurant(200, alpha, rng).max() + 1 for _ in range(1000)]
    rows[alpha] = np.mean(tables), np.std(tables), np.sum(alpha / (alpha + np.arange(200)))
table = pd.DataFrame(rows, index=["mean tables", "sd", "Σ α / (α + i)"]).T.rename_axis("α")
print(table.round(2), end="\n\n")
figure.savefig("figures/restaurant_tables.png")

# The check needs priors that do not depend on the data, so nothing is left out.
base = NormalInverseWishart(mean=[Normal(0, 1)] * 2, mean_count=0.5, dof=5, scale=Gamma(3, 1))
mixture = DirichletProcessMixture(base, concentration=Gamma(2, 1))
# Slice-sampling log α and forgetting the Jacobian has the effect of this prior.
mistaken = DirichletProcessMixture(base, concentration=Gamma(1, 1))


def statistics(state, X):
    names = ["concentration", "n_clusters", "mean"]
    return {**{name: getattr(state, name) for name in names}, "scale": state.scale.diagonal()}


figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
checks = {}
for ax, (title, sampler) in zip(
    axes, {"The sampler": mixture, "With a planted error": mistaken}.items(), strict=True
):
    checks[title] = geweke(
        lambda rng: mixture.prior_state(5, rng),
        lambda state, rng: state.draw_data(rng),
        sampler.step,
        statistics,
        draws=2500,
        rng=rng,
    )
    print(f"{title}. {checks[title]}", end="\n\n")
    plots.geweke(checks[title], "concentration", ax=ax).set(title=title)
figure.savefig("figures/restaurant_geweke.png")
print("Saved figures/restaurant_tables.png and figures/restaurant_geweke.png")
