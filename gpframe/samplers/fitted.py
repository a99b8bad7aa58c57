"""Metropolis–Hastings from a proposal that is fitted during warm-up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.samplers.base import Sampler, Walker
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Draws
from gpframe.samplers.orbit import Orbit, fit_orbits
from gpframe.samplers.proposal import StudentMixture
from gpframe.samplers.target import Mode, Target

BATCH = 256  # proposals prepared at once
FEW, MANY = 8, 14  # dimensions in which jumps need almost no help, and beyond which they are futile
MOST_TRIES = 6  # for one draw
POOR = 0.3  # the acceptance rate below which the local move has to do the work
STUCK = 10  # draws in a row without a jump, from which the effective sample size is looked at


class FittedProposal(Sampler):
    """Independent proposals from a Student-t mixture, alternated with a local move.

    The mixture starts at the modes and is refitted to every point that warm-up has evaluated. With
    few parameters most proposals are accepted, so a draw costs a density or two, and chains jump
    between modes. With more, the local move does the work. Neither needs a gradient. A run in
    which chains stuck counts as warm-up, and is redone.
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
        first, windows = walkers[0], len(walkers[0].history) + 1
        _refit(walkers, explore=windows < 4 and not last, new_parts=1 + (len(first.position) > 3))
        if not last:
            fit_orbits([walker.orbit for walker in walkers], window)
        rate = float(window["proposal_acceptance"].mean())
        size, tries = len(first.position), _first_tries(len(first.position))
        # Early proposals explore, and less is expected of them.
        if size > MANY or rate < (POOR if last else POOR * (windows - 2) / 3):
            renewal = np.mean([walker.orbit.renewal for walker in walkers])
            tries, moves = 1 + (rate > POOR / 2), min(3 / renewal, size)
        else:
            if last:  # enough tries that few draws repeat the one before
                tries = min(math.ceil(math.log(0.1) / math.log1p(-min(rate, 0.85))), MOST_TRIES)
            moves = 2.0
            if size <= FEW:
                moves = 1 / 24 if rate > POOR and tries <= 3 else 1 / 3
        for walker in walkers:
            walker.pace(tries, moves)

    def reconsider(self, walkers: Sequence[Any], draws: Draws) -> bool:
        """Chains stick where the proposals are too thin. If they did, those learn and work more."""
        jumped = draws["proposal_acceptance"] > 0
        jumped[:, 0] = True
        stays = np.diff(np.flatnonzero(jumped), append=jumped.size)
        if stays.max() < STUCK:
            return False
        coordinates = {str(i): x for i, x in enumerate(np.moveaxis(draws["position"], 2, 0))}
        if min(Diagnostics.of(coordinates, draws).ess.values()) > jumped.size / 9:
            return False
        _refit(walkers, explore=False, new_parts=4)
        fit_orbits([walker.orbit for walker in walkers], draws)
        for walker in walkers:
            walker.pace(walker.tries, max(2 * walker.moves, len(walker.position)))
        return True


def _first_tries(size: int) -> int:
    """A proposal in more dimensions takes more points to fit."""
    return min(max(1, size // 2), MOST_TRIES)


def _refit(walkers: Sequence[Any], explore: bool, new_parts: int) -> None:
    first, mixture = walkers[0], walkers[0].mixture
    first.history.append((mixture, np.vstack([walker.tried() for walker in walkers])))
    rows = np.vstack([rows for _, rows in first.history])
    rows = rows[np.isfinite(rows[:, 0])]
    if len(rows) > 5 * rows.shape[1]:
        # Weighting by all the proposals so far, not each point's own, keeps weights modest.
        sources = [q.log_density(rows[:, 1:]) + math.log(len(r)) for q, r in first.history]
        source = np.logaddexp.reduce(sources)
        mixture = mixture.refit(rows[:, 1:], rows[:, 0], source, explore, new_parts)
    for walker in walkers:
        walker.adopt(mixture)


class FittedWalker(Walker):
    log_weight: float  # of the present position: the target over the proposal

    def __init__(self, target: Target, position: Array, rng: np.random.Generator) -> None:
        self.mixture = StudentMixture.around(target.modes)
        super().__init__(target, position, rng)
        self.history: list[tuple[StudentMixture, Array]] = []
        self.orbit, self.owed = Orbit(target.guess(len(position)), rng), 0.0
        if (size := len(position)) > MANY:
            self.pace(1, 0.7 * size)
        else:
            self.pace(_first_tries(size), 2 if size > FEW else 1 / 3)
        self.adopt(self.mixture)

    def pace(self, tries: int, moves: float) -> None:
        """Set how many jumps are tried for one draw, and how many local moves, on average."""
        self.tries, self.moves = tries, moves
        if self.target.is_fleeting:  # much more work on the same target would add little
            self.tries, self.moves = min(tries, 2), min(moves, len(self.position) / 3)

    def place(self, target: Target, position: Array) -> None:
        self.target = target
        self._move_to(position, target.value(position))

    def adopt(self, mixture: StudentMixture) -> None:
        self.mixture, self.next = mixture, BATCH
        self.batches: list[Array] = []
        self.lps: list[float] = []
        self._move_to(self.position, self.lp)

    def tried(self) -> Array:
        """Each point proposed from this mixture, after its log density."""
        return np.column_stack([self.lps, np.vstack(self.batches)[: len(self.lps)]])

    def step(self, warming: bool) -> dict[str, Any]:
        accepted = 0.0
        for _ in range(self.tries):
            accepted += self._jump() / self.tries
        count, self.owed = divmod(self.owed + self.moves, 1)
        if count:
            moved = self.orbit.move(self.target, self.position, self.lp, int(count), warming)
            if moved[0] is not self.position:
                self._move_to(*moved)
        return self.record(proposal_acceptance=accepted)

    def _jump(self) -> bool:
        if self.next == BATCH:
            self._refill()
        index, self.next = self.next, self.next + 1
        lp = self.target.value_prepared(self.prepared[index])
        self.lps.append(lp)
        if accept := lp - self.log_sources[index] - self.log_weight > self.thresholds[index]:
            self.position, self.lp = self.points[index], lp
            self.log_weight = lp - self.log_sources[index]
        return accept

    def _refill(self) -> None:
        rng, self.next = self.rng, 0
        self.points = self.mixture.sample(BATCH, rng)
        self.batches.append(self.points)
        self.prepared = self.target.prepare(self.points)
        self.log_sources = self.mixture.log_density(self.points).tolist()
        self.thresholds = (-rng.exponential(size=BATCH)).tolist()

    def _move_to(self, position: Array, lp: float) -> None:
        self.position, self.lp = position, lp
        self.log_weight = lp - float(self.mixture.log_density(position[None])[0])
