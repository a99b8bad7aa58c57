"""Fill the gaps that clouds left in a map of 100,000 land temperatures, with Vecchia.

Give the path of a CSV file with the columns lon, lat and temp, on a regular grid: the MODIS scene
of Heaton and others (2019), "A case study competition among methods for analyzing large spatial
data". With --test, the pixels in a second such file are predicted and scored.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import norm

from gpframe import Model
from gpframe.kernels import Matern12, Matern32, Matern52
from gpframe.solvers import Vecchia

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", type=Path)
parser.add_argument("--test", type=Path)
parser.add_argument("--angle", type=float, default=29, help="of the scene's grain, in degrees")
parser.add_argument("--compare", action="store_true", help="score other kernels, on moved clouds")
arguments = parser.parse_args()
Path("figures").mkdir(exist_ok=True)


def turned(table):
    """Each column has its own lengthscale, so the columns should follow the scene's grain."""
    z = (table.lon + 1j * table.lat).to_numpy() * np.exp(-1j * np.radians(arguments.angle))
    return pd.DataFrame({"along": z.real, "across": z.imag})


def scores(posterior, table):
    y, predicted = table.temp.to_numpy(), posterior.predictive(turned(table))
    sd = predicted.sd
    z = (y - predicted.mean) / sd
    crps = sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    covered = np.abs(z) < norm.ppf(0.975)
    return {"RMSE": np.mean((z * sd) ** 2) ** 0.5, "CRPS": crps.mean(), "coverage": covered.mean()}


def fit(kernel):
    return Model(kernel, mean="linear", solver=Vecchia(neighbors=30)).fit(turned(seen), seen.temp)


def pixels(image):
    return image.unstack().dropna().rename("temp").reset_index()


seen = pd.read_csv(arguments.path)
image = seen.pivot_table(index="lat", columns="lon", values="temp")
posterior = fit(Matern32() + Matern32())  # two scales: a few pixels, and tens of them
print(posterior)

if arguments.test:
    tested = scores(posterior, pd.read_csv(arguments.test))
    print("\nOn the test pixels:", ", ".join(f"{name} {x:.3f}" for name, x in tested.items()))

if arguments.compare:
    # The evidence mostly judges the next pixel. To judge gaps, move the clouds and look under them.
    step = min(image.shape) // 12
    moves = [(sign * step, axis) for sign in (1, -1) for axis in (0, 1)]
    clouds = [image.isna().shift(by, axis=axis, fill_value=False) for by, axis in moves]
    rivals = [Matern12(), Matern32() + Matern12(), Matern52() + Matern12(), Matern52() + Matern32()]
    rows = {}
    for rival in [posterior, *map(fit, rivals)]:
        splits = [(pixels(image.mask(cloud)), pixels(image.where(cloud))) for cloud in clouds]
        each = [scores(rival.model.fit(turned(rest), rest.temp), hidden) for rest, hidden in splits]
        evidence = {"evidence": rival.log_evidence}
        rows[rival.model.kernel.outline()] = evidence | pd.DataFrame(each).mean().to_dict()
    comparison = pd.DataFrame(rows).T
    print(f"\n{comparison.round(3)}")

gaps = image.isna().to_numpy()
lon, lat = np.meshgrid(image.columns, image.index)
f = posterior.latent(turned(pd.DataFrame({"lon": lon[gaps], "lat": lat[gaps]})))
colours = {"cmap": "inferno", "vmin": seen.temp.quantile(0.005), "vmax": seen.temp.max()}
panels = {
    "seen": (image, np.nan, colours),
    "the posterior sd": (np.nan * image, f.sd, {"cmap": "Purples", "vmin": 0}),
    "filled with the posterior mean": (image, f.mean, colours),
    "filled with one joint draw": (image, f.sample(rng=0)[0], colours),
}
figure, axes = plt.subplots(2, 2, figsize=(12, 7), sharex=True, sharey=True, layout="constrained")
for ax, (title, (around, within, style)) in zip(axes.flat, panels.items(), strict=True):
    values = around.to_numpy(copy=True)
    values[gaps] = within
    figure.colorbar(ax.pcolormesh(lon, lat, values, **style), label="°C")
    ax.set(title=title, xlabel="longitude", ylabel="latitude")
    ax.label_outer()
figure.savefig("figures/satellite.png")
print("Saved figures/satellite.png")
