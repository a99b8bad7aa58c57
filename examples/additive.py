"""An additive model: two smooth effects, their interaction, and a coefficient adjusted for them.

The data are simulated. Smokers are younger here, and the young have lower blood pressure, so a
plain comparison hides what smoking adds.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model, plots
from gpframe.kernels import Interaction, Matern52
from gpframe.means import LinearMean
from gpframe.solvers import Basis

Path("figures").mkdir(exist_ok=True)
rng, rows = np.random.default_rng(0), 3000
people = pd.DataFrame({"age": rng.uniform(20, 80, rows), "bmi": rng.uniform(18, 40, rows)})
people["smoker"] = rng.uniform(size=rows) < (90 - people.age) / 100
truths = {"age": lambda age: 12 * np.tanh((age - 55) / 12), "bmi": lambda bmi: (bmi - 22) ** 2 / 25}
pressure = 120 + truths["age"](people.age) + truths["bmi"](people.bmi) + 4 * people.smoker
pressure += 0.4 * (people.bmi - 29) * np.cos((people.age - 20) * np.pi / 60)
pressure += rng.normal(0, 8, rows)

age, bmi = Matern52(columns="age", name="age"), Matern52(columns="bmi", name="bmi")
model = Model(age + bmi + Interaction(age, bmi), mean=LinearMean(columns="smoker"), solver=Basis())
posterior = model.fit(people, pressure.rename("blood pressure"))
print(posterior)

smoking = posterior.summary().loc["mean.slope[smoker]"]
plain = pressure[people.smoker].mean() - pressure[~people.smoker].mean()
print(f"\nSmoking adds 4 mmHg. Smokers less the others: {plain:.1f}.")
print(f"Adjusted: {smoking['mean']:.1f}, from {smoking.lower:.1f} to {smoking.upper:.1f}.")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, (name, truth) in zip(axes, truths.items(), strict=False):
    x = np.sort(people[name])
    ax.plot(x, truth(x) - truth(x).mean(), "k--", linewidth=1, zorder=3, label="truth")
plots.parts(posterior, axes=axes)
figure.savefig("figures/additive.png")
print("Saved figures/additive.png")
