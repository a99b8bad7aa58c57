"""Runs examples/long_series.py on fewer rows, and checks it against the truth that it simulates."""

import numpy as np
import pytest


def test_long_series(run):
    example = run("long_series", "--rows", 30_000, figures=2)
    posterior, times, lost = example.posterior, example.data.time, example.lost
    assert "StateSpace(), exact" in repr(posterior)
    assert posterior.parameters["noise_sd"] == pytest.approx(0.5, rel=4 / 60_000**0.5)
    assert example.coverage == pytest.approx(0.95, abs=4 * (0.95 * 0.05 / 30_000) ** 0.5)
    assert example.after < example.before / 4
    f = posterior.latent(times)
    scores = (f.mean - example.truth) / f.sd
    assert 0.7 < np.std(scores[~lost]) < 1.2
    assert np.abs(scores[lost]).max() < 4
    seasons = posterior.latent(times, part="seasons").mean
    assert np.corrcoef(seasons, -np.cos(2 * np.pi * example.days / 365))[0, 1] > 0.99
