"""Simulated data. Each generator state gives a new true function, as well as new rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

NEW = 500  # rows that are held out
NOISE_SD = 0.3


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    new: Any
    new_y: np.ndarray
    truth: np.ndarray  # f at the new rows


def split(X, y, f):
    return Split(X[:-NEW], y[:-NEW], X[-NEW:], y[-NEW:], f[-NEW:])


def noisy(X, f, rng):
    return split(X, rng.normal(f, NOISE_SD), f)


def function(rng, columns=1):
    """Two waves, two steps and two bumps along random directions in the unit cube, with sd 1."""
    directions = rng.normal(size=(columns, 6))
    directions *= rng.uniform(4, 10, 6) / columns**0.75 / np.linalg.norm(directions, axis=0)
    offsets = (rng.random((columns, 6)) * directions).sum(axis=0)

    def raw(X):
        waves, steps, bumps = np.hsplit(np.reshape(X, (len(X), -1)) @ directions - offsets, 3)
        return (np.sin(waves) + np.tanh(steps) + np.exp(-(bumps**2))).sum(axis=1)

    sample = raw(rng.random((1000, columns)))
    return lambda X: (raw(X) - sample.mean()) / sample.std()


def curve(n, rng):
    """A frame with the one column x, and f."""
    x = rng.random(n + NEW)
    return pd.DataFrame({"x": 20 + 50 * x}), function(rng)(x)


def table(n, rng, columns, relevant=4):
    """A frame of correlated columns in very different units, and an f of the first few."""
    X = 0.75 * rng.random((n + NEW, columns)) + 0.25 * rng.random((n + NEW, 1))
    f = function(rng, relevant)(X[:, :relevant])
    return pd.DataFrame(X * 10 ** rng.uniform(-2, 3, columns)).add_prefix("x"), f


def clumps(n, rng):
    """Eight clumps in the plane, the tightest a thirtieth as wide as the widest, and f."""
    clump, widths = rng.integers(8, size=(n + NEW)), np.geomspace(0.005, 0.15, 8)[:, None]
    X = rng.normal(rng.random((8, 2))[clump], widths[clump])
    return X, function(rng, 2)(X)


def _filtered_noise(rng, shape, spectrum):
    """A stationary Gaussian field on a grid, given its power at each radian a step."""
    axes = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij", sparse=True)
    gain = np.sqrt(spectrum(2 * np.pi * np.sqrt(sum(axis**2 for axis in axes))))
    values = np.fft.ifftn(gain * np.fft.fftn(rng.normal(size=shape))).real
    return values / values.std()


def field(n, rng, smoothness, lengthscale):
    """Places in the unit square, and a Matérn field there."""
    side, X = 768, rng.random((n + NEW, 2))
    corner = 2 * smoothness / (side * lengthscale) ** 2
    values = _filtered_noise(rng, (1024, 1024), lambda w: (corner + w**2) ** (-smoothness - 1))
    return X, values[tuple((side * X).astype(int).T)]


def series(n, rng, spectrum):
    """Irregular times, about 1 apart and sorted but for the new ones, and a process there."""
    t = np.append(np.sort(rng.uniform(0, n, n)), np.sort(rng.uniform(0, n, NEW)))
    values = _filtered_noise(rng, (4 * n,), lambda w: spectrum(2 * w))
    return t, np.interp(t, np.arange(4 * n) / 2, values)


def groups(n, rng, count, sd):
    """Each row's group, of which some are far larger than others, and that group's offset."""
    group = rng.choice(count, n + NEW, p=rng.dirichlet(np.full(count, 3.0)))
    group[:count] = range(count)  # every group is seen in fitting
    return group, rng.normal(0, sd, count)[group]


def blobs(n, rng, columns):
    """Five Gaussian clusters of unequal size and shape, and each row's cluster."""
    cluster = rng.choice(5, n + NEW, p=rng.dirichlet(np.full(5, 10.0)))
    angles = 2 * np.pi * (np.arange(5) + rng.uniform(0, 0.3, 5)) / 5
    centres = np.pad(7 * np.c_[np.cos(angles), np.sin(angles)], [(0, 0), (0, columns - 2)])
    roots = np.eye(columns) + rng.normal(0, 0.4 / columns**0.5, (5, columns, columns))
    white = rng.normal(size=(n + NEW, columns))
    return centres[cluster] + np.einsum("nij,nj->ni", roots[cluster], white), cluster
