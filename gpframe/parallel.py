"""Where work runs: joblib's workers, and BLAS's threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from gpframe.memory import ALWAYS_FITS, free_bytes

Result = TypeVar("Result")

THREADS_PAY_FROM = 600  # rows of a dense factorisation
WORKERS_PAY_FROM = {"cold": 2.0, "warm": 0.15}  # seconds of work; starting workers takes a second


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
_workers = "cold"


def threads_for(rows: int) -> AbstractContextManager[None]:
    """BLAS's threads where they pay for matrices of this many rows, and one thread elsewhere."""
    return one_thread if rows < THREADS_PAY_FROM else nullcontext()


def spread(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    seconds: float,
    numbers: float = 0,
) -> Iterator[Result]:
    """function(*task) for each task, in order, each on one BLAS thread wherever it runs.

    `joblib.parallel_config` is obeyed. Without it, workers are used if the `seconds` of work that
    lie ahead repay them, and only as many as have room for `numbers` float64 values each.
    """
    global _workers
    import joblib

    backend, n_jobs = joblib.parallel.get_active_backend()
    if n_jobs is None and type(backend) is joblib.parallel.LokyBackend:
        n_jobs = 1
        if seconds > WORKERS_PAY_FROM[_workers] and len(tasks) > 1:
            n_jobs = joblib.cpu_count()
            if 8 * numbers > ALWAYS_FITS:
                n_jobs = max(1, min(n_jobs, int(free_bytes() / (8 * numbers))))
            _workers = "warm"
    if n_jobs == 1 or len(tasks) <= 1:
        return (_on_one_thread(function, task) for task in tasks)
    pool = joblib.Parallel(n_jobs, return_as="generator", batch_size=1, max_nbytes=None)
    return pool(joblib.delayed(_on_one_thread)(function, task) for task in tasks)


def _on_one_thread(function: Callable[..., Result], task: tuple[Any, ...]) -> Result:
    with one_thread:
        return function(*task)
