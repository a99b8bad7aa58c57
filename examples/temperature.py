"""A temperature field over Ukraine from a few stations, under several settings.

Give the path of a CSV file with the columns lon, lat and temp. Without one, the stations are
simulated.
"""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model, plots
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", type=Path)
path = parser.parse_args().path
Path("figures").mkdir(exist_ok=True)


def field(lengthscale=2.0, noise_variance=0.5):
    kernel = SquaredExponential(amplitude=10**0.5, lengthscale=lengthscale)
    return Model(kernel, Gaussian(noise_sd=noise_variance**0.5), mean=0)


def read_stations(path):
    stations = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
    stations = stations.rename(columns=lambda name: name.strip().lower())
    if not {"lon", "lat", "temp"} <= set(stations):
        raise ValueError(f"the first line must name lon, lat and temp, not {list(stations)}")
    stations = stations[["lon", "lat", "temp"]].dropna(how="all").astype(float)
    for row, lat in stations.lat[stations.lat.abs() > 90].items():
        raise ValueError(f"lat must be in degrees, but row {row} is {lat:g}")
    return stations


if path:
    try:
        source, stations = path.name, read_stations(path)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{path}: {error}")
else:
    rng = np.random.default_rng(4)
    source = "simulated stations"
    stations = pd.DataFrame({"lon": rng.uniform(24, 39, 10), "lat": rng.uniform(46, 52, 10)})
    stations["temp"] = field().prior(stations).sample(1, rng)[0] + rng.normal(0, 0.5**0.5, 10)

X, temperature = stations[["lon", "lat"]], stations["temp"]
longitudes, latitudes = np.linspace(22, 41, 150), np.linspace(44, 53, 150)
if not (X.lon.between(22, 41) & X.lat.between(44, 53)).all():
    longitudes = latitudes = None  # somewhere else: let the maps span the stations
experiments = {
    "lengthscale": [(0.5, 0.5), (2, 0.5), (10, 0.5)],
    "noise": [(2, 0.0001), (2, 0.5), (2, 5)],
}
settings = sorted({(2, 0), *experiments["lengthscale"], *experiments["noise"]})
posteriors = {setting: field(*setting).fit(X, temperature) for setting in settings}

limits = (min(temperature.min(), 0) - 1, max(temperature.max(), 0) + 1)
for name, chosen in experiments.items():
    figure, axes = plt.subplots(3, 2, figsize=(10.5, 7.4), layout="constrained")
    for (left, right), setting in zip(axes, chosen, strict=True):
        plots.mean_map(posteriors[setting], longitudes, latitudes, limits=limits, ax=left)
        plots.variance_map(posteriors[setting], longitudes, latitudes, limits=(0, 10), ax=right)
        for ax in (left, right):
            ax.set_title("lengthscale {}, noise variance {}".format(*setting), fontsize="medium")
            ax.set_aspect("equal")  # the kernel treats a degree alike in both directions
    for ax in axes[:-1].flat:
        ax.set_xlabel(None)
    figure.suptitle(f"Temperature from {source}", parse_math=False)
    figure.savefig(f"figures/temperature_{name}.png")

table = pd.DataFrame(
    {
        "lengthscale": lengthscale,
        "noise variance": noise_variance,
        "log marginal likelihood": posterior.log_marginal_likelihood,
        "largest residual": np.abs(posterior.latent(X).mean - temperature).max(),
        "variance at stations": posterior.latent(X).variance.mean(),
    }
    for (lengthscale, noise_variance), posterior in posteriors.items()
)
print(f"{len(stations)} {'stations' if path else source}")
print(table.round(4).to_string(index=False))
print("Saved figures/temperature_*.png")
