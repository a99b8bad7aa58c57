"""An additive model: two smooth effects, their interaction, and a coefficient adjusted for them.

The data are simulated. Smokers are younger here, and the young have lower blood pressure, so a
plain comparison hides what smoking adds.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gpframe import Model
from gpframe.kernels import Interaction, Matern52
from gpframe.means import LinearMean
from gpframe.solvers import Basis

Path("figures").mkdir(exist_ok=True)
rng, rows = np.random.default_rng(0), 3000
people = pd.DataFrame({"age": rng.uniform(20, 80, rows), "bmi": rng.uniform(18, 40, rows)})
people["smoker"] = rng.uniform(size=rows) < (90 - people.age) / 100
truths = {"age": lambda age: 12 * np.tanh((age - 55) / 12), "bmi": lambda bmi: (bmi - 22) ** 2 / 25}
pressure = 120 + truths["age"](people.age) + truths["bmi"](people.bmi) + 4 * people.smoker
pressure += 0.4 * (people.bmi - 29) * np.cos((people.age - 20) * np.pi / 60) + rng.normal(
    0, 8, rows
)

age, bmi = Matern52(columns="age", name="age"), Matern52(columns="bmi", name="bmi")
model = Model(age + bmi + Interaction(age, bmi), mean=LinearMean(columns="smoker"), solver=Basis())
posterior = model.fit(people, pressure)
print(posterior)

smoking = posterior.summary().loc["mean.slope[smoker]"]
plain = pressure[people.smoker].mean() - pressure[~people.smoker].mean()
print(f"\nSmoking adds 4 mmHg. Smokers less the others: {plain:.1f}.")
print(f"Adjusted: {smoking['mean']:.1f}, from {smoking.lower:.1f} to {smoking.upper:.1f}.")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
grids = {name: np.linspace(people[name].min(), people[name].max(), 50) for name in truths}
for ax, (name, truth) in zip(axes, truths.items(), strict=False):
    part = posterior.latent({name: grids[name]}, part=name)
    ax.fill_between(grids[name], *part.interval(), alpha=0.3, linewidth=0, label="95% credible")
    ax.plot(grids[name], part.mean, label="mean")
    centred = truth(grids[name]) - truth(people[name]).mean()
    ax.plot(grids[name], centred, "k--", linewidth=1, label="truth")
    ax.set(xlabel=name, ylabel="effect on blood pressure (mmHg)")
axes[0].legend(frameon=False)

ages, bmis = np.meshgrid(*grids.values())
both = posterior.latent({"age": ages.ravel(), "bmi": bmis.ravel()}, part="age:bmi").mean
reach = np.abs(both).max()
mesh = axes[2].pcolormesh(ages, bmis, both.reshape(50, 50), cmap="RdBu_r", vmin=-reach, vmax=reach)
axes[2].set(xlabel="age", ylabel="bmi")
figure.colorbar(mesh, label="interaction (mmHg)")
figure.savefig("figures/additive.png")
print("Saved figures/additive.png")
