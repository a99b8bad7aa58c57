"""The examples of groups, additive models and maps recover what they simulate."""

import numpy as np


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
