"""What every sampler offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array, Seed
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Chain, Draws, Schedule
from gpframe.samplers.export import Variable, sample_stats, to_arviz
from gpframe.samplers.target import FunctionTarget, Mode, Target, starts_apart


class Walker(Chain):
    """A chain that moves a `position` over a target. Its steps record "position" and "lp"."""

    def __init__(self, target: Target, position: Array, rng: np.random.Generator) -> None:
        self.rng = rng
        self.place(target, position)

    def place(self, target: Target, position: Array) -> None:
        """Put the chain at a position, under a target that another move may have changed."""
        self.target, self.position, self.lp = target, position, target.value(position)

    def resume(self, position: Array, lp: float) -> None:
        """Go on from where another move has left the chain, whose log density is known."""
        self.position, self.lp = position, lp

    def record(self, **statistics: Any) -> dict[str, Any]:
        further = self.target.record(self.position, self.lp, self.rng)
        return {"position": self.position, "lp": float(self.lp), **statistics, **further}


class Sampler(Immutable, ABC):
    """A Markov transition, and how it is tuned. It knows a log density and nothing else."""

    needs_gradient: ClassVar[bool] = False

    @abstractmethod
    def walker(self, target: Target, position: Array, rng: np.random.Generator) -> Walker: ...

    def retune(self, walkers: Sequence[Any], window: Draws, last: bool) -> None:
        """Learn from a window of warm-up, pooled over the chains."""

    def run(
        self,
        target: Target,
        origins: Sequence[Mode],
        schedule: Schedule,
        rng: np.random.Generator,
        numbers: float = 0,
    ) -> Draws:
        """Run chains that start apart, around the `origins`."""
        streams = schedule.streams(rng)
        starts = starts_apart(target, origins, streams)
        self.survey(target, starts)
        walkers = [self.walker(target, *pair) for pair in zip(starts, streams, strict=True)]
        return schedule.run(walkers, self.retune, numbers)

    def survey(self, target: Target, starts: Sequence[Array]) -> None:
        """Find out what the sampler must know of the target before it starts."""

    def sample(
        self,
        log_density: Callable[..., Any],
        start: Any,
        gradient: Callable[..., Any] | None = None,
        *,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        rng: Seed = None,
        names: Sequence[str] | None = None,
    ) -> Any:
        """Draw from any log density, and return ArviZ data.

        Chains start around `start`, which is a number, a vector, or one row for each chain. The
        draws are the variable "x", or one variable for each of `names`.
        """
        if self.needs_gradient and gradient is None:
            raise ValueError(f"{type(self).__name__} needs gradient=. Without one, use Slice().")
        schedule, starts = Schedule(draws, warmup, chains), read_starts(start, chains, names)
        schedule.require_room(starts.shape[1])
        target = FunctionTarget(log_density, gradient, scalar=np.ndim(start) == 0)
        spread = np.eye(starts.shape[1]) * (len(starts) == 1)
        origins = [Mode(centre, spread) for centre in starts]
        found = self.run(target, origins, schedule, np.random.default_rng(rng))
        return report(found, np.ndim(start) == 0, names)


def read_starts(start: Any, chains: int, names: Sequence[str] | None) -> Array:
    starts = np.array(start, dtype=float, ndmin=2)
    if starts.ndim > 2 or len(starts) not in (1, chains) or not starts.size:
        raise ValueError(f"start must be a vector, or {chains} rows of them: got {starts.shape}.")
    if not np.isfinite(starts).all():
        raise ValueError(f"start must be finite: got {start!r}.")
    if names is not None and len(set(names) - {"chain", "draw"}) != starts.shape[1]:
        raise ValueError(f"names must be {starts.shape[1]} distinct names: got {names!r}.")
    return starts


def report(draws: Draws, scalar: bool, names: Sequence[str] | None) -> Any:
    x = draws["position"]
    labels = names or [f"x[{index}]" for index in range(x.shape[2])]
    columns = dict(zip(labels, np.moveaxis(x, 2, 0), strict=True))
    Diagnostics.of(columns, draws).warn()
    if names or scalar:
        posterior = dict(zip(names or ["x"], map(Variable, columns.values()), strict=True))
    else:
        posterior = {"x": Variable(x, ("coordinate",))}
    return to_arviz({"posterior": posterior, "sample_stats": sample_stats(draws)})


def turn_to_draws(walkers: Sequence[Any], window: Draws, last: bool) -> None:
    """Give walkers a square root of the draws' covariance, shrunk toward the axes of their last."""
    root, positions = walkers[0].root, window["position"]
    if last or positions.shape[1] < 10:  # the last window is for tuning to the final root
        return
    # Scatter within chains: chains in separate modes say nothing about the width of either.
    offsets = positions - positions.mean(axis=1, keepdims=True)
    white = np.linalg.solve(root, offsets.reshape(-1, len(root)).T)
    size, count = white.shape
    covariance = (white @ white.T + 0.01 * np.eye(size)) / count
    trust = count / (count + size**2 + 5)
    shrunk = trust * covariance + (1 - trust) * np.diag(covariance.diagonal())
    root = root @ np.linalg.cholesky(shrunk)
    for walker in walkers:
        walker.turn(root)
