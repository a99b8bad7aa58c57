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
DEFENSIVE_SHARE = 0.2  # of the first proposal in each later one, which bounds the weights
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
    those that change the predictions most. For that fit, every point is weighed against all the
    proposals (Cornuet, Marin, Mira and Robert, 2012). It gives up when that cannot be enough. It
    also goes on while the predictions' Monte Carlo error is large: for one more round, or if
    `thorough` for all.
    """
    fitted = StudentMixture.around(coordinates.modes, coordinates.prior)
    proposals, size, count = [fitted], fitted.size, 2 * math.ceil(wanted)
    uniform = halton(MOST_ROUNDS * count, size + 2).reshape(MOST_ROUNDS, count, -1)
    positions = fitted.transform(uniform[0])
    found, jacobian = coordinates(positions)
    for done in range(1, MOST_ROUNDS + 1):
        by_proposal = np.array([q.log_density(positions) for q in proposals])
        log_mixture = np.logaddexp.reduce(by_proposal) - math.log(done)
        pooled = weighed(found, log_mixture - jacobian)
        sample = _by_round(found, by_proposal - jacobian)
        if done == MOST_ROUNDS or pooled.effective < max(wanted * (done / MOST_ROUNDS) ** 2, size):
            break
        influence = np.square(features(found.means, found.variances, pooled.weights)).mean(axis=1)
        is_precise = pooled.weights**2 @ influence < ERROR / wanted
        if sample.effective >= wanted and (is_precise or (done > 1 and not thorough)):
            break
        log_target = found.log_density + jacobian + np.log1p(4 * influence) / 2
        usable = pooled.weights > 0
        fitted = fitted.refit(positions[usable], log_target[usable], log_mixture[usable])
        proposals.append(fitted.joined(proposals[0], DEFENSIVE_SHARE))
        more = proposals[-1].transform(uniform[done])
        more_found, more_jacobian = coordinates(more)
        positions, found = np.vstack([positions, more]), found.join(more_found)
        jacobian = np.append(jacobian, more_jacobian)
    return sample


def _by_round(found: Findings, by_proposal: Array) -> Sample:
    """Each point weighed against its own proposal, and each round counted by its effective size.

    A later proposal was fitted to the points that matter most. Weighed against that too, they
    would count for too little, which narrows the bands by a few per cent.
    """
    rounds = len(by_proposal)
    own = by_proposal.reshape(rounds, rounds, -1).diagonal().T
    weights = weighed(found, own.ravel()).weights.reshape(own.shape) + 1e-100
    sizes = weights.sum(axis=1) ** 2 / np.square(weights).sum(axis=1)
    return weighed(found, (own - np.log(sizes / sizes.mean())[:, None]).ravel())
