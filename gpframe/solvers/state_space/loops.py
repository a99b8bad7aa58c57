"""The Kalman filter and the smoothers of de Jong (1989), compiled. Importing this imports numba.

With m and P the state's mean and covariance given the rows before, and f = hᵀ state, a row's
`cross` is P h and its `precision` is 1 / (hᵀ P h + noise): 0 for a row that is only predicted.
Given all rows, the state has mean m + P r and covariance P − P N P, where r and N are built
backward. No matrix is inverted. Each target has its own m and r.

Every loop takes one segment of the rows, and leaves its state ready for the next.
"""

import math
from typing import Any

from gpframe.foundation.linalg import Array
from gpframe.solvers.state_space.chain import Record, Shape
from gpframe.solvers.state_space.steps import (
    absorb,
    absorb_information,
    add_multiple,
    advance,
    compiled,
    copy,
    dot,
    linked,
    observe,
    quadratic_form,
    small,
    transform,
    zeros,
)


@compiled
def filter_rows(
    shape: Shape, noise: Array, targets: Array, least: float, state: Any, record: Record
) -> float:
    """log det C; or NaN, if a row's variance given those before it is not above `least`."""
    size, (means, covariance, spare) = len(shape.observed), state
    near = zeros((2, small(shape), small(shape)))
    P, half = (near[0], near[1]) if small(shape) else (covariance, spare)
    cross, mean = zeros((size,)), zeros((size,))
    copy(shape, covariance, P)
    log_det, product, keeps = 0.0, 1.0, len(record.moved) > 0
    for row in range(len(noise)):
        if keeps and not small(shape):
            half = record.moved[row]
        transform(shape, record.A, row, False, P, half)
        for i in range(size):
            for k in range(len(shape.above) + 1):
                if linked(shape, i, i + k):
                    P[i + k, i] = P[i, i + k] = P[i, i + k] + record.Q[k, i, row]
        for i in range(size):
            record.crosses[row, i] = cross[i] = observe(shape, P[i])
        if keeps and small(shape):
            copy(shape, half, record.moved[row])
        if len(record.readers):
            for i in range(size):
                record.probes[row, i] = dot(shape, P[i], record.readers[row])
        variance = observe(shape, cross) + noise[row]
        if not variance > least:
            return math.nan
        record.precisions[row] = precision = 1 / variance
        for i in range(size):
            for j in range(size):
                P[i, j] -= cross[i] * cross[j] * precision
        if precision:
            if len(shape.block) == size:  # f is the first state, whose covariances need not cancel
                for i in range(size):
                    P[0, i] = P[i, 0] = cross[i] * noise[row] * precision
            product *= variance
            if not 1e-100 < product < 1e100:  # a logarithm costs as much as the whole step
                log_det, product = log_det + math.log(product), 1.0
        for target in range(len(means)):
            if keeps:
                for i in range(size):
                    record.means[row, target, i] = means[target, i]
            advance(shape, record.A, row, False, means[target], mean)
            forecast = observe(shape, mean)
            record.innovations[target, row] = innovation = targets[target, row] - forecast
            if len(record.readers):
                forecast = dot(shape, mean, record.readers[row])
            record.forecasts[target, row] = forecast
            for i in range(size):
                means[target, i] = mean[i] + cross[i] * precision * innovation
    copy(shape, P, covariance)
    return log_det + math.log(product)


@compiled
def smooth_rows(
    shape: Shape, record: Record, mixing: Array, state: Any, out: Any, slopes: Any
) -> None:
    """`out` gets C⁻¹ y, each probeᵀ r and, if it has room, each probeᵀ N probe from later rows.

    With a `mixing` M, `slopes` get the gradient of −½ trace(M T C⁻¹ Tᵀ) − ½ log det C in the bands
    of A and Q. With S = rᵀ M r − N, that in Q is S / 2. That in A is S A P + rᵀ M m, where P and m
    are as the row before left them.
    """
    size, below = len(shape.observed), len(shape.below)
    (r, information, spare), (weights, shifts, explained), (in_A, in_Q) = state, out, slopes
    near = zeros((2, small(shape), small(shape)))
    N, half = (near[0], near[1]) if small(shape) else (information, spare)
    product, mixed = zeros((size,)), zeros((size,))
    copy(shape, information, N)
    for row in range(len(record.precisions) - 1, -1, -1):
        cross, precision = record.crosses[row], record.precisions[row]
        probe = record.probes[row]
        for target in range(len(r)):
            innovation = record.innovations[target, row]
            weights[target, row] = absorb(shape, cross, precision, innovation, r[target])
            shifts[target, row] = dot(shape, probe, r[target])
        if len(explained):
            explained[row] = quadratic_form(shape, N, cross if precision else probe, product)
            absorb_information(shape, cross, precision, product, N)
        if len(mixing):
            moved = record.moved[row]
            for i in range(size):
                for k in range(-below, len(shape.above) + 1):
                    if linked(shape, i, i + k):
                        in_A[below + k, i, row] = -dot(shape, N[i], moved[i + k])
                        if k >= 0:
                            in_Q[k, i, row] = -0.5 * N[i, i + k]
            for target in range(len(r)):
                for i in range(size):
                    product[i] = record.means[row, target, i] + dot(shape, moved[i], r[target])
                    mixed[i] = 0.0
                for other in range(len(r)):
                    add_multiple(shape, mixing[target, other], r[other], mixed)
                for i in range(size):
                    for k in range(-below, len(shape.above) + 1):
                        if linked(shape, i, i + k):
                            in_A[below + k, i, row] += mixed[i] * product[i + k]
                            if k >= 0:
                                in_Q[k, i, row] += 0.5 * mixed[i] * r[target, i + k]
        for target in range(len(r)):
            advance(shape, record.A, row, True, r[target], product)
            for i in range(size):
                r[target, i] = product[i]
        if len(explained):
            transform(shape, record.A, row, True, N, half)
    copy(shape, N, information)


@compiled
def condense(shape: Shape, record: Record, floor: float, state: Any, out: Any) -> None:
    """The covariance of what is asked for, over the rows of precision 0.

    It is semiseparable, and `out` gets what `multiply` takes: its diagonal, and the sources and
    links of its upper triangle. With a positive `floor`, each of those rows is taken as known to
    those before it, give or take that share of its variance. That gives a triangular square root
    instead (de Jong and Shephard, 1995).
    """
    size, (link, N, spare), (diagonal, sources, links) = len(shape.observed), state, out
    point, product = len(diagonal), zeros((size,))
    for row in range(len(record.precisions) - 1, -1, -1):
        cross, precision = record.crosses[row], record.precisions[row]
        probe = record.probes[row]
        quadratic_form(shape, N, cross if precision else probe, product)
        if precision:
            absorb_information(shape, cross, precision, product, N)
            for i in range(size):
                absorb(shape, cross, precision, 0.0, link[i])
        else:
            point -= 1
            source, reader = sources[point], record.readers[row]
            for i in range(size):
                source[i] = reader[i] - product[i]
                for j in range(size):
                    links[point, j, i] = link[i, j]
                    link[i, j] = 1.0 if i == j else 0.0
            diagonal[point] = max(dot(shape, source, probe), 0.0)
            if floor:
                least = abs(dot(shape, reader, probe)) * floor
                scale = (diagonal[point] + least) ** -0.5 if diagonal[point] > least else 0.0
                diagonal[point] *= scale
                for i in range(size):
                    source[i] *= scale
                for i in range(size):
                    add_multiple(shape, source[i], source, N[i])
        transform(shape, record.A, row, True, N, spare)
        for i in range(size):
            advance(shape, record.A, row, True, link[i], product)
            for j in range(size):  # subnormal numbers are slow
                link[i, j] = product[j] if abs(product[j]) > 1e-150 else 0.0


@compiled
def multiply(shape: Shape, probes: Array, parts: Any, carried: Array, vectors: Array) -> None:
    """Each row of `vectors` ← U · that row, for the upper triangular U that `condense` gave.

    `carried` is what the later segments add to each.
    """
    size, (diagonal, sources, links) = len(shape.observed), parts
    moved = zeros((size,))
    for index in range(len(vectors)):
        vector, carry = vectors[index], carried[index]
        for point in range(len(probes) - 1, -1, -1):
            for i in range(size):
                moved[i] = dot(shape, links[point, i], carry)
            value = vector[point]
            vector[point] = diagonal[point] * value + dot(shape, probes[point], moved)
            for i in range(size):
                carry[i] = moved[i] + sources[point, i] * value


@compiled
def carry(shape: Shape, A: Array, forward: bool, vectors: Array) -> None:
    """At each step, add Aᵀ times the vectors before it to those after; or A times those after."""
    moved, steps = zeros((len(shape.observed),)), len(vectors) - 1
    for count in range(steps):
        step = count if forward else steps - 1 - count
        source, out = (
            (vectors[step], vectors[step + 1]) if forward else (vectors[step + 1], vectors[step])
        )
        for index in range(len(source)):
            advance(shape, A, step, forward, source[index], moved)
            add_multiple(shape, 1.0, moved, out[index])
