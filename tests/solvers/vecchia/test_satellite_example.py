"""The satellite example, on a small simulated scene and on a corner of the real one."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import NearestNDInterpolator

from gpframe.solvers import Dense


@pytest.fixture
def fill(run):
    def fill(seen, hidden, *options):
        seen.to_csv("seen.csv", index=False)
        hidden.to_csv("hidden.csv", index=False)
        return run("satellite", "seen.csv", "--test", "hidden.csv", *options)

    return fill


def test_a_simulated_scene(fill):
    lon, lat = (axis.ravel() for axis in np.meshgrid(np.arange(15.0), np.arange(12.0)))
    temp = 40 + np.sin(lon / 2) * np.cos(lat / 3) + np.random.default_rng(0).normal(0, 0.05, 180)
    table, cloud = (
        pd.DataFrame({"lon": lon, "lat": lat, "temp": temp}),
        np.hypot(lon - 7, lat - 6) < 3,
    )
    example = fill(table[~cloud], table[cloud], "--angle", "0", "--compare")
    assert example.tested["RMSE"] < 0.15
    assert example.gaps.sum() == cloud.sum()
    assert example.comparison["CRPS"].idxmax() == "Matern12"  # too rough for this field


def test_a_corner_of_the_real_scene(fill, shared):
    box = "-95.7 < lon < -95.25 and 35.1 < lat < 35.5"
    seen, hidden = (shared(f"heaton_modis_{name}").query(box) for name in ("train", "test"))
    example = fill(seen, hidden)
    exact = example.posterior.model.replace(solver=Dense()).fit(example.turned(seen), seen.temp)
    assert example.tested == pytest.approx(example.scores(exact, hidden), rel=0.03)
    nearest = NearestNDInterpolator(seen[["lon", "lat"]], seen.temp)(hidden[["lon", "lat"]])
    assert example.tested["RMSE"] < np.sqrt(np.mean((nearest - hidden.temp) ** 2))
