"""Held-out distributions by fitting again, once for each fold."""

from collections.abc import Callable, Sequence

import numpy as np

from gpframe.data import Data
from gpframe.distributions import Distribution
from gpframe.distributions.held_out import HeldOut, JoinedMarginals
from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread
from gpframe.foundation.progress import tracked
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.likelihoods.base import CENSORED

Fold = tuple[Array, Array]  # the rows to fit, and those to predict


def refitted(
    problem: Problem,
    folds: Sequence[Fold],
    fit: Callable[[Data], WeightedGPs],
    groups: Array | None = None,
) -> Distribution:
    """The distribution of each row that a fold predicts, in the order of the data."""
    data, pieces = problem.given, []
    predicted = np.sort(np.concatenate([test for _, test in folds]))
    for train, test in tracked(folds, "cross-validating", "folds", len(folds)):
        held, places = data.take(test), np.searchsorted(predicted, test)
        distribution = fit(data.take(train)).of_y(held.X, held.known)
        with one_thread:
            pieces += [(places[rows], marginals) for rows, marginals in distribution.pieces()]
    joined = JoinedMarginals(pieces)
    result = problem.likelihood.distribution(len(predicted), lambda _: joined)
    return scored(result, problem, predicted, groups)


def scored(
    distribution: Distribution, problem: Problem, rows: Array, groups: Array | None = None
) -> Distribution:
    """This distribution of some training `rows`, once it knows what was observed there."""
    data, support = problem.given.take(rows), problem.likelihood.support
    if groups is None and problem.copies is not None:
        groups = problem.copies.group
    censored = data.known.get(CENSORED, np.zeros(len(data)))
    distribution.rows = rows
    distribution.held_out = HeldOut(
        data.y, censored, support, None if groups is None else groups[rows]
    )
    return distribution
