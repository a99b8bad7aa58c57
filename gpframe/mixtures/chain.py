"""A mixture's Markov chain, as the driver runs it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from gpframe.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.columns import spreads
from gpframe.mixtures.hyperpriors import Hyperpriors
from gpframe.parallel import workers_for
from gpframe.samplers.driver import Chain, Draws, Schedule
from gpframe.samplers.slice import SliceWalker
from gpframe.samplers.target import FunctionTarget

MOST_LABELS = 2**25  # stored over all partitions; a byte each while there are at most 256 clusters
MANY = 12  # clusters in a chain that starts from many
THREADS_PAY_FROM = 2e6  # rows reseated in a whole fit


class Moves(NamedTuple):
    """A step is `rounds` of: proposed `splits` and `merges`, Gibbs `sweeps`, and slice updates."""

    rounds: int = 1
    sweeps: int = 1
    splits: float = 1.0
    merges: float = 4.0
    guided_share: float = 0.2

    @classmethod
    def suiting(cls, n: int, d: int, rounds: int | None) -> "Moves":
        """Where a round takes microseconds, a draw is worth several."""
        cost = (n + 100) * (1 + d**2 / 50) + d**3 / 10
        rounds = rounds or int(np.clip(2000 / cost, 1, 6))
        return cls(
            rounds,
            splits=float(np.clip(1000 / n, 0.25, 0.5)),
            merges=float(np.clip(n**0.5 / 3, 8, 40)),
        )

    def searching(self) -> "Moves":
        """For warm-up, when there may be many clusters still to find."""
        return self._replace(splits=3 * self.splits, guided_share=0.6)


class MixtureChain(Chain):
    """Its whole state is `labels` and `theta`. Every `thin`-th partition after warm-up is kept.

    For its first `loose` steps dof stays at its low start. A high one makes clusters alike, and if
    all of them are then pairs of groups, no single split is accepted.
    """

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

        priors, own = self.hyperpriors.priors, self.hyperpriors.own
        kept = ((self.drawn + np.arange(count)) % self.thin == 0) & (not warming)
        self.drawn += 0 if warming else count
        slots, size = np.where(kept, np.cumsum(kept) - 1, -1), len(priors)
        records = np.empty((count, size + 3))
        partitions = np.empty((kept.sum(), len(self.X)), np.int32)
        # numba would compile again for arrays that are read-only or in another order.
        X, self.labels, self.theta, priors = (
            np.require(array, requirements=["C", "W"])
            for array in (self.X, self.labels, self.theta, priors)
        )
        plan = (*(self.moves.searching() if warming else self.moves), self.rng)
        loose, held = min(count, self.loose), priors.copy()
        held[at.DOF, at.SAMPLED], self.loose = 0, self.loose - loose
        ends = range(count + 1) if own else sorted({0, loose, count})
        for steps in map(slice, ends, ends[1:]):
            outputs = (records[steps], partitions, slots[steps])
            tally = run(
                X, self.labels, self.theta, held if steps.start < loose else priors, *plan, *outputs
            )
            if own:
                records[steps, size + 1] = self._slide_own(tally, priors)
                records[steps, :size] = self.theta[:size]
        return {
            "theta": records[None, :, :size],
            "n_clusters": records[None, :, size].astype(int),
            "lp": records[None, :, size + 1],
            "splits_and_merges": records[None, :, size + 2].astype(int),
            "partitions": partitions[None].astype(np.min_scalar_type(partitions.max(initial=0))),
        }

    def _slide_own(self, tally: Array, priors: Array) -> float:
        """Slice-sample the settings whose priors are the user's own. Returns the log posterior."""
        from gpframe.mixtures.loops.steps import log_posterior

        theta, own, d = self.theta, self.hyperpriors.own, self.X.shape[1]
        places = list(own)
        lower, upper, unit = priors[places][:, [at.LOWER, at.UPPER, at.UNIT]].T
        logged = np.array([not at.MEANS <= index < at.MEANS + d for index in own])

        def log_density(position: Array) -> float:
            x = position * unit
            x[logged] = np.exp(np.minimum(position[logged], 700))
            theta[places] = x
            if not ((lower < x) & (x < upper)).all():
                return -np.inf
            value = sum(prior.log_density(theta[index]) for index, prior in own.items())
            return value + log_posterior(tally, theta, priors) + position[logged].sum()

        position = theta[places] / unit
        position[logged] = np.log(theta[places][logged])
        walker = SliceWalker(FunctionTarget(log_density, None, False), position, self.rng)
        if walker.lp == -np.inf:
            raise ValueError(
                f"The density of {list(own.values())} is zero at the start, {theta[places]}. "
                "Set the prior's support to the interval where it is positive."
            )
        position = walker.step(warming=False)["position"]
        return log_density(position) - position[logged].sum()


def sample(
    X: Array,
    hyperpriors: Hyperpriors,
    moves: Moves,
    schedule: Schedule,
    starts: list[str],
    thin: int,
    rng: np.random.Generator,
) -> Draws:
    """Run the chains, which take their `starts` in turn."""
    X = np.array(X, order="C")
    chains = []
    for index, stream in enumerate(schedule.streams(rng)):
        many = starts[index % len(starts)] == "many"
        labels = _many_clusters(X, stream) if many else np.zeros(len(X))
        chains.append(
            MixtureChain(X, labels, hyperpriors, moves, stream, thin, schedule.warmup // 3)
        )
    work = X.size * moves.rounds * (schedule.warmup + schedule.draws) * schedule.chains
    with (
        _threads(schedule.chains)
        if work > THREADS_PAY_FROM and not hyperpriors.own
        else nullcontext()
    ):
        return schedule.run(chains)


def _threads(chains: int) -> AbstractContextManager[Any]:
    """Compiled steps release the GIL, so threads serve, and spare new processes loading numba."""
    import joblib

    workers = workers_for(chains, np.inf)
    if workers_for(chains, 0) != 1 or workers == 1:  # the user has chosen, or there is no choice
        return nullcontext()
    return joblib.parallel_config("threading", n_jobs=workers)


def _many_clusters(X: Array, rng: np.random.Generator) -> Array:
    """Each row with the nearest of some rows picked at random."""
    from scipy.cluster.vq import vq

    scaled = (X - X[0]) / spreads(X)
    return vq(scaled, rng.choice(scaled, min(MANY, (len(X) + 3) // 2, len(X)), replace=False))[0]
