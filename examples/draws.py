"""Draws from Gaussian-process priors and posteriors, and how the evidence ranks them."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model, plots
from gpframe.kernels import SquaredExponential, White
from gpframe.likelihoods import Gaussian

Path("figures").mkdir(exist_ok=True)
rng = np.random.default_rng(1)
grid = np.linspace(0, 5, 100)


def panels(name, titles, plot):
    """Save a row of panels, in each of which `plot(index, ax)` has drawn."""
    size = (3.1 * len(titles), 3.2)
    figure, axes = plt.subplots(1, len(titles), figsize=size, sharey=True, layout="constrained")
    for index, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        plot(index, ax)
        ax.set_title(title, fontsize="medium")
        ax.label_outer()
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(f"figures/{name}.png")


# 1. The amplitude sets the height of a draw, and the lengthscale how fast it turns.
shapes = [(0.5, 2), (0.25, 0.5), (0.5, 0.5)]
panels(
    "draws_shapes",
    [f"amplitude {amplitude}, lengthscale {lengthscale}" for amplitude, lengthscale in shapes],
    lambda i, ax: plots.draws(
        Model(SquaredExponential(*shapes[i])), grid, 5, rng=rng, legend=False, ax=ax
    ),
)

# 2. The kernel α·SE + 1e-6·δ, with no other noise. α is a variance, so the amplitude is its root.
settings = [(1, 0.2), (1, 1), (1, 3), (4, 1)]
titles = [f"α = {alpha}, lengthscale {lengthscale}" for alpha, lengthscale in settings]
models = [
    Model(SquaredExponential(alpha**0.5, lengthscale) + White(1e-3), Gaussian(0), mean=0)
    for alpha, lengthscale in settings
]
panels(
    "draws_prior",
    titles,
    lambda i, ax: plots.draws(models[i], grid, 10, rng=rng, legend=False, ax=ax),
)


# 3. Every blend of two independent draws has the prior's distribution.
def blend(first, second, angle):
    return first * np.cos(angle) + second * np.sin(angle)


def plot_blends(index, ax):
    first, second = models[index].prior(grid).sample(2, rng)
    for angle in np.linspace(-np.pi, np.pi, 25)[1:-1]:
        ax.plot(grid, blend(first, second, angle), color="0.75", linewidth=0.7)
    ax.plot(grid, first, label="f₁")
    ax.plot(grid, second, label="f₂")
    ax.set(xlabel="x", ylabel="f₁ cos θ + f₂ sin θ")


panels("draws_blends", titles, plot_blends)

# 4. Four made-up points.
x, y = [0.8, 1.6, 2.7, 4.0], [-0.6, 0.5, 0.9, -0.4]
posteriors = [model.fit(x, y) for model in models]
panels(
    "draws_posterior",
    titles,
    lambda i, ax: plots.draws(posteriors[i], grid, 10, rng=rng, legend=False, ax=ax),
)

table = pd.DataFrame(settings, columns=["alpha", "lengthscale"])
table["log marginal likelihood"] = [posterior.log_marginal_likelihood for posterior in posteriors]
print(table.round(2).to_string(index=False))
print("Saved figures/draws_*.png")
