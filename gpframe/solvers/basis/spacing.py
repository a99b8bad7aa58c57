"""How fine a lattice must be: so fine that the rows in one cell cannot detect what it leaves out.

Noisy data resolve only so much detail, however rough f is. So the spacing follows from the
lengthscale, the amplitude, the smoothness and the rows' precision together.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import golden
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.basis.axes import LevelAxis, cubic
from gpframe.solvers.basis.terms import DEPTHS, NUGGET, Term

# The variance left out, times the precision in a cell. The variance is taken at a wider spacing,
# which asks more of a smooth kernel: its error is a pattern that many cells can detect together.
DETECTABLE, WIDER = 0.05, 1.8
SLACK = 1.7  # the factor by which that may be exceeded before a lattice is made again
STEP = 1.12  # in cells
SAMPLE, PROBES = 4000, 12  # rows, at which the precision and the variance are measured
FINEST = 1e-8  # of the term's variance: a lattice is never asked to be more accurate
NUGGET_SHOWN = 0.003  # a Markov prior's nugget, times the precision in a cell
STENCIL_ERROR = 0.025  # in the mean of f, as a share of its posterior sd
NODES = np.array([0.5, -1, 0, 1, 2])  # the middle of a cell, and the nodes around it
ERROR = np.append(-1, cubic(np.array(0.5)))


def refinements(kernel: Kernel, term: Term, precision: Array) -> Iterator[Term]:
    """Ever finer lattices, ending with one that serves. There are none if this one does."""
    rows = _spread(len(term.X), SAMPLE)
    probes = term.X[_spread(len(term.X), PROBES)]
    variance = float(kernel.variance(probes).mean())
    weights, limit = np.minimum(precision[rows], 1 / (FINEST * variance + 1e-300)), SLACK
    while term.lattices:
        errors = _errors(kernel, term, probes)
        if not errors.sum() * _cell_precision(term, rows, weights) > limit * DETECTABLE:
            return
        cells, limit = term.cells, 1.0
        cells[errors.argmax()] = math.ceil(STEP * cells[errors.argmax()])
        yield (term := term.with_cells(cells))


def with_stencil(kernel: Kernel, term: Term, precision: Array) -> Term:
    """With a Markov prior that the data cannot tell from the kernel's.

    A short stencil cannot follow a spectrum that falls steeply. A nugget, too small for the rows to
    detect, stops that fall. The stencil is then deepened until Wiener's filter is nearly right.
    """
    if not term.is_markov:
        return term
    rows, variance = _spread(len(term.X), SAMPLE), float(kernel.variance(term.X[:1])[0])
    weights = np.minimum(precision, 1 / (FINEST * variance))
    shown = variance * _cell_precision(term, rows, weights[rows])
    nugget = 10.0 ** math.floor(math.log10(max(NUGGET_SHOWN / max(shown, 10), NUGGET)))
    nugget = min(nugget, term.nugget) if term.depth else nugget
    *depths, deepest = (depth for depth in DEPTHS[len(term.shape)] if depth >= term.depth)
    noise = math.prod(term.cells) / weights.sum()
    truth = _spectrum(kernel, term, deepest + 2, nugget) if depths else np.zeros(0)
    for depth in depths:
        spectrum, gain = _spectrum(kernel, term, depth, nugget), truth / (truth + noise)
        error = np.sum((spectrum / (spectrum + noise) - gain) ** 2 * (truth + noise))
        if error < STENCIL_ERROR**2 * noise * gain.sum():
            return term.with_stencil(depth, nugget)
    return term.with_stencil(deepest, nugget)


def _spectrum(kernel: Kernel, term: Term, depth: int, nugget: float) -> Array:
    """Of the field in which each node is regressed on its stencil, on an endless lattice."""
    offsets, taps = term.offsets(depth), np.zeros((64, 64))
    K = kernel.matrix(term.around(np.array(term.shape) // 2, offsets))
    taps[*offsets.T] = np.linalg.solve(K + nugget * K[0, 0] * np.eye(len(K)), np.eye(len(K))[0])
    return taps[0, 0] / np.abs(np.fft.rfft2(taps)) ** 2


def _spread(size: int, count: int) -> Array:
    """Rows from all over."""
    return np.unique((golden(count) * size).astype(int)) if size > count else np.arange(size)


def _errors(kernel: Kernel, term: Term, probes: Array) -> Array:
    """Along each lattice, the variance of the error of interpolation in the middle of a cell."""
    points = np.tile(probes[:, None], (len(term.lattices), 1, len(NODES), 1))
    for own, lattice in zip(points, term.lattices, strict=True):
        own[..., lattice.columns[0]] += WIDER * lattice.spacing * (NODES - 0.5)
    rows = points.reshape(-1, points.shape[-1])
    index = np.arange(len(rows)).reshape(*points.shape[:-1], 1)
    return (kernel.evaluate(Pairs(rows, rows, index, index.mT)) @ ERROR @ ERROR).mean(axis=1)


def _cell_precision(term: Term, rows: Array, weights: Array) -> float:
    """The total precision in the cell of a typical row, estimated from a sample of the rows."""
    keys, X = np.zeros(len(rows)), term.X[rows]
    for lattice in term.lattices:
        keys = keys * lattice.cells + lattice.locate(X)[0]
    for axis in (term.groups, *term.exact):
        if isinstance(axis, LevelAxis):
            keys = keys * len(axis.nodes) + axis.codes[rows]
    totals, own = np.bincount(np.unique(keys, return_inverse=True)[1], weights), weights @ weights
    return float(own + (totals @ totals - own) * len(term.X) / len(rows)) / (weights.sum() or 1.0)
