"""The Kalman filter and the smoothers of de Jong (1989), compiled. Importing this imports numba.

With m and P the state's mean and covariance given the rows before, and f = hᵀ state, a row's
`cross` is P h and its `precision` is 1 / (hᵀ P h + noise): 0 for a row that is only predicted.
Given all rows, the state has mean m + P r and covariance P − P N P, where r and N are built
backward. No matrix is inverted. An output of length 0 is not wanted.
"""

import math

from gpframe.foundation.linalg import Array
from gpframe.solvers.state_space.chain import FAR, Chain
from gpframe.solvers.state_space.steps import (
    absorb,
    absorb_information,
    advance,
    advance_covariance,
    compiled,
    depth,
    dot,
    fill_disturbance,
    fill_transition,
    observe,
    quadratic_form,
    retreat,
    retreat_information,
    step_length,
    zeros,
)


@compiled
def filter_covariances(
    chain: Chain, noise: Array, least: float, crosses: Array, precisions: Array, predicted: Array
) -> float:
    """log det C; or NaN, if a row's variance given those before it is not above `least`."""
    size = len(chain.observed)
    A, Q, gammas = zeros((size, 3)), zeros((size, 3)), zeros((5,))
    P, cross = zeros((size, size)), zeros((size,))
    log_det, product = 0.0, 1.0
    for row in range(len(noise)):
        fill_transition(chain, row, A)
        fill_disturbance(chain, row, Q, gammas)
        advance_covariance(chain, A, Q, P)
        for i in range(size):
            crosses[row, i] = cross[i] = observe(chain, P[i])
        if len(predicted):
            for i in range(size):
                for j in range(size):
                    predicted[row, i, j] = P[i, j]
        variance = observe(chain, cross) + noise[row]
        if not variance > least:
            return math.nan
        precisions[row] = precision = 1 / variance
        for i in range(size):
            for j in range(i, size):
                P[i, j] = P[j, i] = P[i, j] - cross[i] * cross[j] * precision
        if precision:
            if len(chain.rates) == 1:  # f is the first state, whose covariances need not cancel
                for i in range(size):
                    P[0, i] = P[i, 0] = cross[i] * noise[row] * precision
            product *= variance
            if not 1e-100 < product < 1e100:  # a logarithm costs as much as the whole step
                log_det, product = log_det + math.log(product), 1.0
    return log_det + math.log(product)


@compiled
def filter_means(
    chain: Chain, crosses: Array, precisions: Array, y: Array, forecasts: Array, predicted: Array
) -> float:
    """yᵀ C⁻¹ y. `forecasts` gets each hᵀ m, and `predicted` each m."""
    size = len(chain.observed)
    A, mean = zeros((size, 3)), zeros((size,))
    quadratic = 0.0
    for row in range(len(y)):
        fill_transition(chain, row, A)
        advance(chain, A, mean)
        forecast = observe(chain, mean)
        if len(forecasts):
            forecasts[row] = forecast
        if len(predicted):
            for i in range(size):
                predicted[row, i] = mean[i]
        innovation = y[row] - forecast
        quadratic += innovation * precisions[row] * innovation
        for i in range(size):
            mean[i] += crosses[row, i] * precisions[row] * innovation
    return quadratic


@compiled
def smooth_means(
    chain: Chain,
    crosses: Array,
    precisions: Array,
    y: Array,
    work: Array,
    probes: Array,
    out: Array,
) -> None:
    """`work` goes from the forecasts to C⁻¹ y, and `out` gains each probeᵀ r."""
    size = len(chain.observed)
    A, r = zeros((size, 3)), zeros((size,))
    for row in range(len(y) - 1, -1, -1):
        work[row] = absorb(chain, crosses[row], precisions[row], y[row] - work[row], r)
        if len(out):
            out[row] += dot(chain, probes[row], r)
        fill_transition(chain, row, A)
        retreat(chain, A, r)


@compiled
def smooth_variances(
    chain: Chain, crosses: Array, precisions: Array, probes: Array, out: Array
) -> None:
    """`out` gets each probeᵀ N probe, with N from the later rows alone."""
    size = len(chain.observed)
    A, N = zeros((size, 3)), zeros((size, size))
    for row in range(len(out) - 1, -1, -1):
        out[row] = quadratic_form(chain, N, probes[row])
        absorb_information(chain, crosses[row], precisions[row], N)
        fill_transition(chain, row, A)
        retreat_information(chain, A, N)


@compiled
def differentiate(
    chain: Chain,
    crosses: Array,
    precisions: Array,
    covariances: Array,
    left: tuple[Array, Array],
    right: tuple[Array, Array],
    with_log_det: bool,
    in_noise: Array,
    in_states: Array,
) -> None:
    """Add the gradient of −½ leftᵀ C⁻¹ right, and perhaps of −½ log det C.

    Each side is y with its predicted means.
    `in_states` gains each state's share of that in its log amplitude and its log lengthscale. The
    gradient in P is S / 2, with S = sym(r_left r_rightᵀ) − N; Q is proportional to amplitude²; and
    a longer step moves m by F m and P by F P + P Fᵀ + the driving noise, F being the drift.
    """
    size = len(chain.observed)
    A, Q, gammas = zeros((size, 3)), zeros((size, 3)), zeros((5,))
    N, a, b, totals = zeros((size, size)), zeros((size,)), zeros((size,)), zeros((2, size))
    for row in range(len(in_noise) - 1, -1, -1):
        cross, precision, P = crosses[row], precisions[row], covariances[row]
        mean_a, mean_b = left[1][row], right[1][row]
        weights = absorb(chain, cross, precision, left[0][row] - observe(chain, mean_a), a)
        weights *= absorb(chain, cross, precision, right[0][row] - observe(chain, mean_b), b)
        if with_log_det:
            weights -= precision * (1 + precision * quadratic_form(chain, N, cross))
            absorb_information(chain, cross, precision, N)
        in_noise[row] += 0.5 * weights
        fill_transition(chain, row, A)
        fill_disturbance(chain, row, Q, gammas)
        for i in range(size):
            fed = 1.0 if depth(chain, i) > 0 else 0.0  # by the next state, or else by the noise
            source = min(i + 1, size - 1)
            scaling = 0.0
            drift = 0.5 * a[i] * (fed * mean_b[source] - mean_b[i])
            drift += 0.5 * b[i] * (fed * mean_a[source] - mean_a[i])
            drift += (1 - fed) * chain.stationary[i, i] * (a[i] * b[i] - N[i, i])
            for j in range(size):
                S = 0.5 * (a[i] * b[j] + b[i] * a[j]) - N[i, j]
                drift += S * (fed * P[source, j] - P[i, j])
                if i <= j < i + 3:
                    scaling += (1 if j == i else 2) * S * Q[i, j - i]
            x = step_length(chain, i, row)
            totals[0, i] += scaling
            totals[1, i] -= drift * (x if x < FAR else 0.0)
        retreat(chain, A, a)
        retreat(chain, A, b)
        if with_log_det:
            retreat_information(chain, A, N)
    for i in range(size):
        in_states[0, i] += totals[0, i]
        in_states[1, i] += totals[1, i]


@compiled
def condense(
    chain: Chain,
    crosses: Array,
    precisions: Array,
    reader: Array,
    probes: Array,
    floor: float,
    out: tuple[Array, Array, Array],
) -> None:
    """The covariance of readerᵀ state over the m rows of precision 0, whose `probes` are P reader.

    It is semiseparable, and `out` gets what `multiply` takes: its diagonal, and the sources and
    links of its upper triangle. With a positive `floor`, each of the m rows is taken as known to
    those before it, give or take that share of its variance. That gives a triangular square root
    instead (de Jong and Shephard, 1995).
    """
    size, (diagonal, sources, links) = len(chain.observed), out
    A, N, link = zeros((size, 3)), zeros((size, size)), zeros((size, size))
    point = len(probes)
    for row in range(len(precisions) - 1, -1, -1):
        if precisions[row]:
            absorb_information(chain, crosses[row], precisions[row], N)
            for i in range(size):
                absorb(chain, crosses[row], precisions[row], 0.0, link[i])
        else:
            point -= 1
            probe, source = probes[point], sources[point]
            for i in range(size):
                source[i] = reader[i] - dot(chain, N[i], probe)
                for j in range(size):
                    links[point, j, i] = link[i, j]
                    link[i, j] = 1.0 if i == j else 0.0
            diagonal[point] = max(dot(chain, source, probe), 0.0)
            if floor:
                doubt = abs(dot(chain, reader, probe)) * floor
                scale = (diagonal[point] + doubt) ** -0.5 if diagonal[point] > doubt else 0.0
                diagonal[point] *= scale
                for i in range(size):
                    source[i] *= scale
                for i in range(size):
                    for j in range(size):
                        N[i, j] += source[i] * source[j]
            if point == 0:
                return
        fill_transition(chain, row, A)
        retreat_information(chain, A, N)
        for i in range(size):
            retreat(chain, A, link[i])
            for j in range(size):
                if abs(link[i, j]) < 1e-150:  # subnormal numbers are slow
                    link[i, j] = 0.0


@compiled
def multiply(
    chain: Chain, probes: Array, diagonal: Array, sources: Array, links: Array, vectors: Array
) -> None:
    """Each row of `vectors` ← U · that row, for the upper triangular U that `condense` gave."""
    count, size = len(probes), len(chain.observed)
    carried, moved = zeros((size,)), zeros((size,))
    for vector in vectors:
        for point in range(count - 1, -1, -1):  # the last point's link is 0
            for i in range(size):
                moved[i] = dot(chain, links[point, i], carried)
            value = vector[point]
            vector[point] = diagonal[point] * value + dot(chain, probes[point], moved)
            for i in range(size):
                carried[i] = moved[i] + sources[point, i] * value
