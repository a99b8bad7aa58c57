"""The sampler's steps, a block at a time."""

import math

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures.layout import CONCENTRATION, DOF, LKJ, SAMPLED
from gpframe.mixtures.loops import entry
from gpframe.mixtures.loops.clusters import count_up, log_evidence
from gpframe.mixtures.loops.gibbs import sweep
from gpframe.mixtures.loops.hyperparameters import update
from gpframe.mixtures.loops.scale import log_prior
from gpframe.mixtures.loops.split_merge import split_and_merge


@entry
def run(
    X: Array,
    labels: Array,
    theta: Array,
    priors: Array,
    empty: Array,
    moves: tuple[int, int, float, float, float],
    rng: Generator,
    outputs: tuple[Array, Array, Array, Array],
) -> None:
    """Change `labels` and `theta` in place, by a step for each row of `records`.

    A step is some `rounds` of split–merge proposals, Gibbs `sweeps` and an update of theta. Its
    record is theta, the number of clusters, the log posterior and the splits and merges made.
    Its two slots, unless negative, are its rows of `partitions` and of `correlations`.
    """
    rounds, sweeps, splits = moves[:3]
    records, partitions, correlations, slots = outputs
    tally, size, spare = count_up(X, labels, empty), len(priors), empty.copy()
    for step in range(len(records)):
        accepted = 0
        for _ in range(rounds):
            known = np.zeros(len(X) + 1)
            if splits:
                tally, made = split_and_merge(X, labels, tally, theta, priors, known, moves, rng)
                accepted += made
            for _ in range(sweeps):
                tally = sweep(X, labels, tally, theta, known, rng)
            update(theta, priors, tally, rng)
        alpha = theta[CONCENTRATION]
        lp = log_evidence(tally, theta, spare) + math.lgamma(alpha) - math.lgamma(alpha + len(X))
        for index in range(size):
            records[step, index] = theta[index]
            if priors[index, SAMPLED] and index != LKJ:  # the correlations' prior is left out
                lp += log_prior(priors, index, theta[index], theta[DOF])
        records[step, size] = len(tally) - 1
        records[step, size + 1] = lp
        records[step, size + 2] = accepted
        if slots[step, 0] >= 0:
            for row in range(len(X)):
                partitions[slots[step, 0], row] = labels[row] - 1
        if slots[step, 1] >= 0:
            for index in range(size, len(theta)):
                correlations[slots[step, 1], index - size] = theta[index]
