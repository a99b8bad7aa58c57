"""Split Hamiltonian Monte Carlo, for a density that is nearly N(0, I)."""

import math
from typing import Any, Protocol

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.samplers.driver import Chain
from gpframe.samplers.step_size import StepSize

QUARTER_TURN = math.pi / 2  # after which a draw from N(0, I) is independent of the one before
LONGEST = 0.6 * QUARTER_TURN  # a second kick always repays its cost


class Remainder(Protocol):
    """The log of the density over N(0, I), and its gradient, for each row of z."""

    stiffness: float  # how many times shorter than the tuned one a step should be

    def remainder(self, z: Array) -> Array: ...

    def remainder_gradient(self, z: Array) -> Array: ...


class SplitWalker(Chain):
    """Rotates exactly for the Gaussian, and kicks with the remainder (Shahbaba and others 2014).

    Chains are the rows of one matrix, and share the number of kicks in a quarter turn.
    """

    def __init__(
        self,
        target: Remainder,
        positions: Array,
        rng: np.random.Generator,
        most_kicks: int,
        acceptance: float = 0.8,
    ) -> None:
        self.rng, self.most_kicks, self.rows = rng, most_kicks, len(positions)
        self.step_size = StepSize(QUARTER_TURN / 2, acceptance, most=LONGEST)
        self.place(target, positions)

    def place(self, target: Remainder, positions: Array) -> None:
        self.target, self.position, self.log_weight = target, positions, target.remainder(positions)

    def step(self, warming: bool) -> dict[str, Any]:
        rng, size = self.rng, min(self.step_size.current(warming) / self.target.stiffness, LONGEST)
        kicks = min(math.ceil(QUARTER_TURN / size), self.most_kicks)
        if kicks == self.most_kicks:  # the turn is cut short; varied lengths keep it from sticking
            size *= math.exp(rng.uniform(-1, 1))
        else:
            size = QUARTER_TURN / kicks * rng.uniform(0.9, 1.2)
        # The state is position + i momentum, so that a rotation is one multiplication.
        state = self.position + 1j * rng.standard_normal(self.position.shape)
        energy = 0.5 * np.vecdot(state, state).real - self.log_weight
        half_turn = complex(math.cos(size / 2), -math.sin(size / 2))
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            for _ in range(kicks):
                state *= half_turn
                state.imag += size * self.target.remainder_gradient(state.real.copy())
                state *= half_turn
            position = state.real.copy()
            log_weight = self.target.remainder(position)
            gain = energy - 0.5 * np.vecdot(state, state).real + log_weight
            acceptance = np.exp(np.minimum(np.fmax(gain, -700), 0))
        accept = rng.random(len(gain)) < acceptance
        self.position = np.where(accept[:, None], position, self.position)
        self.log_weight = np.where(accept, log_weight, self.log_weight)
        if warming:
            self.step_size.learn(float(acceptance.sum()) / len(gain))
        return {
            "position": self.position,
            "lp": self.log_weight - 0.5 * np.vecdot(self.position, self.position),
            "acceptance_rate": acceptance,
            "n_steps": [kicks] * len(gain),
        }
