"""Log wage against age in Canada's 1971 census, by the default fit and three textbook ones."""

import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.interpolate import make_smoothing_spline

from gpframe import Model, datasets, plots
from gpframe.inference import MCMC, Exact
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.priors import Jeffreys, LogNormal

Path("figures").mkdir(exist_ok=True)
wages = datasets.wages()
x = ((wages.age - wages.age.mean()) / wages.age.std()).rename("standardised age")
y = wages.log_wage.rename("log wage")
grid = np.linspace(-2, 2.5, 200)

# The spline takes each age once, so it smooths their means, weighted by their counts.
ages = y.groupby(x).agg(["mean", "size"])
spline = make_smoothing_spline(ages.index, ages["mean"], w=ages["size"])
residual_sd = np.std(y - spline(x), ddof=1)

models = {
    "default": Model(SquaredExponential()),
    "by hand": Model(
        SquaredExponential(amplitude=10, lengthscale=0.5), Gaussian(noise_sd=residual_sd), mean=0
    ),
    "empirical Bayes": Model(
        SquaredExponential(), Gaussian(noise_sd=Jeffreys()), Exact(integrate_scale=True), mean=0
    ),
    "fully Bayes": Model(
        SquaredExponential(amplitude=LogNormal(np.log(10), 1), lengthscale=LogNormal(0, 1)),
        Gaussian(noise_sd=Jeffreys()),
        MCMC(draws=1000, warmup=500, chains=4),
        mean=0,
    ),
}

posteriors, rows = {}, {}
for name, model in models.items():
    start = time.perf_counter()
    posterior = posteriors[name] = model.fit(x, y, rng=0)
    seconds = time.perf_counter() - start
    print(f"{name.upper()}\n{posterior}\n")
    rows[name] = {
        "seconds": seconds,
        "credible width": np.diff(posterior.latent(grid).interval(0.95), axis=0).mean(),
        "predictive width": np.diff(posterior.predictive(grid).interval(0.95), axis=0).mean(),
        "leave-one-out score": posterior.loo().log_density(y).sum(),
    }
    figure, ax = plt.subplots(figsize=(5.4, 3.8), layout="constrained")
    plots.bands(posterior, grid, ax=ax).set(title=f"Wages: {name}", ylim=(7, 16))
    figure.savefig(f"figures/wages_{name.lower().replace(' ', '_')}.png")

plots.traces(posteriors["fully Bayes"])
plt.savefig("figures/wages_traces.png")

table = pd.DataFrame(rows).T
print(table.round(3).to_string())
print("Saved figures/wages_*.png")
