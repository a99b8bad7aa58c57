"""Adaptive importance sampling from a mixture of Student's t distributions, one at each mode."""

import math
from typing import NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.sequences import halton
from gpframe.inference.averaging.coordinates import Coordinates
from gpframe.inference.averaging.evaluator import Findings
from gpframe.inference.averaging.reduction import features
from gpframe.samplers.proposal import StudentMixture

MOST_ROUNDS = 5
ERROR = 0.1  # the squared error of the predictions, in their sds, that each wanted point may bring


class Sample(NamedTuple):
    found: Findings
    weights: Array
    log_mass: float  # the log of the density's integral

    @property
    def effective(self) -> float:
        """The number of independent points that it is worth."""
        return effective(self.weights)


def effective(weights: Array) -> float:
    return float(1 / (weights @ weights))


def weighed(found: Findings, log_proposal: Array) -> Sample:
    """`log_proposal` is the density with which the unconstrained vectors were drawn."""
    log_weights = np.where(found.log_density > -np.inf, found.log_density - log_proposal, -1e300)
    weights = np.exp(log_weights - (top := log_weights.max()))
    return Sample(found, weights / weights.sum(), top + math.log(weights.mean()))


def importance_sample(coordinates: Coordinates, wanted: float, thorough: bool) -> Sample:
    """Rounds of quasi-random points, until they are worth `wanted` independent ones.

    The first proposal includes the prior. Each later one is fitted to the points so far, favouring
    those that change the predictions most. Every point is weighed against all the proposals
    (Cornuet, Marin, Mira and Robert, 2012). It gives up when that cannot be enough. It also goes on
    while the predictions' Monte Carlo error is large: for one more round, or if `thorough` for all.
    """
    proposals = [StudentMixture.around(coordinates.modes, coordinates.prior)]
    size, count = proposals[0].size, 2 * math.ceil(wanted)
    uniform = halton(MOST_ROUNDS * count, size + 2).reshape(MOST_ROUNDS, count, -1)
    positions = proposals[0].transform(uniform[0])
    found, jacobian = coordinates(positions)
    for done in range(1, MOST_ROUNDS + 1):
        log_proposal = np.logaddexp.reduce(
            [q.log_density(positions) for q in proposals]
        ) - math.log(done)
        sample = weighed(found, log_proposal - jacobian)
        if done == MOST_ROUNDS or sample.effective < max(wanted * (done / MOST_ROUNDS) ** 2, size):
            break
        influence = np.square(features(found.means, found.variances, sample.weights)).mean(axis=1)
        is_precise = sample.weights**2 @ influence < ERROR / wanted
        if sample.effective >= wanted and (is_precise or (done > 1 and not thorough)):
            break
        log_target = found.log_density + jacobian + np.log1p(4 * influence) / 2
        usable = sample.weights > 0
        given = positions[usable], log_target[usable], log_proposal[usable]
        proposals.append(proposals[-1].refit(*given))
        more = proposals[-1].transform(uniform[done])
        more_found, more_jacobian = coordinates(more)
        positions, found = np.vstack([positions, more]), found.join(more_found)
        jacobian = np.append(jacobian, more_jacobian)
    return sample
