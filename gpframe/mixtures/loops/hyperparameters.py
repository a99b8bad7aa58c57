"""Slice updates of the concentration and the base, with the clusters' parameters integrated out.

With A = S₀ + scatter, r = x̄ − m₀ and c = κ₀ n / κ, S = A + c r rᵀ and |S| = |A| (1 + c rᵀA⁻¹r).
Given A⁻¹, moving one entry of m₀ or of S₀'s diagonal by δ multiplies |S| by a quadratic in δ, and
a trial value costs one logarithm for each cluster in any dimension.
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import CONCENTRATION, DOF, MEAN, MEAN_COUNT, MEANS, NUMBERS, TRIANGLE
from gpframe.mixtures.loops import inner, leaf
from gpframe.mixtures.loops.clusters import blocks, factor, log_evidence, log_seating

# The first interval is 1 to 10 times this: in logarithms, or for a mean in its column's spread. A
# far wider one would try a dof so large that the evidence is all rounding error.
WIDTH = 2.0
DISTANCE, LINEAR, SQUARE = range(3)  # each cluster's rᵀA⁻¹r, and its quadratic's coefficients
Work = tuple[Array, Array, Array]  # a trial theta, those three terms, and a spare block


@leaf
def log_prior(priors: Array, index: int, x: float, dof: float) -> float:
    """Up to a constant."""
    if not priors[index, at.LOWER] < x < priors[index, at.UPPER]:
        return -np.inf
    y, value = x - priors[index, at.ORIGIN], 0.0
    if priors[index, at.PER_DOF]:
        y, value = y / dof, -math.log(dof)
    value -= 0.5 * ((y - priors[index, at.CENTRE]) / priors[index, at.SD]) ** 2
    if y > 0:
        log_y = math.log(y)
        value += priors[index, at.POWER] * log_y - priors[index, at.RATE] * y
        value -= 0.5 * ((log_y - priors[index, at.LOG_CENTRE]) / priors[index, at.LOG_SD]) ** 2
    return value


@leaf
def stretch(trial: Array, theta: Array, priors: Array, index: int, ratio: float) -> float:
    """Multiply a sampled scale by `ratio`. Returns the change in log prior, with the Jacobian."""
    if not priors[index, at.SAMPLED]:
        return 0.0
    trial[index] = theta[index] * ratio
    before = log_prior(priors, index, theta[index], theta[DOF])
    return log_prior(priors, index, trial[index], trial[DOF]) - before + math.log(ratio)


@leaf
def _log_conditional(
    index: int, x: float, theta: Array, priors: Array, tally: Array, work: Work
) -> float:
    """The log posterior, up to a constant, with x in place of theta[index]."""
    trial, terms, spare = work
    d, value = tally.shape[1] - TRIANGLE, log_prior(priors, index, x, theta[DOF])
    if value == -np.inf:
        return value
    if index == DOF:  # the scale moves with it, since the data pin down their ratio
        trial[DOF] = x
        for j in range(MEANS + d, MEANS + 2 * d):
            value += stretch(trial, theta, priors, j, x / theta[DOF])
        return value + log_evidence(tally, trial, spare)
    clusters, change = len(tally) - 1, x - theta[index]
    if index == CONCENTRATION:
        return value + clusters * math.log(x) + log_seating(tally, x)
    for k in range(1, len(tally)):
        count = tally[k, NUMBERS, at.COUNT]
        if index == MEAN_COUNT:
            value += 0.5 * d * math.log(x / (x + count))
            growth = 1 + x * count / (x + count) * terms[k, DISTANCE]
        else:
            growth = 1 + change * (terms[k, LINEAR] + change * terms[k, SQUARE])
        value -= 0.5 * (theta[DOF] + count) * math.log(growth) if growth > 0 else np.inf
    if index >= MEANS + d:
        value += 0.5 * clusters * theta[DOF] * math.log(x)
    return value


@leaf
def _slide(
    index: int, theta: Array, priors: Array, tally: Array, work: Work, rng: Generator
) -> None:
    """One slice update by shrinkage (Neal 2003), on the log scale unless of a mean."""
    d, start, trial = tally.shape[1] - TRIANGLE, theta[index], work[0]
    origin = d - 1.0 if index == DOF else 0.0
    level = _log_conditional(index, start, theta, priors, tally, work)
    level += math.log(1 - rng.random())
    width = WIDTH / (0.1 + 0.9 * rng.random())
    left = -width * rng.random()
    right = left + width
    while right - left > 1e-14:
        offset = left + (right - left) * rng.random()
        if MEANS <= index < MEANS + d:
            x, jacobian = start + offset * priors[index, at.UNIT], 0.0
        else:
            x, jacobian = origin + (start - origin) * math.exp(offset), offset
        if jacobian + _log_conditional(index, x, theta, priors, tally, work) > level:
            theta[index] = x
            if index == DOF:
                for j in range(MEANS + d, MEANS + 2 * d):
                    theta[j] = trial[j]
            return
        left, right = (offset, right) if offset < 0 else (left, offset)


@inner
def _invert(tally: Array, theta: Array, spare: Array, terms: Array) -> Array:
    """For each cluster, A⁻¹ in full, with A⁻¹r as its mean. Sets the distances in `terms`."""
    d = tally.shape[1] - TRIANGLE
    inverses = blocks(len(tally), d)
    for k in range(1, len(tally)):
        factor(spare, np.intp(0), tally, k, theta, 0.0)
        for r in range(d):  # A⁻¹ is the sum of the outer products of L⁻¹'s rows, over D
            for j in range(r):
                weight = spare[0, TRIANGLE + r, j]
                for p in range(j):
                    spare[0, TRIANGLE + r, p] -= weight * spare[0, TRIANGLE + j, p]
                spare[0, TRIANGLE + r, j] = -weight
            spare[0, TRIANGLE + r, r] = 1.0
            for j in range(r + 1):
                weight = spare[0, TRIANGLE + r, j] * spare[0, at.PIVOTS, r]
                for p in range(r + 1):
                    inverses[k, TRIANGLE + j, p] += weight * spare[0, TRIANGLE + r, p]
        for r in range(d):
            solved = 0.0
            for j in range(d):
                solved += inverses[k, TRIANGLE + r, j] * (tally[k, MEAN, j] - theta[MEANS + j])
            inverses[k, MEAN, r] = solved
            terms[k, DISTANCE] += solved * (tally[k, MEAN, r] - theta[MEANS + r])
    return inverses


@inner
def update(theta: Array, priors: Array, tally: Array, rng: Generator) -> None:
    """Update each sampled entry of theta in place, given the partition."""
    d, spare = tally.shape[1] - TRIANGLE, blocks(np.intp(1), tally.shape[1] - TRIANGLE)
    terms, trial, inverses = np.zeros((len(tally), 3)), theta.copy(), spare
    for turn in range(len(priors)):
        index = DOF - turn if turn <= DOF else turn  # dof comes first, as it changes every A
        if not priors[index, at.SAMPLED]:
            continue
        if index != DOF and index != CONCENTRATION and len(inverses) == 1:
            inverses = _invert(tally, theta, spare, terms)
        j, is_mean, before = (index - MEANS) % d, index < MEANS + d, theta[index]
        clusters = len(tally) if index >= MEANS else 0
        for k in range(1, clusters):
            count = tally[k, NUMBERS, at.COUNT]
            pull = 1 / (1 / theta[MEAN_COUNT] + 1 / count + terms[k, DISTANCE])
            solved, corner = inverses[k, MEAN, j], inverses[k, TRIANGLE + j, j]
            terms[k, LINEAR] = -2 * pull * solved if is_mean else corner - pull * solved * solved
            terms[k, SQUARE] = pull * corner if is_mean else 0.0
        _slide(index, theta, priors, tally, (trial, terms, spare), rng)
        change = theta[index] - before
        for k in range(1, clusters):
            solved, corner = inverses[k, MEAN, j], inverses[k, TRIANGLE + j, j]
            weight = change / (1 + change * corner)  # of Sherman and Morrison's update
            shift = change if is_mean else weight * solved
            terms[k, DISTANCE] -= shift * (2 * solved - change * corner if is_mean else solved)
            for r in range(d):
                spare[0, MEAN, r] = inverses[k, TRIANGLE + j, r]
                inverses[k, MEAN, r] -= shift * spare[0, MEAN, r]
            if is_mean:
                continue
            for r in range(j + 1, d):  # earlier rows are not needed again
                scaled = weight * spare[0, MEAN, r]
                for p in range(d):
                    inverses[k, TRIANGLE + r, p] -= scaled * spare[0, MEAN, p]
