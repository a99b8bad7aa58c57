"""The sampler's steps, a block at a time."""

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures.layout import CONCENTRATION, DOF, SAMPLED, TRIANGLE
from gpframe.mixtures.loops import entry
from gpframe.mixtures.loops.clusters import blocks, count_up, log_evidence, log_seating
from gpframe.mixtures.loops.gibbs import sweep
from gpframe.mixtures.loops.hyperparameters import log_prior, update
from gpframe.mixtures.loops.split_merge import split_and_merge


@entry
def log_posterior(tally: Array, theta: Array, priors: Array) -> float:
    """Up to a constant, and without any prior that is not in `priors`."""
    value = log_evidence(tally, theta, blocks(np.intp(1), tally.shape[1] - TRIANGLE))
    value += log_seating(tally, theta[CONCENTRATION])
    for index in range(len(priors)):
        if priors[index, SAMPLED]:
            value += log_prior(priors, index, theta[index], theta[DOF])
    return value


@entry
def run(
    X: Array,
    labels: Array,
    theta: Array,
    priors: Array,
    rounds: int,
    sweeps: int,
    splits: float,
    merges: float,
    guided_share: float,
    rng: Generator,
    records: Array,
    partitions: Array,
    slots: Array,
) -> Array:
    """Change `labels` and `theta` in place, by a step for each row of `records`. Returns the tally.

    A step is some `rounds` of split–merge proposals, Gibbs `sweeps` and an update of theta. Its
    record is theta, the number of clusters, the log posterior and the splits and merges made.
    Its labels go to the row of `partitions` given by its slot, unless that is negative.
    """
    tally, size = count_up(X, labels), len(priors)
    for step in range(len(records)):
        accepted = 0
        for turn in range(rounds):
            known = np.zeros(len(X) + 1)
            if splits:
                tally, made = split_and_merge(
                    X, labels, tally, theta, priors, known, splits, merges, guided_share, rng
                )
                accepted += made
            for _ in range(sweeps):
                tally = sweep(X, labels, tally, theta, known, rng)
            if turn % (1 + rounds // 8) == 0:  # many rounds are for the partition's sake
                update(theta, priors, tally, rng)
        for index in range(size):
            records[step, index] = theta[index]
        records[step, size] = len(tally) - 1
        records[step, size + 1] = log_posterior(tally, theta, priors)
        records[step, size + 2] = accepted
        if slots[step] >= 0:
            for row in range(len(X)):
                partitions[slots[step], row] = labels[row] - 1
    return tally
