"""Times gpframe beside its peers, checks that the answers agree, and records the results.

Each contender lives in a process of its own, so that no thread pool or setting leaks into another,
and they take turns, so that a slow minute falls on all of them. See README.md.
"""

import argparse
import compileall
import contextlib
import gc
import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatch
from importlib.metadata import PackageNotFoundError, version
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from renewal import renewed
from report import OURS, RESULTS, ROOT, write_table

Summary = dict[str, Any]

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def shared_table(name: str) -> np.ndarray:
    """A table from ../shared/data, as a record array."""
    path = ROOT.parent / "shared" / "data" / f"{name}.csv"
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def as_answer(result: Any) -> Summary:
    return {"answer": [] if result is None else np.ravel(result).tolist()}


def close(tolerance: float) -> Callable[[Summary, Summary], str | None]:
    """A check that two answers differ by at most this share of the largest entry."""

    def check(ours: Summary, theirs: Summary) -> str | None:
        if not theirs["answer"]:
            return None
        gap = np.abs(np.subtract(ours["answer"], theirs["answer"])).max()
        share = gap / np.abs(theirs["answer"]).max()
        return None if share <= tolerance else f"differs by {share:.1e} of the answer"

    return check


def with_evidence(value: float) -> Summary:
    return {"evidence": float(value), "note": f"{value:.3f}".replace("-", "−")}


def reaches(ours: Summary, theirs: Summary) -> str | None:
    """A check that gpframe's optimum is at least as good, to a hundredth of a nat."""
    return None if ours["evidence"] > theirs["evidence"] - 0.01 else "a better optimum"


@dataclass(frozen=True)
class Contender:
    prepare: Callable[[], Callable[[], Any]]  # not timed; returns the call that is
    packages: Sequence[str] = ()  # whose versions are recorded
    environment: Mapping[str, str] = field(default_factory=dict)
    warm_up: bool = True  # call once before timing
    fresh: bool = False  # time the first call in a new process, every round
    rounds: int | None = None  # fewer than the case's, for a slow peer
    limit: float | None = None  # seconds, after which it is stopped and a bound is reported


@dataclass(frozen=True)
class Case:
    """`summarise` turns what a call returns into a small dictionary, and is not timed.

    Four of its keys are read here. "seconds" replaces the time taken. "work" makes the figure a
    rate, work / seconds. "cost" is a figure that is no time, such as memory. "note" is printed.
    """

    key: str
    title: str
    contenders: Mapping[str, Contender]  # those not named "gpframe…" are the peers
    at_least: float | None = None  # the target, in times better than the best peer
    at_most: float | None = None  # or in multiples of its cost; with no peer, in `unit`
    rounds: int = 5
    summarise: Callable[[Any], Summary] = as_answer
    check: Callable[[Summary, Summary], str | None] = field(default_factory=lambda: close(1e-6))
    unit: str = "s"
    turn: float = 0.2  # seconds; a quicker call is repeated, and its median time is taken
    busy: bool = False  # whether another process keeps one core busy meanwhile
    column: str | None = None  # cases of one title then make one row of a compact table
    limited_by: str | None = None  # printed if the target is missed


def main(cases: Sequence[Case]) -> None:
    """The command line of every benchmark script."""
    script, by_key = Path(sys.argv[0]), {case.key: case for case in cases}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help=f"patterns: {', '.join(by_key)}")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of contenders' names")
    parser.add_argument("--rounds", type=int, help="at most this many rounds")
    parser.add_argument("--trial", action="store_true", help="print, and record nothing")
    parser.add_argument("--full", action="store_true", help="let slow peers run to full length")
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve is not None:
        return _serve(Connection(options.serve), by_key)
    chosen = [case for case in cases if _matches(case.key, options.cases)]
    if not chosen:
        parser.error(f"no case matches {options.cases}: choose among {', '.join(by_key)}")
    path, workers = RESULTS / f"{script.stem}.json", _Workers()
    results = json.loads(path.read_text()) if path.exists() else {}
    compileall.compile_dir(ROOT / "gpframe", quiet=1)  # as pip has compiled the peers
    with contextlib.closing(workers):
        for case in chosen:
            names = [name for name in case.contenders if _matches(name, options.only)]
            with one_core_busy() if case.busy else contextlib.nullcontext():
                measured = _measure(case, names, options.rounds or case.rounds, workers)
            results[case.key] = _merge(case, results.get(case.key), measured)
            results = {key: results[key] for key in by_key if key in results}
            if not options.trial:
                RESULTS.mkdir(exist_ok=True)
                path.write_text(_dump(results))
    print(write_table([results[case.key] for case in chosen]))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name.lower(), pattern.lower()) for pattern in patterns)


@contextlib.contextmanager
def one_core_busy() -> Iterator[None]:
    """By a process in a session of its own, which Linux schedules as it would another program."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", spin], start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()


def _measure(case: Case, names: list[str], rounds: int, workers: "_Workers") -> dict[str, Any]:
    stamp = {"run": datetime.now(UTC).isoformat(timespec="seconds"), "machine": _machine()}
    measured: dict[str, Any] = {}
    done: set[str] = set()
    for turn in range(min(rounds, case.rounds)):
        for name in names[:: -1 if turn % 2 else 1]:
            contender = case.contenders[name]
            if name in done or turn >= (contender.rounds or rounds):
                continue
            try:
                versions, summary = _versions(name, contender), workers.time(case, name)
            except (PackageNotFoundError, EOFError, ConnectionError) as error:
                if name.startswith(OURS):
                    sys.exit(f"{name} failed in {case.key}: see above. {error}")
                print(f"{name} could not run in {case.key}: see above. {error}", file=sys.stderr)
                done.add(name)
                continue
            entry = measured.setdefault(name, {**stamp, "versions": versions, "figures": []})
            if summary is None:
                entry.update(figures=[contender.limit], bound=True, summary={})
                done.add(name)
                continue
            figure = summary.get("cost", summary["seconds"])
            entry["figures"].append(summary["work"] / figure if "work" in summary else figure)
            entry["summary"] = summary
            print(f"{case.key}, {name}: {entry['figures'][-1]:.4g} {case.unit}", file=sys.stderr)
    return measured


def _merge(case: Case, earlier: dict[str, Any] | None, measured: dict[str, Any]) -> dict[str, Any]:
    """New measurements over this machine's earlier ones, every answer checked against gpframe's."""
    recorded = earlier["contenders"] if earlier else {}
    known = {name: entry for name, entry in recorded.items() if entry["machine"] == _machine()}
    known |= measured
    entries = {name: known[name] for name in case.contenders if name in known}
    for name, entry in entries.items():
        if name != OURS and entry["summary"] and entries.get(OURS, {}).get("summary"):
            entry["disagreement"] = case.check(entries[OURS]["summary"], entry["summary"])
    fields = ("title", "unit", "at_least", "at_most", "column", "limited_by")
    missing = [name for name in case.contenders if name not in entries]
    described = {name: getattr(case, name) for name in fields}
    return {**described, "missing": missing, "contenders": entries}


def _dump(results: dict[str, Any]) -> str:
    """JSON with a line for each case and ten significant digits."""
    short = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.10g}"))
    lines = [f"{json.dumps(key)}: {json.dumps(case)}" for key, case in short.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def _versions(name: str, contender: Contender) -> dict[str, str]:
    ours = ("gpframe", "numpy", "scipy") if name.startswith(OURS) else ()
    return {package: version(package) for package in (*ours, *contender.packages)}


def _others_seconds() -> float:
    """The processor time used so far by everything but this run."""
    machine, me = psutil.cpu_times(), psutil.Process()
    used = machine.user + machine.nice + machine.system
    for member in [me, *me.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            used -= sum(member.cpu_times()[:4])
    return used


class _Workers:
    """A process for each contender, kept from case to case, since imports take seconds."""

    def __init__(self) -> None:
        self.running: dict[str, tuple[psutil.Popen, Connection]] = {}

    def time(self, case: Case, name: str) -> Summary | None:
        """One turn's summary, or None if the contender ran past its limit."""
        contender = case.contenders[name]
        label = f"{name} {dict(contender.environment)} {contender.fresh}"
        if label not in self.running:
            near, far = Pipe()
            command = [sys.executable, *sys.argv, "--serve", str(far.fileno())]
            environment = {**os.environ, **contender.environment}
            process = psutil.Popen(command, env=environment, pass_fds=[far.fileno()])
            self.running[label] = process, near
            far.close()
        line = self.running[label][1]
        try:
            line.send((case.key, name))
            line.recv()  # it is prepared, and the clock is about to start
            start, before = time.perf_counter(), _others_seconds()
            summary = line.recv() if line.poll(contender.limit) else None
            if _others_seconds() - before > 0.05 + 0.2 * (time.perf_counter() - start):
                print(f"Other programs were busy during {name}'s turn: rerun it.", file=sys.stderr)
        except (EOFError, ConnectionError):
            self.stop(label)
            raise
        if summary is None or contender.fresh:
            self.stop(label, patience=0 if summary is None else 3)
        return summary

    def stop(self, label: str, patience: float = 3) -> None:
        process, line = self.running.pop(label)
        line.close()  # an idle worker takes this as its cue to tidy up and leave
        try:
            process.wait(timeout=patience)
        except psutil.TimeoutExpired:
            for member in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

    def close(self) -> None:
        for label in list(self.running):
            self.stop(label)


def _requests(line: Connection) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(EOFError):
        while True:
            yield line.recv()


def _serve(line: Connection, cases: Mapping[str, Case]) -> None:
    prepared = None
    for key, name in _requests(line):
        case, contender = cases[key], cases[key].contenders[name]
        if prepared != key:
            prepared, call = key, contender.prepare()
            if contender.warm_up and not contender.fresh:
                call()
            gc.collect()
        line.send(None)
        times: list[float] = []
        while not times or (sum(times) < case.turn and not contender.fresh):
            call = renewed(call)
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
        # A result that is kept is the last one, and a rate must use that call's own time.
        summary = case.summarise(result)
        seconds = times[-1] if "work" in summary else statistics.median(times)
        del result
        _wait_until_idle()
        line.send({"seconds": seconds, **summary})


def _wait_until_idle() -> None:
    """BLAS's threads spin for a tenth of a second after their work, and would slow a rival."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return
