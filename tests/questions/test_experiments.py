"""Suggestions against a search of a grid, and Sobol's indices against their formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpframe import Model
from gpframe.experiments import sobol, suggest
from gpframe.inference import MCMC
from gpframe.kernels import Categorical, Linear, Matern52, SquaredExponential
from gpframe.likelihoods import Gaussian, Poisson

X = np.array([0.0, 0.15, 0.4, 0.5, 0.9, 1.0])
GRID = np.linspace(0, 1, 2001)
EXACT = Model(Matern52(5, 0.3), Gaussian(0), mean=0)


def forrester(x):
    return (6 * x - 2) ** 2 * np.sin(12 * x - 4)


def improvement(posterior, best, sign=1):
    f = posterior.latent(GRID)
    z = (best - sign * f.mean) / f.sd
    return f.sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))


@pytest.mark.parametrize(("goal", "sign"), [("minimum", 1), ("maximum", -1)])
def test_the_row_has_the_greatest_expected_improvement(goal, sign):
    posterior = EXACT.fit(X[:-1], forrester(X[:-1]))
    gains = improvement(posterior, (sign * forrester(X[:-1])).min(), sign)
    assert_allclose(suggest(posterior, (0, 1), goal, rng=0), [[GRID[gains.argmax()]]], atol=2e-3)


def test_improvement_is_averaged_over_the_parameters():
    posterior = Model(Matern52(), Gaussian(0)).fit(X, forrester(X))
    draws = posterior.latent(GRID[::20]).sample(20_000, rng=0)
    gains = np.maximum(forrester(X).min() - draws, 0).mean(axis=0)
    assert np.interp(suggest(posterior, [(0, 1)], rng=0), GRID[::20], gains) > 0.95 * gains.max()


def test_a_batch_is_chosen_as_if_the_earlier_rows_were_known():
    posterior = EXACT.fit(X, forrester(X))
    first, second = suggest(posterior, (0, 1), count=2, rng=0)
    believed = posterior.latent(first).mean
    gains = improvement(posterior.update(first, believed), min(*believed, *forrester(X)))
    assert_allclose(second, GRID[gains.argmax()], atol=2e-3)
    first, second = suggest(posterior, (0, 1), "learn", count=2, rng=0)
    assert_allclose(first, GRID[posterior.latent(GRID).sd.argmax()], atol=2e-3)
    assert_allclose(second, GRID[posterior.update(first, [0]).latent(GRID).sd.argmax()], atol=2e-3)


def test_a_noisy_loop_finds_the_minimum():
    rng = np.random.default_rng(0)
    posterior = Model(Matern52()).fit(X, forrester(X) + rng.normal(size=6))
    for _ in range(5):
        x = suggest(posterior, (0, 1), count=2, rng=rng)[:, 0]
        posterior = posterior.update(x, forrester(x) + rng.normal(size=2))
    assert abs(GRID[posterior.latent(GRID).mean.argmin()] - 0.757) < 0.03


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
@pytest.mark.parametrize("inference", [None, MCMC(30, 50, 2)])
def test_counts_under_either_inference(inference):
    x = np.array([0, 0.2, 0.35, 0.65, 0.8, 1])
    posterior = Model(Matern52(1, 0.4), Poisson(), inference).fit(x, [2, 9, 30, 30, 9, 2], rng=0)
    before = posterior.latent(x).sd
    assert abs(suggest(posterior, (0, 1), "maximum", rng=0)[0, 0] - 0.5) < 0.05
    assert_allclose(posterior.latent(x).sd, before)


def test_bounds_by_name_with_levels_dates_and_whole_numbers():
    rng, start = np.random.default_rng(0), pd.Timestamp("2020-01-01", tz="Europe/Paris")
    frame = pd.DataFrame({"heat": rng.uniform(1e6, 2e6, 30), "layers": rng.integers(1, 9, 30)})
    frame["kind"], frame["held"] = rng.choice(["iron", "zinc"], 30), rng.random(30)
    frame["day"] = start + pd.to_timedelta(rng.integers(0, 50, 30), "D")
    y = (
        frame.heat / 1e6
        - frame.layers
        + 3 * (frame.kind == "iron")
        - (frame.day - start).dt.days / 9
    )
    posterior = Model(Linear() + Categorical(rank=0, scales=1, columns="kind"), Gaussian(0.01)).fit(
        frame, y
    )
    last = start + pd.Timedelta(days=60)
    bounds = {"layers": range(1, 12), "day": (start, last), "held": 0.5, "heat": (1e6, 2e6)}
    row = suggest(posterior, bounds, rng=0)
    assert row.iloc[0].to_dict() == {
        "heat": 1e6,
        "layers": 11,
        "kind": "zinc",
        "held": 0.5,
        "day": last,
    }
    posterior.update(row, [-16.7])
    for change, message in [
        ({"heat": (2, 1)}, r"must be \(lower, upper\)"),
        ({"heat": (0, np.inf)}, "inf"),
        ({"hat": (0, 1)}, "no column 'hat'"),
        ({"kind": ["tin"]}, "'tin'"),
    ]:
        with pytest.raises(ValueError, match=message):
            suggest(posterior, bounds | change)
    with pytest.raises(ValueError, match="bounds lacks column 'layers'"):
        suggest(posterior, {"heat": (0, 1)})


def test_ishigami_indices_lie_in_their_intervals():
    rows = np.pi * (2 * stats.qmc.LatinHypercube(3, rng=0).random(200) - 1)
    a, b, c = rows.T
    y = np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2
    posterior = Model(SquaredExponential()).fit({"a": a, "b": b, "c": c}, y)
    table = sobol(posterior, dict.fromkeys("abc", (-np.pi, np.pi)))
    alone, joint = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0]), 0.08 * np.pi**8 / 225
    variance = alone.sum() + joint
    for name, parts in {"first": alone, "total": alone + joint * np.array([1, 0, 1])}.items():
        lower, upper = table[f"{name}_lower"], table[f"{name}_upper"]
        assert np.all((lower <= parts / variance) & (parts / variance <= upper))
        assert np.all(upper - lower < 0.1)


def test_indices_of_a_plane_follow_the_bounds():
    rows = np.random.default_rng(0).random((20, 3))
    posterior = Model(Linear(10), Gaussian(1e-3)).fit(rows, rows @ [1, 2, 5])
    table = sobol(posterior, [(0, 4), (0, 1), 0.5])
    assert list(table.index) == [0, 1]
    assert_allclose(table[["first", "total"]], [[0.8, 0.8], [0.2, 0.2]], atol=0.005)
