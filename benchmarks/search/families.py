"""Seeded problems with a known truth, on which the search and the default scales are judged.

A family gives a model, data, f at new rows, and values near the truth from which to start a search.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gpframe import Learned, Model
from gpframe.kernels import (
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
)
from gpframe.likelihoods import BernoulliProbit, Gaussian, Poisson

NEW = 100  # rows at which f is scored
TUNING, SET_ASIDE = {}, {}


class Problem(NamedTuple):
    model: Model
    X: np.ndarray
    y: np.ndarray
    Z: np.ndarray
    f: np.ndarray
    truth: dict[str, Any]


def family(group):
    return lambda function: group.setdefault(function.__name__, function)


def observe(rng, kernel, X, f, noise_sd, likelihood=None, **truth):
    """The last rows of X are the new ones. In `truth`, two underscores stand for a dot."""
    y = rng.normal(f, noise_sd)
    if isinstance(likelihood, Poisson):
        y = rng.poisson(np.exp(f))
    elif likelihood is not None:
        y = rng.random(len(f)) < special.ndtr(f)
    else:
        truth["noise_sd"] = max(noise_sd, 1e-4 * f.std())
    truth = {name.replace("__", "."): value for name, value in truth.items()}
    model = Model(kernel, likelihood or Gaussian())
    return Problem(model, X[:-NEW], y[:-NEW], X[-NEW:], f[-NEW:], truth)


def draw(rng, kernel, X):
    return np.linalg.cholesky(kernel(X) + 1e-13 * len(X) * np.eye(len(X))) @ rng.normal(size=len(X))


def lengthscales(columns, *first, rest=30.0):
    return np.append(first, np.full(columns - len(first), rest))


def uniform(rng, rows, columns, width=1.0):
    return width * rng.random((rows + NEW, columns))


@family(TUNING)
def few_of_thirty(rng):
    X = uniform(rng, rng.choice([50, 60, 80]), 30)
    f = np.sin(6 * X[:, 0]) + 8 * (X[:, 1] - 0.5) ** 2 + X[:, 2]
    return observe(
        rng, Matern52(), X, f, 0.05, lengthscale=lengthscales(30, 0.6, 1.2, 8), amplitude=3
    )


@family(TUNING)
def friedman(rng):
    rows, columns = [(100, 10), (120, 40), (300, 120)][rng.choice(3, p=[0.4, 0.4, 0.2])]
    X = uniform(rng, rows, columns)
    f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    truth = lengthscales(columns, 1.5, 1.5, 2.5, 8, 15, rest=100)
    return observe(rng, Matern52(), X, f, 1.0, lengthscale=truth, amplitude=30)


@family(TUNING)
def one_quick_column(rng):
    X = uniform(rng, rng.choice([80, 150, 500]), 5, 10)
    f = np.sin(2 * X[:, 0]) + X.sum(axis=1) / 5
    return observe(rng, Matern52(), X, f, 0.1, lengthscale=lengthscales(5, 2, rest=80), amplitude=3)


@family(TUNING)
def stray_value(rng):
    X = uniform(rng, 100, 2, 10)
    X[0, 0] = rng.choice([999, -9999, 1e6])
    f = np.sin(2 * X[:, 0]) + X[:, 1] / 5
    return observe(rng, Matern52(), X, f, 0.1, lengthscale=[2, 60], amplitude=2)


@family(TUNING)
def skewed_column(rng):
    X = uniform(rng, 100, 2, 10)
    X[:, 0] = rng.lognormal(0.5, rng.uniform(1, 2), len(X))
    f = np.sin(2 * X[:, 0]) + X[:, 1] / 5
    return observe(rng, Matern52(), X, f, 0.1, lengthscale=[1.5, 40], amplitude=1.5)


@family(TUNING)
def steep_line(rng):
    rows = rng.choice([60, 200, 2000])
    x = np.append(np.arange(rows), rng.uniform(0, rows, NEW))
    f = 10 ** rng.uniform(1, 2.5) * x
    return observe(rng, Matern52(), x, f, 1.0, lengthscale=100 * rows, amplitude=20 * f.std())


@family(TUNING)
def calendar_years(rng):
    x = rng.uniform(1990, 2005, 90 + NEW)
    f = 0.3 * (x - 1990) + np.sin(2 * np.pi * x)
    return observe(rng, Linear() + Periodic(period=1), x, f, 0.3, Linear__amplitude=0.3)


@family(TUNING)
def nights(rng):
    x = np.append(rng.choice(300, 80, replace=False), rng.choice(300, NEW))
    x, period = x + rng.normal(0, 0.15, len(x)), rng.uniform(0.4, 3.8)
    kernel = Periodic(period=Learned(lower=0.3, upper=5)) if rng.random() < 0.3 else Periodic()
    return observe(
        rng, kernel, x, np.sin(2 * np.pi * x / period), 0.3, period=period, lengthscale=2
    )


@family(TUNING)
def spotted_star(rng):
    x = rng.uniform(0, 90, rng.choice([150, 300]) + NEW)
    f = draw(rng, Periodic(1, 0.8, 3.7) * SquaredExponential(1, 12), x)
    truth = {
        "Periodic__period": 3.7,
        "Periodic__lengthscale": 0.8,
        "SquaredExponential__lengthscale": 12,
    }
    return observe(rng, Periodic() * SquaredExponential(), x, f, 0.15, **truth)


@family(TUNING)
def rows_entered_twice(rng):
    X = uniform(rng, 100, 3)
    problem = observe(
        rng, Matern52(), X, np.sin(5 * X[:, 0]) + X[:, 1], 0.3, lengthscale=[0.5, 2, 5]
    )
    rows = np.append(np.arange(100), np.arange(rng.choice([3, 10, 50])))
    return problem._replace(X=problem.X[rows], y=problem.y[rows])


@family(TUNING)
def any_signal_to_noise(rng):
    x, lengthscale = rng.random(rng.choice([15, 50, 200]) + NEW), 10 ** rng.uniform(-1.5, 0)
    kind, ratio = rng.choice([Matern52, SquaredExponential]), rng.choice([0, 0.3, 3, 1e3, 1e6])
    # The jitter in `draw` would outweigh the noise at the highest ratio.
    f = ratio * Model(kind(1, lengthscale)).prior(x).sample(1, rng)[0]
    return observe(rng, kind(), x, f, 1.0, lengthscale=lengthscale, amplitude=ratio or 0.1)


@family(TUNING)
def fine_wave_on_many_rows(rng):
    x, cycles = rng.random(rng.choice([700, 4000]) + NEW), rng.uniform(40, 120)
    f = np.sin(5 * x) + 0.5 * np.sin(2 * np.pi * cycles * x)
    return observe(rng, Matern32(), x, f, 0.4, lengthscale=0.6 / cycles, amplitude=1)


@family(TUNING)
def two_scale_map(rng):
    X, short = uniform(rng, rng.choice([250, 600]), 2), rng.uniform(0.03, 0.06)
    f = draw(rng, Matern52(1, 0.5) + Matern32(0.5, short), X)
    truth = {
        "Matern52__lengthscale": 0.5,
        "Matern32__lengthscale": short,
        "Matern32__amplitude": 0.5,
    }
    return observe(rng, Matern52() + Matern32(), X, f, 0.15, **truth)


@family(TUNING)
def spread_lengthscales(rng):
    X, truth = uniform(rng, rng.choice([40, 120]), 6), 10 ** rng.uniform(-0.8, 1.2, 6)
    return observe(rng, Matern52(), X, draw(rng, Matern52(1, truth), X), 0.05, lengthscale=truth)


@family(TUNING)
def counts_of_few_columns(rng):
    X = uniform(rng, 120, 6)
    f = 1 + np.sin(rng.uniform(6, 16) * X[:, 0]) + X[:, 1]
    return observe(rng, Matern52(), X, f, 0, Poisson(), lengthscale=lengthscales(6, 0.2, 2, rest=8))


@family(TUNING)
def trend_and_unknown_season(rng):
    x, period = rng.permutation(200).astype(float), rng.uniform(4, 25)
    f = draw(rng, Matern52(3, 40), x) + 0.7 * np.exp(np.sin(2 * np.pi * x / period))
    truth = {"Matern52__lengthscale": 40, "Matern52__amplitude": 3, "Periodic__period": period}
    return observe(rng, Matern52() + Periodic(), x, f, 0.2, Periodic__lengthscale=1.5, **truth)


# Nothing may be tuned on these.


@family(SET_ASIDE)
def interaction_among_many(rng):
    X = rng.normal(size=(rng.choice([80, 160]) + NEW, rng.choice([12, 24])))
    f = np.tanh(2 * X[:, 0]) * (1 + X[:, 1]) + np.cos(2 * X[:, 2])
    truth = lengthscales(X.shape[1], 1.5, 5, 2, rest=100)
    return observe(rng, SquaredExponential(), X, f, 0.15, lengthscale=truth, amplitude=2)


@family(SET_ASIDE)
def heavy_tailed_columns(rng):
    X = rng.standard_t(rng.choice([1, 2]), (150 + NEW, 4))
    f = np.cos(3 * X[:, 0]) / (1 + X[:, 0] ** 2 / 9) + np.arctan(X[:, 1])
    truth = lengthscales(4, 1.2, 6, rest=3000)
    return observe(rng, Matern32(), X, f, 0.1, lengthscale=truth, amplitude=1)


@family(SET_ASIDE)
def bursts_with_gaps(rng):
    x = 1.7e9 + 1e5 * rng.choice(rng.random(5), 120 + NEW) + rng.uniform(0, 300, 120 + NEW)
    lengthscale, kind = rng.uniform(20, 80), rng.choice([Matern12, Matern52, RationalQuadratic])
    f = 1e4 + draw(rng, Matern52(5, lengthscale), x)
    return observe(rng, kind(), x, f, 1.0, lengthscale=lengthscale, amplitude=5)


@family(SET_ASIDE)
def eclipses(rng):
    x, period = rng.uniform(0, 100, 150 + NEW), 10 ** rng.uniform(-0.2, 1)
    f = -np.exp(-4 * np.sin(np.pi * x / period) ** 2 / 0.4)
    return observe(rng, Periodic(), x, f, 0.08, period=period, lengthscale=0.7, amplitude=0.4)


@family(SET_ASIDE)
def two_seasons_in_julian_days(rng):
    x, period = 2.45e6 + rng.uniform(0, 120, 140 + NEW), rng.uniform(2, 9)
    f = (x - x.mean()) / 30 + np.sin(2 * np.pi * x / 30) + 0.5 * np.cos(2 * np.pi * x / period)
    kernel = Linear() + Periodic(period=30, name="month") + Periodic(name="other")
    return observe(rng, kernel, x, f, 0.25, other__period=period, other__lengthscale=2)


@family(SET_ASIDE)
def striped_classes(rng):
    X = uniform(rng, 150, rng.choice([2, 5]))
    f = 2.5 * np.sin(rng.uniform(10, 22) * X[:, 0])
    truth = lengthscales(X.shape[1], 0.12, rest=5)
    return observe(rng, Matern52(), X, f, 0, BernoulliProbit(), lengthscale=truth, amplitude=2.5)


@family(SET_ASIDE)
def replicated_grid(rng):
    levels = rng.integers(0, [25, 4, 3], (rng.choice([90, 400]) + NEW, 3)) * [0.01, 100, 1]
    f = 1e-3 * (np.sin(rng.uniform(60, 110) * levels[:, 0]) + levels[:, 1] / 300)
    return observe(rng, Matern52(), levels, f, 2e-4, lengthscale=[0.04, 1500, 40], amplitude=2e-3)


@family(SET_ASIDE)
def weak_column_on_many_rows(rng):
    X = uniform(rng, 600, 10)
    f = 3 * X[:, 0] ** 2 + 0.25 * np.sin(rng.uniform(8, 25) * X[:, 1])
    truth = lengthscales(10, 2, 0.4, rest=100)
    return observe(rng, Matern52(), X, f, 0.3, lengthscale=truth, amplitude=1.5)
