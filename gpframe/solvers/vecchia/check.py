"""How much the approximation loses, judged on a sample of rows against many more neighbours."""

import numpy as np
from scipy.linalg import solve_triangular

from gpframe.foundation.linalg import Array
from gpframe.kernels.functional import VALUE
from gpframe.solvers.base import Solution
from gpframe.solvers.state_space.chain import has_states
from gpframe.solvers.vecchia.local import Group, LocalPredictions
from gpframe.solvers.vecchia.neighbourhoods import Neighbourhoods

SAMPLE = 40
MOST_NEIGHBORS = 120  # that are tried unasked
MOST_LOSS = 0.1  # nats a row: a tenth more in the sd of each row given the earlier ones
NEGLIGIBLE = 1e-6  # of y's variance: errors smaller than that do not count
PROBES, MOST_NEAR = 16, 16  # rows that are predicted; near rows, as a multiple of `neighbors`
SLIGHT, MARKED = 0.002, 0.1  # shares of a prediction's variance that twice the rows would remove
MISFIT = 1.15  # the growth in χ² a row, from which more rows contradict the kernel


def enough_neighbors(solution: Solution, plan: Neighbourhoods) -> int:
    """The plan's count, or the first doubling that loses little. Raises an error if none does."""
    neighbors = plan.neighbors
    if len(plan.X) <= neighbors + 1:
        return neighbors
    counts = neighbors * 2 ** np.arange(8)
    counts = counts[counts <= max(MOST_NEIGHBORS, neighbors)]
    ranks = ((np.arange(SAMPLE) + 0.5) / SAMPLE * (len(plan.X) - 1)).astype(int) + 1
    each = [_conditionals(solution, plan, rank, counts) for rank in ranks]
    errors, variances = np.stack(each, axis=1)
    variances += NEGLIGIBLE * np.var(solution.targets[0])
    # The model expects to lose this much. If it is wrong, the data may show more, either way.
    expected = 0.5 * np.log(variances / variances[:, -1:])
    scores = 0.5 * errors**2 / variances
    found = expected + scores - scores[:, -1:]
    shown = np.abs(found.mean(axis=0)) - 2 * found.std(axis=0) / SAMPLE**0.5
    losses = np.maximum(expected.mean(axis=0), shown)[:-1]
    best = int(np.argmax(np.append(losses[:-1], 0) < MOST_LOSS))
    # Where a filter is exact, it also costs less than a second fit with the most neighbours.
    is_markov = has_states(solution.kernel, 2**62)
    if losses[best] < MOST_LOSS and not (is_markov and best and counts[best] >= MOST_NEIGHBORS):
        return int(counts[best])
    cure = (
        "Use solver=StateSpace(), which is exact for this kernel."
        if is_markov
        else "On one column, use Matérns in place of smoother kernels, and solver=StateSpace(). "
        "Otherwise use InducingPoints() if f is smooth, or Dense()."
    )
    raise ValueError(
        f"{plan.solver!r} is a poor approximation for {solution.kernel.outline()} on these rows: "
        f"its log likelihood is off by about {losses[0]:.2g} a row, and it would need "
        f"{'' if losses[best] < MOST_LOSS else 'over '}{counts[best]} neighbors. {cure}"
    )


def enough_near_rows(solution: Solution, plan: Neighbourhoods) -> tuple[int, bool]:
    """How many near rows a prediction should take, and whether it could use many more than that.

    They double while that narrows the bands at rows that are left out. Where a pattern drifts and
    the kernel says that it does not, the parameters suit near rows only, and the doubling stops.
    """
    near = plan.near if len(solution.kernel.summands()) > 1 else plan.neighbors  # parts need more
    if plan.takes_all(near):
        return near, False
    places = (2 * np.arange(PROBES) + 1) * len(plan.X) // (2 * PROBES)
    rows = plan.ordering.rows[plan.ordering.tour[places]]
    X, noise = plan.X[rows], solution.noise.copy()
    noise[rows] += 1e12 * solution.kernel.variance(X)

    def probed(near: int) -> tuple[Array, float]:
        cells = plan.cells(near)
        cover = cells.cover(plan.metric(X)).heaviest()
        local = LocalPredictions(plan, cells, solution.kernel, noise, solution.targets[:1])
        _, variance, misfit = local.in_cells(cover, X, VALUE)[:, np.argsort(cover.point)]
        return variance + NEGLIGIBLE * np.var(solution.targets[0]) + 1e-300, misfit.mean()

    (variance, first), gain = probed(near), 0.0
    while near < MOST_NEAR * plan.neighbors and not plan.takes_all(near):
        narrower, misfit = probed(2 * near)
        gain = float(np.mean(variance / narrower)) - 1
        if gain < SLIGHT or misfit > MISFIT * max(first, 1):
            return near, False
        near, variance = 2 * near, narrower
    return near, gain > MARKED and not plan.takes_all(near)


def _conditionals(solution: Solution, plan: Neighbourhoods, rank: int, counts: Array) -> Array:
    """One row's error and variance, given each count of its nearest earlier rows.

    Last are those given twice the largest count, and the first rows, which cover the region.
    One Cholesky factorisation, with the nearest rows first, gives them all.
    """
    points = plan.ordering.points
    distances = np.square(points[:rank] - points[rank]).sum(axis=1)
    near = np.argpartition(distances, min(2 * counts[-1], rank) - 1)[: 2 * counts[-1]]
    far = np.setdiff1d(np.arange(min(counts[-1] // 2, rank)), near)
    rows = plan.ordering.rows[np.concatenate([near[np.argsort(distances[near])], far, [rank]])]
    kernel, X, y = solution.kernel, plan.X[rows], solution.targets[0, rows]
    noise = solution.noise[rows] + solution.jitter * kernel.variance(X)
    ((_, _, U),) = Group(kernel, X, noise, y, np.array([len(X)]), np.array([0])).factors()
    white = solve_triangular(U, y, trans="T", check_finite=False)
    given = np.minimum(np.append(counts, len(rows)), len(rows) - 1)
    left = np.cumsum([(U[:, -1] * white)[::-1], U[::-1, -1] ** 2], axis=1)[:, ::-1]
    return left[:, given]
