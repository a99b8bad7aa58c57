"""Updates of the concentration and the base, given the partition.

dof is updated with the clusters' parameters integrated out. For the rest, each of the K clusters
first draws its precision Λ. With r = x̄ − m₀ and c = κ₀ n / κ, the likelihood is then

    |S₀|^(K ν₀ / 2) exp(−tr(S₀ Σ Λ) / 2)   Π (κ₀ / κ)^(d / 2) exp(−c rᵀ Λ r / 2),

which is Wishart in S₀ and normal in m₀ (Görür and Rasmussen 2010).
"""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.layout import COUNT, DOF, LKJ, MEAN, MEAN_COUNT, MEANS, NUMBERS, TRIANGLE
from gpframe.mixtures.loops import leaf, pasted
from gpframe.mixtures.loops.clusters import decompose, empties, factor, log_evidence, solve
from gpframe.mixtures.loops.scale import adopt, log_det_correlation, log_prior, stretch

SLICE_WIDTH = 4.0  # in logarithms
Work = tuple[Array, Array, Array]  # a trial theta, a conditional's constants, and two spare blocks


@pasted
def update(theta: Array, priors: Array, tally: Array, rng: Generator) -> None:
    """Update each sampled entry of theta in place."""
    d, spare = tally.shape[1] - TRIANGLE, empties(np.intp(2), tally)
    precisions = empties(len(tally), tally)  # the first holds the sum of the others
    trial, terms = theta.copy(), np.zeros(len(tally) + 4)
    work = (trial, terms, spare)
    _slide(np.intp(DOF), theta, priors, tally, work, rng)
    _slide(np.intp(at.CONCENTRATION), theta, priors, tally, work, rng)
    for k in range(1, len(tally)):
        factor(spare[0], tally[k], theta)
        _draw_wishart(precisions[k], spare[0], theta[DOF] + tally[k, NUMBERS, COUNT], rng)
        terms[k] = 0.0
        for r in range(d):
            offset = tally[k, MEAN, r] - theta[MEANS + r]
            for j in range(r + 1):
                value = precisions[k, TRIANGLE + r, j]
                precisions[0, TRIANGLE + r, j] += value
                value *= offset * (tally[k, MEAN, j] - theta[MEANS + j])
                terms[k] += 2 * value if j < r else value
    _slide(np.intp(MEAN_COUNT), theta, priors, tally, work, rng)
    _move_mean(theta, priors, tally, precisions, empties(np.intp(1), tally), rng)
    if theta[LKJ] < np.inf:
        _move_correlations(theta, priors, tally, precisions, work, rng)
    _move_diagonal(theta, priors, tally, precisions, work, rng)


@leaf
def _draw_wishart(drawn: Array, factored: Array, dof: float, rng: Generator) -> None:
    """Put in a block's triangle a Wishart draw of scale (L D Lᵀ)⁻¹, by Bartlett's decomposition."""
    d, column = len(factored) - TRIANGLE, drawn[MEAN]
    for last in range(d):
        for r in range(last):
            column[r] = rng.standard_normal() * math.sqrt(factored[at.PIVOTS, r])
        square = 2 * rng.standard_gamma(0.5 * (dof - d + 1 + last))
        column[last] = math.sqrt(square * factored[at.PIVOTS, last])
        for back in range(last + 1):
            r = last - back
            value, slopes = column[r], factored[TRIANGLE + r]
            for j in range(r):
                column[j] -= slopes[j] * value
        for r in range(last + 1):
            value, row = column[r], drawn[TRIANGLE + r]
            for j in range(r + 1):
                row[j] = value * column[j] + (row[j] if r < last else 0.0)


@leaf
def _move_correlations(
    theta: Array, priors: Array, tally: Array, precisions: Array, work: Work, rng: Generator
) -> None:
    """Propose a whole scale from its conjugate posterior, and then update the LKJ shape η.

    LKJ(η) is the law of the correlations of a Wishart(2η + d − 1, T) matrix, for any diagonal T.
    With T drawn as an auxiliary variable, only the priors of the diagonal are left to correct for
    (Liu and Daniels 2006).
    """
    trial, terms, spare = work
    d = tally.shape[1] - TRIANGLE
    dof = 2 * theta[LKJ] + d - 1
    for r in range(d):
        for j in range(r + 1):
            spare[0, TRIANGLE + r, j] = precisions[0, TRIANGLE + r, j]
        spare[0, TRIANGLE + r, r] += 2 * rng.standard_gamma(0.5 * dof) / theta[MEANS + d + r]
    decompose(spare[0])
    _draw_wishart(spare[1], spare[0], dof + (len(tally) - 1) * theta[DOF], rng)
    trial[DOF] = theta[DOF]
    change = adopt(trial, theta, priors, spare[1])
    if change > math.log(1 - rng.random()) and log_det_correlation(trial, spare) > -np.inf:
        for index in range(MEANS + d, len(theta)):
            theta[index] = trial[index]
    terms[0] = log_det_correlation(theta, spare)
    _slide(np.intp(LKJ), theta, priors, tally, work, rng)


@leaf
def _move_diagonal(
    theta: Array, priors: Array, tally: Array, precisions: Array, work: Work, rng: Generator
) -> None:
    """Rescale each column of S₀: first alone, and then with that column of every covariance.

    The first mixes well if dof is small beside the clusters' sizes, and the second if it is large
    (Yu and Meng 2011). Either way the columns' factors u have the likelihood
    Π uⱼ^p exp(−uᵀQu / 2).
    """
    _, terms, spare = work
    d = tally.shape[1] - TRIANGLE
    Q, u = spare[0, TRIANGLE:], spare[0, MEAN]
    for together in range(2):
        for r in range(d):
            u[r] = 1.0
            for j in range(r + 1):
                sds = math.sqrt(theta[MEANS + d + r]) * math.sqrt(theta[MEANS + d + j])
                scale = theta[MEANS + (2 + r) * d + j] * sds
                Q[r, j] = 0.0 if together else scale * precisions[0, TRIANGLE + r, j]
        terms[0], terms[1] = 0.5 - together, 0.0
        for k in range(1, len(tally)):
            terms[1] += tally[k, NUMBERS, COUNT] if together else theta[DOF]
            for r in range(d * together):
                pulled = _pull(theta, tally, k) * (tally[k, MEAN, r] - theta[MEANS + r])
                for j in range(r + 1):
                    value = pulled * (tally[k, MEAN, j] - theta[MEANS + j])
                    Q[r, j] += (value + tally[k, TRIANGLE + r, j]) * precisions[k, TRIANGLE + r, j]
        for r in range(d):
            terms[2], terms[3], before = Q[r, r], -Q[r, r], theta[MEANS + d + r]
            for j in range(d):
                terms[3] += Q[max(r, j), min(r, j)] * u[j]
            _slide(MEANS + d + r, theta, priors, tally, work, rng)
            u[r] = (theta[MEANS + d + r] / before) ** terms[0]


@leaf
def _log_conditional(
    index: int, x: float, theta: Array, priors: Array, tally: Array, work: Work
) -> float:
    """The log posterior, up to a constant, with x in place of theta[index]."""
    trial, terms, spare = work
    d, value = tally.shape[1] - TRIANGLE, log_prior(priors, index, x, theta[DOF])
    if value == -np.inf:
        return value
    if index == at.CONCENTRATION:
        rows = 0.0
        for k in range(len(tally)):
            rows += tally[k, NUMBERS, COUNT]
        value += (len(tally) - 1) * math.log(x) + math.lgamma(x) - math.lgamma(x + rows)
    elif index == MEAN_COUNT:  # the terms are rᵀ Λ r
        for k in range(1, len(tally)):
            share = x / (x + tally[k, NUMBERS, COUNT])
            value += 0.5 * (d * math.log(share) - share * tally[k, NUMBERS, COUNT] * terms[k])
    elif index == DOF:  # the scale moves with it, since the data pin down their ratio
        trial[DOF] = x
        for j in range(MEANS + d, MEANS + 2 * d):
            value += stretch(trial, theta, priors, j, x / theta[DOF])
        value += log_evidence(tally, trial, spare)
    elif index == LKJ:  # the term is the log determinant of the correlations
        value += x * terms[0] + d * math.lgamma(x + 0.5 * (d - 1))
        for j in range(d):
            value -= math.lgamma(x + 0.5 * j)
    else:  # the terms are the power of the scale's change that gives u, p, Qⱼⱼ and the rest of Q u
        log_u = terms[0] * math.log(x / theta[index])
        u = math.exp(log_u)
        value += terms[1] * log_u - u * (0.5 * u * terms[2] + terms[3])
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


@leaf
def _move_mean(
    theta: Array, priors: Array, tally: Array, precisions: Array, normal: Array, rng: Generator
) -> None:
    """Update the whole of m₀ at once: entry by entry it would crawl where columns are correlated.

    Its likelihood, times normal approximations of its priors, gives the ellipse of an elliptical
    slice update (Murray, Adams and MacKay 2010), which corrects for the true priors. `normal` is an
    empty block, in which to sum the precision.
    """
    d = tally.shape[1] - TRIANGLE
    shift, noise, start = normal[0, MEAN], normal[0, at.LOG_JOINING], normal[0, at.LOG_STAYING]
    for r in range(d):
        prior, start[r] = priors[MEANS + r], theta[MEANS + r]
        for j in range(r + 1):
            for k in range(1, len(tally)):
                value = _pull(theta, tally, k) * precisions[k, TRIANGLE + r, j]
                shift[r] += value * (tally[k, MEAN, j] - start[j])
                shift[j] += value * (tally[k, MEAN, r] - start[r]) * (j < r)
                normal[0, TRIANGLE + r, j] += value
            normal[0, TRIANGLE + r, j] *= prior[at.SAMPLED] * priors[MEANS + j, at.SAMPLED]
        normal[0, TRIANGLE + r, r] += 1 / prior[at.WIDTH] ** 2
        shift[r] += (prior[at.CENTRE] - start[r]) / prior[at.WIDTH] ** 2
    decompose(normal[0])
    for j in range(d):  # the noise is L D^½ z, until it is solved for
        sampled = priors[MEANS + j, at.SAMPLED]
        shift[j] *= sampled
        z = sampled * rng.standard_normal() / math.sqrt(normal[0, at.PIVOTS, j])
        for r in range(j, d):
            noise[r] += z * (normal[0, TRIANGLE + r, j] if r > j else 1.0)
    solve(normal[0], shift)
    solve(normal[0], noise)
    level = _log_correction(theta, priors) + math.log(1 - rng.random())
    angle = right = 2 * math.pi * rng.random()
    left = right - 2 * math.pi
    while right - left > 1e-14:
        along, across = 1 - math.cos(angle), math.sin(angle)
        for r in range(d):
            theta[MEANS + r] = start[r] + along * shift[r] + across * noise[r]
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
    return 1 / (1 / theta[MEAN_COUNT] + 1 / tally[k, NUMBERS, COUNT])
