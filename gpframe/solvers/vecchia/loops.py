"""The loops that cannot be vectorised. Importing this module imports numba.

A row's block is its neighbours and then itself. Blocks are too small for LAPACK to run at speed, so
`LANES` of them are factored in step: each array's last axis runs over blocks, and the innermost
loops become vector instructions. Triangles are packed by rows.

numba's cache watches this file alone, so the loops use no function or constant from another.
"""

import heapq
from functools import partial

import numpy as np

from gpframe.foundation.compiling import compile_once
from gpframe.foundation.linalg import Array

EPSILON = np.finfo(float).eps
LANES = 32
FAINT = 1e-4  # of a point's sd: an earlier point that gives it less is not followed further
LEAF = 32  # points in a leaf of the ordering's tree

compiled = partial(compile_once, nogil=True, error_model="numpy", fastmath={"contract"})
reordered = partial(compile_once, nogil=True, fastmath={"contract", "reassoc"})


@compiled
def farthest_first(points: Array, first: int) -> Array:
    """The max-min order of points that are stored so that near ones lie near in memory.

    Each node of a binary tree over them knows its box and its point farthest from those chosen. A
    new choice visits only the boxes that it could bring nearer.
    """
    size, width = points.shape
    leaves = 1
    while leaves * LEAF < size:
        leaves *= 2
    low, high = np.full((2 * leaves, width), np.inf), np.full((2 * leaves, width), -np.inf)
    for point in range(size):
        node = leaves + ((point + 1) * leaves - 1) // size
        while node:
            for j in range(width):
                low[node, j] = min(low[node, j], points[point, j])
                high[node, j] = max(high[node, j], points[point, j])
            node //= 2
    distance, reach = np.full(size, np.inf), np.full(2 * leaves, np.inf)
    farthest, queue = np.full(2 * leaves, first), np.ones(2 * leaves, np.int64)
    order = np.empty(size, np.int64)
    for rank in range(size):
        chosen = order[rank] = farthest[1]
        distance[chosen] = -1.0
        head, tail = 0, 1
        while head < tail:
            node = queue[head]
            head += 1
            if node < leaves:
                for child in range(2 * node, 2 * node + 2):
                    gap = 0.0
                    for j in range(width):
                        x = points[chosen, j]
                        gap += max(low[child, j] - x, x - high[child, j], 0.0) ** 2
                    if gap < reach[child] or farthest[child] == chosen:
                        queue[tail] = child
                        tail += 1
                continue
            reach[node] = -1.0
            leaf = node - leaves
            for point in range(leaf * size // leaves, (leaf + 1) * size // leaves):
                gap = 0.0
                for j in range(width):
                    gap += (points[point, j] - points[chosen, j]) ** 2
                distance[point] = min(distance[point], gap)
                if distance[point] > reach[node]:
                    reach[node], farthest[node] = distance[point], point
        for visit in range(tail - 1, -1, -1):
            node = queue[visit]
            if node < leaves:
                child = 2 * node + (reach[2 * node + 1] > reach[2 * node])
                reach[node], farthest[node] = reach[child], farthest[child]
    return order


@compiled
def distinct_pairs(members: Array, points: int) -> tuple[Array, Array, Array]:
    """Number the pairs that occur in blocks whose `members`, (batches, size, LANES), ascend.

    Returns the number of each entry of each triangle, and each pair's two points.
    """
    batches, size, _ = members.shape
    # A linked list of the places where each point occurs.
    latest, before = np.full(points, -1), np.empty(members.shape, np.int64)
    for batch in range(batches):
        for i in range(size):
            for lane in range(LANES):
                point = members[batch, i, lane]
                before[batch, i, lane] = latest[point]
                latest[point] = (batch << 32) + i * LANES + lane
    index = np.empty((batches, size * (size + 1) // 2, LANES), np.uint32)
    left, right = np.empty(index.size + 1, np.uint32), np.empty(index.size + 1, np.uint32)
    number, count = np.full(points, -1), 0
    for point in range(points):
        first, place = count, latest[point]
        while place >= 0:
            batch, i, lane = place >> 32, (place & 0xFFFFFFFF) // LANES, place % LANES
            start = i * (i + 1) // 2
            for j in range(i + 1):
                other = members[batch, j, lane]
                new = number[other] < first
                right[count] = other
                number[other] = count if new else number[other]
                index[batch, start + j, lane] = number[other]
                count += new
            place = before[batch, i, lane]
        left[first:count] = point
    return index, left[:count], right[:count]


@compiled
def upper_pairs(sizes: Array) -> tuple[Array, Array]:
    """The upper triangles of blocks of rows that follow one another."""
    pairs, count, end = np.empty((2, np.sum(sizes * (sizes + 1) // 2)), np.uint32), 0, 0
    for size in sizes:
        end += size
        for i in range(end - size, end):
            for j in range(i, end):
                pairs[0, count], pairs[1, count] = i, j
                count += 1
    return pairs[0], pairs[1]


@compiled
def cross_pairs(sizes: Array, counts: Array) -> tuple[Array, Array]:
    """Each block's rows with its own points. All the points are numbered after all the rows."""
    pairs, count, row, point = np.empty((2, np.sum(sizes * counts)), np.uint32), 0, 0, sizes.sum()
    for block in range(len(sizes)):
        for i in range(row, row + sizes[block]):
            for j in range(point, point + counts[block]):
                pairs[0, count], pairs[1, count] = i, j
                count += 1
        row, point = row + sizes[block], point + counts[block]
    return pairs[0], pairs[1]


@reordered
def squared_distances(X: Array, left: Array, right: Array, weights: Array) -> Array:
    squares = np.empty(len(left))
    for pair in range(len(left)):
        total = 0.0
        for j in range(len(weights)):
            total += weights[j] * (X[left[pair], j] - X[right[pair], j]) ** 2
        squares[pair] = total
    return squares


@reordered
def distance_gradient(X: Array, left: Array, right: Array, G: Array) -> Array:
    totals = np.empty(X.shape[1])
    for j in range(len(totals)):
        x, total = X[:, j].copy(), 0.0
        for pair in range(len(left)):
            total += G[pair] * (x[left[pair]] - x[right[pair]]) ** 2
        totals[j] = total
    return totals


@compiled
def _cholesky(K: Array, noise: Array, index: Array, members: Array, L: Array) -> bool:
    """Gather and factor a batch of blocks. L's diagonal holds the reciprocals of the pivots."""
    size, lanes = members.shape
    rest, sound = np.empty(lanes), True
    for i in range(size):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            other = j * (j + 1) // 2
            for lane in range(lanes):
                rest[lane] = K[index[row + j, lane]]
            for k in range(0, j - 3, 4):
                a, b = np.uint64(row + k), np.uint64(other + k)
                for lane in range(lanes):
                    left = rest[lane]
                    for step in range(np.uint64(4)):
                        left -= L[a + step, lane] * L[b + step, lane]
                    rest[lane] = left
            for k in range(j - j % 4, j):
                for lane in range(lanes):
                    rest[lane] -= L[row + k, lane] * L[other + k, lane]
            if j < i:
                for lane in range(lanes):
                    L[row + j, lane] = rest[lane] * L[other + j, lane]
        for lane in range(lanes):
            own = noise[members[i, lane]]
            rest[lane] += own
            sound &= (rest[lane] > 0) & (rest[lane] >= EPSILON * (own + K[index[row + i, lane]]))
        for lane in range(lanes):
            L[row + i, lane] = 1 / np.sqrt(rest[lane])
    return sound


@compiled
def _solve_lower(L: Array, x: Array) -> None:
    size, lanes = x.shape
    for i in range(size):
        row = i * (i + 1) // 2
        for j in range(i):
            for lane in range(lanes):
                x[i, lane] -= L[row + j, lane] * x[j, lane]
        for lane in range(lanes):
            x[i, lane] *= L[row + i, lane]


@compiled
def _solve_upper(L: Array, x: Array) -> None:
    size, lanes = x.shape
    for i in range(size - 1, -1, -1):
        row = i * (i + 1) // 2
        for lane in range(lanes):
            x[i, lane] *= L[row + i, lane]
        for j in range(i):
            for lane in range(lanes):
                x[j, lane] -= L[row + j, lane] * x[i, lane]


@compiled
def whiteners(K: Array, noise: Array, index: Array, members: Array, u: Array) -> bool:
    """Turn each block's u from (0, …, 0, 1) into L⁻ᵀ u. False if a block is singular."""
    L = np.empty(index.shape[1:])
    for batch in range(len(members)):
        if not _cholesky(K, noise, index[batch], members[batch], L):
            return False
        _solve_upper(L, u[batch])
    return True


@compiled
def block_gradients(
    K: Array, noise: Array, index: Array, members: Array, u: Array, g: Array, last: Array
) -> tuple[Array, Array]:
    """Σ u gᵀ over the blocks, by pair and by point, after g becomes L⁻ᵀ (L⁻¹ g ending in last)."""
    batches, size, lanes = members.shape
    L, G, noise_gradient = np.empty(index.shape[1:]), np.zeros(len(K)), np.zeros(len(noise))
    entry = np.empty(lanes)
    for batch in range(batches):
        a, b, pairs = u[batch], g[batch], index[batch]
        _cholesky(K, noise, pairs, members[batch], L)
        _solve_lower(L, b)
        for lane in range(lanes):
            b[size - 1, lane] = last[batch, lane]
        _solve_upper(L, b)
        for i in range(size):
            row = i * (i + 1) // 2
            for j in range(i):
                for lane in range(lanes):
                    entry[lane] = a[i, lane] * b[j, lane] + a[j, lane] * b[i, lane]
                for lane in range(lanes):
                    G[pairs[row + j, lane]] += entry[lane]
            for lane in range(lanes):
                G[pairs[row + i, lane]] += a[i, lane] * b[i, lane]
                noise_gradient[members[batch, i, lane]] += a[i, lane] * b[i, lane]
    return G, noise_gradient


@compiled
def variances(blocks: Array, weights: Array, sd: Array, tour: Array) -> Array:
    """Of points that are each regressed on earlier ones, and have about this `sd`.

    A point is expanded into the residuals of those that it descends from, the latest first. Points
    that are near along the `tour` have much the same ones, and are expanded in step.
    """
    found, shares = np.empty(len(sd)), np.zeros((len(sd), LANES))
    is_waiting = np.zeros(len(sd), np.bool_)
    for start in range(0, len(sd), LANES):
        own, totals = tour[start : start + LANES], np.zeros(LANES)
        waiting = list(-own)
        least = FAINT * sd[own].min()
        heapq.heapify(waiting)
        for lane in range(len(own)):
            shares[own[lane], lane], is_waiting[own[lane]] = 1.0, True
        while waiting:
            rank = -heapq.heappop(waiting)
            share, size = shares[rank].copy(), 0.0
            shares[rank], is_waiting[rank] = 0.0, False
            for lane in range(LANES):
                totals[lane] += (share[lane] * weights[rank, -1]) ** 2
                size += abs(share[lane])
            if size * sd[rank] < least:
                continue
            for j in range(blocks.shape[1] - 1):
                other = np.int64(blocks[rank, j])
                if other >= 0:
                    into, weight = shares[other], weights[rank, j]
                    for lane in range(LANES):
                        into[lane] += weight * share[lane]
                    if not is_waiting[other]:
                        is_waiting[other] = True
                        heapq.heappush(waiting, -other)
        for lane in range(len(own)):
            found[own[lane]] = totals[lane]
    return found
