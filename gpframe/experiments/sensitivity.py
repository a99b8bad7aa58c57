"""Sobol's indices: the shares of f's variance over a region that each input accounts for."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpframe.data import Encoded
from gpframe.distributions.distribution import central
from gpframe.experiments.box import Box
from gpframe.foundation.linalg import Array, Seed
from gpframe.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 400
POINTS, FEW_POINTS = 4096, 1024  # at which the posterior mean is evaluated, and each draw


def sobol(
    posterior: Posterior, bounds: Any, *, level: float = 0.95, rng: Seed = 0
) -> "pd.DataFrame":
    """A row for each column that `bounds` lets vary, uniformly and independently of the others.

    `first` is the share of f's variance that the column explains alone, and `total` includes its
    interactions. Each is that of the posterior mean, by the estimators of Saltelli and others
    (2010). The ends of its interval are `first_lower`, `first_upper` and so on.

    The interval allows for two errors (Le Gratiet, Cannamela and Iooss, 2014). What is unknown of f
    is measured by how far the indices of its draws lie from the mean's, on the same points. The
    error of integration is measured by a bootstrap of the points. That overstates it for
    quasi-random points, so no interval is much narrower than a tenth of its index. An interval is
    centred on the estimate: every draw has some interactions, so a central one would exclude 0.

    `bounds` is as for `suggest`.
    """
    import pandas as pd
    from scipy.stats import qmc

    central(level)
    box, generator = Box(posterior, bounds), np.random.default_rng(rng)
    width = len(box.lower)
    A, B = np.hsplit(qmc.Sobol(2 * width, rng=generator).random(POINTS), 2)
    mixed = (np.where(np.arange(width) == index, B, A) for index in box.varied)
    designs = [box.rows(unit) for unit in (A, B, *mixed)]
    means = posterior.latent(Encoded(np.vstack(designs))).mean
    few = Encoded(np.vstack([rows[:FEW_POINTS] for rows in designs]))
    draws = np.array(np.hsplit(posterior.functions(DRAWS, generator)(few), len(designs)))
    terms = _terms(means.reshape(len(designs), POINTS))
    estimate = _indices(terms.sum(axis=-1, keepdims=True))
    resampled = _indices(terms @ generator.exponential(size=(POINTS, DRAWS)))
    drawn = _indices(_terms(draws).sum(axis=-1))
    baseline = _indices(terms[:, :FEW_POINTS].sum(axis=-1, keepdims=True))
    reach = np.quantile(np.abs(resampled - estimate + drawn - baseline), level, axis=-1)
    table: dict[str, Array] = {}
    for name, centre, half in zip(("first", "total"), estimate[..., 0], reach, strict=True):
        table |= {name: centre, f"{name}_lower": centre - half, f"{name}_upper": centre + half}
    labels = pd.Index([box.schema.columns[index].label for index in box.varied], name="column")
    return pd.DataFrame(table, labels).clip(0, 1)


def _terms(values: Array) -> Array:
    """Each point's contribution to f's variance, then to each first-order and each total part.

    `values` is (2 + columns, ..., points): f at A, at B, and at A with one column taken from B.
    """
    values = values - values[:2].mean(axis=(0, -1))[..., None]
    at_A, at_B, changes = values[0], values[1], values[2:] - values[0]
    return np.concatenate([(at_A**2 + at_B**2)[None] / 2, at_B * changes, changes**2 / 2])


def _indices(totals: Array) -> Array:
    """(2, columns, functions): the first-order and the total indices, from sums of `_terms`."""
    shares = totals[1:] / np.maximum(totals[0], 1e-300)
    return np.clip(shares, 0, 1).reshape(2, -1, totals.shape[-1])
