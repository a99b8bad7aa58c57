"""Chains, workers, warnings, progress and Ctrl-C."""

import io
import os
import signal
import subprocess
import sys
import time

import arviz
import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from gpframe import Model
from gpframe.foundation import progress
from gpframe.inference import MCMC, weighted
from gpframe.inference.mcmc import latent
from gpframe.kernels import Matern52
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.samplers import NUTS, FittedProposal, SamplingWarning, Slice, driver

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
SHORT = {"draws": 60, "warmup": 60, "rng": 0}


def x_of(data):
    return data["posterior"]["x"].values


@pytest.mark.parametrize("sampler", [Slice(), NUTS(), FittedProposal()], ids=repr)
def test_draws_do_not_depend_on_the_workers(sampler):
    found = []
    for workers in (1, 2):
        with joblib.parallel_config(n_jobs=workers):
            found.append(x_of(sampler.sample(lambda x: -x @ x, [0, 0], lambda x: -2 * x, **SHORT)))
    assert_array_equal(*found)
    assert len(np.unique(found[0][:, 0, 0])) == 4


def test_a_dask_cluster_runs_the_chains_and_gives_the_same_draws():
    distributed = pytest.importorskip("distributed")
    x = np.linspace(0, 3, 15)
    model = Model(Matern52(), inference=MCMC(draws=40, warmup=40))
    expected = model.fit(x, np.sin(x**2), rng=0).latent(x).sd
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.Client(host="127.0.0.1", **options) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        found = model.fit(x, np.sin(x**2), rng=0).latent(x).sd
    assert len(stream.data) > 20
    assert_array_equal(found, expected)


@pytest.mark.parametrize("likelihood", [Gaussian(), Poisson()], ids=repr)
def test_chains_and_predictions_in_threads_give_the_same_draws(monkeypatch, likelihood):
    monkeypatch.setattr(driver, "THREADS_FROM", 0)
    monkeypatch.setattr(weighted, "THREADS_FROM", 0)
    monkeypatch.setattr(latent, "LOCKSTEP_UP_TO", 0)
    x, found = np.linspace(0, 3, 15), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            posterior = Model(Matern52(), likelihood, MCMC(20, 20)).fit(x, x.round(), rng=0)
            found.append(posterior.latent(x + 0.1).sample(50, rng=0))
    assert_array_equal(*found)


@pytest.mark.parametrize("schedule", [(10**11, 10, 4), (10, 10**11, 4), (10, 10, 10**11)])
def test_a_run_that_cannot_be_kept_is_refused_before_it_starts(schedule):
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB.*fewer draws"):
        Model(Matern52(), inference=MCMC(*schedule)).fit([0, 1, 2], [0, 1, 0])
    options = dict(zip(("draws", "warmup", "chains"), schedule, strict=True))
    with pytest.raises(MemoryError, match="fewer draws"):
        Slice().sample(lambda x: -x * x, 0.0, **options)


def test_intervals_show_progress_over_the_points_and_over_the_draws(monkeypatch):
    monkeypatch.setattr(weighted, "MOST_MOMENTS", 200)
    posterior = Model(Matern52(), inference=MCMC(20, 20, 1)).fit([0, 1, 2], [0, 1, 0], rng=0)
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", 0)
    posterior.latent(np.linspace(0, 2, 100)).interval()
    assert "predicting" in stream.getvalue()
    assert "averaging" in stream.getvalue()


def test_ctrl_c_keeps_the_finished_draws():
    calls = iter(range(10**9))

    def interrupted(x):
        if next(calls) == 9000:
            raise KeyboardInterrupt
        return -x * x

    with joblib.parallel_config(n_jobs=1), pytest.warns(UserWarning, match="Interrupted: keeping"):
        kept = x_of(Slice().sample(interrupted, 0.0, warmup=50, rng=0))
    whole = x_of(Slice().sample(lambda x: -x * x, 0.0, warmup=50, rng=0))
    assert 100 < kept.shape[1] < 1000
    assert_array_equal(kept, whole[:, : kept.shape[1]])


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_the_workers_of_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text("""
import joblib, pathlib, sys
from gpframe.samplers import Slice

class Density:
    def __init__(self, trips=0):
        self.trips = trips
        if trips > 12:  # to a worker and back: five blocks of warm-up, then one of draws
            pathlib.Path("under way").touch()
    def __reduce__(self):
        return Density, (self.trips + 1,)
    def __call__(self, x):
        return -x * x

with joblib.parallel_config(n_jobs=2):
    data = Slice().sample(Density(), 0.0, draws=2 * 10**6, warmup=5, chains=2, rng=0)
print(data["posterior"]["x"].shape[1], flush=True)
sys.stdin.read()
""")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as script:
        try:
            deadline = time.monotonic() + 60
            while not (tmp_path / "under way").exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            children = psutil.Process(script.pid).children()
            workers = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
            script.send_signal(signal.SIGINT)
            assert 0 < int(script.stdout.readline()) < 2 * 10**6
            assert len(workers) == 2
            assert psutil.wait_procs(workers, timeout=10)[1] == []
            assert b"steps" not in script.communicate(timeout=30)[1]  # no bar into a pipe
        finally:
            script.kill()


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_run_shows_progress_on_a_terminal_alone(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    Slice().sample(lambda x: time.sleep(0.01) or -x * x, 0.0, draws=30, warmup=0, chains=1, rng=0)
    assert ("sampling" in stream.getvalue()) == terminal


def test_poor_mixing_and_divergences_are_one_warning_that_says_what_to_do():
    def funnel(x):
        return -(x[0] ** 2) / 18 - x[0] - 0.5 * x[1] ** 2 * np.exp(-2 * x[0])

    def gradient(x):
        return [-x[0] / 9 - 1 + x[1] ** 2 * np.exp(-2 * x[0]), -x[1] * np.exp(-2 * x[0])]

    with pytest.warns(SamplingWarning, match=r"Raise draws.*divergences.*target_accept") as caught:
        data = NUTS(0.6, 6).sample(funnel, [0, 0], gradient, draws=150, warmup=100, rng=0)
    assert sum(warning.category is SamplingWarning for warning in caught) == 1
    assert data["sample_stats"]["diverging"].values.any()


def test_names_become_variables():
    data = Slice().sample(lambda x: -x @ x, [0, 0], names=["a", "b"], **SHORT)
    assert list(arviz.summary(data).index) == ["a", "b"]


@pytest.mark.parametrize(
    ("log_density", "options", "message"),
    [
        (lambda x: np.nan, {}, r"nan at x=\[1.5\]"),
        (lambda x: -x * x if x < 2 else np.nan, {}, r"nan at x=\[\d"),
        (lambda x: -np.inf, {}, r"impossible.*x=\[1.5\]"),
        (lambda x: [x, x], {}, "one number"),
        (lambda x: -x * x, {"draws": 0}, "draws must be"),
        (lambda x: -x * x, {"names": ["a", "b"]}, "names must be"),
    ],
)
def test_bad_input_is_named(log_density, options, message):
    with pytest.raises(ValueError, match=message):
        Slice().sample(log_density, 1.5, rng=0, **options)
