"""The columns that are not Gaussian: categorical ones, and those in bins."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures.bins import Bins
from gpframe.mixtures.columns import MOST_LEVELS
from gpframe.mixtures.layout import PRIOR_ROWS


class Levels:
    """Within a cluster each variable is categorical, and independent of the other columns.

    A cell is a value or a bin. A level groups cells. Clusters differ only in their levels'
    probabilities. Those have a Dirichlet prior, with `counts` in proportion to the whole table's.
    `shares` divides each level among its cells, again as the table does.

    What the table lacks is as likely as one row. It has a variable's last cell, or the two tails
    of its bins. Cells and levels are each numbered in one sequence.

    `variables` gives each column's variable, or −1, and `codes` gives each row's levels.
    """

    def __init__(self, X: Array, variables: Array) -> None:
        self.columns = [np.flatnonzero(variables == v) for v in range(variables.max() + 1)]
        self.codes = np.empty((len(X), len(self.columns)))
        self.cells: list[Array | Bins] = []
        self.spans: list[slice] = []
        level_of, rows_in = np.empty(0, int), np.empty(0)
        for v, columns in enumerate(self.columns):
            values, codes, rows = np.unique(X[:, columns], False, True, True, axis=0)
            if len(columns) == 1 and len(rows) > MOST_LEVELS:
                self.cells.append(bins := Bins.of(X[:, columns[0]]))
                rows = np.bincount(codes := bins.find(X[:, columns[0]]))
                levels, rows = bins.levels(rows), np.r_[rows, 0.5, 0.5]
            else:
                self.cells.append(values)
                levels, rows = np.arange(len(rows) + 1), np.r_[rows, 1]
            levels += level_of.max(initial=-1) + 1
            self.codes[:, v] = levels[codes.ravel()]
            self.spans.append(slice(len(level_of), len(level_of) + len(levels)))
            level_of, rows_in = np.append(level_of, levels), np.append(rows_in, rows)
        totals = np.bincount(level_of, rows_in)
        self.counts = totals * PRIOR_ROWS / (len(X) + 1)
        self.shares = (level_of == np.arange(len(totals))[:, None]) * rows_in / totals[:, None]

    @property
    def binned(self) -> dict[int, Bins]:
        pairs = zip(self.columns, self.cells, strict=True)
        return {int(columns[0]): cells for columns, cells in pairs if isinstance(cells, Bins)}

    def matches(self, X: Array) -> Array:
        """(m, cells): the density of each row within each cell. Columns of NaN are left out."""
        found = np.ones((len(X), self.shares.shape[1]))
        for columns, cells, span in zip(self.columns, self.cells, self.spans, strict=True):
            for index in np.flatnonzero(~np.isnan(X[:, columns]).all(axis=0)):
                values = X[:, columns[index]]
                if isinstance(cells, Bins):
                    found[:, span] = cells.densities(values)
                else:
                    found[:, span][:, :-1] *= values[:, None] == cells[:, index]
                    found[:, span][:, -1] = ~found[:, span][:, :-1].any(axis=1)
        return found

    def fill(self, X: Array, counts: Array, members: Array, rng: np.random.Generator) -> None:
        """Draw these columns of X, each row by the cells' `counts` in its one of `members`."""
        for columns, cells, span in zip(self.columns, self.cells, self.spans, strict=True):
            totals = counts[:, span][:, : len(cells)].cumsum(axis=1)
            # Cluster k's distribution function runs from k to k + 1, so one search serves all.
            steps = np.arange(len(totals))[:, None] + totals / totals[:, -1:]
            drawn = np.searchsorted(steps.ravel(), members + rng.random(len(X))) % len(cells)
            X[:, columns] = (
                cells.draw(drawn, rng)[:, None] if isinstance(cells, Bins) else cells[drawn]
            )
