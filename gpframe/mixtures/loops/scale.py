"""The priors of theta's entries, and changes to the base's scale that several moves share."""

import math

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import DOF, MEANS, TRIANGLE
from gpframe.mixtures.loops import leaf
from gpframe.mixtures.loops.clusters import decompose

# The prior of the correlations is cut off where a column's variance given earlier ones falls below
# this share. Otherwise a cluster that lies in a plane could make the posterior improper.
LEAST_UNEXPLAINED = 1e-12


@leaf
def log_prior(priors: Array, index: int, x: float, dof: float) -> float:
    """Interpolated in the prior's table."""
    row = priors[index]
    if not row[at.LOWER] <= x <= row[at.UPPER]:
        return -np.inf
    per = math.log(dof) if row[at.PER_DOF] else 0.0
    u = math.log(x - row[at.ORIGIN]) - per if row[at.POSITIVE] else x
    t = math.asinh((u - row[at.CENTRE]) / row[at.WIDTH]) / at.REACH
    if not -1 < t < 1 - 1e-9:
        return -np.inf
    place = at.TABLE + (t + 1) / 2 * (len(row) - at.TABLE - 1)
    below, beyond = int(place), place - int(place)
    return (1 - beyond) * row[below] + beyond * row[below + 1] - per


@leaf
def stretch(trial: Array, theta: Array, priors: Array, index: int, ratio: float) -> float:
    """Multiply a sampled scale by `ratio`. Returns the change in log prior, with the Jacobian."""
    if not priors[index, at.SAMPLED]:
        return 0.0
    trial[index] = theta[index] * ratio
    before = log_prior(priors, index, theta[index], theta[DOF])
    return log_prior(priors, index, trial[index], trial[DOF]) - before + math.log(ratio)


@leaf
def adopt(trial: Array, theta: Array, priors: Array, block: Array) -> float:
    """Give `trial` the scale in a block's triangle. Returns `stretch`'s sum over its diagonal."""
    d, change = len(block) - TRIANGLE, 0.0
    for r in range(d):
        ratio = block[TRIANGLE + r, r] / theta[MEANS + d + r]
        change += stretch(trial, theta, priors, MEANS + d + r, ratio)
        for j in range(r):
            sds = math.sqrt(block[TRIANGLE + r, r]) * math.sqrt(block[TRIANGLE + j, j])
            trial[MEANS + (2 + r) * d + j] = block[TRIANGLE + r, j] / sds
    return change


@leaf
def log_det_correlation(theta: Array, spare: Array) -> float:
    """That of the scale's correlations, or −inf if they are too near to singular."""
    d = spare.shape[1] - TRIANGLE
    for r in range(d):
        for j in range(r + 1):
            spare[0, TRIANGLE + r, j] = theta[MEANS + (2 + r) * d + j]
    decompose(spare[0])
    for r in range(d):
        if not spare[0, at.PIVOTS, r] * LEAST_UNEXPLAINED < 1:
            return -np.inf
    return spare[0, at.NUMBERS, at.LOG_DET]
