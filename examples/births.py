"""Daily births as a trend, a yearly part and a weekly part; a forecast, saved and loaded.

Give the path of a CSV file with the columns date (as 1969-01-31) and births, such as the US counts
for 1969 to 1988 that are `Births` in the R package mosaicData.
"""

import argparse
import csv
from datetime import timedelta
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Learned, Model, load, plots
from gpframe.kernels import Periodic, SquaredExponential
from gpframe.solvers import InducingPoints

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", type=Path)
parser.add_argument("--years", type=float, default=4, help="how many of the last years to use")
parser.add_argument("--points", type=int, help="inducing points: about 300 suit all 20 years")
parser.add_argument("--drift", action="store_true", help="let the weekly pattern change slowly")
arguments = parser.parse_args()
Path("figures").mkdir(exist_ok=True)


def read_births(path):
    table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=str)
    table = table.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
    if not {"date", "births"} <= set(table) or table.empty:
        raise ValueError(f"it needs rows under the columns date and births, but has {list(table)}")
    dates = pd.to_datetime(table.date.str.strip(), format="ISO8601", errors="coerce")
    births = pd.to_numeric(table.births, errors="coerce")
    if (bad := table[dates.isna() | (births % 1 != 0)]).size:
        raise ValueError(f"a row must be like 1969-01-31,8486, but one is {bad.iloc[0].tolist()}")
    return pd.DataFrame({"date": dates, "births": births})


try:
    table = read_births(arguments.path)
except (OSError, ValueError, csv.Error) as error:
    parser.error(f"{arguments.path}: {error}")
year, week = timedelta(days=365.25), timedelta(weeks=1)
last = table.date.max()
recent = table[table.date > last - arguments.years * year]
past, future = recent[recent.date <= last - 13 * week], recent[recent.date > last - 13 * week]

# The lower bounds keep the slow parts from chasing single days, such as holidays.
slow, weekly = Learned(lower=year), Periodic(period=week, name="weekly")
if arguments.drift:  # over 20 years the weekend's dip deepens
    weekly *= SquaredExponential(lengthscale=slow, name="drift")
model = Model(
    SquaredExponential(lengthscale=slow, name="trend")
    + Periodic(period=year, lengthscale=Learned(lower=0.3), name="yearly")
    + weekly,
    solver=InducingPoints(arguments.points) if arguments.points else None,
)
posterior = model.fit(past.date, past.births)
print(posterior)

plots.parts(posterior, data=False)  # the holidays' residuals would dwarf the trend
plt.savefig("figures/births_parts.png")

posterior.save("figures/births.gpframe")
restored = load("figures/births.gpframe")  # as another process would, with no refitting

forecast = restored.predictive(future.date)
lower, upper = forecast.interval(0.95)
error = np.sqrt(np.mean((forecast.mean - future.births) ** 2))
coverage = np.mean((lower < future.births) & (future.births < upper))
print(f"\nThe last 13 weeks, held out: RMS error {error:.0f}, {coverage:.0%} inside the 95% band")

figure, ax = plt.subplots(figsize=(9, 4), layout="constrained")
ax.plot(future.date, future.births, ".", color="tab:orange", zorder=3, label="held out")
plots.bands(restored, pd.date_range(last - 20 * week, last), ax=ax)
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)
figure.savefig("figures/births_forecast.png")
print("Saved figures/births_*.png, and the posterior as figures/births.gpframe")
