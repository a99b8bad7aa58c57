"""Threads and workers: order, limits, errors, and a process that is left as it was found."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.linalg import lapack
from threadpoolctl import threadpool_info, threadpool_limits

from gpframe import Model
from gpframe.foundation import parallel
from gpframe.foundation.parallel import in_threads, one_thread, share, thread_count
from gpframe.kernels import Matern52
from gpframe.likelihoods import Gaussian, Poisson

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        yield


def all_at_once(count, function):
    """function() in each of `count` tasks, none of which ends until all have begun."""
    meeting = threading.Barrier(count, timeout=20)
    return in_threads(lambda _: (meeting.wait(), function())[1], range(count))


def test_items_run_at_once_in_the_callers_context_and_leave_no_threads():
    before = set(threading.enumerate())
    with np.errstate(over="raise"):
        found = all_at_once(2, lambda: (blas_threads(), thread_count(), np.geterr()["over"]))
    assert found == [(1, 1, "raise")] * 2
    assert in_threads(str.upper, "abcde") == list("ABCDE")
    assert blas_threads() == 2
    assert set(threading.enumerate()) <= before


def test_a_limit_on_blas_is_a_limit_on_threads():
    def whose(_):
        time.sleep(0.01)
        return threading.get_ident()

    with threadpool_limits(1):
        assert set(in_threads(whose, range(4))) == {threading.get_ident()}


@pytest.mark.parametrize("error", [IndexError, KeyboardInterrupt])
@pytest.mark.parametrize("bad", [0, 1])
def test_an_error_reaches_the_caller_and_stops_the_rest(bad, error):
    begun = []

    def fail(item):
        begun.append(item)
        time.sleep(0.01)
        if item == bad:
            raise error

    with pytest.raises(error):
        in_threads(fail, range(1000))
    assert len(begun) < 1000
    assert blas_threads() == 2


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_while_the_caller_waits_for_a_helper_does_not_leave_it_running():
    caller, ended = threading.get_ident(), []

    def interrupt():
        if threading.get_ident() != caller:
            time.sleep(0.05)
            signal.pthread_kill(caller, signal.SIGINT)
            time.sleep(0.05)
            ended.append(True)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        all_at_once(2, interrupt)
    assert (ended, blas_threads()) == ([True], 2)


def test_a_large_problem_gives_the_same_bits_in_any_threads_and_never_uses_blass_own(monkeypatch):
    allowed, factor = [], lapack.dpotrf

    def watched(*arguments, **options):
        allowed.append(blas_threads())
        return factor(*arguments, **options)

    monkeypatch.setattr(lapack, "dpotrf", watched)
    X = np.random.default_rng(0).standard_normal((1200, 3))
    objective = Model(Matern52()).objective(X, np.sin(X[:, 0]))
    shared = np.hstack(objective.value_and_gradient(objective.start))
    with threadpool_limits(1):
        assert_array_equal(shared, np.hstack(objective.value_and_gradient(objective.start)))
    assert set(allowed) == {1}


@pytest.mark.parametrize("likelihood", [Gaussian(), Poisson()])
def test_an_averaged_fit_is_the_same_in_any_threads(likelihood):
    rng = np.random.default_rng(0)
    X = rng.random((310, 2))
    y, model = rng.poisson(np.exp(1 + np.sin(5 * X[:, 0]))), Model(Matern52(), likelihood)
    shared = model.fit(X, y).summary()
    with threadpool_limits(1):
        assert_array_equal(shared, model.fit(X, y).summary())


class OtherThread:
    """Enters `one_thread` in another thread, and stays there until it is told to leave."""

    def __init__(self):
        self.inside, self.may_leave = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=self.stay)
        self.thread.start()
        assert self.inside.wait(20)

    def stay(self):
        with one_thread:
            self.allowed = thread_count()
            self.inside.set()
            self.may_leave.wait(20)
            self.cap = blas_threads()

    def leave(self):
        self.may_leave.set()
        self.thread.join()


def test_overlapping_calls_keep_the_cap_until_the_last_one_leaves():
    with one_thread:
        other = OtherThread()
    other.leave()
    assert (other.cap, other.allowed, blas_threads()) == (1, 2, 2)


def test_a_call_does_not_keep_other_threads_from_setting_a_limit():
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    thread_count()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == 1


def test_a_limit_that_the_user_sets_during_a_call_stays():
    with threadpool_limits(3):
        other = OtherThread()
    other.leave()
    assert blas_threads() == 2


def test_ctrl_c_at_any_moment_leaves_the_limit_as_it_was():
    def interrupted_at(step):
        steps = itertools.count()

        def profile(frame, event, _):
            if event in ("call", "c_return") and next(steps) == step:  # where signals are handled
                raise KeyboardInterrupt

        try:
            sys.setprofile(profile)
            with one_thread, one_thread:
                pass
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return next(steps) > step  # Python ignores an interrupt that lands in a finaliser

    for step in itertools.takewhile(interrupted_at, itertools.count()):
        assert blas_threads() == 2, step
        with one_thread:
            assert (blas_threads(), thread_count()) == (1, 2), step
    assert step > 20


class ProcessWide:
    """A stand-in for threadpoolctl's controller of a BLAS."""

    internal_api = "openblas"

    def __init__(self, count):
        self.num_threads = count

    def set_num_threads(self, count):
        self.num_threads = count


class PerThread(ProcessWide, threading.local):
    internal_api = "mkl"


def test_mkl_is_capped_and_restored_in_each_thread(monkeypatch):
    mkl = PerThread(3)
    monkeypatch.setattr(parallel, "_libraries", lambda: [mkl])
    assert all_at_once(3, lambda: mkl.num_threads) == [1, 1, 1]
    mkl.set_num_threads(2)
    with one_thread:
        other = OtherThread()
        assert (thread_count(), other.allowed) == (2, 3)
    assert mkl.num_threads == 2
    other.leave()


def test_64_cores_are_used_beside_a_serial_blas_and_few_items_divide_them(monkeypatch):
    libraries = [ProcessWide(1), ProcessWide(64)]
    monkeypatch.setattr(parallel, "_libraries", lambda: libraries)
    assert all_at_once(64, thread_count) == [1] * 64
    assert all_at_once(4, thread_count) == [16] * 4
    assert [library.num_threads for library in libraries] == [1, 64]


@pytest.mark.parametrize("variable", ["VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"])
def test_under_accelerate_the_environment_sets_the_limit(monkeypatch, variable):
    monkeypatch.setattr(parallel, "_libraries", list)
    for name in parallel.LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for count in (1, 5):
        monkeypatch.setenv(variable, str(count))
        assert thread_count() == count


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_call_has_the_users_limit_and_its_own_threads():
    def child():
        sys.exit((blas_threads(), all_at_once(2, blas_threads), blas_threads()) != (2, [1, 1], 2))

    other = OtherThread()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    other.leave()
    process.join(30)
    assert process.exitcode == 0


@needs_fork
def test_fits_start_no_workers_and_work_in_a_process_pool_afterwards():
    script = """
import multiprocessing, threading, warnings
from concurrent.futures import ProcessPoolExecutor
import numpy as np, psutil
from gpframe import Model, inference, kernels

def fit(seed):
    x = np.linspace(0, 9, 150)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 150)
    model = Model(kernels.Matern52(), inference=inference.MCMC(100, 100))
    return model.fit(x, y, rng=seed).latent([1.0]).interval()

warnings.simplefilter("ignore")
here = fit(0)
assert not psutil.Process().children() and threading.active_count() == 1
multiprocessing.set_start_method("fork")  # which fails if anything has chosen one
with ProcessPoolExecutor(1) as pool:
    assert pool.submit(fit, 0).result() == here
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
def test_a_configured_backend_runs_lambdas_on_arrays_that_they_can_change(backend):
    def change(array):
        array += 1
        process = os.getpid()
        return lambda: (array[0], process)

    tasks = [(np.full(200_000, index),) for index in range(3)]  # large enough for a memmap
    with joblib.parallel_config(backend, n_jobs=2):
        values, processes = zip(*(result() for result in share(change, tasks)), strict=True)
    assert values == (1, 2, 3)
    assert (os.getpid() in processes) == (backend == "threading")


def test_the_users_own_workers_are_reused_and_start_none_of_their_own():
    def nested():
        return set(share(os.getpid, [()] * 4)) == {os.getpid()}

    with joblib.parallel_config(n_jobs=2), joblib.Parallel() as theirs:
        assert all(theirs(joblib.delayed(nested)() for _ in range(2)))
        workers = {child.pid for child in multiprocessing.active_children()}
        assert set(share(os.getpid, [()] * 4)) <= workers
        assert set(theirs(joblib.delayed(os.getpid)() for _ in range(4))) <= workers
