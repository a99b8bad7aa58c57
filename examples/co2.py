"""Mauna Loa CO₂ as a sum of four parts, and a forecast.

The kernel is that of Rasmussen and Williams (2006), section 5.4.3.
"""

from datetime import timedelta
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Learned, Model, datasets, plots
from gpframe.kernels import Periodic, RationalQuadratic, SquaredExponential

Path("figures").mkdir(exist_ok=True)
data = datasets.co2()
year = timedelta(days=365.25)

# The parts could trade places, so starts and bounds say which time scale each is meant for.
trend = SquaredExponential(lengthscale=Learned(lower=10 * year), name="trend")
seasons = Periodic(period=year) * SquaredExponential(lengthscale=Learned(start=100 * year))
swings = RationalQuadratic(lengthscale=Learned(start=year), name="swings")
weather = SquaredExponential(lengthscale=Learned(upper=year / 3), name="weather")
model = Model(trend + seasons.named("seasons") + swings + weather)

past, future = data[data.month < "1993"], data[data.month >= "1993"]
posterior = model.fit(past.month, past.co2)
print(posterior)

forecast = posterior.predictive(future.month)
lower, upper = forecast.interval(0.95)
error = np.sqrt(np.mean((forecast.mean - future.co2) ** 2))
coverage = np.mean((lower < future.co2) & (future.co2 < upper))
print(f"\nHeld out, 1993 to 1997: RMS error {error:.2f} ppm, {coverage:.0%} inside the 95% band")

figure, ax = plt.subplots(figsize=(8, 4.2), layout="constrained")
ax.plot(future.month, future.co2, ".", color="tab:orange", markersize=4, zorder=3, label="held out")
plots.bands(posterior, pd.date_range("1985", "2003", freq="MS"), ax=ax)
ax.set(xlabel=None, ylabel="CO₂ (ppm)")
figure.savefig("figures/co2_forecast.png")

plots.parts(posterior, data=False)
plt.savefig("figures/co2_parts.png")
print("Saved figures/co2_*.png")
