"""The examples of the page on series, against held-out data and a simulated truth."""

import numpy as np
from test_examples import run  # noqa: F401 (a fixture)


def test_passengers(run):  # noqa: F811
    example = run("passengers", figures=1)
    assert example.error < 0.6 * example.repeated
    assert example.coverage > 0.9


def test_star(run):  # noqa: F811
    found = run("star", figures=1).summary
    assert np.all(np.abs(found["mean"] - found.truth) < 3 * found.sd)
    assert np.all(found.sd < 0.1 * found.truth)
