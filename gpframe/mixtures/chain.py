"""A mixture's Markov chains, and how long they run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures.columns import spreads
from gpframe.mixtures.hyperpriors import Hyperpriors
from gpframe.mixtures.layout import DOF, SAMPLED, TRIANGLE
from gpframe.mixtures.summary import LEAST_COUNT_ESS, poor_mixing
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Chain, Draws, Schedule

MOST_LABELS = 2**25  # stored over all partitions; a byte each while there are at most 256 clusters
MANY = 12  # clusters in a chain that starts from many
LEAST_DOUBLED = 500  # draws; fewer might not count as enough even if they were independent
MOST_COST = 600_000  # of a draw, over rounds and clusters, in a doubled run: a few milliseconds


class Moves(NamedTuple):
    """A step is `rounds` of: proposed `splits` and `merges`, Gibbs `sweeps`, and a new theta."""

    rounds: int = 1
    sweeps: int = 1
    splits: float = 1.0
    merges: float = 4.0
    guided_share: float = 0.2

    def searching(self) -> "Moves":
        """For warm-up, when there may be many clusters still to find."""
        return self._replace(splits=3 * self.splits, guided_share=0.6)


class MixtureChain(Chain):
    """Its whole state is `labels` and `theta`. Every `thin`-th partition after warm-up is kept.

    For its first `loose` steps dof stays at its low start. A high one makes clusters alike, and if
    all of them are then pairs of groups, no single split is accepted.
    """

    threaded = True

    def __init__(
        self,
        X: Array,
        labels: Array,
        hyperpriors: Hyperpriors,
        moves: Moves,
        rng: np.random.Generator,
        thin: int = 1,
        loose: int = 0,
    ) -> None:
        self.X, self.hyperpriors, self.moves, self.rng, self.thin = X, hyperpriors, moves, rng, thin
        self.labels, self.theta = labels.astype(np.int32) + 1, hyperpriors.theta.copy()
        self.drawn, self.loose = 0, loose

    def step(self, warming: bool) -> dict[str, Any]:
        return {name: values[0] for name, values in self.advance(1, warming).items()}

    def advance(self, count: int, warming: bool) -> Draws:
        from gpframe.mixtures.loops.steps import run

        if 0 < self.loose < count:
            first, rest = (self.advance(part, warming) for part in (self.loose, count - self.loose))
            return {name: np.concatenate([first[name], rest[name]], axis=1) for name in first}
        priors, empty = self.hyperpriors.priors, self.hyperpriors.empty
        if self.loose:
            priors, self.loose = priors.copy(), self.loose - count
            priors[DOF, SAMPLED] = 0
        kept = ((self.drawn + np.arange(count)) % self.thin == 0) & (not warming)
        self.drawn += 0 if warming else count
        slots, size = np.where(kept, np.cumsum(kept) - 1, -1), len(priors)
        records = np.empty((count, size + 3))
        partitions = np.empty((kept.sum(), len(self.X)), np.int32)
        # numba would compile again for arrays that are read-only or in another order.
        X = np.require(self.X, requirements=["C", "W"])
        self.labels, self.theta = self.labels.copy(), self.theta.copy()
        moves = self.moves.searching() if warming else self.moves
        run(X, self.labels, self.theta, priors, empty, *moves, self.rng, records, partitions, slots)
        return {
            "theta": records[None, :, :size],
            "n_clusters": records[None, :, size].astype(int),
            "lp": records[None, :, size + 1],
            "splits_and_merges": records[None, :, size + 2].astype(int),
            "partitions": partitions[None].astype(np.min_scalar_type(partitions.max(initial=0))),
        }


class Run:
    """All the chains of one fit. Where a round takes microseconds, a draw is worth several."""

    def __init__(
        self,
        X: Array,
        hyperpriors: Hyperpriors,
        schedule: Schedule,
        rounds: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.X, self.hyperpriors, self.schedule, self.rng = X, hyperpriors, schedule, rng
        n, d = len(X), hyperpriors.empty.shape[1] - TRIANGLE
        self.thin = -(-schedule.draws // max(1, MOST_LABELS // (n * schedule.chains)))
        self.cost = (n + 100) * (
            1 + d**2 / 50 + (X.shape[1] - d) / 4
        ) + d**3 / 10  # of a round, for each cluster
        rounds = rounds or int(np.clip(2000 / self.cost, 1, 4))
        # A merge is refused in about d³ operations, so those cost a fixed share of a sweep's n d².
        self.moves = Moves(rounds, splits=0.5, merges=float(np.clip(n / (50 * max(d, 1)), 4, 50)))

    def sample(self, starts: list[str]) -> Draws:
        """Warm up and draw. The chains take their `starts` in turn."""
        chains = []
        for index, stream in enumerate(self.schedule.streams(self.rng)):
            many = starts[index % len(starts)] == "many"
            labels = _many_clusters(self.X, stream) if many else np.zeros(len(self.X))
            chains.append(self._chain(labels, stream, self.schedule.warmup // 3))
        return self.schedule.run(chains)

    def should_double(self, found: Draws, diagnostics: Diagnostics) -> bool:
        """Whether the run has not mixed, and one that is still affordable might."""
        counts = found["n_clusters"]
        finished = counts.shape[1] == self.schedule.draws  # and not cut short by Ctrl-C
        longer = max(2, LEAST_COUNT_ESS / diagnostics.ess["n_clusters"])
        cost = longer * self.moves.rounds * self.cost * (counts.mean() + 3)
        affordable = finished and self.schedule.draws >= LEAST_DOUBLED and cost <= MOST_COST
        return affordable and bool(poor_mixing(diagnostics))

    def double(self, found: Draws) -> Draws:
        """Go on for as long again from the last stored partitions, and keep every other draw."""
        self.moves = self.moves._replace(rounds=2 * self.moves.rounds)
        earlier = {name: values[:, ::2] for name, values in found.items()}
        labels, thetas = found["partitions"][:, -1], found["theta"][:, :: self.thin][:, -1]
        chains = list(map(self._chain, labels, self.schedule.streams(self.rng)))
        for chain, theta in zip(chains, thetas, strict=True):
            chain.theta[: len(theta)], chain.drawn = theta, earlier["lp"].shape[1]
        later = replace(self.schedule, draws=self.schedule.draws // 2, warmup=0).run(chains)
        return {name: np.concatenate([earlier[name], later[name]], axis=1) for name in found}

    def _chain(self, labels: Array, rng: np.random.Generator, loose: int = 0) -> MixtureChain:
        return MixtureChain(self.X, labels, self.hyperpriors, self.moves, rng, self.thin, loose)


def _many_clusters(X: Array, rng: np.random.Generator) -> Array:
    """Each row with the nearest of some rows picked at random."""
    from scipy.cluster.vq import vq

    scaled = (X - X[0]) / spreads(X)
    return vq(scaled, rng.choice(scaled, min(MANY, (len(X) + 3) // 2, len(X)), replace=False))[0]
