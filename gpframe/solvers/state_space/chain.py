"""A kernel's processes, side by side in one state (Hartikainen and Särkkä, 2010)."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.kernels.centred import columns_of
from gpframe.kernels.elementary import STEP
from gpframe.kernels.markov import (
    Markov,
    NoStateSpace,
    TooManyStates,
    processes,
    require_few_states,
    require_form,
)

# The loops are compiled for the size of a small state, unless the series is short.
UNROLLED_ROWS, UNROLLED_STATES, UNROLLED_PROCESSES = 200, 10, 4
ROWS_A_STATE, ENOUGH_ROWS = 12, 2000  # below both of which dense algebra is the faster


class Shape(NamedTuple):
    """What the compiled loops know of the state. f is `observed` · state.

    Of the others only the length counts. Where they are tuples, their lengths are in the type, so
    the loops are compiled for them, with the state in registers.
    """

    observed: Any
    block: Any  # the states of each process, where all have as many and are few; otherwise none
    below: Any  # the diagonals of the transition matrix below the main one
    above: Any


class Record(NamedTuple):
    """What the filter leaves for the smoothers, of n rows, d states and k targets."""

    A: Array  # (diagonals, d, n): the transition from the row before
    Q: Array  # (diagonals, d, n): the disturbance since then
    readers: Array  # (n, d): what is asked for is this times the state; empty if that is f
    crosses: Array  # (n, d): the state's covariance with f, given the rows before
    probes: Array  # (n, d): and with what is asked for
    precisions: Array  # (n,): of y, given the rows before
    forecasts: Array  # (k, n): of what is asked for
    innovations: Array  # (k, n)
    means: Array  # (n, k, d): the state's, at the row before; empty unless for a gradient
    moved: Array  # (n, d, d): its covariance there, times Aᵀ; likewise


class StateChain:
    """`stacks` are the processes of each term in turn, from the time `start`."""

    def __init__(self, kernel: Kernel, start: float, rows: int) -> None:
        self.kernel, self.start = kernel, start
        self.terms = [(term, processes(term, start)) for term in kernel.summands()]
        self.stacks = [stack for _, stacks in self.terms for stack in stacks]
        sizes = tuple([stack.drift.shape[:2] for stack in self.stacks])
        self.size = sum(count * size for count, size in sizes)
        require_few_states(self.size, kernel)
        self.states, lower = _states(sizes)
        each = zip(self.stacks, lower, strict=True)
        swings = tuple([bool(stack.drift[:, *own].any()) for stack, own in each])
        self.shape = _shape(sizes, swings, rows >= UNROLLED_ROWS)

    def covariance(self) -> Array:
        """The state's, at the start."""
        covariance = np.zeros((self.size, self.size))
        for stack, own in zip(self.stacks, self.states, strict=True):
            covariance[own[:, :, None], own[:, None, :]] = stack.covariance
        return covariance

    def reader(self, part: Kernel, column: int | None = None) -> Array:
        """The vector that reads some of the kernel's terms off the state, or their derivative."""
        chosen, states = part.summands(), iter(self.states)
        reader = np.zeros(self.size)
        for term, stacks in self.terms:
            for stack, own in zip(stacks, states, strict=False):
                if not any(term is one for one in chosen):
                    continue
                if column is None:
                    reader[own[:, 0]] = 1.0
                elif column in input_columns(term):
                    reader[own] = stack.drift[:, 0]
        return reader

    def no_slopes(self) -> list[Array]:
        """Room for the gradient in each stack's three matrices."""
        return [np.zeros((3, *stack.drift.shape)) for stack in self.stacks]

    def pull_back(self, slopes: list[Array], in_covariance: Array, out: Array) -> None:
        """Add the gradient in the parameters, given those in the stacks and in `covariance`.

        The matrices are small and smooth in the parameters, so differences serve for any kernel.
        """
        for places, found in zip(self.states, slopes, strict=True):
            found[2] = in_covariance[places[:, :, None], places[:, None, :]]
        remaining = iter(slopes)
        for term, stacks in self.terms:
            own = np.concatenate([next(remaining).ravel() for _ in stacks])
            for slot, nudged in _nudged(term, len(out)):
                sides = [_flat(processes(one, self.start)) for one in nudged]
                kept = [len(side) == len(own) for side in sides]  # a step may add a harmonic
                above, below = (s if k else _flat(stacks) for s, k in zip(sides, kept, strict=True))
                out[slot] += own @ (above - below) / (STEP * sum(kept))


def input_columns(kernel: Any) -> list[int]:
    """The encoded columns that a resolved kernel reads."""
    return sorted(set(columns_of(kernel)))


def has_states(kernel: Kernel, rows: int) -> bool:
    """Whether StateSpace() takes this resolved kernel, with few enough states for so many rows."""
    try:
        require_form(kernel)
        if len(input_columns(kernel)) > 1:
            return False
        return rows >= min(ROWS_A_STATE * StateChain(kernel, 0, 0).size, ENOUGH_ROWS)
    except (NoStateSpace, TooManyStates):
        return False


def _flat(stacks: list[Markov]) -> Array:
    return np.concatenate([matrix.ravel() for stack in stacks for matrix in stack[:3]])


def _nudged(term: Kernel, entries: int) -> Iterator[tuple[Any, list[Kernel]]]:
    """Each learned slot, and the term with it a step up and a step down."""
    values = term.with_own_values(np.zeros(entries))
    free = [(leaf, name, slot) for leaf, _ in term.leaves() for name, slot in leaf.free.items()]
    for leaf, name, slot in free:
        moved = np.array([values, values])
        moved[:, slot] = [getattr(one, name) for one in leaf.nudged(name, STEP)]
        yield slot, [term.bind(one) for one in moved]


@cache
def _states(sizes: tuple[tuple[int, int], ...]) -> tuple[list[Array], list[Any]]:
    """For each stack: its (count, size) places in the state, and a block's lower triangle."""
    ends = np.cumsum([count * size for count, size in sizes])
    places = np.split(np.arange(ends[-1]), ends[:-1])
    lower = [np.tril_indices(size, -1) for _, size in sizes]
    return [own.reshape(shape) for own, shape in zip(places, sizes, strict=True)], lower


@cache
def _shape(sizes: tuple[tuple[int, int], ...], swings: tuple[bool, ...], long: bool) -> Shape:
    """Unless a stack `swings`, its drift is upper triangular, and so is its transition."""
    observed = np.concatenate([np.tile(np.eye(size)[0], count) for count, size in sizes])
    counts, blocks = np.transpose(sizes)
    few = len(observed) <= UNROLLED_STATES and counts.sum() <= UNROLLED_PROCESSES
    block = blocks[0] if few and np.all(blocks == blocks[0]) else 0
    shape = Shape(observed, *map(np.zeros, (block, max((blocks - 1) * swings), max(blocks - 1))))
    return Shape(*(tuple(field.tolist()) for field in shape)) if few and long else shape
