"""Where work runs: in threads, or on joblib's workers.

BLAS's own threads are never used. They wait for each other by spinning, so when another program
takes a core and two of them must share one, a factorisation takes 40 to 100 times as long. Threads
here sleep while they wait, and leave their share to the caller if they are slow to start.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from pickle import PicklingError
from typing import Any, TypeVar

from gpframe.foundation.memory import ALWAYS_FITS, free_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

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


one_thread = _OneThread()
_forgone = 0.0  # seconds of work that could have been shared, but ran here
_in_task = ContextVar("in_task", default=False)  # a task starts no threads or workers of its own


def thread_count() -> int:
    """As many as BLAS was allowed, so that OPENBLAS_NUM_THREADS and threadpoolctl are obeyed."""
    if _in_task.get():
        return 1
    with one_thread:
        return min(one_thread.before, default=os.cpu_count() or 1)


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most: int = MOST_WORKERS
) -> list[Result]:
    """function(item) for each item, shared among threads. It pays where NumPy does the work.

    No more than `most` run at once, which bounds the memory of their temporaries.
    """
    tasks = list(enumerate(items))
    waiting, results = iter(tasks), {}

    def work() -> None:
        try:
            for index, item in waiting:
                results[index] = _on_one_thread(function, (item,))
        finally:
            list(waiting)  # after an error or Ctrl-C, leave the others nothing to do

    with one_thread:
        if len(tasks) <= 1 or thread_count() == 1:
            return [function(item) for _, item in tasks]
        count, pool = min(len(tasks), thread_count(), most), _pool(os.getpid())
        others = [pool.submit(copy_context().run, work) for _ in range(count - 1)]
        try:
            work()
        finally:
            for other in others:
                if not other.cancel():
                    other.result()
    return [results[index] for index, _ in tasks]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "gpframe")


def share(function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    """function(*task) for each task, in order: in threads, unless joblib is told otherwise."""
    other_backend, n_jobs = _configured()
    if other_backend or n_jobs == 1:
        yield from spread(function, tasks, math.inf)
        return
    step = 8 * min(thread_count(), 2)  # few results are held at once
    for first in range(0, len(tasks), step):
        yield from in_threads(lambda task: function(*task), tasks[first : first + step])


def _configured() -> tuple[bool, int | None]:
    """What `joblib.parallel_config` says: whether it names another backend, and its n_jobs."""
    if "joblib" not in sys.modules:  # then nobody has, and its import can wait
        return False, None
    from joblib.parallel import LokyBackend, get_active_backend

    backend, n_jobs = get_active_backend()
    return type(backend) is not LokyBackend, n_jobs


def workers_for(tasks: int, seconds: float, numbers: float = 0) -> int | None:
    """joblib's n_jobs for this many tasks. `joblib.parallel_config` is obeyed.

    Without it, workers are used if the `seconds` of work that lie ahead repay them, and only as
    many as have room for `numbers` float64 values each.
    """
    if tasks <= 1 or _in_task.get():
        return 1
    other_backend, n_jobs = _configured()
    if other_backend or n_jobs is not None:
        return n_jobs
    if seconds < max(WORKERS_PAY_FROM, START_UP - _forgone):
        return 1
    import joblib

    room = free_bytes() / (8 * numbers) if 8 * numbers > ALWAYS_FITS else math.inf
    return max(1, int(min(joblib.cpu_count(), MOST_WORKERS, room)))


def spread(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    seconds: float,
    numbers: float = 0,
) -> Iterator[Result]:
    """function(*task) for each task, in order, on the processes that `workers_for` allows."""
    global _forgone
    n_jobs, done = workers_for(len(tasks), seconds, numbers), 0
    if n_jobs != 1:
        import joblib

        if not _configured()[0]:
            _forgone = START_UP
        pool = joblib.Parallel(n_jobs, return_as="generator", batch_size=1, max_nbytes=None)
        try:
            for result in pool(joblib.delayed(_on_one_thread)(function, task) for task in tasks):
                yield result
                done += 1
        except (PicklingError, BrokenExecutor):
            if any(_configured()):
                raise
            _forgone = 0.0  # nobody asked for workers, so code that cannot travel runs here
    for task in tasks[done:]:
        began = time.perf_counter()
        result = _on_one_thread(function, task)
        if seconds > WORKERS_PAY_FROM:
            _forgone += time.perf_counter() - began
        yield result


def _on_one_thread(function: Callable[..., Result], task: tuple[Any, ...]) -> Result:
    token = _in_task.set(True)
    try:
        with one_thread:
            return function(*task)
    finally:
        _in_task.reset(token)
