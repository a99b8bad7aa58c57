"""The one driver: chains, warm-up, random streams, workers, progress and Ctrl-C."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpframe.data import as_count
from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array
from gpframe.foundation.parallel import one_thread, share, spread, workers_for
from gpframe.foundation.progress import progress_bar

Draws = dict[str, Array]  # each of shape (chains, draws, ...)

# Warm-up is cut here. Between windows, tuning may learn from all the chains together.
WINDOW_ENDS = (0.1, 0.25, 0.5, 0.85, 1.0)


class Chain(ABC):
    """The state of a Markov chain, with its own random stream. It travels to workers by pickle.

    Its draws must not depend on how the steps are divided among calls to `advance`.
    """

    rows: int | None = None  # if set, it is that many chains in lockstep, along a first axis
    threaded = False  # whether its steps release the GIL, so that threads serve as workers

    @abstractmethod
    def step(self, warming: bool) -> dict[str, Any]:
        """Make one transition, and return what should be recorded of it."""

    def advance(self, count: int, warming: bool) -> Draws:
        """The records of `count` steps, each of shape (rows, steps, ...)."""
        with np.errstate(all="ignore"):  # a wild proposal is rejected, and a NaN is an error
            steps = [self.step(warming) for _ in range(count)]
        records = {name: np.array([step[name] for step in steps]) for name in steps[0]}
        if self.rows is None:
            return {name: values[None] for name, values in records.items()}
        return {name: values.swapaxes(0, 1) for name, values in records.items()}


# retune(chains, the last window's records, whether warm-up is now over) may change the chains.
Retune = Callable[[Sequence[Any], Draws, bool], None]
# reconsider(chains, the draws) is True if those draws should count as more warm-up, and be redone.
Reconsider = Callable[[Sequence[Any], Draws], bool]
MOST_REPEATS = 2


@dataclass(frozen=True)
class Schedule:
    draws: int = 1000
    warmup: int = 500
    chains: int = 4

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("warmup", 0), ("chains", 1)):
            object.__setattr__(self, name, as_count(getattr(self, name), name, least))

    def streams(self, rng: np.random.Generator) -> list[np.random.Generator]:
        """An independent stream for each chain."""
        return np.random.default_rng(rng.integers(2**63, size=4)).spawn(self.chains)

    def run(
        self,
        chains: Sequence[Chain],
        retune: Retune | None = None,
        numbers: float = 0,
        reconsider: Reconsider | None = None,
    ) -> Draws:
        """Warm up, then draw. A chain needs room for `numbers` float64 values.

        Ctrl-C stops the workers and returns the draws that every chain has finished.
        """
        ends = np.unique([0, *(round(share * self.warmup) for share in WINDOW_ENDS)])
        blocks: list[Draws] = []
        with progress_bar("sampling", "steps", self.warmup + self.draws) as bar, one_thread:
            run = _Run(list(chains), self.warmup + self.draws, numbers, bar)
            for count, end in zip(np.diff(ends), ends[1:], strict=True):
                window = _join(run.advance(int(count), True, []), axis=1)
                if retune:
                    retune(run.chains, window, end == self.warmup)
            draws: Draws = {}
            try:
                draws = _join(run.advance(self.draws, False, blocks), axis=1)
                for _ in range(MOST_REPEATS if self.warmup else 0):
                    if not (reconsider and reconsider(run.chains, draws)):
                        break
                    run.remaining, bar.total = self.draws, bar.n + self.draws
                    draws = _join(run.advance(self.draws, False, []), axis=1)
            except KeyboardInterrupt:
                if not blocks:
                    raise
                draws = draws or _join(blocks, axis=1)
                kept = next(iter(draws.values())).shape[1]
                warn_user(f"Interrupted: keeping {kept} draws of each chain.")
        return draws


class _Run:
    """Advances all chains in blocks: short ones here, longer ones where workers must be fed."""

    def __init__(self, chains: list[Chain], steps: int, numbers: float, bar: Any) -> None:
        self.chains, self.remaining, self.numbers, self.bar = chains, steps, numbers, bar
        self.pace = 0.0  # seconds of work in one step of all the chains
        self.steps = 0

    def advance(self, count: int, warming: bool, blocks: list[Draws]) -> list[Draws]:
        while count:
            ahead = self.pace * self.remaining if self.steps > 1 else 0.0  # step one may compile
            threaded = self.chains[0].threaded and ahead > 0
            if not threaded and workers_for(len(self.chains), ahead, self.numbers) == 1:
                size = min(count, 1 + self.steps, 50, 1 + int(0.1 / (self.pace or 1)))
            else:
                size = min(count, 1 + int(1.0 / (self.pace or 1)))
            tasks = [(chain, size, warming) for chain in self.chains]
            if threaded:
                results = share(_advance, tasks)
            else:
                results = spread(_advance, tasks, ahead, self.numbers)
            chains, records, seconds = zip(*results, strict=True)
            self.chains, self.pace = list(chains), sum(seconds) / size
            blocks.append(_join(records, axis=0))
            count -= size
            self.remaining -= size
            self.steps += size
            self.bar.update(size)
        return blocks


def _advance(chain: Chain, count: int, warming: bool) -> tuple[Chain, Draws, float]:
    began = time.perf_counter()
    return chain, chain.advance(count, warming), time.perf_counter() - began


def _join(pieces: Sequence[Draws], axis: int) -> Draws:
    return {name: np.concatenate([piece[name] for piece in pieces], axis) for name in pieces[0]}
