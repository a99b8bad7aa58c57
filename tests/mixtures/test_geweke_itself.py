"""The check on a model whose posterior is known: θ ~ N(0, 1), y ~ N(θ, 1)."""

import numpy as np
import pytest

from gpframe.testing import geweke


def check(transition, statistics=lambda theta, y: {"theta": theta}, rng=0, draws=2000):
    def draw_data(theta, rng):
        return rng.normal(theta)

    return geweke(lambda rng: rng.normal(), draw_data, transition, statistics, draws=draws, rng=rng)


def lazy(theta, y, rng):
    return rng.normal(y / 2, 0.5**0.5) if rng.random() < 0.2 else theta


def test_scores_of_a_slow_but_right_sampler_are_standard_normal():
    scores = np.array([check(lazy, rng=seed, draws=1500).z["theta"] for seed in range(25)])
    assert np.all((scores.std(axis=0) > 0.6) & (scores.std(axis=0) < 1.4))


@pytest.mark.parametrize(
    "transition",
    [
        lambda theta, y, rng: rng.normal(y / 2 + 0.2, 0.5**0.5),
        lambda theta, y, rng: rng.normal(y / 2, 1.0),
        lambda theta, y, rng: theta,
        lambda theta, y, rng: y,
    ],
    ids=["shifted", "too wide", "stuck", "drifting"],
)
def test_a_wrong_sampler_fails(transition):
    result = check(transition)
    assert not result and "failed" in repr(result)


def test_arrays_constants_and_heavy_tails_are_statistics():
    result = check(lazy, lambda theta, y: {"both": [theta, 1 / y], "one": 1})
    assert result.passed and list(result.z) == ["both[0]", "both[1]", "one"]
    with pytest.raises(ValueError, match="broken is nan"):
        check(lazy, lambda theta, y: {"broken": np.nan})
