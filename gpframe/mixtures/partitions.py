"""Summaries of sampled partitions that do not depend on how clusters are numbered."""

import numpy as np

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import in_threads

LOSS_LABELS, LEAST_LOSS_DRAWS = 1_000_000, 100  # the loss is averaged over this much of the sample
MOST_OVERLAPS = 2**25
SEARCHES, ROOM = 4, 2  # starts; places for new clusters in each pass


def evenly(size: int, most: int) -> Array:
    """At most `most` places in range(size), evenly spread."""
    count = min(size, max(most, 1))
    return np.arange(count) * size // count


def by_size(labels: Array) -> Array:
    """The same partition, with its largest cluster numbered 0. Ties go by first appearance."""
    _, first, members, sizes = np.unique(labels, True, True, True)
    return np.argsort(np.lexsort((first, -sizes)))[members]


def cells_of(partitions: Array) -> Array:
    """The partitions, with each one's clusters numbered on from those of the one before."""
    counts = partitions.max(axis=1).astype(np.intp) + 1
    return partitions + (np.cumsum(counts) - counts)[:, None]


def overlaps_of(partitions: Array, labels: Array, width: int) -> Array:
    """The rows that each cluster of each draw, in turn, shares with each of `width` clusters."""
    counts = []
    for some in chunks(len(partitions), 2**16 // len(labels)):
        cells = cells_of(partitions[some])
        pairs = (cells * width + labels).ravel()
        counts.append(np.bincount(pairs, minlength=(cells[-1].max() + 1) * width))
    return np.concatenate(counts).reshape(-1, width)


def coclustering(partitions: Array) -> Array:
    """(n, n): the share of partitions in which two rows share a cluster."""
    from gpframe.mixtures.loops.summaries import compare

    by_row, n = np.array(partitions.T, order="C"), partitions.shape[1]
    together = np.empty((n, n))
    in_threads(lambda rows: compare(by_row, rows.start, rows.stop, together), chunks(n, 32))
    return together


def losses(partitions: Array, labels: Array) -> Array:
    """The variation of information between `labels` and each partition, in nats.

    With f(m) = m log m, n VI(a, b) = Σ f(sizes of a) + Σ f(sizes of b) − 2 Σ f(overlaps).
    """
    overlaps = overlaps_of(partitions, labels, int(labels.max()) + 1)
    cells = _f(overlaps.sum(axis=1)) - 2 * _f(overlaps).sum(axis=1)
    draw = np.repeat(np.arange(len(partitions)), partitions.max(axis=1).astype(np.intp) + 1)
    return np.maximum(_f(np.bincount(labels)).sum() + np.bincount(draw, cells), 0) / len(labels)


def least_loss(partitions: Array) -> Array:
    """A partition whose expected variation of information no move or merge can lower.

    The search (after Rastelli and Friel 2018) starts from each of a few sampled partitions.
    """
    draws, n = partitions.shape
    fitting = MOST_OVERLAPS // (int(partitions.max()) + 1 + ROOM) ** 2
    partitions = partitions[evenly(draws, min(fitting, max(LEAST_LOSS_DRAWS, LOSS_LABELS // n)))]
    starts = partitions[evenly(len(partitions), SEARCHES)].astype(np.intp)
    cells = np.ascontiguousarray(cells_of(partitions).T, np.int32)
    found = in_threads(lambda labels: _descend(partitions, cells, labels), starts)
    found.append(np.zeros(n, np.intp))
    return by_size(min(found, key=lambda labels: losses(partitions, labels).sum()))


def _descend(partitions: Array, cells: Array, labels: Array) -> Array:
    from gpframe.mixtures.loops.summaries import improve

    gains = np.diff(_f(np.arange(len(labels) + 2)))
    while True:
        labels = by_size(labels)
        used = int(labels.max()) + 1
        sizes = np.bincount(labels, minlength=used + ROOM)
        overlaps = overlaps_of(partitions, labels, len(sizes))
        while improve(labels, sizes, cells, overlaps, gains):
            pass
        if not _join(labels, sizes, overlaps, len(partitions)) and not sizes.all():
            return labels


def _join(labels: Array, sizes: Array, overlaps: Array, draws: int) -> bool:
    """Join pairs of clusters that are better as one, though no one row would move."""
    free, apart = sizes > 0, _f(overlaps).sum(axis=0)
    for k in np.flatnonzero(sizes):
        met = overlaps[overlaps[:, k] > 0]
        shared = (_f(met + met[:, [k]]) - _f(met)).sum(axis=0) - apart[k]
        changes = _f(sizes + sizes[k]) - _f(sizes) - _f(sizes[k]) - 2 * shared / draws
        changes[k] = changes[~free] = 0
        if free[k] and changes.min() < -1e-6:
            labels[labels == changes.argmin()] = k
            free[[k, changes.argmin()]] = False
    return bool(np.any(sizes[~free]))


def _f(counts: Array) -> Array:
    return counts * np.log(np.maximum(counts, 1))
