"""Hypothesis strategies and reference formulas that tests share."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gpframe import Model
from gpframe.kernels import (
    Constant,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
    Stationary,
    White,
)

SMOOTH = [SquaredExponential, Matern32, Matern52, RationalQuadratic, Periodic, Linear, Constant]
EVERY = [*SMOOTH, Matern12, White]

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
sizes = st.floats(0.3, 3.0)


def best_value(*parts, **options):
    """A model whose parameters take their best values, as the textbooks' do."""
    model = Model(*parts, **options)
    return model.replace(inference=model.chosen_inference().replace(average=False))


class Cauchy(Stationary):
    """A kernel as a user would write it."""

    def profile(self, r2):
        return 1 / (1 + r2)

    def profile_slope(self, r2):
        return -1 / (1 + r2) ** 2


@st.composite
def elementary_kernels(draw, width, kinds=EVERY, fixed=True):
    """With `fixed` false, each parameter may be left out."""
    kind = draw(st.sampled_from(kinds))
    columns = draw(st.none() | st.lists(st.integers(0, width - 1), min_size=1, unique=True))
    count = width if columns is None else len(columns)
    one = sizes if fixed else st.none() | sizes
    each = one | st.lists(one, min_size=count, max_size=count)
    arguments = {"amplitude": each if kind is Linear else one}
    if issubclass(kind, Stationary | Periodic):
        arguments["lengthscale"] = each
    if kind is Periodic:
        arguments["period"] = each
    if kind is RationalQuadratic:
        arguments["shape"] = one
    return kind(columns=columns, **draw(st.fixed_dictionaries(arguments)))


def kernels(width, kinds=EVERY, fixed=True):
    """Kernels for `width` columns, and their sums and products."""

    def combine(parts):
        return st.builds(lambda a, b, add: a + b if add else a * b, parts, parts, st.booleans())

    return st.recursive(elementary_kernels(width, kinds, fixed), combine, max_leaves=4)


@dataclass
class Regression:
    """Rows, of which some repeat, and a grid that includes one of them."""

    X: np.ndarray
    y: np.ndarray
    grid: np.ndarray

    def __len__(self):
        return len(self.y)


@st.composite
def regression_data(draw, width, least=2, most=20):
    rng, size = draw(generators), draw(st.integers(least, most))
    X = rng.uniform(-2, 2, (size, width))
    if draw(st.booleans()):
        X = X[rng.integers(size, size=size)]
    y = np.sin(2 * X).sum(axis=1) + 0.3 * rng.standard_normal(size)
    return Regression(X, y, np.vstack([rng.uniform(-3, 3, (5, width)), X[:1]]))


@st.composite
def problems(draw, kinds=EVERY, fixed=True, least=2):
    """A kernel and data for it, in 1 to 5 dimensions."""
    width = draw(st.integers(1, 5))
    return draw(kernels(width, kinds, fixed)), draw(regression_data(width, least))


def textbook(kernel, X, residual, noise, grid, part=None):
    """The mean and covariance of f, or of a part, at the grid; and the log marginal likelihood."""
    part = part or kernel
    C, cross = kernel(X) + np.diag(np.broadcast_to(noise, len(residual))), part(X, grid)
    weights = np.linalg.solve(C, residual)
    evidence = -0.5 * (residual @ weights + np.linalg.slogdet(2 * np.pi * C)[1])
    return cross.T @ weights, part(grid) - cross.T @ np.linalg.solve(C, cross), evidence


def assert_same_distribution(found, expected, tolerance=1e-8):
    size = np.abs(expected.mean).max() + expected.sd.max()
    assert_allclose(found.mean, expected.mean, rtol=0, atol=tolerance * size)
    assert_allclose(found.variance, expected.variance, rtol=0, atol=tolerance * size**2)


def assert_gradient(objective, vector=None, tolerance=1e-5):
    """An objective's gradient equals its central differences."""
    vector = objective.start if vector is None else vector
    value, gradient = objective.value_and_gradient(vector)
    units = objective.layout.units_at(vector)
    steps = np.diag(1e-5 * units)
    rises = [objective.value(vector + step) - objective.value(vector - step) for step in steps]
    scaled = gradient * units
    assert np.isfinite(value)
    assert_allclose(value, objective.value(vector), rtol=1e-9)
    size = 1 + 1e-3 * abs(value) + np.abs(scaled).max(initial=0)
    assert_allclose(scaled, np.divide(rises, 2e-5), rtol=0, atol=tolerance * size)
