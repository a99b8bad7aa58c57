"""A mixture's Markov chains, and how long they run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures.columns import spreads
from gpframe.mixtures.hyperpriors import Hyperpriors
from gpframe.mixtures.layout import DOF, SAMPLED
from gpframe.mixtures.summary import LEAST_COUNT_ESS, poor_mixing
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Chain, Draws, Schedule

MOST_LABELS = 2**25  # stored over all partitions; a byte each while there are at most 256 clusters
PREDICTION_DRAWS = (20, 1000)  # the fewest and the most draws that predictions average over
MOST_CORRELATIONS = 2**18  # stored over all draws, unless that leaves too few of those
SETTLING = 20  # updates that fit the base to a chain's first partition, before any row moves
MANY = 12  # clusters in a chain that starts from many
LEAST_DOUBLED = 500  # draws; fewer might not count as enough even if they were independent
MOST_COST = 400_000  # of a draw, over rounds and clusters, in a doubled run: a few milliseconds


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
    """Its whole state is `labels` and `theta`.

    `strides` are the thinning intervals of partitions and correlations.

    For the next `held` steps dof stays at its low start. A high one makes clusters alike, and if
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
        strides: tuple[int, int] = (1, 1),
    ) -> None:
        self.X, self.hyperpriors, self.moves, self.rng = X, hyperpriors, moves, rng
        self.strides = strides
        self.labels, self.theta = labels.astype(np.int32) + 1, hyperpriors.theta.copy()
        self.drawn = self.held = 0

    def step(self, warming: bool) -> dict[str, Any]:
        return {name: values[0] for name, values in self.advance(1, warming).items()}

    def advance(self, count: int, warming: bool) -> Draws:
        from gpframe.mixtures.loops.steps import run

        if 0 < self.held < count:
            first, rest = (self.advance(part, warming) for part in (self.held, count - self.held))
            return {name: np.concatenate([first[name], rest[name]], axis=1) for name in first}
        priors, empty = self.hyperpriors.priors, self.hyperpriors.empty
        if self.held:
            priors, self.held = priors.copy(), self.held - count
            priors[DOF, SAMPLED] = 0
        kept = ((self.drawn + np.arange(count)[:, None]) % self.strides == 0) & (not warming)
        self.drawn += 0 if warming else count
        slots = np.where(kept, np.cumsum(kept, axis=0) - 1, -1)
        size, d = len(priors), self.hyperpriors.width
        records = np.empty((count, size + 3))
        partitions = np.empty((kept[:, 0].sum(), len(self.X)), np.int32)
        correlations = np.empty((kept[:, 1].sum(), d * d))
        # numba would compile again for arrays that are read-only or in another order.
        X = np.require(self.X, requirements=["C", "W"])
        self.labels, self.theta = self.labels.copy(), self.theta.copy()
        moves = tuple(self.moves.searching() if warming else self.moves)
        outputs = (records, partitions, correlations, slots)
        run(X, self.labels, self.theta, priors, empty, moves, self.rng, outputs)
        return {
            "theta": records[None, :, :size],
            "n_clusters": records[None, :, size].astype(int),
            "lp": records[None, :, size + 1],
            "splits_and_merges": records[None, :, size + 2].astype(int),
            "partitions": partitions[None].astype(np.min_scalar_type(partitions.max(initial=0))),
            "correlations": correlations.reshape(1, len(correlations), d, d),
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
        self.chains: list[MixtureChain] = []
        n, d = len(X), hyperpriors.width
        self.thin = -(-schedule.draws // max(1, MOST_LABELS // (n * schedule.chains)))
        used = np.clip(MOST_CORRELATIONS / max(d * d, 1), *PREDICTION_DRAWS)
        self.stride = self.thin * int(max(1, schedule.draws * schedule.chains / self.thin // used))
        # The cost of a round, for each cluster, in units of about 10 ns.
        self.cost = (n + 100) * (1 + d**2 / 50 + (X.shape[1] - d) / 4) + d**3 / 10
        rounds = rounds or int(np.clip(1000 / self.cost, 1, 4))
        # A merge is refused in about d³ operations, so those cost a fixed share of a sweep's n d².
        self.moves = Moves(rounds, splits=0.5, merges=float(np.clip(n / (50 * max(d, 1)), 4, 50)))

    def sample(self, starts: list[str]) -> Draws:
        """Warm up and draw. The chains take their `starts` in turn."""
        strides, settling = (self.thin, self.stride), Moves(sweeps=0, splits=0.0)
        for index, stream in enumerate(self.schedule.streams(self.rng)):
            many = starts[index % len(starts)] == "many"
            labels = _many_clusters(self.X, stream) if many else np.zeros(len(self.X))
            chain = MixtureChain(self.X, labels, self.hyperpriors, settling, stream, strides)
            chain.held = 0 if many else SETTLING + self.schedule.warmup // 3
            chain.advance(SETTLING, warming=True)
            chain.moves = self.moves
            self.chains.append(chain)
        return self.schedule.run(self.chains, _rescue)

    def should_double(self, found: Draws, diagnostics: Diagnostics) -> bool:
        """Whether the run has not mixed, and one that is still affordable might."""
        counts = found["n_clusters"]
        finished = counts.shape[1] == self.schedule.draws  # and not cut short by Ctrl-C
        ess = diagnostics.ess
        longer = max(2, LEAST_COUNT_ESS / ess["n_clusters"], LEAST_COUNT_ESS / ess["partition"])
        cost = longer * self.moves.rounds * self.cost * (counts.mean() + 3)
        affordable = finished and self.schedule.draws >= LEAST_DOUBLED and cost <= MOST_COST
        return affordable and bool(poor_mixing(diagnostics))

    def double(self, found: Draws) -> Draws:
        """Go on for as long again, and keep every other draw.

        Where chains mix slowly, more splits and merges are worth their cost.
        """
        rounds, merges = 2 * self.moves.rounds, max(self.moves.merges, 16.0)
        self.moves = self.moves._replace(rounds=rounds, splits=2.0, merges=merges)
        earlier = {name: values[:, ::2] for name, values in found.items()}
        for chain in self.chains:
            chain.moves, chain.drawn = self.moves, earlier["lp"].shape[1]
        later = replace(self.schedule, draws=self.schedule.draws // 2, warmup=0).run(self.chains)
        return {name: np.concatenate([earlier[name], later[name]], axis=1) for name in found}


def _rescue(chains: Sequence[MixtureChain], window: Draws, done: bool) -> None:
    """In warm-up, move a chain that has plainly missed some clusters to where the best one is.

    A lower log posterior alone would not show that, since finer partitions are more numerous.
    """
    lp, counts = window["lp"], window["n_clusters"].mean(axis=1)
    best = lp.mean(axis=1).argmax()
    for index, chain in enumerate(chains):
        behind = lp[index].max() < lp[best].min() and counts[index] < counts[best]
        if behind and not chain.held and not done:
            chain.labels, chain.theta = chains[best].labels, chains[best].theta


def _many_clusters(X: Array, rng: np.random.Generator) -> Array:
    """Each row with the nearest of some rows picked at random."""
    from scipy.cluster.vq import vq

    scaled = (X - X[0]) / spreads(X)
    return vq(scaled, rng.choice(scaled, min(MANY, (len(X) + 3) // 2, len(X)), replace=False))[0]
