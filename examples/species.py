"""A map of how abundant a species is, from surveys of unequal length.

The counts are simulated. The birds follow ridges that run 30° north of east, and the model learns
that direction. Give the number of surveys as an argument.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Learned, Model, plots
from gpframe.kernels import Matern32
from gpframe.likelihoods import Poisson
from gpframe.solvers import Basis

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("surveys", nargs="?", type=int, default=20_000)
count = parser.parse_args().surveys
if count < 100:
    parser.error(f"a map needs at least 100 surveys: got {count}")
Path("figures").mkdir(exist_ok=True)
rng = np.random.default_rng(0)

# A sum of waves whose frequencies follow Student's t is close to a Matérn field.
turn = np.radians(30)
waves = rng.normal(size=(1000, 2)) / np.sqrt(rng.chisquare(3, (1000, 1)) / 3) / [60, 20]
waves = waves @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
phases = rng.uniform(0, 2 * np.pi, 1000)


def log_rate(places):
    return np.cos(places.to_numpy() @ waves.T + phases).sum(axis=1) / 500**0.5 * 0.8 - 0.5


places = pd.DataFrame(rng.uniform(0, 100, (count, 2)), columns=["east", "north"])
hours = rng.uniform(0.25, 3, count)
birds = pd.Series(rng.poisson(hours * np.exp(log_rate(places))), name="birds")

model = Model(Matern32(rotation=Learned()), Poisson(), solver=Basis())
posterior = model.fit(places, birds, exposure=hours)
print(posterior)

east, north = np.meshgrid(*[np.linspace(0, 100, 50)] * 2)
grid = pd.DataFrame({"east": east.ravel(), "north": north.ravel()})
latent, truth = posterior.latent(grid), log_rate(grid)
lower, upper = latent.interval()
covered = np.mean((lower < truth) & (truth < upper))
print(f"\nThe 95% intervals hold the true rate over {covered:.1%} of the map.")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12.5, 3.6), layout="compressed")
limits = np.exp([truth.min(), truth.max()])
left.imshow(np.exp(truth).reshape(50, 50), origin="lower", extent=(0, 100, 0, 100), clim=limits)
left.set(title="True rate", xlabel="east", ylabel="north")
plots.mean_map(posterior, grid=grid, limits=tuple(limits), data=False, ax=middle)
plots.probability_map(posterior, grid=grid, above=1, data=False, ax=right)
middle.set_title("Fitted rate")
right.set_title("More than one bird an hour")
figure.savefig("figures/species.png")
print("Saved figures/species.png")
