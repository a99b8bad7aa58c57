"""Times the tasks beside their peers, saves results.json and rewrites docs/speed.md."""

import argparse
import compileall
import contextlib
import cProfile
import gc
import multiprocessing
import os
import platform
import pstats
import re
import subprocess
import sys
import time
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import peers
import psutil
import report
import tasks  # noqa: F401 (it fills TASKS)
from task import TASKS, Sampled, clock
from threadpoolctl import threadpool_limits

import gpframe

COMPILED = report.HERE / "build"
ENVIRONMENT = {
    "NUMBA_CACHE_DIR": str(COMPILED),
    "MPLBACKEND": "Agg",
    "JAX_ENABLE_X64": "1",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
}
ROUNDS = 5
REPEAT_FOR = 3.0  # seconds of rounds, after which no other begins
SLOW = 3.0  # seconds, from which a first call is not repeated warm
LIMIT = 30.0  # seconds, after which any call is stopped
THREADED_ROWS = 1000  # below which the peers are faster on one thread


def build(name, size, seed):
    return TASKS[name].build(size, np.random.default_rng([seed, size, *name.encode()]))


def measure(name, is_peer, size, seed):
    """One call on new data. `overhead` is the time that making and scoring those took."""
    began, (*calls, truth) = time.perf_counter(), build(name, size, seed)
    gc.collect()
    with threadpool_limits(1) if is_peer and size < THREADED_ROWS else contextlib.nullcontext():
        answer, seconds = clock.time(calls[is_peer])
    found = {"seconds": seconds}
    if isinstance(answer, Sampled):
        from arviz_stats.base import array_stats

        found["ess"] = array_stats.ess(answer.draws, chain_axis=0, draw_axis=1).min()
        answer = answer.answer
    found["score"] = TASKS[name].score.of(answer, truth)
    found["GB"] = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6
    found["overhead"] = time.perf_counter() - began - seconds - clock.left_out
    return {key: float(f"{value:.4g}") for key, value in found.items()}


def serve(line, name, is_peer):
    warnings.simplefilter("ignore")
    clock.announce = line.send
    while True:
        line.send(measure(name, is_peer, *line.recv()))


class Side:
    """A process for one side of a task, which is paused while the other side is timed.

    gpframe's is a new interpreter. A peer's is forked, so that the peer is imported only once.
    """

    def __init__(self, name, is_peer):
        self.name, self.is_peer, self.process = name, is_peer, None

    def call(self, size, seed, limit):
        """The call's measurements, or the limit as a bound if its clock ran that long."""
        began = time.perf_counter()
        if self.process is None:
            self.start()
        self.process.resume()
        self.line.send((size, seed))
        while not isinstance(found := self.line.recv(), dict):
            if found and not self.line.poll(limit):  # the clock is running
                self.close()
                return {"seed": seed, "seconds": round(limit, 1), "stopped": True}
        self.process.suspend()
        found["wait"] = round(time.perf_counter() - began - found.pop("overhead"), 2)
        return {"seed": seed, **found}

    def start(self):
        for module in peers.MODULES.get(TASKS[self.name].peer, []) if self.is_peer else []:
            import_module(module)
        context = multiprocessing.get_context("fork" if self.is_peer else "spawn")
        self.line, far = context.Pipe()
        process = context.Process(target=serve, args=(far, self.name, self.is_peer))
        process.start()
        far.close()
        self.process, self.join = psutil.Process(process.pid), process.join

    def close(self):
        if self.process is not None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for member in [*self.process.children(recursive=True), self.process]:
                    member.kill()
            self.join()
        self.process = None


def our_call(ours, size, seed):
    """Made again in a new process if numba compiled loops, as it does once for an install."""
    began, found = time.time(), ours.call(size, seed, LIMIT)
    if all(file.stat().st_mtime < began for file in COMPILED.rglob("*.nbc")):
        return found
    ours.close()
    if seed:
        ours.call(TASKS[ours.name].sizes[0], 0, LIMIT)
    return ours.call(size, seed, LIMIT)


def measure_task(name, options):
    """A first call, and then at each size some rounds in which the two sides take turns."""
    task, ours, peer = TASKS[name], Side(name, False), Side(name, True)
    with contextlib.closing(ours), contextlib.closing(peer):
        first = our_call(ours, small := task.sizes[0], 0)
        result = {"first call": first.get("wait", LIMIT)}
        if not (options.ours or options.smoke or task.peer == "NumPyro"):  # it compiles each time
            peer.call(small, ROUNDS + 1, options.patience)
        for label, size in zip(
            report.SIZES, [small] if options.smoke else task.sizes, strict=False
        ):
            rounds = result[label] = {"size": size, "ours": [], "peer": []}
            if size != small:  # a large task may be the first to import numba
                our_call(ours, size, ROUNDS + 1)
            began, once = time.perf_counter(), options.smoke or first["seconds"] > SLOW
            for seed in [0] if once and size == small else range(1, ROUNDS + 1):
                rounds["ours"].append(our_call(ours, size, seed) if seed else first)
                if not options.ours:
                    limit = min(2.2 * rounds["ours"][-1]["seconds"], LIMIT)
                    rounds["peer"].append(peer.call(size, seed, max(limit, options.patience)))
                if time.perf_counter() - began > REPEAT_FOR:
                    break
    return result


def run(name, options):
    began, results = time.perf_counter(), report.load()
    result = measure_task(name, options)
    result["setting"] = setting(None if options.ours else TASKS[name].peer)
    if options.ours and name in results:
        result = report.with_earlier_peer(result, results[name])
    print(f"{time.perf_counter() - began:3.0f} s {report.row(name, result)}", flush=True)
    if not (options.smoke or options.trial):
        report.save(results | {name: result})


def setting(peer):
    """The machine, and then the versions."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    found = {
        "machine": f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores"
    }
    found |= {"Python": platform.python_version(), "gpframe": gpframe.__version__}
    found |= {name: version(name) for name in ("NumPy", "SciPy", "numba")}
    if peer in peers.MODULES:
        found[peer] = version(peer)
    elif peer:
        command = ["Rscript", "-e", f"cat(format(packageVersion('{peer}')))"]
        found[peer] = subprocess.check_output(command, text=True)
    return found


def profile(name):
    """Where gpframe's calling thread spends its time on the large size."""
    build(name, TASKS[name].sizes[0], 0)[0]()
    call = build(name, TASKS[name].sizes[1], 1)[0]
    with cProfile.Profile() as profiler:
        call()
    pstats.Stats(profiler).sort_stats("cumulative").print_stats("gpframe", 40)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Tasks: {', '.join(TASKS)}.")
    parser.add_argument("tasks", nargs="*", default=TASKS, help="their names; by default, all")
    parser.add_argument("--ours", action="store_true", help="keep the peers' recorded figures")
    parser.add_argument("--trial", action="store_true", help="record nothing")
    parser.add_argument("--smoke", action="store_true", help="one small call a side, unrecorded")
    parser.add_argument("--profile", action="store_true", help="profile gpframe at the large size")
    parser.add_argument("--patience", type=float, default=10, help="a peer's least limit, in s")
    options, failed = parser.parse_args(), []
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"no task is named {', '.join(unknown)}. Choose among {', '.join(TASKS)}.")
    os.environ.update(ENVIRONMENT)
    compileall.compile_dir(Path(gpframe.__file__).parent, quiet=1)  # as pip does on installing
    for name in options.tasks:
        try:
            profile(name) if options.profile else run(name, options)
        except (EOFError, ImportError) as error:  # a side has printed its traceback, or is absent
            print(f"{name} failed: {error!r}", file=sys.stderr)
            failed.append(name)
    sys.exit(f"These tasks failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
