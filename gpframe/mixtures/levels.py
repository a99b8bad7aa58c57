"""The levels of a table's categorical variables, numbered in one sequence."""

from collections.abc import Sequence

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures.layout import PRIOR_ROWS


class Levels:
    """Within a cluster each variable is categorical, and independent of the other columns.

    Its probabilities have a Dirichlet prior, whose `counts` are in proportion to the whole table's.
    A variable's last level stands for any value that the table lacks, and is as likely as one row.
    `variables` gives each column's variable, or −1, and `codes` gives each row's levels.
    """

    def __init__(self, X: Array, variables: Array) -> None:
        self.columns = [np.flatnonzero(variables == v) for v in range(variables.max() + 1)]
        self.codes, self.counts = np.empty((len(X), len(self.columns))), np.empty(0)
        self.values: list[Array] = []
        self.spans: list[slice] = []
        for v, columns in enumerate(self.columns):
            values, codes, counts = np.unique(X[:, columns], False, True, True, axis=0)
            self.codes[:, v] = (first := len(self.counts)) + codes.ravel()
            self.counts = np.append(self.counts, np.append(counts, 1) * PRIOR_ROWS / (len(X) + 1))
            self.values.append(values)
            self.spans.append(slice(first, len(self.counts)))

    def matches(self, X: Array, places: Sequence[int]) -> Array:
        """(m, levels): 1 for each level that agrees with a row of X, whose columns are `places`."""
        found = np.ones((len(X), len(self.counts)))
        for columns, values, span in zip(self.columns, self.values, self.spans, strict=True):
            for column, seen in zip(columns.tolist(), values.T, strict=True):
                if column in places:
                    found[:, span][:, :-1] *= X[:, places.index(column), None] == seen
                    found[:, span][:, -1] = ~found[:, span][:, :-1].any(axis=1)
        return found

    def fill(self, X: Array, counts: Array, members: Array, rng: np.random.Generator) -> None:
        """Draw the categorical columns of X, each row from the `counts` of its one of `members`."""
        for columns, values, span in zip(self.columns, self.values, self.spans, strict=True):
            totals = counts[:, span][:, :-1].cumsum(axis=1)[members]
            X[:, columns] = values[(totals < rng.random((len(X), 1)) * totals[:, -1:]).sum(axis=1)]
