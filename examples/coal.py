"""How the rate of coal-mining disasters changed between 1851 and 1962."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model, datasets, plots
from gpframe.inference import MCMC
from gpframe.kernels import Matern32
from gpframe.likelihoods import Poisson

Path("figures").mkdir(exist_ok=True)
dates = datasets.coal().year

# The record begins and ends in March, so its first and last years were only partly watched.
edges = np.clip(np.arange(1851, 1964), dates.min(), dates.max())
year = pd.Series((edges[:-1] + edges[1:]) / 2, name="year")
count = pd.Series(np.histogram(dates, edges)[0], name="disasters")
exposure = np.diff(edges)

models = {
    "Laplace": Model(Matern32(), Poisson()),
    "MCMC": Model(Matern32(), Poisson(), MCMC(draws=500, warmup=300)),
}
figure, axes = plt.subplots(1, 2, figsize=(11, 3.8), sharey=True, layout="constrained")
posteriors, rates, years = {}, {}, [1860, 1885, 1910, 1935, 1960]
for ax, (name, model) in zip(axes, models.items(), strict=True):
    posterior = posteriors[name] = model.fit(year, count, exposure=exposure, rng=0)
    print(posterior, end="\n\n")
    rates[name] = posterior.predictive(years, exposure=1).mean
    plots.bands(posterior, year, exposure=1, ax=ax).set(title=name, ylabel="disasters a year")
figure.savefig("figures/coal.png")

table = pd.DataFrame(rates, years)
print(f"Expected disasters a year\n{table.round(2)}")
print("Saved figures/coal.png")
