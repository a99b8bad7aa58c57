"""The examples of groups, additive models and maps recover what they simulate."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.layout_engine import ConstrainedLayoutEngine

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(plt.rcParams, "savefig.dpi", 30)
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda engine, figure: None)
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert (tmp_path / "figures" / f"{name}.png").exists()
        return SimpleNamespace(**variables)

    yield run
    plt.close("all")


def test_longitudinal(run):
    example = run("longitudinal")
    population, truth = example.population, example.recovery(example.weeks.week)
    assert np.all(np.abs(population.mean - truth) < 3 * population.sd)
    assert np.all(example.stranger.sd > 3 * population.sd)
    assert np.all(example.after_two.sd[:20] < 0.5 * example.stranger.sd[:20])


def test_additive(run):
    example = run("additive")
    assert example.plain < 1 < example.smoking.lower < 4 < example.smoking.upper < 5


def test_species(run):
    example = run("species", "1000")
    rotation = example.posterior.summary().loc["rotation"]
    assert abs(rotation["mean"] - 30) < 3 * rotation.sd < 30
    assert example.covered > 0.85
