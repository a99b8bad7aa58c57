"""What the data's columns can support: which of them have a density, and how finely."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.linalg import Array

DEPENDENT = 1e-12  # the share of a column's variance below which the others explain all of it
MOST_FLOOR = 0.01  # of a column's variance


def independent_columns(X: Array) -> Array:
    """The columns that are not constant, nor a linear function of earlier ones.

    With too few distinct rows any columns look dependent, and then only constant ones are left out.
    """
    varying = np.flatnonzero(np.ptp(X, axis=0) > 0)
    if len(varying) < 2:
        return varying
    remaining, kept = np.corrcoef(X[:, varying].T), []
    for j in range(len(varying)):
        if remaining[j, j] > DEPENDENT:
            kept.append(j)
            remaining = remaining - np.outer(remaining[j], remaining[j]) / remaining[j, j]
    if len(kept) < len(varying) and len(np.unique(X, axis=0)) > 2 * (len(kept) + 1):
        return varying[kept]
    return varying


def embedding(X: Array, kept: Array) -> Array:
    """B, of shape (kept, columns), with X − its mean = (X − its mean)[:, kept] B."""
    B = np.eye(X.shape[1])[kept]
    others = np.setdiff1d(np.flatnonzero(np.ptp(X, axis=0) > 0), kept)
    if len(others):
        centred, sd = X - X.mean(axis=0), X[:, kept].std(axis=0)
        B[:, others] = np.linalg.lstsq(centred[:, kept] / sd, centred[:, others])[0] / sd[:, None]
    return B


def only(schema: Schema, places: Sequence[int]) -> Schema:
    """The schema of a table that holds just these columns."""
    columns = tuple(replace(schema.columns[place], position=j) for j, place in enumerate(places))
    return Schema(columns, len(columns))


def scale_floors(X: Array) -> Array:
    """For each column, the least that a learned scale may be: the square of the data's spacing.

    Tied values have unbounded likelihood as the scale goes to 0, so without a floor there might be
    no posterior. The spacing is the median gap between a column's distinct values or, if most rows
    are repeated and this is more, the median distance between neighbouring distinct rows.
    """
    sd = spreads(X)
    gaps = [np.diff(np.unique(column)) for column in X.T]
    spacing = np.array([np.median(gap) if len(gap) else 0.0 for gap in gaps]) / sd
    if 0 < max(map(len, gaps)) < 0.75 * len(X):
        from scipy.spatial import KDTree

        rows, copies = np.unique(X / sd, axis=0, return_counts=True)
        if copies[copies > 1].sum() > len(X) / 2:
            distances = KDTree(rows).query(rows[:: 1 + len(rows) // 200], 2)[0][:, 1]
            spacing = np.maximum(spacing, np.median(distances))
    return np.clip(spacing**2, 1e-30, MOST_FLOOR) * sd**2


def spreads(X: Array) -> Array:
    """Each column's standard deviation, or 1 if it has none."""
    sd = np.std(X - X[0], axis=0)
    return np.where(sd > 0, sd, 1.0)
