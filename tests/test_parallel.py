"""Threads: order, limits, errors, and no use of BLAS's own."""

import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import lapack
from threadpoolctl import threadpool_info, threadpool_limits

from gpframe import Model
from gpframe.foundation.parallel import in_threads, thread_count
from gpframe.kernels import Matern52


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        yield


def test_two_items_run_at_once_and_come_back_in_order():
    meeting = threading.Barrier(2, timeout=20)

    def meet(item):
        meeting.wait()
        return item, blas_threads(), thread_count(), np.geterr()["over"]

    with np.errstate(over="raise"):
        assert in_threads(meet, "abcd") == [(item, 1, 1, "raise") for item in "abcd"]
    assert blas_threads() == 2


def test_a_limit_on_blas_is_a_limit_on_threads():
    def whose(_):
        time.sleep(0.01)
        return threading.get_ident()

    with threadpool_limits(1):
        assert set(in_threads(whose, range(4))) == {threading.get_ident()}


@pytest.mark.parametrize("bad", [0, 1])
def test_an_error_reaches_the_caller_and_stops_the_rest(bad):
    begun = []

    def fail(item):
        begun.append(item)
        time.sleep(0.01)
        return [][0] if item == bad else item

    with pytest.raises(IndexError):
        in_threads(fail, range(1000))
    assert len(begun) < 1000


def test_a_large_problem_gives_one_answer_in_any_threads_and_never_on_blass_own(monkeypatch):
    allowed, factor = [], lapack.dpotrf

    def watched(*arguments, **options):
        allowed.append(blas_threads())
        return factor(*arguments, **options)

    monkeypatch.setattr(lapack, "dpotrf", watched)
    X = np.random.default_rng(0).standard_normal((900, 3))
    objective = Model(Matern52()).objective(X, np.sin(X[:, 0]))
    shared = np.hstack(objective.value_and_gradient(objective.start))
    with threadpool_limits(1):
        assert_allclose(shared, np.hstack(objective.value_and_gradient(objective.start)), rtol=1e-8)
    assert set(allowed) == {1}
