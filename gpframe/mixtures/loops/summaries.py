"""Loops over the stored partitions."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures.loops import entry


@entry
def compare(by_row: Array, first: int, last: int, together: Array) -> None:
    """Set the share of draws in which each of these rows has the label of each earlier row."""
    for j in range(last):
        for i in range(max(j, first), last):
            one, other, same = by_row[i], by_row[j], np.int32(0)
            for s in range(len(one)):
                same = np.int32(same + (one[s] == other[s]))
            together[i, j] = together[j, i] = same / len(one)


@entry
def improve(labels: Array, sizes: Array, cells: Array, overlaps: Array, gains: Array) -> int:
    """Move each row to where the expected loss is least, and keep count. Returns how many moved.

    Row i lies in the sampled cluster `cells[i, s]` in draw s. `overlaps[c, k]` counts the rows that
    sampled cluster c shares with cluster k, and `gains[m]` is (m + 1) log(m + 1) − m log m.
    """
    draws, moved = cells.shape[1], 0
    for i in range(len(labels)):
        own = best = labels[i]
        shared = 0.0
        for s in range(draws):
            shared += gains[overlaps[cells[i, s], own] - 1]
        least = gains[sizes[own] - 1] - 2 * shared / draws - 1e-10
        for k in range(len(sizes)):
            # No overlap exceeds the cluster's size, so the cost is at least −gains[size].
            if k == own or -gains[sizes[k]] >= least:
                continue
            shared = 0.0
            for s in range(draws):
                shared += gains[overlaps[cells[i, s], k]]
            cost = gains[sizes[k]] - 2 * shared / draws
            if cost < least:
                best, least = k, cost
        if best != own:
            for s in range(draws):
                overlaps[cells[i, s], own] -= 1
                overlaps[cells[i, s], best] += 1
            sizes[own] -= 1
            sizes[best] += 1
            labels[i], moved = best, moved + 1
    return moved
