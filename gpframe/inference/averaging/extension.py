"""A few later rows of a long series: the filters go on, and the points keep their weights.

Reweighting passes over all the rows at every point. It waits until the rows have grown by a
hundredth, which moves the parameters by about a tenth of their sd, or until some are surprising.
"""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.fit import Fit
from gpframe.inference.latent.base import NOTHING, Marginalised
from gpframe.inference.latent.exact import ExactLatent
from gpframe.solvers import StateSpace
from gpframe.solvers.conditioned import Conditioned

GROWTH = 0.01
SURPRISE = 0.3  # the sds by which the new rows' errors may move the overall scale


def extended(old: Fit, latent: Marginalised) -> tuple[dict[str, Array], list[Conditioned]] | None:
    """The new fit's records and its conditioned GPs; or None, if the points need new weights."""
    before, problem, records = old.gps.latent, latent.problem, old.records
    weighed, rows = records.get("weighed", len(old.problem.data)), len(problem.data)
    if not (isinstance(latent, ExactLatent) and isinstance(before, ExactLatent)):
        return None
    if not problem.plan.solver == old.problem.plan.solver == StateSpace():
        return None
    if rows > (1 + GROWTH) * weighed:
        return None
    gps, gains, excesses = [], [], []
    for run, values in zip(old.gps.runs, old.gps.values, strict=True):
        gp, fresh = old.gps.conditioned(run), latent.condition(values, NOTHING).solution
        is_same = np.array_equal(fresh.noise[: len(gp.solution.noise)], gp.solution.noise)
        if not is_same or run.start not in old.gps.kept:
            return None
        solution = gp.solution.with_more_rows(fresh.plan, fresh.noise, fresh.targets)
        gps.append(new := Conditioned(solution, problem.trend, values))
        gains.append(
            latent.log_evidences(values, new.quadratic, new.log_det)
            - before.log_evidences(values, gp.quadratic, gp.log_det)
        )
        excesses.append(new.quadratic - gp.quadratic - (rows - len(old.problem.data)))
    excess = records.get("excess", 0.0) + old.gps.weights @ excesses
    if not abs(excess) < SURPRISE * (2 * rows) ** 0.5:
        return None
    gain = np.logaddexp.reduce(np.log(old.gps.weights) + gains)
    moved = {name: records[name] + gain for name in ("log_density", "log_mass")}
    return records | moved | {"weighed": np.array(weighed), "excess": np.array(excess)}, gps
