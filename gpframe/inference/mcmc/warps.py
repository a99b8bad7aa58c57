"""Changes of coordinates that bring the parameters' posterior nearer to a Gaussian."""

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.inference.problem import Problem
from gpframe.inference.space import Warp
from gpframe.parameters import Role

EDGE, BEND = 0.2, 0.4  # in logs: how far below the noise's mode its plateau begins, and how sharply


def warps_for(problem: Problem, peak: Array) -> list[Warp]:
    """Those that suit this model. Each changes only entries that no other reads."""
    layout, slots = problem.layout, problem.kernel.scale_slots()
    warps: list[Warp] = []
    for index, entry in enumerate(layout.learned):
        if entry.role is Role.NOISE and entry.setting is None:
            warps.append(Plateau(index, peak[index] - layout.start[index] - EDGE))
    if slots and len(problem.trend.places) == 1 and np.all(problem.trend.basis == 1):
        mean = int(layout.positions(problem.trend.places)[0])
        if layout.learned[mean].is_unconstrained:
            neck = (peak[mean] - layout.start[mean]) / layout.units[mean]
            warps.append(Funnel(mean, layout.positions(slots), neck, len(problem.data)))
    return warps


class Funnel(Warp):
    """A learned constant mean is known only to within the amplitude: rescale it to match.

    Its position x stands for neck + x / √(1/4 + 1/A²), where A is the amplitude in the data's
    units, and 2 is the sd of the mean's default prior.
    """

    def __init__(self, mean: int, amplitudes: Array, neck: float, rows: int) -> None:
        self.mean, self.amplitudes, self.neck, self.floor = mean, amplitudes, neck, 1 / rows

    def width(self, x: Array) -> Array:
        square = np.exp(2 * np.minimum(x[..., self.amplitudes], 50)).mean(axis=-1) + self.floor
        return (0.25 + 1 / square) ** -0.5

    def straighten(self, x: Array) -> tuple[Array, Array]:
        plain, width = x.copy(), self.width(x)
        plain[..., self.mean] = self.neck + width * x[..., self.mean]
        return plain, np.log(width)

    def bend(self, plain: Array) -> Array:
        x = plain.copy()
        x[self.mean] = (plain[self.mean] - self.neck) / self.width(plain)
        return x

    def pull_back(self, x: Array, gradient: Array) -> Array:
        width, squares = self.width(x), np.exp(2 * np.minimum(x[self.amplitudes], 50))
        log_slopes = squares / len(squares) * (width / (squares.mean() + self.floor)) ** 2
        pulled = gradient.copy()
        pulled[self.amplitudes] += (1 + gradient[self.mean] * width * x[self.mean]) * log_slopes
        pulled[self.mean] *= width
        return pulled


class Plateau(Warp):
    """Data can seldom tell little noise from none, which leaves its log a long tail: draw that in.

    A position x stands for x − BEND exp((edge − x) / BEND), which is x itself well above the edge.
    """

    def __init__(self, noise: int, edge: float) -> None:
        self.noise, self.edge = noise, edge

    def _excess(self, x: Array) -> Array:
        return np.exp(np.minimum((self.edge - x[..., self.noise]) / BEND, 50))

    def straighten(self, x: Array) -> tuple[Array, Array]:
        plain, excess = x.copy(), self._excess(x)
        plain[..., self.noise] -= BEND * excess
        return plain, np.log1p(excess)

    def bend(self, plain: Array) -> Array:
        x = plain.copy()
        x[self.noise] += BEND * special.wrightomega((self.edge - plain[self.noise]) / BEND)
        return x

    def pull_back(self, x: Array, gradient: Array) -> Array:
        pulled, excess = gradient.copy(), self._excess(x)
        pulled[self.noise] = gradient[self.noise] * (1 + excess) - excess / (1 + excess) / BEND
        return pulled
