"""Where work runs: in threads that end with the call, or on joblib's workers if the user says so.

BLAS's own threads are not used. They wait for each other by spinning, so when another program
takes a core and two of them must share one, a factorisation can take 40 times as long.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, partial
from operator import length_hint
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

LIMIT_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")

_lock = threading.RLock()
_allowed: dict[int, int] = {}  # for each thread inside `one_thread`, how many threads it may use
_shared_limits: dict[Any, int] = {}  # the process-wide limits that the last to leave restores


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _is_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set_limit(library: Any, count: int) -> None:
    # From threadpoolctl 3.8, the first thread to set OpenBLAS's limit shuts out all the others.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


def _restore(limits: dict[Any, int]) -> None:
    for library, count in limits.items():
        if library.num_threads == 1:  # or else the user has set another limit since
            _set_limit(library, count)
    limits.clear()


def _limit_from_environment() -> int:
    """For a BLAS that threadpoolctl cannot see, such as Apple's Accelerate."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    values = (os.environ.get(name, "") for name in LIMIT_VARIABLES)
    return min((int(one) for one in values if one.isdecimal() and int(one)), default=cores or 1)


@contextmanager
def _capped() -> Iterator[None]:
    thread, own_limits = threading.get_ident(), dict[Any, int]()

    def leave() -> None:
        with _lock:
            _allowed.pop(thread, None)
            _restore(own_limits)
            if not _allowed:
                _restore(_shared_limits)

    try:
        with _lock:
            counts = []
            for library in _libraries():
                limits = own_limits if _is_per_thread(library) else _shared_limits
                if (count := library.num_threads or 1) > 1:
                    limits[library] = count
                    _set_limit(library, 1)
                counts.append(limits.get(library, 1))
            _allowed[thread] = max(counts) if counts else _limit_from_environment()
        yield
        leave()
    except BaseException:  # which includes a Ctrl-C in the middle of leaving
        leave()
        raise


class _OneThread:
    """`with one_thread:` caps BLAS at one thread. It nests, and any threads may be inside at once.

    Ctrl-C can land between any two lines, where it would corrupt a count of entries. So the work is
    done when `with` looks up `__exit__`: only a thread's outermost block gets one that does
    anything, and if that is never called, its generator cleans up when it is collected.
    """

    def __enter__(self) -> None:
        pass

    @property
    def __exit__(self) -> Callable[..., Any]:
        if threading.get_ident() in _allowed:
            return lambda *_: None
        block = _capped()
        block.__enter__()
        return block.__exit__


one_thread = _OneThread()


def _forget_other_threads() -> None:
    """They do not survive a fork, so in the child they would never leave `one_thread`."""
    for thread in _allowed.keys() - {threading.get_ident()}:
        del _allowed[thread]
    if not _allowed:
        _restore(_shared_limits)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )


def thread_count() -> int:
    """As many as BLAS was allowed, so that OPENBLAS_NUM_THREADS and threadpoolctl are obeyed."""
    with one_thread:
        return _allowed[threading.get_ident()]


def _with_threads(count: int, function: Callable[[], Result]) -> Result:
    with one_thread:
        thread, before = threading.get_ident(), thread_count()
        try:
            _allowed[thread] = count
            return function()
        finally:
            _allowed[thread] = before


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most: int = sys.maxsize
) -> list[Result]:
    """[function(item) for item in items], in at most `most` threads, of which the caller is one.

    It pays where NumPy or numba does the work. Spare threads are left for the items to use.
    """
    tasks = list(enumerate(items))
    waiting, results, errors = iter(tasks), {}, list[BaseException]()

    def work() -> None:
        try:
            for index, item in waiting:
                results[index] = function(item)
        except BaseException as error:
            errors.append(error)
            list(waiting)  # leave the others nothing to do

    def assist(threads: int) -> None:
        try:
            if length_hint(waiting):
                _with_threads(threads, work)
        finally:
            finished.put(None)

    with one_thread:
        if (count := min(len(tasks), most, thread_count())) <= 1:
            return [function(item) for _, item in tasks]
        each, helpers, finished = thread_count() // count, [], SimpleQueue[None]()
        try:
            with suppress(RuntimeError):  # if the system has no more threads, fewer do the work
                for _ in range(count - 1):
                    helpers.append(threading.Thread(target=copy_context().run, args=(assist, each)))
                    helpers[-1].start()
            _with_threads(each, work)
            for _ in [helper for helper in helpers if helper.ident]:
                finished.get()  # Ctrl-C here, unlike in `join`, still leaves them to be joined
        finally:
            list(waiting)
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
    if errors:
        raise errors[0]
    return [results[index] for index, _ in tasks]


def configured_workers() -> int | None:
    """How many workers `joblib.parallel_config` asks for. None without it, or inside a worker."""
    if "joblib" not in sys.modules:  # then nobody has configured it, and its import can wait
        return None
    from joblib.parallel import LokyBackend, effective_n_jobs, get_active_backend

    backend, n_jobs = get_active_backend()
    if backend.nesting_level or (type(backend) is LokyBackend and n_jobs is None):
        return None
    return effective_n_jobs(n_jobs)


def share(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], most: int = sys.maxsize
) -> Iterator[Result]:
    """function(*task) for each task, in order: by `in_threads`, unless joblib is configured.

    Tasks must not rely on changing their arguments. Each thread holds at most four results.
    """
    calls = [partial(function, *task) for task in tasks]
    workers = configured_workers() if len(calls) > 1 else None
    batch = 4 * (workers or (min(most, thread_count()) if most > 1 else 1))
    for first in range(0, len(calls), batch):
        if workers and workers > 1:
            yield from _on_workers(calls[first : first + batch])
        else:
            yield from in_threads(partial.__call__, calls[first : first + batch], workers or most)


def _on_workers(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """`Parallel` gets no options, since with others than the user's it shuts down their workers."""
    import joblib

    jobs = (joblib.delayed(_in_worker)(_portable(call)) for call in calls)
    return [result() for result in joblib.Parallel()(jobs)]


def _in_worker(call: Callable[[], Callable[[], Result]]) -> Callable[[], Result]:
    return _portable(_with_threads(1, call()))


def _portable(value: Result) -> Callable[[], Result]:
    """Wrapped so that lambdas travel on any backend, and no array becomes a read-only memmap."""
    from joblib import wrap_non_picklable_objects

    return wrap_non_picklable_objects(lambda: value)
