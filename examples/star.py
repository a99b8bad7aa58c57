"""A simulated star: its rotation and a planet's transits, learned together."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from gpframe import Learned, Model
from gpframe.kernels import Oscillator
from gpframe.means import ConstantMean, ParametricMean

Path("figures").mkdir(exist_ok=True)
ORBIT = 5.3  # days


def from_transit(days, centre):
    return (days - centre + ORBIT / 2) % ORBIT - ORBIT / 2


def transit(X, depth, centre, duration):
    """A dip with soft edges, once an orbit."""
    return -depth * expit((duration / 2 - np.abs(from_transit(X[:, 0], centre))) / 0.01)


# Half-hourly for 27 days, with a gap. Spots and transits are in parts per thousand.
rng = np.random.default_rng(0)
days = np.delete(np.arange(0, 27, 1 / 48), np.s_[620:680])
truth = {"period": 3.7, "mean.depth": 2.0, "mean.centre": 2.2, "mean.duration": 0.15}
spots = Model(Oscillator(5, truth["period"], 20), mean=0).prior(days).sample(1, rng=rng)[0]
flux = 1000 + spots + transit(days[:, None], 2.0, 2.2, 0.15) + rng.normal(0, 0.5, len(days))

# The rotation needs no start. A transit is narrow, so the search is told roughly where it lies.
planet = ParametricMean(
    transit, depth=Learned(1), centre=Learned(lower=2, upper=2.5), duration=Learned(0.1, lower=0)
)
posterior = Model(Oscillator(), mean=planet + ConstantMean()).fit(days, flux)
summary = posterior.summary().loc[list(truth)].assign(truth=truth.values())
print(posterior, summary.round(3), sep="\n\n")

figure, (whole, folded) = plt.subplots(
    1, 2, figsize=(10, 3.6), width_ratios=[2, 1], layout="constrained"
)
grid = np.linspace(0, 27, 3000)
f = posterior.latent(grid)
whole.plot(days, flux, ".", color="black", ms=1.5)
whole.fill_between(grid, *f.interval(0.95), alpha=0.4, lw=0)
whole.set(xlabel="days", ylabel="flux (parts per thousand)")

found = posterior.parameters
rotation = posterior.latent(days, part="Oscillator").mean + found["mean"]
hours, near = 24 * from_transit(days, found["mean.centre"]), np.linspace(-0.3, 0.3, 200)
folded.plot(hours, flux - rotation, ".", color="black", ms=3)
folded.plot(24 * near, transit(near[:, None], found["mean.depth"], 0, found["mean.duration"]))
folded.set(xlim=(-7, 7), xlabel="hours from mid-transit", ylabel="flux less the rotation")
figure.savefig("figures/star.png")
print("Saved figures/star.png")
