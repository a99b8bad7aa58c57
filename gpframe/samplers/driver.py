"""The one driver: chains, warm-up, random streams, workers, progress and Ctrl-C."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpframe.data import as_count
from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import how_many_fit, require_memory
from gpframe.foundation.parallel import configured_workers, one_thread, share
from gpframe.foundation.progress import progress_bar

Draws = dict[str, Array]  # each of shape (chains, draws, ...)

# Warm-up is cut here. Between windows, tuning may learn from all the chains together.
WINDOW_ENDS = (0.1, 0.25, 0.5, 0.85, 1.0)
# With this many numbers in its arrays, a chain spends its time in NumPy, and threads pay.
THREADS_FROM = 10**6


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


@dataclass(frozen=True)
class Schedule:
    draws: int = 1000
    warmup: int = 500
    chains: int = 4

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("warmup", 0), ("chains", 1)):
            object.__setattr__(self, name, as_count(getattr(self, name), name, least))

    def require_room(self, values: int) -> None:
        """Refuse a run whose records cannot fit, if each step records this many values."""
        steps = max(self.draws, self.warmup)
        # Each step has statistics too, and joining and diagnosing the records makes copies.
        numbers = self.chains * (4 * steps * (values + 3) + 1000)
        what = f"Keeping {self.chains:,} chains of {steps:,} steps"
        require_memory(numbers, what, "Ask for fewer draws, warm-up steps or chains.")

    def streams(self, rng: np.random.Generator) -> list[np.random.Generator]:
        """An independent stream for each chain."""
        return np.random.default_rng(rng.integers(2**63, size=4)).spawn(self.chains)

    def run(self, chains: list[Any], retune: Retune | None = None, numbers: float = 0) -> Draws:
        """Warm up, then draw. A chain needs room for `numbers` float64 values.

        The list is left holding the chains as they ended. Ctrl-C stops the workers, and returns the
        draws that every chain has finished.
        """
        ends = np.unique([0, *(round(share * self.warmup) for share in WINDOW_ENDS)])
        blocks: list[Draws] = []
        with progress_bar("sampling", "steps", self.warmup + self.draws) as bar, one_thread:
            run = _Run(chains, numbers, bar)
            for count, end in zip(np.diff(ends), ends[1:], strict=True):
                window = _join(run.advance(int(count), True, []), axis=1)
                if retune:
                    retune(chains, window, end == self.warmup)
            try:
                run.advance(self.draws, False, blocks)
            except KeyboardInterrupt:
                if not blocks:
                    raise
                kept = sum(next(iter(block.values())).shape[1] for block in blocks)
                warn_user(f"Interrupted: keeping {kept} draws of each chain.")
        return _join(blocks, axis=1)


class _Run:
    """Advances all chains in blocks: short ones here, longer ones where workers must be fed."""

    def __init__(self, chains: list[Chain], numbers: float, bar: Any) -> None:
        self.chains, self.bar = chains, bar
        threaded = chains[0].threaded or numbers >= THREADS_FROM
        self.threads = how_many_fit(numbers) if threaded else 1
        on_workers = (configured_workers() or 1) > 1
        self.block_seconds = 1.0 if on_workers or threaded else 0.1
        self.longest = math.inf if on_workers or threaded else 50  # Ctrl-C loses the last block
        self.size = 1  # steps in the next block

    def advance(self, count: int, warming: bool, blocks: list[Draws]) -> list[Draws]:
        while count:
            size = min(count, self.size)
            tasks = [(chain, size, warming) for chain in self.chains]
            chains, records, seconds = zip(*share(_advance, tasks, self.threads), strict=True)
            self.chains[:] = chains
            timely = 1 + size * self.block_seconds / sum(seconds, 1e-9)
            self.size = int(min(timely, 4 * self.size, self.longest))
            blocks.append(_join(records, axis=0))
            count -= size
            self.bar.update(size)
        return blocks


def _advance(chain: Chain, count: int, warming: bool) -> tuple[Chain, Draws, float]:
    began = time.perf_counter()
    return chain, chain.advance(count, warming), time.perf_counter() - began


def _join(pieces: Sequence[Draws], axis: int) -> Draws:
    return {name: np.concatenate([piece[name] for piece in pieces], axis) for name in pieces[0]}
