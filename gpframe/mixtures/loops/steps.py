"""The sampler's steps, a block at a time."""

import numpy as np
from numpy.random import Generator

from gpframe.foundation.linalg import Array
from gpframe.mixtures.layout import CONCENTRATION, DOF, SAMPLED
from gpframe.mixtures.loops import entry
from gpframe.mixtures.loops.clusters import count_up, log_evidence, log_seating
from gpframe.mixtures.loops.gibbs import sweep
from gpframe.mixtures.loops.hyperparameters import log_prior, update
from gpframe.mixtures.loops.split_merge import split_and_merge


@entry
def run(
    X: Array,
    labels: Array,
    theta: Array,
    priors: Array,
    empty: Array,
    rounds: int,
    sweeps: int,
    splits: float,
    merges: float,
    guided_share: float,
    rng: Generator,
    records: Array,
    partitions: Array,
    slots: Array,
) -> None:
    """Change `labels` and `theta` in place, by a step for each row of `records`.

    A step is some `rounds` of split–merge proposals, Gibbs `sweeps` and an update of theta. Its
    record is theta, the number of clusters, the log posterior and the splits and merges made.
    Its labels go to the row of `partitions` given by its slot, unless that is negative.
    """
    tally, size, spare = count_up(X, labels, empty), len(priors), empty.copy()
    for step in range(len(records)):
        accepted = 0
        for _ in range(rounds):
            known = np.zeros(len(X) + 1)
            if splits:
                tally, made = split_and_merge(
                    X, labels, tally, theta, priors, known, splits, merges, guided_share, rng
                )
                accepted += made
            for _ in range(sweeps):
                tally = sweep(X, labels, tally, theta, known, rng)
            update(theta, priors, tally, rng)
        lp = log_evidence(tally, theta, spare) + log_seating(tally, theta[CONCENTRATION])
        for index in range(size):
            records[step, index] = theta[index]
            if priors[index, SAMPLED]:
                lp += log_prior(priors, index, theta[index], theta[DOF])
        records[step, size] = len(tally) - 1
        records[step, size + 1] = lp
        records[step, size + 2] = accepted
        if slots[step] >= 0:
            for row in range(len(X)):
                partitions[slots[step], row] = labels[row] - 1
