"""Two groups' growth curves, and a band for their difference that holds on all days at once."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gpframe import Model, datasets
from gpframe.kernels import Categorical, Linear, Matern52, RandomEffect
from gpframe.likelihoods import Gaussian

Path("figures").mkdir(exist_ok=True)
chicks = datasets.chicks().query("diet in (1, 3)")
# The chicks hatch at nearly the same weight, so each departure from the common curve starts at 0.
departure = Linear(columns="day", origin=0) * Matern52(columns="day")
by_diet = Categorical(scales=1, rank=0, columns="diet") * departure
own = RandomEffect(columns="chick") * departure
model = Model(Matern52(columns="day") + by_diet + own.named("own"), Gaussian(transform="log"))
posterior = model.fit(chicks, chicks.weight)

days = np.linspace(0, 21, 85)
on = {diet: {"day": days, "diet": diet} for diet in (1, 3)}
difference = posterior.contrast(on[3], on[1], without="own")  # of logs, so the log of a ratio
band = difference.band(0.95)
if (ahead := days[band[0] > 1e-9]).size:
    print(f"Diet 3 is ahead from day {ahead.min():g} to day {ahead.max():g}.")
lower, upper = np.exp(difference.average().interval())[:, 0]
print(f"Over the three weeks, its chicks are {lower:.2f} to {upper:.2f} times as heavy.")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for (diet, rows), colour in zip(on.items(), ("C0", "C1"), strict=True):
    curve, seen = posterior.latent(rows, without="own"), chicks[chicks.diet == diet]
    left.plot(seen.day, seen.weight, ".", color=colour, alpha=0.4)
    left.fill_between(days, *np.exp(curve.interval()), color=colour, alpha=0.25, linewidth=0)
    left.plot(days, np.exp(curve.mean), color=colour, label=f"diet {diet}")
left.set(xlabel="day", ylabel="weight (g)")
for ends, label in ((band, "95% on all days at once"), (difference.interval(), "95% on each day")):
    shade = 0.15 if ends is band else 0.35
    right.fill_between(days, *np.exp(ends), color="C2", alpha=shade, linewidth=0, label=label)
right.plot(days, np.exp(difference.mean), color="C2")
right.axhline(1, color="black", linewidth=0.8)
right.set(xlabel="day", ylabel="weight on diet 3 / weight on diet 1")
for ax in (left, right):
    ax.legend(frameon=False, loc="upper left")
figure.savefig("figures/growth.png")
print("Saved figures/growth.png")
