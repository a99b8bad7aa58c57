"""Check that a kernel is a covariance, and that its gradients are those of its values."""

from typing import Any

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.linalg import Array, Seed
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Grid, Pairs
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.testing.compare import require, require_close, slope_of


def check_kernel(kernel: Kernel, X: Any = None, *, tolerance: float = 1e-6, rng: Seed = 0) -> None:
    """Raise an AssertionError that says what is wrong with a kernel.

    On the rows of X, some of them repeated, the kernel must be finite, symmetric and positive
    semi-definite, and the same however the pairs are arranged. Its gradient must match differences,
    and it must be rebuilt by its own arguments. Parameters that are left out are tried at several
    values, and only they have their gradients checked. By default X is 40 points in [0, 3]².

    >>> from gpframe.kernels import Matern32, Periodic
    >>> check_kernel(Matern32() * Periodic())
    """
    rng = np.random.default_rng(rng)
    X = rng.uniform(0, 3, (40, 2)) if X is None else X
    schema, rows = Schema.read(X, kernel.used_columns(), kernel.claims())
    resolved = kernel.resolve(layout := Layout(), Scales(schema, rows, np.zeros(len(rows))))
    rows = np.vstack([rows, rows[:3]])
    for reach in (0.0, 1.0, 1.0):
        shift = reach * layout.units * rng.uniform(-1, 1, len(layout.start))
        vector = np.clip(layout.start + shift, *layout.bounds)
        values = layout.values(vector)
        bound, fixed = resolved.bind(values), resolved.fixed(layout, values)
        K, where = bound.evaluate(Grid(rows, rows)), f"for {fixed!r}"
        _check_covariance(K, len(rows), tolerance, where)
        for arrangement, left, right, pairs in _arrangements(rows, rng):
            place = f"on {arrangement}, {where}"
            require_close(bound.evaluate(pairs), K[left, right], tolerance, f"The value {place}")
            _check_gradient(resolved, layout, vector, pairs, tolerance, place, rng)
        require_close(bound.variance(rows), K.diagonal(), tolerance, f"The variance {where}")
        rebuilt = _rebuild(fixed)(X)
        require_close(rebuilt, K[:-3, :-3], tolerance, f"Rebuilt from its arguments, K {where}")


def _check_covariance(K: Array, size: int, tolerance: float, where: str) -> None:
    require(np.shape(K) == (size, size), f"{size} × {size} pairs gave {np.shape(K)} {where}.")
    require(np.isfinite(K).all(), f"K is not finite {where}.")
    require_close(K.T, K, tolerance, f"K is not symmetric: its transpose {where}")
    least, *_, most = np.linalg.eigvalsh(K)
    require(
        least >= -1e-4 * tolerance * most,
        f"K is not positive semi-definite {where}: eigenvalues run from {least:.3g} to {most:.3g}.",
    )


def _arrangements(rows: Array, rng: np.random.Generator) -> list[tuple[str, Any, Any, Pairs]]:
    """Pairs in each form that solvers use, with their places in the full matrix."""
    every, batches = np.arange(len(rows)), rng.integers(len(rows), size=(3, 5))
    triangle, blocks = np.triu_indices(len(rows)), (batches[:, :, None], batches[:, None, :])
    return [
        ("a rectangle of pairs", every[:3, None], every, Grid(rows[:3], rows)),
        ("a list of pairs", *triangle, Pairs(rows, rows, *triangle)),
        ("batches of pairs", *blocks, Pairs(rows, rows, *blocks)),
        ("the diagonal", every, every, Pairs(rows, rows)),
    ]


def _check_gradient(
    kernel: Kernel,
    layout: Layout,
    vector: Array,
    pairs: Pairs,
    tolerance: float,
    place: str,
    rng: np.random.Generator,
) -> None:
    def evaluate(at: Array) -> Array:
        return kernel.bind(layout.values(at)).evaluate(pairs)

    G, gradient = rng.standard_normal(pairs.shape), np.zeros(len(layout.entries))
    (K, pull_back), given = kernel.bind(layout.values(vector)).differentiate(pairs), G.copy()
    require_close(K, evaluate(vector), tolerance, f"The value from differentiate {place}")
    pull_back(given, gradient)
    require(np.array_equal(given, G), f"Pulling the gradient back changed G {place}.")
    for entry, found, unit, direction in zip(
        layout.learned, gradient[layout.free], layout.units, np.eye(len(vector)), strict=True
    ):
        slopes = slope_of(evaluate, vector, 1e-5 * unit * direction)
        size = float(np.linalg.norm(slopes) + 1e-2 * np.linalg.norm(K) / unit)
        what = f"The gradient in {entry.name} {place}"
        require_close(found, np.vdot(G, slopes), tolerance, what, size)


def _rebuild(kernel: Kernel) -> Kernel:
    """As a saved model is loaded."""
    arguments = kernel.arguments()
    parts = [_rebuild(part) for part in arguments.pop("parts", ())]
    return type(kernel)(*parts, **arguments)
