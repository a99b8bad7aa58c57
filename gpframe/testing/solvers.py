"""Check a solver against the textbook formulas for C = K + diag(noise)."""

import pickle
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.linalg import Array, Seed
from gpframe.kernels import Kernel, Matern12, Matern32, Sum
from gpframe.kernels.functional import VALUE, Functional
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.solvers.base import Ability, Solution, Solver
from gpframe.testing.compare import require, require_close

DRAWS = 4000
STEP = 1e-5  # of the central differences of K


def check_solver(
    solver: Solver,
    kernel: Kernel | None = None,
    X: Any = None,
    *,
    tolerance: float = 1e-8,
    skip: Collection[str] = (),
    rng: Seed = 0,
) -> None:
    """Raise an AssertionError, naming the quantity, where a solver departs from dense algebra.

    Set an approximate solver so that it is exact on X and a dozen more points. By default X is 25
    unsorted times and the kernel a sum of two Matérns. Parameters that were left out take values
    that suit X, and have their gradients checked. `tolerance` is relative to each quantity's size.

    `skip` may name any of "evidence", "fitted", "gradient", "predictions", "parts", "draws",
    "extend", "pickle", "exact rows" (no noise) and "sites" (noise up to 1e60, which is checked
    only for a solver that has `Ability.SITES`).

    >>> from gpframe.solvers import Dense
    >>> check_solver(Dense())
    """
    if unknown := set(skip) - _CHECKS.keys():
        raise ValueError(f"skip takes {list(_CHECKS)}: got {sorted(unknown)}.")
    rng = np.random.default_rng(rng)
    kernel = Matern32() + Matern12() if kernel is None else kernel
    solver.check(kernel)
    case = _Case(solver, kernel, rng.uniform(0, 10, 25) if X is None else X, tolerance, rng)
    for name, check in _CHECKS.items():
        if name not in skip:
            case.stage = name
            check(case)


class _Case:
    def __init__(
        self, solver: Solver, kernel: Kernel, X: Any, tolerance: float, rng: np.random.Generator
    ) -> None:
        schema, rows = Schema.read(X, kernel.used_columns())
        self.X = rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        self.layout = Layout()
        self.kernel = kernel.resolve(self.layout, Scales(schema, rows, np.zeros(len(rows))))
        self.solver, self.tolerance, self.rng, self.stage = solver, tolerance, rng, ""
        self.plan = solver.plan(self.kernel, rows)
        self.K = self.kernel.matrix(rows)
        self.scale = float(self.K.diagonal().mean())
        self.noise = self.scale * rng.uniform(0.05, 0.5, len(rows))
        self.targets = self.scale**0.5 * rng.standard_normal((3, len(rows)))
        # Among the rows, beyond them, on them, and twice at one place.
        low, high = rows.min(axis=0), rows.max(axis=0)
        between = low + (high - low) * rng.uniform(-0.2, 1.2, (7, rows.shape[1]))
        self.points = np.vstack([between, rows[:2], between[:1]])

    def solve(self, noise: Array | None = None, targets: Array | None = None) -> Solution:
        noise = self.noise.copy() if noise is None else noise
        return self.plan.solve(self.kernel, noise, self.targets if targets is None else targets)

    def equal(
        self, what: str, found: Any, expected: Any, size: Any = None, slack: float = 1
    ) -> None:
        """Within the tolerance, as a share of `size` or else of the largest expected value."""
        require_close(found, expected, slack * self.tolerance, self.place(what), size)

    def place(self, what: str) -> str:
        return f"{self.solver!r}, {self.stage}: {what}"


def _inverse(K: Array, noise: Array) -> tuple[Array, float]:
    """C⁻¹ and log det C, scaled so that a huge noise costs no accuracy."""
    sd = np.sqrt(K.diagonal() + noise)
    correlation = (K + np.diag(noise)) / np.outer(sd, sd)
    log_det = np.linalg.slogdet(correlation)[1] + 2 * np.log(sd).sum()
    return np.linalg.inv(correlation) / np.outer(sd, sd), float(log_det)


def _evidence(case: _Case, solution: Solution) -> None:
    T = solution.targets
    inverse, log_det = _inverse(case.kernel.matrix(solution.plan.X), solution.noise)
    case.equal("log_det", solution.log_det, log_det, len(inverse))
    case.equal("gram", solution.gram, T @ inverse @ T.T)
    case.equal("weights", solution.weights, T @ inverse)
    case.equal("inverse_diagonal", solution.inverse_diagonal(), inverse.diagonal())


def _fitted(case: _Case, solution: Solution) -> None:
    inverse = _inverse(case.K, solution.noise)[0]
    variance = np.diag(case.K - case.K @ inverse @ case.K)
    case.equal("fitted_means", solution.fitted_means(), solution.targets @ inverse @ case.K)
    case.equal("fitted_variance", solution.fitted_variance(), variance, case.scale)


def _gradient(case: _Case, solution: Solution, left: Array, right: Array) -> None:
    inverse, layout = _inverse(case.K, solution.noise)[0], case.layout
    weights = solution.targets @ inverse
    slope = 0.5 * ((left @ weights).T @ (right @ weights) - inverse)
    expected = np.ones(len(layout.entries))  # it must be added to, not overwritten
    steps = np.diag(STEP * layout.units_at(layout.start))
    for place, step in zip(layout.free, steps, strict=True):
        above, below = (case.kernel.bind(layout.values(layout.start + s)) for s in (step, -step))
        rise = np.vdot(slope, above.matrix(case.X) - below.matrix(case.X))
        expected[place] += rise / (2 * step.sum())
    found = np.ones(len(layout.entries))
    in_noise = solution.gradient(left, right, found)
    case.equal("the kernel's gradient", found[layout.free], expected[layout.free], slack=100)
    case.equal("the gradient in the noise", in_noise, slope.diagonal())


def _predictions(case: _Case, solution: Solution, of: Functional = VALUE) -> None:
    part, X, points = of.part(case.kernel), solution.plan.X, case.points
    inverse, cross = _inverse(case.kernel.matrix(X), solution.noise)[0], part.matrix(X, points)
    means = solution.targets @ inverse @ cross
    covariance = part.matrix(points) - cross.T @ inverse @ cross
    size, moments = max(case.scale**0.5, np.abs(means).max()), solution.moments(points, of)
    case.equal("means", solution.means(points, of), means, size)
    case.equal("the means from moments", moments[0], means, size)
    case.equal("the variance from moments", moments[1], covariance.diagonal(), case.scale)
    case.equal("covariance", solution.covariance(points, of), covariance, case.scale)
    case.equal("the means at one point", solution.means(points[:1], of), means[:, :1], size)
    require(moments[1].min() >= 0, case.place("a variance is negative."))


def _parts(case: _Case) -> list[Functional]:
    terms = case.kernel.parts if isinstance(case.kernel, Sum) else ()
    return [Functional(label) for term in terms for label in term.labels()[:1]]


def _check_evidence(case: _Case) -> None:
    _evidence(case, solution := case.solve())
    _evidence(case, solution.with_targets(case.targets[:1] ** 2))
    _evidence(case, solution.with_noise(2 * case.noise, case.targets[1:]))
    costs = case.plan.footprint, case.plan.seconds
    require(min(costs) > 0, case.place("a plan's footprint and seconds must be positive."))


def _check_gradient(case: _Case) -> None:
    """One solution serves throughout, since asking for a gradient must change nothing."""
    left, right = case.rng.standard_normal((2, 2, len(case.targets)))
    solution = case.plan.solve(case.kernel, case.noise, case.targets, for_gradient=True)
    _gradient(case, solution, right[:1], right[:1])
    _gradient(case, solution, right, right)
    _gradient(case, case.solve(), left, right)
    _evidence(case, solution)


def _check_parts(case: _Case) -> None:
    for part in _parts(case):
        _predictions(case, case.solve(), part)


def _check_draws(case: _Case) -> None:
    solution = case.solve()
    for of in [VALUE, *_parts(case)[:1]]:
        covariance = solution.covariance(case.points, of)
        draws = solution.deviations(case.points, of, DRAWS, case.rng)
        sd = np.sqrt(covariance.diagonal()) + 1e-6 * case.scale**0.5
        slack = 5 / DRAWS**0.5 / case.tolerance  # five standard errors
        case.equal("the draws' mean", draws.mean(axis=0), 0 * sd, sd, slack)
        spread = 2**0.5 * np.outer(sd, sd)
        case.equal("the draws' covariance", draws.T @ draws / DRAWS, covariance, spread, slack)
        slack = 1e-5 / case.tolerance
        case.equal("two draws at one place", draws[:, 0], draws[:, -1], case.scale**0.5, slack)


def _check_extend(case: _Case) -> None:
    solution = case.solve()
    for more in (case.points[:4], case.points[4:5]):
        plan = case.solver.plan(case.kernel, np.vstack([solution.plan.X, more]))
        noise = np.append(solution.noise, case.scale * case.rng.uniform(0.05, 0.5, len(more)))
        targets = case.scale**0.5 * case.rng.standard_normal((2, len(noise)))
        solution = solution.with_more_rows(plan, noise, targets)
    whole = solution.plan is plan and np.array_equal(solution.noise, noise)
    require(whole, case.place("an extended solution must hold all the rows."))
    _evidence(case, solution)
    _predictions(case, solution)


def _check_pickle(case: _Case) -> None:
    solver, plan = pickle.loads(pickle.dumps((case.solver, case.plan)))
    require(solver == case.solver, case.place("it does not equal its copy."))
    _evidence(case, plan.solve(case.kernel, case.noise, case.targets))


def _check_exact_rows(case: _Case) -> None:
    noise = case.noise.copy()
    noise[:2] = 0.0, 1e-14 * case.scale
    _evidence(case, case.solve(noise))
    _predictions(case, case.solve(noise))


def _check_sites(case: _Case) -> None:
    """A site of tiny precision still affects f if its target is as large as its noise."""
    if Ability.SITES not in case.solver.abilities:
        return
    growth = 10.0 ** np.resize([60, 0, 20, 0, 0, 9, 3], len(case.noise))
    solution = case.solve(case.noise * growth, case.targets * growth)
    inverse, log_det = _inverse(case.K, solution.noise)
    case.equal("log_det", solution.log_det, log_det, len(growth))
    case.equal("weights", solution.weights, solution.targets @ inverse)
    _fitted(case, solution)
    _gradient(case, solution, *np.eye(3)[:2, None])
    _predictions(case, solution)


_CHECKS: dict[str, Callable[[_Case], None]] = {
    "evidence": _check_evidence,
    "fitted": lambda case: _fitted(case, case.solve()),
    "gradient": _check_gradient,
    "predictions": lambda case: _predictions(case, case.solve()),
    "parts": _check_parts,
    "draws": _check_draws,
    "extend": _check_extend,
    "pickle": _check_pickle,
    "exact rows": _check_exact_rows,
    "sites": _check_sites,
}
