"""An emulator of a simulator from 60 runs, and which of its eight inputs matter.

The simulator is the flow of water through a borehole (Morris, Mitchell and Ylvisaker, 1993).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import qmc

from gpframe import Model
from gpframe.experiments import sobol
from gpframe.kernels import Matern52
from gpframe.likelihoods import Gaussian

BOUNDS = {
    "radius": (0.05, 0.15),
    "reach": (100, 50_000),
    "upper_transmissivity": (63_070, 115_600),
    "lower_transmissivity": (63.1, 116),
    "upper_head": (990, 1110),
    "lower_head": (700, 820),
    "length": (1120, 1680),
    "conductivity": (9855, 12_045),
}


def flow(x):
    """In cubic metres a year."""
    log_ratio, transmissivity = np.log(x.reach / x.radius), x.upper_transmissivity
    hole = 2 * x.length * transmissivity / (log_ratio * x.radius**2 * x.conductivity)
    resistance = log_ratio * (1 + hole + transmissivity / x.lower_transmissivity)
    return 2 * np.pi * transmissivity * (x.upper_head - x.lower_head) / resistance


def design(count, seed):
    unit = qmc.LatinHypercube(len(BOUNDS), rng=seed).random(count)
    return pd.DataFrame(qmc.scale(unit, *zip(*BOUNDS.values(), strict=True)), columns=list(BOUNDS))


Path("figures").mkdir(exist_ok=True)
runs, checks = design(60, 0), design(200, 1)
posterior = Model(Matern52(), Gaussian(noise_sd=0)).fit(runs, flow(runs))
emulated, indices = posterior.latent(checks), sobol(posterior, BOUNDS).sort_values("total")
print(indices[::-1].round(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.errorbar(flow(checks), emulated.mean - flow(checks), 1.96 * emulated.sd, fmt=".", lw=0.5)
left.axhline(0, color="black", linewidth=0.8)
left.set(xlabel="flow at new inputs (m³ a year)", ylabel="emulator's error, with 95% interval")
for offset, name, label in ((0.15, "first", "alone"), (-0.15, "total", "with interactions")):
    places = np.arange(len(indices)) + offset
    (dots,) = right.plot(indices[name], places, "o", markersize=4, label=label)
    right.hlines(places, indices[f"{name}_lower"], indices[f"{name}_upper"], dots.get_color())
right.set_yticks(range(len(indices)), indices.index.str.replace("_", " "))
right.set_xlabel("share of the variance")
right.legend(frameon=False, loc="lower right")
figure.savefig("figures/emulator.png")
print("Saved figures/emulator.png")
