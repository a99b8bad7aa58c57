"""Metropolis–Hastings from a proposal that is fitted during warm-up."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.parallel import in_threads
from gpframe.samplers.base import Sampler, Walker
from gpframe.samplers.driver import Draws
from gpframe.samplers.proposal import StudentMixture
from gpframe.samplers.target import Mode, Target

BATCH, AHEAD = 64, 6  # proposals that are prepared at once: independent ones, and local ones
# A chain sticks wherever the proposal is too thin. So its tails are widened, most of all before it
# is fitted, and some proposals go to its flanks and to the prior.
FIRST_WIDENING, WIDENING = (1.3, 1.8, 3.0), (1.0, 1.2, 2.0)
FLANK_SHARE, PRIOR_SHARE = 0.15, 0.1
# Local steps for each draw, where independent proposals would take this many draws to succeed.
LOCAL_STEPS = ((50, 36), (12, 12), (3, 4))
WARMING_STEPS = ((50, 4),)  # enough to leave the start, since the fit learns nothing from them
MOST_WARMING_TRIES = 6  # more would cost the refits more than they gain
ANGLES = (0.15, 0.9)  # of a local step, where π / 2 would make it independent


class FittedProposal(Sampler):
    """Independent proposals from a mixture of Student-t copulas. It needs no gradient.

    The mixture starts at the modes and is refitted to every point that warm-up has evaluated, so
    a draw costs a few densities, and chains jump between modes. Where the target far outweighs the
    mixture a chain would stick, and there it takes local steps as well.
    """

    def survey(self, target: Target, starts: Sequence[Array]) -> None:
        if not target.modes:
            modes: list[Mode] = []
            for peak in (target.ascend(start) for start in starts):
                distances = (np.linalg.solve(mode.root, peak - mode.centre) for mode in modes)
                if all(np.linalg.norm(distance) > 1 for distance in distances):
                    modes.append(target.mode_at(peak))
            target.modes = sorted(modes, key=lambda mode: -mode.log_mass)

    def walker(self, target: Target, position: Array, rng: np.random.Generator) -> Walker:
        return FittedWalker(target, position, rng)

    def retune(self, walkers: Sequence[Any], window: Draws, last: bool) -> None:
        first = walkers[0]  # which keeps the fit, and the points that all have tried
        mixture, level, history = first.mixture, first.level, first.history
        history.append((mixture, np.vstack([walker.tried() for walker in walkers])))
        rows = np.vstack([rows for _, rows in history])
        rows = rows[np.isfinite(rows[:, 0])]
        if last:  # this window was for finding how often the final mixture is accepted
            history.clear()
        elif len(rows) > 5 * rows.shape[1]:
            log_target, points = rows[:, 0], rows[:, 1:]
            pieces = [points[some] for some in chunks(len(points), 512)]  # these stay in the cache
            source = np.hstack(in_threads(partial(_log_source, history), pieces))
            first.fit = first.fit.refit(points, log_target, source)
            mixture = _guarded(first.fit, first.target)
            level = special.logsumexp(log_target - source)
        # Among more parameters the weights are more uneven than the mean acceptance shows.
        tries = max(window["proposal_acceptance"].mean(), 0.1) ** -min(1 + mixture.size / 8, 3)
        for walker in walkers:
            walker.adopt(mixture, level, tries if last else min(tries, MOST_WARMING_TRIES))


def _log_source(history: Sequence[tuple[StudentMixture, Array]], points: Array) -> Array:
    """Weighting by all the proposals so far, not each point's own, keeps the weights modest."""
    return np.logaddexp.reduce([q.log_density(points) + math.log(len(own)) for q, own in history])


def _guarded(fit: StudentMixture, target: Target) -> StudentMixture:
    mixture = fit.joined(fit.flanks(), FLANK_SHARE)
    if target.prior:
        mixture = mixture.joined(StudentMixture.around([target.prior]), PRIOR_SHARE)
    return mixture.widened(WIDENING)


class FittedWalker(Walker):
    log_source: float  # the mixture's log density at the present position

    def __init__(self, target: Target, position: Array, rng: np.random.Generator) -> None:
        self.fit = StudentMixture.around(target.modes, target.prior)
        self.mixture, peak = self.fit.widened(FIRST_WIDENING), target.modes[0].centre
        super().__init__(target, position, rng)
        self.history: list[tuple[StudentMixture, Array]] = []
        self.threaded = target.threaded
        level = target.value(peak) - self.mixture.log_density(peak[None])[0]
        self.adopt(self.mixture, level, np.clip(len(peak) // 2, 1, MOST_WARMING_TRIES))

    def place(self, target: Target, position: Array) -> None:
        super().place(target, position)
        self.log_source = float(self.mixture.log_density(position[None])[0])

    def resume(self, position: Array, lp: float) -> None:
        if position.tobytes() != self.position.tobytes():
            self.log_source = float(self.mixture.log_density(position[None])[0])
        super().resume(position, lp)

    def adopt(self, mixture: StudentMixture, level: float, tries: float) -> None:
        """`level` is the log of the mean weight, and `tries` the proposals for each draw."""
        self.mixture, self.level, self.next = mixture, level, BATCH
        self.tries = int(np.clip(tries * self.target.effort + 0.25, 1, self.target.most_tries))
        self.log_source = float(mixture.log_density(self.position[None])[0])
        self.evaluated: list[tuple[float, Array]] = []

    def tried(self) -> Array:
        """Each point that warm-up proposed from this mixture, after its log density."""
        return np.column_stack(list(map(np.array, zip(*self.evaluated, strict=True))))

    def step(self, warming: bool) -> dict[str, Any]:
        accepted = sum(self._jump(warming) for _ in range(self.tries))
        for wait, count in WARMING_STEPS if warming else LOCAL_STEPS:
            # These steps neither start below the floor nor end there, so they keep the target.
            floor = self.level + math.log(wait * self.tries / self.target.effort)
            while count and self.lp - self.log_source > floor:
                count -= self._wander(min(count, AHEAD), floor)
        return self.record(proposal_acceptance=accepted / self.tries)

    def _jump(self, warming: bool) -> bool:
        if self.next == BATCH:
            self.next, self.proposals = 0, self._prepare(self.mixture.sample(BATCH, self.rng))
        proposal, self.next = self.proposals[self.next], self.next + 1
        lp, accepted = self._try(*proposal)
        if warming:
            self.evaluated.append((float(lp), proposal[0]))
        return accepted

    def _wander(self, count: int, floor: float) -> int:
        """Try local steps until one is accepted. Returns how many it tried."""
        points = self.mixture.near(self.position, self.rng.uniform(*ANGLES, count), self.rng)
        accepted = (self._try(*proposal, floor)[1] for proposal in self._prepare(points))
        return next((tried for tried, done in enumerate(accepted, 1) if done), count)

    def _prepare(self, points: Array) -> list[tuple[Array, Any, float, float]]:
        sources, slacks = self.mixture.log_density(points), self.rng.exponential(size=len(points))
        rows = self.target.prepare(points)
        return list(zip(points, rows, sources.tolist(), slacks.tolist(), strict=True))

    def _try(
        self, point: Array, row: Any, log_source: float, slack: float, floor: float = -np.inf
    ) -> tuple[float, bool]:
        lp = self.target.value_prepared(row)
        if accepted := lp - log_source > max(self.lp - self.log_source - slack, floor):
            self.position, self.lp, self.log_source = point, lp, log_source
        return lp, accepted
