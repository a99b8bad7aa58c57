"""How each column is modelled: as Gaussian, as Gaussian but rounded, as categorical, or not at all.

A Gaussian's likelihood is unbounded on tied values, so clusters that each hold one value of a
column would beat any real ones. Hence columns of few values are categorical, and other ties are
spread over the width of the rounding.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.linalg import Array

DEPENDENT = 1e-12  # the share of a column's variance below which the others explain all of it
MOST_LEVELS, LEAST_ROWS_A_LEVEL = 12, 3
LEAST_ROUNDED = 5  # distinct values, for a column to be taken for a rounded measurement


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


def is_categorical(values: Array) -> bool:
    """Whether a column has few values, and lacks the two thin tails of a rounded measurement."""
    counts = np.unique(values, return_counts=True)[1]
    has_tails = len(counts) >= LEAST_ROUNDED and max(counts[0], counts[-1]) < counts.mean() / 2
    return len(counts) <= MOST_LEVELS and counts.mean() >= LEAST_ROWS_A_LEVEL and not has_tails


def categorical_variables(X: Array, places: Sequence[int]) -> Array:
    """For each column, the number of its categorical variable, or −1. Only `places` may have one.

    Adjacent 0/1 columns that are never 1 together are the dummies of one variable. Taken singly
    they would depend on each other, and clusters would form to explain that.
    """
    variables, taken = np.full(X.shape[1], -1), np.ones(len(X))
    for j in places:
        if is_categorical(X[:, j]):
            ones = X[:, j] if np.isin(X[:, j], (0, 1)).all() else np.ones(len(X))
            joins = variables[j - 1] >= 0 and not taken @ ones
            variables[j], taken = variables.max() + (not joins), ones + joins * taken
    return variables


def spacing(values: Array) -> float:
    """The median gap between distinct values, which for rounded ones is the rounding's width."""
    gaps = np.diff(np.unique(values))
    return float(np.median(gaps)) if len(gaps) else 0.0


def jitter(values: Array, rng: np.random.Generator) -> Array:
    """Offsets that spread tied values evenly over the spacing, in random order. Others get 0."""
    order = np.lexsort((rng.random(len(values)), values))
    _, first, group, counts = np.unique(values[order], True, True, True)
    offsets = np.empty(len(values))
    offsets[order] = (np.arange(len(values)) - first[group] + 0.5) / counts[group] - 0.5
    return spacing(values) * offsets * (len(counts) >= LEAST_ROUNDED)


def originals(X: Array) -> Array:
    """For each row, the first that it is a copy of, or else itself.

    Each row's copies would be a cluster. Equal rows are taken for copies if they cannot be put down
    to rounding or to a heap: many distinct rows repeat, yet have no ties in some column of several.
    In a bootstrap sample, 42% of the distinct rows repeat.
    """
    rows, first, members, copies = np.unique(X, True, True, True, axis=0)
    if X.shape[1] > 1 and len(rows) > MOST_LEVELS and np.mean(copies > 1) > 1 / 3:
        untied = (len(np.unique(column)) == len(rows) for column in rows.T)
        if any(untied):
            return first[members.ravel()]
    return np.arange(len(X))


def spreads(X: Array) -> Array:
    """Each column's standard deviation, or 1 if it has none."""
    sd = np.std(X - X[0], axis=0)
    return np.where(sd > 0, sd, 1.0)
