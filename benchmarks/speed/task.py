"""What a task is, and how its answers are scored."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np


class Score(NamedTuple):
    """Lower is better. Two scores are level if they differ by less than the two margins."""

    name: str
    of: Callable[[Any, Any], float]  # takes the answer and the truth
    relative: float = 0.0
    absolute: float = 0.0

    def is_worse(self, one: float, other: float) -> bool:
        return not one <= other + self.relative * abs(other) + self.absolute


def rmse(answer: Any, truth: Any) -> float:
    """Of an estimate, of the middle of a band, or of the mean of draws."""
    return np.sqrt(np.mean((np.atleast_2d(answer).mean(axis=0) - truth) ** 2))


RMSE = Score("RMSE", rmse, relative=0.1, absolute=0.005)
LOG_LOSS = Score("log loss", lambda log_densities, _: -np.mean(log_densities), absolute=0.02)


class Sampled(NamedTuple):
    """A sampler's answer, with the draws of its parameters as (chain, draw, parameter)."""

    answer: Any
    draws: np.ndarray


class Task(NamedTuple):
    """`build(size, rng)` makes new data, and returns gpframe's call, the peer's and the truth."""

    title: str
    sizes: tuple[int, int]
    peer: str
    score: Score
    build: Callable[[int, np.random.Generator], tuple[Callable, Callable, Any]]


TASKS: dict[str, Task] = {}


def task(sizes: tuple[int, int], peer: str, score: Score = RMSE) -> Callable:
    """Registers a function as a task, whose title is its docstring."""

    def register(build: Callable) -> Callable:
        TASKS[build.__name__] = Task(build.__doc__.rstrip("."), sizes, peer, score, build)
        return build

    return register


class Clock:
    """Times a call. `announce` is told whether it is running, so that a limit can be kept."""

    def __init__(self) -> None:
        self.announce: Callable[[bool], None] = lambda is_running: None
        self.left_out = 0.0

    def time(self, call: Callable[[], Any]) -> tuple[Any, float]:
        self.announce(True)
        self.left_out, began = 0.0, time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - began - self.left_out
        self.announce(False)
        return answer, seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For what a call must do first, but is no part of its task."""
        began = time.perf_counter()
        self.announce(False)
        yield
        self.announce(True)
        self.left_out += time.perf_counter() - began


clock = Clock()
