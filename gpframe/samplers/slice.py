"""Slice sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.samplers.base import Sampler, Walker, turn_to_draws
from gpframe.samplers.driver import Draws
from gpframe.samplers.target import Target

MOST_STEPS_OUT = 100


class Slice(Sampler):
    """Stepping out and shrinkage (Neal 2003), along each of a set of directions in turn.

    Warm-up tunes the widths, and turns the directions to suit the draws' covariance.

    >>> data = Slice().sample(lambda x: -0.5 * (x - 3) ** 2, 0.0, rng=0)
    >>> round(float(data["posterior"]["x"].mean()))
    3
    """

    def walker(self, target: Target, position: Array, rng: np.random.Generator) -> Walker:
        return SliceWalker(target, position, rng)

    def retune(self, walkers: Sequence[Any], window: Draws, last: bool) -> None:
        turn_to_draws(walkers, window, last)


class SliceWalker(Walker):
    def __init__(self, target: Target, position: Array, rng: np.random.Generator) -> None:
        super().__init__(target, position, rng)
        self.turn(target.guess(len(position)).root)

    def turn(self, root: Array) -> None:
        self.root, self.widths, self.tuned = root, np.full(root.shape[1], 3.0), 0

    def step(self, warming: bool) -> dict[str, Any]:
        self.tuned += warming
        for index in range(len(self.widths)):
            distance = self._slide(index)
            if warming:  # a slice is about three times as wide as the mean move within it
                self.widths[index] *= 1 + (3 * distance - 1) / min(self.tuned + 1, 30)
        return self.record()

    def _slide(self, index: int) -> float:
        """One update along one direction. Returns the distance moved, in widths."""
        width = self.widths[index] * self.root[:, index]
        origin, value, rng = self.position, self.target.value, self.rng
        level = self.lp - rng.exponential()
        left = -rng.random()
        right = left + 1
        budget = int(MOST_STEPS_OUT * rng.random())
        for _ in range(budget):
            if value(origin + left * width) <= level:
                break
            left -= 1
        for _ in range(MOST_STEPS_OUT - 1 - budget):
            if value(origin + right * width) <= level:
                break
            right += 1
        while right - left > 1e-300:
            offset = left + (right - left) * rng.random()
            position = origin + offset * width
            if (lp := value(position)) >= level:
                self.position, self.lp = position, lp
                return abs(offset)
            left, right = (offset, right) if offset < 0 else (left, offset)
        return 0.0
