"""A posterior held as draws. `draws["values"]` is (chains, draws, values).

Its records hold the draws, and the "kept" ones that predict, unless all of them do.
"""

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import plural
from gpframe.inference.deterministic import Exact
from gpframe.inference.fit import Fit, Points
from gpframe.inference.latent.sampled import SampledLatent
from gpframe.inference.problem import Problem
from gpframe.inference.weighted import WeightedGPs
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Draws

DRAWS = "draws."  # before their names, among a fit's records
WATCHED = 3  # latent values, those that mix worst


def draws_of(fit: Fit) -> Draws:
    """Empty, unless MCMC made the fit. Where f was sampled, "f" holds it at the distinct inputs."""
    return {n.removeprefix(DRAWS): v for n, v in fit.records.items() if n.startswith(DRAWS)}


def named(draws: Draws) -> dict[str, Array]:
    """The inverse of `draws_of`."""
    return {DRAWS + name: values for name, values in draws.items()}


class SampledFit(Fit):
    @lazy
    def problem(self) -> Problem:  # type: ignore[override]
        """The coefficients have draws, even where predictions integrate them out."""
        return self.gps.problem.integrating(False)


def restore(problem: Problem, records: dict[str, Array]) -> Fit:
    values = np.concatenate(records[DRAWS + "values"])
    if (kept := records.get("kept.values")) is None:
        gps = every_draw(problem, records)
    elif "kept.f" in records:
        gps = _given_f(problem, None, kept, records["kept.weights"], records["kept.f"])
    else:
        latent = Exact().latent(problem.integrating())
        gps = WeightedGPs(latent, kept, records["kept.weights"], kept[:, :0])
    return SampledFit(gps, Points(values, np.full(len(values), 1 / len(values))), records)


def every_draw(problem: Problem, records: dict[str, Array]) -> WeightedGPs:
    values = np.concatenate(records[DRAWS + "values"])
    if (f := records.get(DRAWS + "f")) is not None:
        return _given_f(
            problem, records["anchors"], values, np.full(len(values), 1 / len(values)), f
        )
    new = changes(values)  # a draw that repeats the one before only adds to its weight
    weights = np.bincount(np.cumsum(new) - 1) / len(values)
    return WeightedGPs(Exact().latent(problem), values[new], weights, values[new, :0])


def _given_f(
    problem: Problem, anchors: Array | None, values: Array, weights: Array, f: Array
) -> WeightedGPs:
    functions, layout = problem.functions, problem.layout
    states = (
        f.reshape(len(values), len(functions), -1) if functions[1:] else f.reshape(len(values), -1)
    )
    slots = [slot for one in functions for slot in one.kernel.free_slots()]
    runs = changes(values[:, layout.free[layout.positions(slots)]])
    return WeightedGPs(SampledLatent(problem, anchors), values, weights, states, runs)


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
        watched |= {names[i]: f[..., i] for i in np.argsort(-_lag_one(f))[:WATCHED]}
    return Diagnostics.of(watched, draws)


def _lag_one(draws: Array) -> Array:
    """The autocorrelation of each column of (chains, draws, columns), about the overall mean."""
    offsets = draws - draws.mean(axis=(0, 1))
    lagged = np.einsum("cdk,cdk->k", offsets[:, 1:], offsets[:, :-1])
    return lagged / np.maximum(np.einsum("cdk,cdk->k", offsets, offsets), 1e-300)


def notes(fit: Fit, diagnostics: Diagnostics) -> list[str]:
    chains, draws = draws_of(fit)["values"].shape[:2]
    found = [f"{plural(chains, 'chain')} of {plural(draws, 'draw')}", *diagnostics.problems()]
    if names := list(diagnostics.ess)[len(fit.problem.layout.learned) :]:
        ess = min(diagnostics.ess[name] for name in names)
        rhat = max(diagnostics.rhat[name] for name in names)
        found.append(f"f, where it mixes worst: ESS {ess:.0f}, R-hat {rhat:.3f}")
    return found
