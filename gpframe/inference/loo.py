"""Leave-one-out distributions: each row informs neither the coefficients nor the parameters."""

from collections.abc import Callable

import numpy as np
from scipy import special

from gpframe.data import take_known
from gpframe.distributions import Distribution
from gpframe.distributions.held_out import JoinedMarginals
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.progress import tracked
from gpframe.inference.weighted import WeightedGPs

LEAST_SHARE = 0.2  # of the effective number of points that a row's weights must keep
ENOUGH = 100  # effective points, which serve whatever their share


def leave_one_out(gps: WeightedGPs, refit: Callable[[int], WeightedGPs]) -> Distribution:
    """Given the parameters it is a closed form. They are reweighted by 1 / p(yᵢ | the other rows).

    That is importance sampling (Gelfand, Dey and Chang, 1992). A row whose weights are too uneven
    is predicted from `refit(row)`, the posterior without it.
    """
    data, likelihood = gps.problem.data, gps.likelihood(gps.values)
    mean, variance = gps.left_out()

    copies = gps.problem.copies  # a row is left out along with its copies
    own = np.arange(len(data)) if copies is None else copies.group

    def given(rows: Array | slice, *moments: Array) -> Marginals:
        return likelihood.on(data.X[rows]).predict(*moments, **take_known(data.known, rows))

    if len(gps.values) == 1:
        return likelihood.distribution(
            len(own),
            lambda rows: gps.mixed(
                lambda *f: given(own[rows], *f),
                mean[..., own[rows]],
                variance[..., own[rows]],
                fewer=1,
            ),
        )
    weights: Array = np.empty(mean.shape[-2:])
    for rows in chunks(len(data), gps.most_rows or len(data)):
        log_density = given(rows, mean[..., rows], variance[..., rows]).log_density(data.y[rows])
        log_weights = np.log(gps.weights)[:, None] - np.maximum(log_density, -1e300)
        weights[:, rows] = special.softmax(log_weights, axis=0)
    effective = 1 / np.einsum("sn,sn->n", weights, weights)
    uneven = np.flatnonzero(effective < min(LEAST_SHARE / (gps.weights @ gps.weights), ENOUGH))
    refits: dict[int, Marginals] = {}
    for row in tracked(uneven.tolist(), "refitting", "rows", len(uneven)) if len(data) > 1 else ():
        held = data.take(np.array([row]))
        ((_, refits[row]),) = refit(row).of_y(held.X, held.known).pieces()

    def reweighted(rows: Array) -> Marginals:
        return given(rows, mean[..., rows], variance[..., rows]).mix(weights[:, rows])

    def marginals(some: slice) -> Marginals:
        is_refitted = np.isin(rows := own[some], list(refits))
        if not is_refitted.any():
            return reweighted(rows)
        pieces = [(np.array([place]), refits[rows[place]]) for place in np.flatnonzero(is_refitted)]
        if len(rest := np.flatnonzero(~is_refitted)):
            pieces.append((rest, reweighted(rows[rest])))
        return JoinedMarginals(pieces)

    return likelihood.distribution(len(own), marginals, most_rows=gps.most_rows)
