"""Metropolis–Hastings from a proposal that is fitted during warm-up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpframe.linalg import Array
from gpframe.samplers.base import Sampler, Walker
from gpframe.samplers.driver import Draws
from gpframe.samplers.nuts import NUTS, NutsWalker
from gpframe.samplers.proposal import StudentMixture
from gpframe.samplers.target import Mode, Target

BATCH = 256  # proposals prepared at once
MOST_TRIES = 4  # for one draw
POOR = 0.15  # an acceptance rate below which the local move has to do the work
MANY = 14  # dimensions beyond which it is bound to


class FittedProposal(Sampler):
    """Independent proposals from a Student-t mixture, alternated with a local move.

    The mixture starts at the modes and is refitted to every point that warm-up has evaluated. With
    few parameters most proposals are accepted, so a draw costs a density or two and no gradient,
    and chains jump between modes. The local move is a random walk; where proposals fare poorly and
    there is a gradient, it is NUTS.
    """

    def survey(self, target: Target, starts: Sequence[Array]) -> None:
        if not target.modes:
            modes: list[Mode] = []
            for peak in (_climb(target, start) for start in starts):
                distances = (np.linalg.solve(mode.root, peak - mode.centre) for mode in modes)
                if all(np.linalg.norm(distance) > 1 for distance in distances):
                    modes.append(target.mode_at(peak))
            target.modes = sorted(modes, key=lambda mode: -mode.log_mass)

    def walker(self, target: Target, position: Array, rng: np.random.Generator) -> Walker:
        return FittedWalker(target, position, rng)

    def retune(self, walkers: Sequence[Any], window: Draws, last: bool) -> None:
        first = walkers[0]
        tried = np.array([row for walker in walkers for row in walker.tried])
        history = [*first.history, (first.mixture, tried)]
        rows = np.vstack([rows for _, rows in history])
        rows = rows[np.isfinite(rows[:, 0])]
        mixture = first.mixture
        if len(rows) > 5 * rows.shape[1]:
            # Weighting by all the proposals so far, not each point's own, keeps weights modest.
            sources = [q.log_density(rows[:, 1:]) + math.log(len(r)) for q, r in history]
            explore = len(history) < 4 and not last
            mixture = mixture.refit(rows[:, 1:], rows[:, 0], np.logaddexp.reduce(sources), explore)
        rate = float(window["proposal_acceptance"].mean())
        if first.nuts:
            NUTS().retune([walker.nuts for walker in walkers], window, last)
        for walker in walkers:
            walker.adopt(mixture)
            walker.history = history if walker is first and not last else []
            if rate < POOR / 2 and len(history) > 2 and not last:
                walker.enlist_nuts()
            if last and not walker.nuts:  # enough tries that few draws repeat the one before
                tries = math.log(0.1) / math.log1p(-min(max(rate, 0.01), 0.85))
                walker.tries = min(math.ceil(tries), MOST_TRIES)
            walker.local_every = 1 if rate < POOR else 3 if rate < 0.45 else 10


class FittedWalker(Walker):
    log_weight: float  # of the present position: the target over the proposal

    def __init__(self, target: Target, position: Array, rng: np.random.Generator) -> None:
        self.mixture = StudentMixture.around(target.modes)
        super().__init__(target, position, rng)
        self.history: list[tuple[StudentMixture, Array]] = []
        self.nuts: NutsWalker | None = None
        self.tries, self.local_every, self.steps = 1, 2, 0
        self.adopt(self.mixture)
        if len(position) > MANY:
            self.enlist_nuts()

    def place(self, target: Target, position: Array) -> None:
        self.target = target
        self._move_to(position, target.value(position))

    def adopt(self, mixture: StudentMixture) -> None:
        self.mixture, self.next = mixture, BATCH
        self.tried: list[Array] = []  # each proposal of this window, after its log density
        self._move_to(self.position, self.lp)

    def enlist_nuts(self) -> None:
        if self.target.has_gradient and not self.nuts:
            self.nuts = NUTS(target_accept=0.85).walker(self.target, self.position, self.rng)

    def step(self, warming: bool) -> dict[str, Any]:
        accepted = sum([self._jump(warming) for _ in range(self.tries)]) / self.tries
        self.steps += 1
        if self.nuts:
            if accepted:
                self.nuts.place(self.target, self.position)
            record = self.nuts.step(warming)
            self._move_to(self.nuts.position, self.nuts.lp)
            return {**record, "proposal_acceptance": accepted}
        if self.steps % self.local_every == 0:
            position = self.position + self.strides[self.next - 1]
            if (lp := self.target.value(position)) - self.lp > -self.rng.exponential():
                self._move_to(position, lp)
        return self.record(proposal_acceptance=accepted)

    def _jump(self, warming: bool) -> bool:
        if self.next == BATCH:
            self._refill()
        index, self.next = self.next, self.next + 1
        lp = self.target.value_prepared(self.prepared[index])
        if warming:
            self.tried.append(np.concatenate([[lp], self.points[index]]))
        if accept := lp - self.log_sources[index] - self.log_weight > self.thresholds[index]:
            self.position, self.lp = self.points[index], lp
            self.log_weight = lp - self.log_sources[index]
        return accept

    def _refill(self) -> None:
        rng, self.next = self.rng, 0
        self.points = self.mixture.sample(BATCH, rng)
        self.prepared = self.target.prepare(self.points)
        self.log_sources = self.mixture.log_density(self.points).tolist()
        self.thresholds = (-rng.exponential(size=BATCH)).tolist()
        lengths = 2.4 / len(self.position) ** 0.5 * np.exp(-rng.exponential(0.7, (BATCH, 1)))
        self.strides = lengths * self.mixture.steps(BATCH, rng)[1]

    def _move_to(self, position: Array, lp: float) -> None:
        self.position, self.lp = position, lp
        self.log_weight = lp - float(self.mixture.log_density(position[None])[0])


def _climb(target: Target, start: Array) -> Array:
    from scipy.optimize import minimize

    with np.errstate(all="ignore"):  # a step outside the support is infinite, and is taken back
        if target.has_gradient:
            found = minimize(
                lambda x: tuple(-v for v in target.value_and_gradient(x)), start, jac=True
            )
        else:
            found = minimize(lambda x: -target.value(x), start, method="Nelder-Mead")
    return found.x if -found.fun > target.value(start) else start
