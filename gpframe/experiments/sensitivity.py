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
POINTS, BATCHES = 4096, 4


def sobol(
    posterior: Posterior, bounds: Any, *, level: float = 0.95, rng: Seed = 0
) -> "pd.DataFrame":
    """A row for each column that `bounds` lets vary, uniformly and independently of the others.

    `first` is the share of f's variance that the column explains alone, and `total` includes its
    interactions. Each is that of the posterior mean, by the estimators of Saltelli and others
    (2010). The ends of its interval are `first_lower`, `first_upper` and so on.

    The interval holds `level` of the indices of draws of f, each on a bootstrap of the points (Le
    Gratiet, Cannamela and Iooss, 2014). That overstates the error of quasi-random points, so no
    interval is much narrower than a tenth of its index. It is centred on the estimate: every draw
    has some interactions, so a central one would rule out a column that has none.

    `bounds` is as for `suggest`.
    """
    import pandas as pd
    from scipy.stats import qmc

    central(level)
    box, generator = Box(posterior, bounds), np.random.default_rng(rng)
    functions, width = posterior.functions(DRAWS, generator), len(box.lower)
    totals = np.zeros((1 + 2 * len(box.varied), 1 + DRAWS))
    for points in np.vsplit(qmc.Sobol(2 * width, rng=generator).random(POINTS), BATCHES):
        A, B = np.hsplit(points, 2)
        mixed = (np.where(np.arange(width) == index, B, A) for index in box.varied)
        draws = functions(Encoded(box.rows(np.vstack([A, B, *mixed]))))
        values = np.vstack([draws.mean(axis=0), draws]).reshape(1 + DRAWS, -1, len(A))
        weights = np.vstack([np.ones(len(A)), generator.exponential(size=(DRAWS, len(A)))])
        totals += _variances(values.swapaxes(0, 1), weights)
    shares, table = np.clip(totals[1:] / np.maximum(totals[0], 1e-300), 0, 1), dict[str, Array]()
    for name, own in zip(("first", "total"), np.vsplit(shares, 2), strict=True):
        centre, reach = own[:, 0], np.quantile(np.abs(own[:, 1:] - own[:, :1]), level, axis=1)
        table |= {name: centre, f"{name}_lower": centre - reach, f"{name}_upper": centre + reach}
    labels = pd.Index([box.schema.columns[index].label for index in box.varied], name="column")
    return pd.DataFrame(table, labels).clip(0, 1)


def _variances(values: Array, weights: Array) -> Array:
    """For each function, in proportion: its own, then each column's first-order and total part.

    `values` is (2 + columns, functions, points): f at A, at B, and at A with a column from B.
    """
    values = values - values[:2].mean(axis=(0, 2))[:, None]
    at_A, at_B, changes = values[0], values[1], values[2:] - values[0]
    terms = [(at_A**2 + at_B**2)[None] / 2, at_B * changes, changes**2 / 2]
    return np.vstack([(term * weights).sum(axis=-1) for term in terms])
