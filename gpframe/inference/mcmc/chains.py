"""A posterior held as draws. `draws["values"]` is (chains, draws, values)."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.foundation.report import plural
from gpframe.inference.fit import Fit, Points
from gpframe.inference.latent.base import Latent
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.latent.sampled import SampledLatent
from gpframe.inference.mcmc.joint import lag_one
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Draws

DRAWS = "draws."  # before their names, among a fit's records
WATCHED = 3  # latent values, those that mix worst


def draws_of(fit: Fit) -> Draws:
    """Empty, unless MCMC made the fit. Where f was sampled, "f" holds it at the distinct inputs."""
    return {n.removeprefix(DRAWS): v for n, v in fit.records.items() if n.startswith(DRAWS)}


def restore(problem: Problem, records: dict[str, Array]) -> Fit:
    values = records[DRAWS + "values"]
    values = values.reshape(values.shape[0] * values.shape[1], -1)
    points = Points(values, np.full(len(values), 1 / len(values)))
    if DRAWS + "f" in records:
        latent: Latent = SampledLatent(problem, records["anchors"])
        states = records[DRAWS + "f"].reshape(len(values), len(problem.functions), -1)
        states = states if len(problem.functions) > 1 else states[:, 0]
        leaves = [leaf for one in problem.functions for leaf, _ in one.kernel.leaves()]
        of_kernel = [slot for leaf in leaves for slot in leaf.free.values()]
        runs = changes(values[:, problem.layout.free[problem.layout.positions(of_kernel)]])
        return Fit(WeightedGPs(latent, values, points.weights, states, runs), points, records)
    new = changes(values)  # a draw that repeats the one before only adds to its weight
    weights = np.bincount(np.cumsum(new) - 1) / len(values)
    gps = WeightedGPs(ExactLatent(problem), values[new], weights, np.zeros((len(weights), 0)))
    return Fit(gps, points, records)


def changes(values: Array) -> Array:
    """Whether each row differs from the one before."""
    return np.append(True, np.any(values[1:] != values[:-1], axis=1))


def diagnose(fit: Fit) -> Diagnostics:
    """Of each learned parameter, and of the latent values that mix worst."""
    layout, draws = fit.problem.layout, draws_of(fit)
    watched = {layout.entries[place].name: draws["values"][..., place] for place in layout.free}
    if (f := draws.get("f")) is not None:
        rows = fit.problem.repeats.first
        names = [f"{name}[{row}]" for name in fit.problem.likelihood.latents() for row in rows]
        watched |= {names[i]: f[..., i] for i in np.argsort(-lag_one(f))[:WATCHED]}
    return Diagnostics.of(watched, draws)


def notes(fit: Fit, diagnostics: Diagnostics) -> list[str]:
    chains, draws = draws_of(fit)["values"].shape[:2]
    found = [f"{plural(chains, 'chain')} of {plural(draws, 'draw')}", *diagnostics.problems()]
    if names := list(diagnostics.ess)[len(fit.problem.layout.learned) :]:
        ess, rhat = (
            min(map(diagnostics.ess.__getitem__, names)),
            max(map(diagnostics.rhat.__getitem__, names)),
        )
        found.append(f"f, where it mixes worst: ESS {ess:.0f}, R-hat {rhat:.3f}")
    return found
