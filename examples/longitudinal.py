"""A longitudinal study: the population's curve, each patient's own, and that of a new patient.

The data are simulated. Forty patients are scored at irregular visits over a year, and half of them
are treated.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model
from gpframe.kernels import Matern52, RandomEffect
from gpframe.means import LinearMean

Path("figures").mkdir(exist_ok=True)
rng = np.random.default_rng(0)


def recovery(week):
    return 40 + 25 * (1 - np.exp(-week / 12))


patient = np.repeat(np.arange(40), 5)
visits = pd.DataFrame({"patient": [f"P{number:02}" for number in patient]})
visits["week"], visits["treated"] = rng.uniform(0, 52, len(visits)), patient % 2
offset, slope = rng.normal(0, [6, 0.15], (40, 2))[patient].T
score = recovery(visits.week) + 8 * visits.treated + offset + slope * visits.week
score += rng.normal(0, 2.5, len(visits))

kernel = Matern52(columns="week", name="recovery") + RandomEffect(columns="patient", slopes="week")
posterior = Model(kernel, mean=LinearMean(columns="treated")).fit(visits, score)
print(posterior)

weeks = pd.DataFrame({"week": np.linspace(0, 52, 100), "treated": 0})
population = posterior.latent(weeks, without="patient")
stranger = posterior.latent(weeks.assign(patient="new"))
first_visits = pd.DataFrame({"patient": "new", "week": [2.0, 9.0], "treated": 0})
first_scores = [36.0, 43.0]
after_two = posterior.update(first_visits, first_scores).latent(weeks.assign(patient="new"))


def draw(ax, distribution, label, colour):
    ax.fill_between(weeks.week, *distribution.interval(), color=colour, alpha=0.25, linewidth=0)
    ax.plot(weeks.week, distribution.mean, color=colour, label=label)


figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for _, own in visits[visits.treated == 0].sort_values("week").groupby("patient"):
    left.plot(own.week, score[own.index], color="0.75", linewidth=0.7, zorder=0)
draw(left, population, "population", "C0")
left.plot(weeks.week, recovery(weeks.week), "k--", linewidth=1, label="truth")
left.set(title="Untreated patients", xlabel="week", ylabel="score")
draw(middle, stranger, "before any visit", "0.5")
draw(middle, after_two, "after two visits", "C1")
middle.plot(first_visits.week, first_scores, "ko", markersize=4)
middle.set(title="A new patient", xlabel="week", ylabel="score")
middle.sharey(left)
left.legend(loc="lower right", frameon=False)
middle.legend(loc="lower right", frameon=False)

start = pd.DataFrame({"patient": visits.patient.unique(), "week": 0.0})
offsets = posterior.latent(start, part="patient")
order, (lower, upper) = np.argsort(offsets.mean), offsets.interval()
right.hlines(np.arange(40), lower[order], upper[order], color="C0", linewidth=1)
right.plot(offsets.mean[order], np.arange(40), "o", color="C0", markersize=3)
right.set(title="Each patient's offset, with 95% intervals", xlabel="score at week 0", yticks=[])
figure.savefig("figures/longitudinal.png")
print("Saved figures/longitudinal.png")
