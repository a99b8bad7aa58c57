"""Where work runs: joblib's workers, and BLAS's threads."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from pickle import PicklingError
from typing import Any, TypeVar

from gpframe.memory import ALWAYS_FITS, free_bytes

Result = TypeVar("Result")

THREADS_PAY_FROM = 600  # rows of a dense factorisation
MOST_WORKERS = 8
WORKERS_PAY_FROM = 0.15  # seconds of work, once they are running
START_UP = 2.0  # seconds of work that repay starting them, in one call or over several


class _OneThread:
    """Caps BLAS at one thread while anyone is inside. Re-entrant, and safe across threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.depth = 0
        self.pools: list[Any] | None = None
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if self.pools is None:
                from threadpoolctl import ThreadpoolController

                self.pools = ThreadpoolController().select(user_api="blas").lib_controllers
            if self.depth == 0:
                self.before = [pool.num_threads for pool in self.pools]
                for pool in self.pools:
                    pool.set_num_threads(1)
            self.depth += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.depth -= 1
            if self.depth == 0:
                for pool, count in zip(self.pools or [], self.before, strict=True):
                    pool.set_num_threads(count)


one_thread, _AS_IT_IS = _OneThread(), nullcontext()
_forgone = 0.0  # seconds of work that could have been shared, but ran here
_in_task = ContextVar("in_task", default=False)  # a task starts no workers of its own


def threads_for(rows: int) -> AbstractContextManager[None]:
    """BLAS's threads where they pay for matrices of this many rows, and one thread elsewhere."""
    return one_thread if rows < THREADS_PAY_FROM and not _in_task.get() else _AS_IT_IS


def workers_for(tasks: int, seconds: float, numbers: float = 0) -> int | None:
    """joblib's n_jobs for this many tasks. `joblib.parallel_config` is obeyed.

    Without it, workers are used if the `seconds` of work that lie ahead repay them, and only as
    many as have room for `numbers` float64 values each.
    """
    import joblib

    backend, n_jobs = joblib.parallel.get_active_backend()
    if tasks <= 1 or _in_task.get():
        return 1
    if n_jobs is not None or type(backend) is not joblib.parallel.LokyBackend:
        return n_jobs
    if seconds < max(WORKERS_PAY_FROM, START_UP - _forgone):
        return 1
    room = free_bytes() / (8 * numbers) if 8 * numbers > ALWAYS_FITS else math.inf
    return max(1, int(min(joblib.cpu_count(), MOST_WORKERS, room)))


def spread(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    seconds: float,
    numbers: float = 0,
) -> Iterator[Result]:
    """function(*task) for each task, in order, each on one BLAS thread wherever it runs."""
    global _forgone
    import joblib

    n_jobs, done = workers_for(len(tasks), seconds, numbers), 0
    if n_jobs != 1:
        if type(joblib.parallel.get_active_backend()[0]) is joblib.parallel.LokyBackend:
            _forgone = START_UP
        pool = joblib.Parallel(n_jobs, return_as="generator", batch_size=1, max_nbytes=None)
        try:
            for result in pool(joblib.delayed(_on_one_thread)(function, task) for task in tasks):
                yield result
                done += 1
        except (PicklingError, BrokenExecutor):
            if workers_for(len(tasks), 0) != 1:
                raise
            _forgone = 0.0  # nobody asked for workers, so code that cannot travel runs here
    for task in tasks[done:]:
        began = time.perf_counter()
        result = _on_one_thread(function, task)
        _forgone += (time.perf_counter() - began) * (seconds > WORKERS_PAY_FROM)
        yield result


def _on_one_thread(function: Callable[..., Result], task: tuple[Any, ...]) -> Result:
    token = _in_task.set(True)
    try:
        with one_thread:
            return function(*task)
    finally:
        _in_task.reset(token)
