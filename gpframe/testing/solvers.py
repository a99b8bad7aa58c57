"""Check a solver against the textbook formulas for C = K + diag(noise)."""

import pickle
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from gpframe.data import Schema
from gpframe.foundation.linalg import Array, Seed
from gpframe.kernels import Kernel, Matern12, Matern32, Sum
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.solvers.base import Factor, Process, Solver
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
    only for a solver that serves Laplace or EP).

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
        self.residual, self.other = self.scale**0.5 * rng.standard_normal((2, len(rows)))
        # Among the rows, beyond them, on them, and twice at one place.
        low, high = rows.min(axis=0), rows.max(axis=0)
        between = low + (high - low) * rng.uniform(-0.2, 1.2, (7, rows.shape[1]))
        self.points = np.vstack([between, rows[:2], between[:1]])

    def factor(self, noise: Array | None = None) -> Factor:
        return self.plan.factor(self.kernel, self.noise.copy() if noise is None else noise)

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


def _evidence(case: _Case, factor: Factor, X: Array, noise: Array, residual: Array) -> None:
    inverse, log_det = _inverse(case.kernel.matrix(X), noise)
    weights, several = inverse @ residual, np.column_stack([residual, residual[::-1], residual**2])
    case.equal("log_det", factor.log_det, log_det, len(X))
    case.equal("quadratic", factor.quadratic(residual), residual @ weights)
    case.equal("solve", factor.solve(residual), weights)
    case.equal("solve, for a matrix,", factor.solve(several), inverse @ several)
    case.equal("inverse_diagonal", factor.inverse_diagonal(), inverse.diagonal())


def _fitted(case: _Case, noise: Array, residual: Array) -> None:
    factor, inverse = case.factor(noise), _inverse(case.K, noise)[0]
    mean = factor.fitted_mean(residual, factor.solve(residual))
    variance = np.diag(case.K - case.K @ inverse @ case.K)
    case.equal("fitted_mean", mean, case.K @ inverse @ residual)
    case.equal("fitted_variance", factor.fitted_variance(), variance, case.scale)


def _gradient(case: _Case, noise: Array, left: Array, right: Array) -> None:
    inverse, layout = _inverse(case.K, noise)[0], case.layout
    slope = 0.5 * (np.outer(inverse @ left, inverse @ right) - inverse)
    expected = np.ones(len(layout.entries))  # it must be added to, not overwritten
    for place, step in zip(layout.free, STEP * np.eye(len(layout.free)), strict=True):
        above, below = (case.kernel.bind(layout.values(layout.start + s)) for s in (step, -step))
        expected[place] += np.vdot(slope, above.matrix(case.X) - below.matrix(case.X)) / (2 * STEP)
    found = np.ones(len(layout.entries))
    in_noise = case.factor(noise).gradient(left, right, found)
    case.equal("the kernel's gradient", found[layout.free], expected[layout.free], slack=100)
    case.equal("the gradient in the noise", in_noise, slope.diagonal())


def _conditioned(
    case: _Case, X: Array, noise: Array, residual: Array, part: Kernel | None
) -> tuple[Array, Array]:
    kernel, inverse = part or case.kernel, _inverse(case.kernel.matrix(X), noise)[0]
    cross = kernel.matrix(case.points, X)
    return cross @ inverse @ residual, kernel.matrix(case.points) - cross @ inverse @ cross.T


def _predictions(
    case: _Case, process: Process, expected: tuple[Array, Array], part: Kernel | None = None
) -> None:
    (mean, covariance), points = expected, case.points
    size = max(case.scale**0.5, np.abs(mean).max())
    moments = process.moments(points, part)
    case.equal("mean", process.mean(points, part), mean, size)
    case.equal("the mean from moments", moments[0], mean, size)
    case.equal("the variance from moments", moments[1], covariance.diagonal(), case.scale)
    case.equal("covariance", process.covariance(points, part), covariance, case.scale)
    case.equal("the mean at one point", process.mean(points[:1], part), mean[:1], size)
    require(moments[1].min() >= 0, case.place("a variance is negative."))


def _predict(case: _Case, noise: Array, residual: Array, part: Kernel | None = None) -> None:
    expected = _conditioned(case, case.X, noise, residual, part)
    _predictions(case, case.factor(noise).condition(residual), expected, part)


def _parts(case: _Case) -> list[Kernel]:
    return list(case.kernel.parts) if isinstance(case.kernel, Sum) else []


def _check_evidence(case: _Case) -> None:
    _evidence(case, case.factor(), case.X, case.noise, case.residual)
    costs = case.plan.footprint, case.plan.seconds
    require(min(costs) > 0, case.place("a plan's footprint and seconds must be positive."))


def _check_gradient(case: _Case) -> None:
    _gradient(case, case.noise, case.residual, case.residual)
    _gradient(case, case.noise, case.residual / 3, case.residual)
    _gradient(case, case.noise, case.other, case.residual)


def _check_parts(case: _Case) -> None:
    for part in _parts(case):
        _predict(case, case.noise, case.residual, part)


def _check_draws(case: _Case) -> None:
    process = case.factor().condition(case.residual)
    for part in [None, *_parts(case)[:1]]:
        mean, covariance = process.mean(case.points, part), process.covariance(case.points, part)
        draws = process.sample(case.points, DRAWS, case.rng, part) - mean
        sd = np.sqrt(covariance.diagonal()) + 1e-6 * case.scale**0.5
        slack = 5 / DRAWS**0.5 / case.tolerance  # five standard errors
        case.equal("the draws' mean", draws.mean(axis=0), 0 * mean, sd, slack)
        spread = 2**0.5 * np.outer(sd, sd)
        case.equal("the draws' covariance", draws.T @ draws / DRAWS, covariance, spread, slack)
        slack = 1e-5 / case.tolerance
        case.equal("two draws at one place", draws[:, 0], draws[:, -1], case.scale**0.5, slack)


def _check_extend(case: _Case) -> None:
    """The new rows repeat old ones, and one another."""
    more, X = case.points[4:], np.vstack([case.X, case.points[4:], case.points[4:5]])
    noise = np.append(case.noise, case.scale * case.rng.uniform(0.05, 0.5, len(more) + 1))
    residual = case.scale**0.5 * case.rng.standard_normal(len(X))
    factor = case.factor().extend(more, noise[len(case.X) : -1]).extend(X[-1:], noise[-1:])
    _evidence(case, factor, X, noise, residual)
    whole = len(factor.plan.X) == len(X) and np.array_equal(factor.noise, noise)
    require(whole, case.place("an extended factor must hold all the rows."))
    _predictions(case, factor.condition(residual), _conditioned(case, X, noise, residual, None))


def _check_pickle(case: _Case) -> None:
    factor = case.factor()
    pickled = pickle.dumps((case.solver, case.plan, factor, factor.condition(case.residual)))
    solver, plan, copy, process = pickle.loads(pickled)
    require(solver == case.solver, case.place("it does not equal its copy."))
    case.equal("a plan's log_det", plan.factor(case.kernel, case.noise).log_det, factor.log_det)
    case.equal("a factor's solve", copy.solve(case.residual), factor.solve(case.residual))
    expected = factor.condition(case.residual).mean(case.points)
    case.equal("a process's mean", process.mean(case.points), expected)


def _check_exact_rows(case: _Case) -> None:
    noise = case.noise.copy()
    noise[:2] = 0.0, 1e-14 * case.scale
    _evidence(case, case.factor(noise), case.X, noise, case.residual)
    _predict(case, noise, case.residual)


def _check_sites(case: _Case) -> None:
    """A site of tiny precision still pulls on f: its residual is as huge as its noise."""
    if not {"Laplace", "EP"} & set(case.solver.serves):
        return
    noise, residual = case.noise.copy(), case.residual.copy()
    growth = 10.0 ** np.resize([60, 0, 20, 0, 0, 9, 3], len(noise))
    noise, residual, other = noise * growth, residual * growth, case.other * growth
    factor, (inverse, log_det) = case.factor(noise), _inverse(case.K, noise)
    case.equal("log_det", factor.log_det, log_det, len(noise))
    case.equal("solve", factor.solve(residual), inverse @ residual)
    _fitted(case, noise, residual)
    _gradient(case, noise, other, residual)
    _predict(case, noise, residual)


_CHECKS: dict[str, Callable[[_Case], None]] = {
    "evidence": _check_evidence,
    "fitted": lambda case: _fitted(case, case.noise, case.residual),
    "gradient": _check_gradient,
    "predictions": lambda case: _predict(case, case.noise, case.residual),
    "parts": _check_parts,
    "draws": _check_draws,
    "extend": _check_extend,
    "pickle": _check_pickle,
    "exact rows": _check_exact_rows,
    "sites": _check_sites,
}
