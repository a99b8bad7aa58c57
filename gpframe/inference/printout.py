"""A fit's parameters, as a table for people to read."""

import math

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.report import plural
from gpframe.inference.deterministic import Exact
from gpframe.inference.fit import Fit
from gpframe.inference.problem import Problem
from gpframe.parameters import Role
from gpframe.parameters.entry import Entry
from gpframe.parameters.layout import Layout
from gpframe.priors import Jeffreys, Prior
from gpframe.samplers.diagnostics import Diagnostics

RANKED_FROM = 5  # columns of one parameter
MOST_ROWS, SHOWN_ROWS = 32, 12  # a parameter with over 32 values has only 12 printed
UNDETERMINED = 0.65  # a parameter is, if its interval spans more than this share of the prior's


def method(inference: object, problem: Problem) -> str:
    """How the fit was made. Inference on an approximate solver is not called exact."""
    name, solver = type(inference).__name__, problem.plan.solver
    if not solver.approximate:
        return name
    through = f"{type(solver).__name__} approximation"
    return through if isinstance(inference, Exact) else f"{name} with the {through}"


def best_values(fit: Fit) -> tuple[list[list[str]], list[str]]:
    """The table, and its notes."""
    layout, floored = fit.problem.layout, _floored(fit, 0.999 * fit.values)
    rows = [
        [entry.name, entry.show(value), _status(entry, value, floor)]
        for entry, value, floor in zip(layout.entries, fit.values, floored, strict=True)
    ]
    rows, notes = _ranked(layout, fit.values, rows)
    return [["parameter", "value", ""], *rows], notes


def _floored(fit: Fit, lower: Array) -> Array:
    """For each parameter, whether it is a noise whose `lower` value is under the noise floor."""
    lowered, places = fit.values.copy(), fit.problem.layout.places(Role.NOISE)
    lowered[places] = lower[places]
    return fit.gps.latent.in_effect(lowered) > lowered


def intervals(fit: Fit, diagnostics: Diagnostics | None) -> tuple[list[list[str]], list[str]]:
    """The table, and its notes. Chains also show how well they mixed."""
    layout, (lower, upper) = fit.problem.layout, fit.quantiles([0.025, 0.975])
    mixing = ["ESS", "R-hat"] if diagnostics else []
    header = ["parameter", "median", "2.5%", "97.5%", *mixing, "prior"]
    rows, undetermined = [], []
    for place, entry in enumerate(layout.entries):
        cells = [entry.show(ends[place]) for ends in (fit.values, lower, upper)]
        if not entry.is_free:
            rows.append([entry.name, cells[0], *[""] * (len(header) - 3), "fixed"])
            continue
        if diagnostics:
            cells += [f"{diagnostics.ess[entry.name]:.0f}", f"{diagnostics.rhat[entry.name]:.3f}"]
        rows.append([entry.name, *cells, _prior(entry)])
        if _is_undetermined(entry, lower[place], upper[place]):
            undetermined.append(entry.name)
    rows, notes = _ranked(layout, fit.values, rows)
    notes += [
        f"{layout.entries[place].name} may be less: at this amplitude, rounding error hides it."
        for place in np.flatnonzero(_floored(fit, lower))
    ]
    if undetermined:
        more = f" and {len(undetermined) - 6} more" if len(undetermined) > 8 else ""
        names = ", ".join(undetermined[: 6 if more else 8]) + more
        notes.append(
            f"The data leave {names} undetermined: not much narrower than under the prior. "
            "Predictions allow for that."
        )
    return [header, *rows], notes


def _is_undetermined(entry: Entry, lower: float, upper: float) -> bool:
    if isinstance(entry.setting, Jeffreys):
        return False
    ends = entry.prior_quantiles([0.025, 0.975])
    scale = np.log if entry.default.positive else np.asarray
    shared = np.ptp(scale(np.clip([lower, upper], ends[0], ends[1])))
    return bool(shared > UNDETERMINED * np.ptp(scale(ends)))


def _ranked(
    layout: Layout, values: Array, rows: list[list[str]]
) -> tuple[list[list[str]], list[str]]:
    """The rows, with a parameter's many columns in the order of their effect on f."""
    shown, notes = [], []
    for name, slot in layout.slots.items():
        places = list(range(len(rows))[slot]) if isinstance(slot, slice) else [slot]
        role = layout.entries[places[0]].role
        many = len(places) >= RANKED_FROM if role is Role.LENGTHSCALE else len(places) > MOST_ROWS
        if many and role is not Role.SHAPE:
            places.sort(key=lambda place: -_effect(layout.entries[place], float(values[place])))
            notes.append(f"{name} is ranked: the column that matters most comes first")
        if len(places) > MOST_ROWS:
            notes.append(f"{len(places) - SHOWN_ROWS} more of {name} are in summary()")
            del places[SHOWN_ROWS:]
        shown += [rows[place] for place in places]
    return shown, notes


def _effect(entry: Entry, value: float) -> float:
    """How much f changes over the spread of the entry's column, up to a common factor."""
    if entry.role is Role.COEFFICIENT:
        return abs(value) / entry.default.unit
    ratio = value / entry.default.typical
    return 1 / ratio if entry.role is Role.LENGTHSCALE else ratio


def _status(entry: Entry, value: float, floored: bool) -> str:
    if not entry.is_free:
        return "fixed"
    status = f"learned under {entry.setting!r}" if isinstance(entry.setting, Prior) else "learned"
    for side, bound in zip(("lower", "upper"), entry.bounds, strict=True):
        unit = bound if entry.default.positive else entry.default.unit
        is_near = math.isclose(value, bound, rel_tol=0, abs_tol=1e-6 * unit)
        if is_near or (floored and side == "lower"):
            status += f", at its {side} bound"
    return status


def _prior(entry: Entry) -> str:
    limits = ", from {} to {}".format(*map(entry.show, entry.support))
    if isinstance(entry.setting, Prior):
        return repr(entry.setting) + limits * isinstance(entry.setting, Jeffreys)
    text = f"{entry.prior!r}{' in days' if entry.default.in_days else ''}, by default"
    if entry.is_pooled:
        members = "columns" if entry.role is Role.LENGTHSCALE else "levels"
        text = f"hierarchical over the {members}, by default"
    return text if entry.is_unconstrained else text + limits


def copies(problem: Problem) -> list[str]:
    if problem.copies is None:
        return []
    group, first = problem.copies.group, problem.copies.first
    repeated = np.flatnonzero(first[group] != np.arange(len(group)))
    return [
        f"exact repeats, y included, are counted once: {plural(len(repeated), 'duplicate row')}, "
        f"such as row {repeated[0]}, which repeats row {first[group[repeated[0]]]}"
    ]
