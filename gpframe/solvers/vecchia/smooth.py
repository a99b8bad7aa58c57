"""Where f is very smooth, a few hundred rows say much less about it than all of them do.

But then its values at a thousand rows or fewer carry all of it, and give the exact posterior.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.solvers.inducing.basis import Basis, Features
from gpframe.solvers.inducing.solution import InducingSolution
from gpframe.solvers.vecchia.neighbourhoods import Neighbourhoods

CANDIDATES = (600, 1500)  # rows among which the points are sought, in turn
NEGLIGIBLE = 4.0  # the variance that the points leave, in units of the noise, over all the rows
ROUNDING = 1e-12  # a share of each row's variance that may be left whatever the noise
STEEP = 0.02  # as the points double, no Matérn's remaining variance falls to this share


def solve_if_smooth(
    plan: Neighbourhoods, kernel: Kernel, noise: Array, targets: Array
) -> InducingSolution | None:
    """The posterior through inducing points, if a few of them leave next to nothing out.

    It must also fit the rows. Where a pattern drifts and the kernel says that it does not, near
    rows follow the drift, and the noise that was learned from them is too small for one whole fit.
    """
    if plan.cells.whole:
        return None
    precision = 1 / np.maximum(noise, len(noise) * ROUNDING * kernel.variance(plan.X).max())
    for points in _promising_points(plan, kernel, 1 / precision.sum()):
        solution = InducingSolution(plan, Features(Basis(kernel, points), plan.X), noise, targets)
        if np.sum(solution.unmodelled_variance() * precision) < NEGLIGIBLE:
            misfit = solution.gram[0, 0] / len(noise)  # χ² over its degrees of freedom
            return solution if misfit < 1.1 + 4 * (2 / len(noise)) ** 0.5 else None
    return None


def _promising_points(plan: Neighbourhoods, kernel: Kernel, tolerance: float) -> Iterator[Array]:
    """Sets of rows that leave under this variance at the first rows, which cover the region."""
    for count in CANDIDATES:
        candidates = plan.X[plan.ordering.rows[:count]]
        K = kernel.matrix(candidates)
        root, pivots, rank, _ = lapack.dpstrf(K.T, tol=tolerance, overwrite_a=1)
        if rank <= 0.8 * count:
            yield candidates[pivots[: max(rank, 1)] - 1]
            continue
        remaining = root.diagonal() ** 2
        if remaining[2 * count // 3] > STEEP * remaining[count // 3]:
            return
