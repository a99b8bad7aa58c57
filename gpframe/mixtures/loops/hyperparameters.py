"""Updates of the concentration and the base, with the clusters' parameters integrated out.

With A = S₀ + scatter, r = x̄ − m₀ and c = κ₀ n / κ, S = A + c r rᵀ and |S| = |A| (1 + c rᵀA⁻¹r).
Adding δ to entry j of S₀'s diagonal multiplies |S| by 1 + δ (S⁻¹)ⱼⱼ. So given the inverses, a trial
value of κ₀ or of that entry costs one logarithm for each cluster, in any dimension.
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import CONCENTRATION, DOF, MEAN, MEAN_COUNT, MEANS, NUMBERS, TRIANGLE
from gpframe.mixtures.loops import inner, leaf
from gpframe.mixtures.loops.clusters import decompose, empties, factor, log_evidence, log_seating

SLICE_WIDTH = 4.0  # in logarithms
Work = tuple[Array, Array, Array]  # a trial theta, each cluster's rᵀA⁻¹r or (S⁻¹)ⱼⱼ, a spare block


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


@inner
def update(theta: Array, priors: Array, tally: Array, rng: Generator) -> None:
    """Update each sampled entry of theta in place, given the partition."""
    d, spare, terms = tally.shape[1] - TRIANGLE, empties(np.intp(1), tally), np.zeros(len(tally))
    work = (theta.copy(), terms, spare)
    _slide(np.intp(DOF), theta, priors, tally, work, rng)
    _slide(np.intp(CONCENTRATION), theta, priors, tally, work, rng)
    inverses = empties(len(tally), tally)
    for k in range(1, len(tally)):
        factor(spare, np.intp(0), tally, k, theta, 0.0)
        _invert(inverses, k, spare)
        terms[k] = _solve(inverses, k, tally, theta)
    _slide(np.intp(MEAN_COUNT), theta, priors, tally, work, rng)
    _move_mean(theta, priors, tally, inverses, terms, rng)
    for k in range(1, len(tally)):  # from A⁻¹ to S⁻¹, by Sherman and Morrison's formula
        weight = -1 / (1 / _pull(theta, tally, k) + _solve(inverses, k, tally, theta))
        _add_outer(inverses[k], inverses[k, MEAN], d, weight)
    for j in range(d - 1, -1, -1):  # backwards, so that only the rows above j are needed again
        before = theta[MEANS + d + j]
        for k in range(1, len(tally)):
            terms[k] = inverses[k, TRIANGLE + j, j]
        _slide(MEANS + d + j, theta, priors, tally, work, rng)
        change = theta[MEANS + d + j] - before
        for k in range(1, len(tally)):
            _add_outer(inverses[k], inverses[k, TRIANGLE + j], j, -change / (1 + change * terms[k]))


@leaf
def _log_conditional(
    index: int, x: float, theta: Array, priors: Array, tally: Array, work: Work
) -> float:
    """The log posterior, up to a constant, with x in place of theta[index]."""
    trial, terms, spare = work
    d, value = tally.shape[1] - TRIANGLE, log_prior(priors, index, x, theta[DOF])
    if value == -np.inf:
        return value
    if index == CONCENTRATION:
        return value + (len(tally) - 1) * math.log(x) + log_seating(tally, x)
    if index == DOF:  # the scale moves with it, since the data pin down their ratio
        trial[DOF] = x
        for j in range(MEANS + d, MEANS + 2 * d):
            value += stretch(trial, theta, priors, j, x / theta[DOF])
        return value + log_evidence(tally, trial, spare)
    for k in range(1, len(tally)):
        count = tally[k, NUMBERS, at.COUNT]
        if index == MEAN_COUNT:
            value += 0.5 * d * math.log(x / (x + count))
            growth = 1 + x * count / (x + count) * terms[k]
        else:
            growth = 1 + (x - theta[index]) * terms[k]
        value -= 0.5 * (theta[DOF] + count) * math.log(growth) if growth > 0 else np.inf
    if index != MEAN_COUNT:
        value += 0.5 * (len(tally) - 1) * theta[DOF] * math.log(x)
    return value


@leaf
def _slide(
    index: int, theta: Array, priors: Array, tally: Array, work: Work, rng: Generator
) -> None:
    """One slice update of a positive number by shrinkage (Neal 2003), on the log scale."""
    if not priors[index, at.SAMPLED]:
        return
    d, start, origin = tally.shape[1] - TRIANGLE, theta[index], priors[index, at.ORIGIN]
    level = _log_conditional(index, start, theta, priors, tally, work)
    level += math.log(1 - rng.random())
    left = -SLICE_WIDTH * rng.random()
    right = left + SLICE_WIDTH
    while right - left > 1e-14:
        offset = left + (right - left) * rng.random()
        x = origin + (start - origin) * math.exp(offset)
        if offset + _log_conditional(index, x, theta, priors, tally, work) > level:
            theta[index] = x
            if index == DOF:
                for j in range(MEANS + d, MEANS + 2 * d):
                    theta[j] = work[0][j]
            return
        left, right = (offset, right) if offset < 0 else (left, offset)


@inner
def _move_mean(
    theta: Array, priors: Array, tally: Array, inverses: Array, distances: Array, rng: Generator
) -> None:
    """Update the whole of m₀ at once: entry by entry it would crawl where columns are correlated.

    Each cluster's likelihood for it is a Student-t, which is normal given a gamma-distributed
    weight. Those, times normal approximations of the priors, give the ellipse of an elliptical
    slice update (Murray, Adams and MacKay 2010), which corrects for the true priors.
    """
    d, normal = tally.shape[1] - TRIANGLE, empties(np.intp(1), tally)
    shift, noise, start = np.zeros(d), np.zeros(d), theta.copy()
    for k in range(1, len(tally)):
        pull, shape = _pull(theta, tally, k), 0.5 * (theta[DOF] + tally[k, NUMBERS, at.COUNT])
        weight = 2 * rng.standard_gamma(shape) / (1 / pull + distances[k])
        for r in range(d):
            shift[r] += weight * inverses[k, MEAN, r]
            for j in range(r + 1):
                normal[0, TRIANGLE + r, j] += weight * inverses[k, TRIANGLE + r, j]
    for r in range(d):
        prior = priors[MEANS + r]
        for j in range(r):
            normal[0, TRIANGLE + r, j] *= prior[at.SAMPLED] * priors[MEANS + j, at.SAMPLED]
        normal[0, TRIANGLE + r, r] += 1 / prior[at.WIDTH] ** 2
        shift[r] += (prior[at.CENTRE] - theta[MEANS + r]) / prior[at.WIDTH] ** 2
    decompose(normal, np.intp(0))
    for r in range(d):
        for j in range(r):
            shift[r] -= normal[0, TRIANGLE + r, j] * shift[j]
    for r in range(d):
        variance = priors[MEANS + r, at.SAMPLED] * normal[0, at.PIVOTS, r]
        shift[r], noise[r] = shift[r] * variance, rng.standard_normal() * math.sqrt(variance)
    for r in range(d - 1, -1, -1):
        for j in range(r):
            shift[j] -= normal[0, TRIANGLE + r, j] * shift[r]
            noise[j] -= normal[0, TRIANGLE + r, j] * noise[r]
    level = _log_correction(theta, priors) + math.log(1 - rng.random())
    angle = right = 2 * math.pi * rng.random()
    left = right - 2 * math.pi
    while right - left > 1e-14:
        along, across = 1 - math.cos(angle), math.sin(angle)
        for r in range(d):
            theta[MEANS + r] = start[MEANS + r] + along * shift[r] + across * noise[r]
        if _log_correction(theta, priors) >= level:
            return
        left, right = (angle, right) if angle < 0 else (left, angle)
        angle = left + (right - left) * rng.random()


@leaf
def _log_correction(theta: Array, priors: Array) -> float:
    """The log of the mean's prior over its normal approximation."""
    value = 0.0
    for j in range(MEANS, (MEANS + len(priors)) // 2):
        if priors[j, at.SAMPLED]:
            value += log_prior(priors, j, theta[j], 1.0)
            value += 0.5 * ((theta[j] - priors[j, at.CENTRE]) / priors[j, at.WIDTH]) ** 2
    return value


@leaf
def _pull(theta: Array, tally: Array, k: int) -> float:
    """c = κ₀ n / κ."""
    return 1 / (1 / theta[MEAN_COUNT] + 1 / tally[k, NUMBERS, at.COUNT])


@leaf
def _invert(inverses: Array, k: int, factored: Array) -> None:
    """Add A⁻¹ to triangle k: the outer products of L⁻¹'s rows, over D. L becomes L⁻¹."""
    for r in range(factored.shape[1] - TRIANGLE):
        for j in range(r):
            weight = factored[0, TRIANGLE + r, j]
            for p in range(j):
                factored[0, TRIANGLE + r, p] -= weight * factored[0, TRIANGLE + j, p]
            factored[0, TRIANGLE + r, j] = -weight
        factored[0, TRIANGLE + r, r] = 1.0
        _add_outer(inverses[k], factored[0, TRIANGLE + r], r + 1, factored[0, at.PIVOTS, r])


@leaf
def _solve(inverses: Array, k: int, tally: Array, theta: Array) -> float:
    """Put A⁻¹r in the place of cluster k's mean, and return rᵀA⁻¹r."""
    d, distance = tally.shape[1] - TRIANGLE, 0.0
    for r in range(d):
        solved = 0.0
        for j in range(d):
            entry = inverses[k, TRIANGLE + max(r, j), min(r, j)]
            solved += entry * (tally[k, MEAN, j] - theta[MEANS + j])
        inverses[k, MEAN, r] = solved
        distance += solved * (tally[k, MEAN, r] - theta[MEANS + r])
    return distance


@leaf
def _add_outer(block: Array, vector: Array, size: int, weight: float) -> None:
    """Add weight × vector vectorᵀ to the first `size` rows of the block's triangle."""
    for r in range(size):
        scaled = weight * vector[r]
        for j in range(r + 1):
            block[TRIANGLE + r, j] += scaled * vector[j]
