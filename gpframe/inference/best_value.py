"""Every parameter at its best value: the posterior is one conditioned GP."""

import numpy as np

from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array
from gpframe.inference.fit import Fit, Points
from gpframe.inference.latent.base import Evaluation, Marginalised
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.objective import Objective
from gpframe.inference.search.modes import maximise
from gpframe.inference.weighted import WeightedGPs
from gpframe.parameters import Role

UNCONVERGED = (
    "The approximation to f did not converge, so this posterior is unreliable. "
    "Check the mean and the amplitude against the scale of f, or use MCMC()."
)


class ConvergenceWarning(UserWarning):
    """An approximation stopped before it was accurate."""


def fit(latent: Marginalised) -> Fit:
    objective, vector = maximise(Objective(latent))
    problem, layout = objective.problem, objective.layout
    values = objective.latent.in_effect(layout.values(vector))
    if len(problem.data) <= len(problem.trend.places):
        # The mean passes through every row, and a scale of 0 would claim certainty from that.
        for place in (*layout.places(Role.SCALE), *layout.places(Role.NOISE)):
            if layout.entries[place].is_unconstrained and latent.closed_forms(strict=True).size:
                values[place] = layout.start_values[place]
    return _result(objective.latent, values, objective.latent.at_best_value().evaluate(values))


def update(old: Fit, latent: Marginalised) -> Fit:
    """`latent` is for the old rows and then more, with every parameter fixed as in the old fit."""
    values, state = latent.problem.layout.start_values, old.gps.states[0]
    if isinstance(latent, ExactLatent):
        return _result(latent, values, latent.extend(old.gps.conditioned(old.gps.runs[0])))
    return _result(latent, values, latent.evaluate(values, start=latent.extended(state)))


def _result(latent: Marginalised, values: Array, found: Evaluation) -> Fit:
    records = {"values": values, "log_marginal_likelihood": np.array(found.log_evidence)}
    if len(found.state):
        records |= {"site_precision": found.state[0], "site_shift": found.state[1]}
        records |= {"settled": np.array(found.converged)}
    if not found.converged:
        warn_user(UNCONVERGED, ConvergenceWarning)
    result = restore(latent, records)
    result.gps.keep(found)
    return result


def restore(latent: Marginalised, records: dict[str, Array]) -> Fit:
    values, one = records["values"][None], np.ones(1)
    names = [name for name in ("site_precision", "site_shift") if name in records]
    states = np.array([[records[name] for name in names]])
    gps = WeightedGPs(latent.at_best_value(), values, one, states)
    return Fit(
        gps, Points(values, one), records, [] if records.get("settled", True) else [UNCONVERGED]
    )
