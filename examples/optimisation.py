"""Find the least value of Branin's function, 0.398, in 26 trials."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import qmc

from gpframe import Model
from gpframe.experiments import suggest
from gpframe.kernels import Matern52

BOUNDS = {"a": (-5, 10), "b": (0, 15)}
FIRST, LEAST = 6, 0.397887


def branin(a, b):
    valley = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    return valley + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


Path("figures").mkdir(exist_ok=True)
rng = np.random.default_rng(0)
trials = pd.DataFrame(
    15 * qmc.LatinHypercube(2, rng=rng).random(FIRST) - [5, 0], columns=["a", "b"]
)
posterior = Model(Matern52()).fit(trials, branin(trials.a, trials.b))
for _ in range(20):
    new = suggest(posterior, BOUNDS, rng=rng)
    posterior = posterior.update(new, branin(new.a, new.b))
    trials = pd.concat([trials, new], ignore_index=True)
trials["y"] = branin(trials.a, trials.b)
print(trials.nsmallest(3, "y"))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
a, b = np.meshgrid(*(np.linspace(*ends, 100) for ends in BOUNDS.values()))
left.contour(a, b, np.log(branin(a, b)), 12, colors="lightgrey", linewidths=0.8)
left.plot(trials.a[:FIRST], trials.b[:FIRST], "s", label="first rows", clip_on=False)
left.plot(trials.a[FIRST:], trials.b[FIRST:], "o", label="suggested", clip_on=False)
left.set(xlabel="a", ylabel="b")
left.legend(loc="upper center")
right.semilogy(trials.index + 1, trials.y.cummin() - LEAST, drawstyle="steps-post")
right.set(xlabel="trials", ylabel="best value so far, less the least")
figure.savefig("figures/optimisation.png")
print("Saved figures/optimisation.png")
