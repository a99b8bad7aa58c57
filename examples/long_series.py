"""A million readings of a simulated thermometer, fitted exactly: an outage, parts and an update.

No solver is named. A sum of Matérns on one column gets the state-space solver by itself.
"""

import argparse
import time
from datetime import timedelta
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Learned, Model, plots
from gpframe.kernels import Matern32, Matern52

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1_000_000)
rows = parser.parse_args().rows
Path("figures").mkdir(exist_ok=True)

# Two years at irregular times: seasons, weather made of many waves, and noise of sd 0.5.
rng = np.random.default_rng(0)
days = np.sort(rng.uniform(0, 730, rows))
waves = zip(np.abs(rng.standard_t(3, 100)), rng.uniform(0, 2 * np.pi, 100), strict=True)
truth = 10 - 8 * np.cos(2 * np.pi * days / 365)
truth += sum(0.3 * np.sin(speed * days + phase) for speed, phase in waves)
data = pd.DataFrame({"time": pd.Timestamp("2023") + pd.to_timedelta(days, "D")})
data["temperature"] = truth + rng.normal(0, 0.5, rows)
lost = data.time.between("2024-03-10", "2024-03-12")

# The bounds say which time scale each part is meant for.
month = timedelta(days=30)
model = Model(
    Matern52(lengthscale=Learned(lower=month), name="seasons")
    + Matern32(lengthscale=Learned(upper=month), name="weather")
)
start = time.perf_counter()
posterior = model.fit(data.time[~lost], data.temperature[~lost])
print(posterior, f"fitted in {time.perf_counter() - start:.1f} s", sep="\n")

lower, upper = posterior.loo().interval(0.95)
coverage = np.mean((lower < data.temperature[~lost]) & (data.temperature[~lost] < upper))
print(f"\nLeaving each reading out, {coverage:.1%} fall inside their 95% band")

week = pd.date_range("2024-03-08", "2024-03-14", freq="10min")
recovered = posterior.update(data.time[lost], data.temperature[lost])
before, after = (p.latent(week).sd.max() for p in (posterior, recovered))
print(f"The outage leaves an sd of {before:.2f}; once its readings are recovered, {after:.2f}")

figure, ax = plt.subplots(figsize=(9, 4), layout="constrained")
shown = data.time.between(week[0], week[-1])
plots.draws(posterior, week, rng=0, ax=ax)
ax.plot(data.time[shown], truth[shown], "--", color="black", zorder=4, label="truth")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)
figure.savefig("figures/long_series_outage.png")

plots.parts(posterior, pd.date_range("2023", "2025", freq="6h"))
plt.savefig("figures/long_series_parts.png")
print("Saved figures/long_series_*.png")
