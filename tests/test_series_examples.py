"""The examples of the page on series, against held-out data and a simulated truth."""

import numpy as np


def test_passengers(run):
    example = run("passengers")
    assert example.error < 0.6 * example.repeated
    assert example.coverage > 0.9


def test_star(run):
    found = run("star").summary
    assert np.all(np.abs(found["mean"] - found.truth) < 3 * found.sd)
    assert np.all(found.sd < 0.1 * found.truth)
