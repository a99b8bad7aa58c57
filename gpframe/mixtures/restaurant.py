"""The Chinese restaurant process: the Dirichlet process's prior over partitions."""

from numbers import Real

import numpy as np

from gpframe.data import as_count
from gpframe.foundation.linalg import Array, Seed


def chinese_restaurant(customers: int, concentration: float, rng: Seed = None) -> Array:
    """The table of each customer, numbered from 0 in the order in which tables are opened.

    After i others, a customer opens a table with probability α / (α + i), and otherwise joins one
    in proportion to its size. So the mean number of tables is Σ α / (α + i), i = 0 … n − 1.

    >>> chinese_restaurant(5, 1e-9, rng=0), chinese_restaurant(5, 1e9, rng=0)
    (array([0, 0, 0, 0, 0]), array([0, 1, 2, 3, 4]))
    """
    order = np.arange(as_count(customers, "customers", 0))
    if not isinstance(concentration, Real) or not 0 < concentration < np.inf:
        raise ValueError(f"concentration must be a positive number: got {concentration!r}.")
    # To join in proportion to size is to follow an earlier customer picked uniformly.
    picks = np.random.default_rng(rng).random(len(order)) * (order + concentration)
    follows = np.minimum(picks, order).astype(int)
    tables = np.cumsum(follows == order) - 1
    while np.any(follows[follows] != follows):
        follows = follows[follows]
    return tables[follows]
