"""A sampled posterior as ArviZ data. The costly groups are computed when they are first read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.inference.fit import Fit
from gpframe.inference.mcmc.chains import changes, draws_of, every_draw
from gpframe.inference.space import Space
from gpframe.inference.target import PriorTarget
from gpframe.kernels.functional import VALUE
from gpframe.parameters.layout import Layout
from gpframe.priors import Jeffreys
from gpframe.samplers import FittedProposal
from gpframe.samplers.driver import Schedule
from gpframe.samplers.export import Deferred, Variable, sample_stats, to_arviz
from gpframe.samplers.target import Mode


def inference_data(fit: Fit) -> Any:
    problem, layout, data = fit.problem, fit.problem.layout, fit.problem.data
    draws = draws_of(fit)
    shape = draws["values"].shape[:2]
    coords: dict[str, list[Any]] = {"column": [str(c.label) for c in problem.schema.columns]}

    def per_row(compute: Callable[[Fit], Array]) -> Variable:
        values = Deferred(partial(_per_row, fit, compute, shape), (*shape, len(data)))
        return Variable(values, ("row",))

    def parameters(read: Callable[[Any], Array | Deferred]) -> dict[str, Variable]:
        """Each learned parameter, from read(its place or places among the values)."""
        variables = {}
        for name, slot in layout.slots.items():
            learned = [place for place in layout.free if layout.entries[place].parameter == name]
            if learned and isinstance(slot, slice):
                labels = [layout.entries[place].name[len(name) + 1 : -1] for place in learned]
                dim = "column" if labels == coords["column"] else f"{name}_column"
                coords[dim], variables[name] = labels, Variable(read(learned), (dim,))
            elif learned:
                variables[name] = Variable(read(slot))
        return variables

    groups = {
        "posterior": parameters(lambda places: draws["values"][..., places]),
        "sample_stats": sample_stats(draws),
        "log_likelihood": {"y": per_row(_log_likelihood)},
        "posterior_predictive": {"y": per_row(_replicates)},
        "observed_data": {"y": Variable(data.y, ("row",))},
        "constant_data": {
            "X": Variable(data.X, ("row", "column")),
            **{name: Variable(values, ("row",)) for name, values in data.known.items()},
        },
    }
    if "f" in draws or not layout.learned:
        names = problem.likelihood.latents()
        for index, name in enumerate(names):
            is_f = index == 0 and not problem.likelihood.is_relative
            groups["posterior"]["f" if is_f else f"f_{name}"] = per_row(partial(_function, index))
    if layout.learned and not any(isinstance(e.setting, Jeffreys) for e in layout.learned):
        groups["prior"] = parameters(
            _PriorDraws(layout, len(fit.points.values), int(fit.records["seed"])).deferred
        )
    return to_arviz(groups, coords)


def _per_row(fit: Fit, compute: Callable[[Fit], Array], shape: tuple[int, ...]) -> Array:
    draws, rows = len(fit.points.values), len(fit.problem.data)
    require_memory(
        3 * draws * rows, f"{draws:,} draws for each of {rows:,} rows", "Keep fewer draws."
    )
    return compute(fit).reshape(*shape, rows)


def _components(fit: Fit) -> Array:
    """Which component of `every_draw` each draw is, where f is integrated out."""
    return np.cumsum(changes(fit.points.values)) - 1


def _training_f(fit: Fit) -> Array:
    problem, gps = fit.problem, every_draw(fit.problem, fit.records)
    f = gps.states
    if "f" not in draws_of(fit):
        rng = np.random.default_rng([int(fit.records["seed"]), 0])
        f = gps.sample(_components(fit), problem.distinct, VALUE, None, rng)
    return problem.stack(problem.split(f))[..., problem.repeats.group]


def _function(index: int, fit: Fit) -> Array:
    f = _training_f(fit)
    return f[index] if f.ndim > 2 else f


def _log_likelihood(fit: Fit) -> Array:
    """Given f where that was sampled, and otherwise given the other rows."""
    data, gps = fit.problem.data, every_draw(fit.problem, fit.records)
    likelihood = gps.likelihood(gps.values)
    if "f" in draws_of(fit):
        return likelihood.log_density(data.y, _training_f(fit), **data.known)
    return likelihood.predict(*gps.left_out(), **data.known).log_density(data.y)[_components(fit)]


def _replicates(fit: Fit) -> Array:
    rng = np.random.default_rng([int(fit.records["seed"]), 1])
    likelihood = fit.gps.likelihood(fit.points.values)
    return likelihood.draw(_training_f(fit), rng, **fit.problem.data.known)


class _PriorDraws:
    """One chain of draws from the prior, which are made when any parameter's are first read."""

    def __init__(self, layout: Layout, count: int, seed: int) -> None:
        self.layout, self.count, self.seed = layout, count, seed

    @lazy
    def values(self) -> Array:
        return _draw_prior(self.layout, self.count, np.random.default_rng([self.seed, 2]))

    def read(self, places: Any) -> Array:
        return self.values[None, :, places]

    def deferred(self, places: Any) -> Deferred:
        return Deferred(partial(self.read, places), (1, self.count, *np.shape(places)))


def _draw_prior(layout: Layout, count: int, rng: np.random.Generator) -> Array:
    """(count, values) from the prior: directly where each can be drawn from, else by a chain."""
    space = Space(layout)
    if not space.log_prior.pools:
        values = layout.values(np.tile(layout.start, (count, 1)))
        try:
            for index, prior in space.log_prior.priors.items():
                lower, upper = layout.learned[index].support
                draws = prior.sample(20 * count, rng)
                values[:, layout.free[index]] = draws[(lower < draws) & (draws < upper)][:count]
            return values
        except (NotImplementedError, ValueError):  # no way to draw, or too few within the limits
            pass
    target, size = PriorTarget(space), len(layout.learned)
    origin = Mode(space.position(layout.start), np.eye(size))
    target.modes = [origin]
    positions = FittedProposal().run(target, [origin], Schedule(count, 2000, 1), rng)["position"]
    return layout.values(space.vector(positions[0])[0])
