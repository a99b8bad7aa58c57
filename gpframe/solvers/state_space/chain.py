"""A kernel as a linear Markov chain (Hartikainen and Särkkä, 2010).

A Matérn of smoothness p + ½ is white noise passed p + 1 times through one first-order filter:
dsᵢ = (sᵢ₊₁ − sᵢ) dx, with x = √(2p + 1) t / lengthscale, and f = s₀. A state's `depth` is the
number of filters between it and the noise. Over a step x, for states of depths a ≥ b,

    A[a, b] = e⁻ˣ xᵃ⁻ᵇ / (a − b)!        Q[a, b] = P∞[a, b] · γ(a + b + 1, 2x) / (a + b)!

where P∞[a, b] ∝ C(a + b, a) / 2ᵃ⁺ᵇ. Nothing is subtracted, so Q is accurate however short the step.
Constant is the case p = 0 that never moves, and White the one that forgets at once.
"""

import sys
from functools import cache
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gpframe.foundation.linalg import Array
from gpframe.kernels import Constant, Kernel, Matern12, Matern32, Matern52, Sum, White
from gpframe.kernels.functional import Functional

STATES = {Constant: 1, White: 1, Matern12: 1, Matern32: 2, Matern52: 3}
FAR = 60.0  # a step x after which nothing is remembered, in float64
UNROLLED_ROWS, UNROLLED_STATES = 500, 10


class Chain(NamedTuple):
    """What the compiled loops read, for n sorted times, d states and some terms.

    f is `observed` · state. Where that and `rates` are tuples, their lengths are in the type, so
    the loops are compiled for them, with the state in registers. Short series share one build.
    """

    observed: Any  # (d,)
    depths: Array  # (d,)
    owners: Array  # (d,): the term of each state
    stationary: Array  # (d, d): P∞
    rates: Any  # (terms,): x per unit of time
    gaps: Array  # (n,): the time since the row before; infinite for the first
    decays: Array  # (terms, n): e⁻ˣ


def summands(kernel: Kernel) -> list[Any]:
    if isinstance(kernel, Sum):
        return [term for part in kernel.parts for term in summands(part)]
    return [kernel]


def without_states(kernel: Kernel) -> list[Kernel]:
    """The terms that are no Markov chain. A subclass is among them: it may have another formula."""
    return [term for term in summands(kernel) if type(term) not in STATES]


def state_count(kernel: Kernel) -> int:
    return sum(STATES[type(term)] for term in summands(kernel))


def input_columns(kernel: Kernel) -> list[int]:
    """The encoded columns that a resolved kernel reads."""
    return sorted({column for term in summands(kernel) for column in term.active})


def build_chain(kernel: Kernel, gaps: Array) -> Chain:
    terms = summands(kernel)
    observed, depths, owners, correlation = _structure(tuple([STATES[type(t)] for t in terms]))
    variances = np.array([term.amplitude**2 for term in terms])
    rates = np.array([_rate(term) for term in terms])
    with np.errstate(all="ignore"):  # 0 · ∞, for a Constant's first row, is FAR too
        decays = np.multiply.outer(-rates, gaps)
    np.exp(np.fmax(decays, -FAR, out=decays), out=decays)
    chain = Chain(observed, depths, owners, correlation * variances[owners], rates, gaps, decays)
    if len(gaps) < UNROLLED_ROWS or len(depths) > UNROLLED_STATES:
        return chain
    return chain._replace(observed=tuple(observed.tolist()), rates=tuple(rates.tolist()))


def selector(chain: Chain, kernel: Kernel, of: Functional) -> Array:
    """The vector that reads a term of the kernel, or a derivative, off the state."""
    labels = [term.label for term in summands(of.part(kernel))]
    chosen = np.array([term.label in labels for term in summands(kernel)])
    heads = chosen[chain.owners] * np.array(chain.observed)
    if of.column is None:
        return heads
    moves = np.array([of.column in term.active for term in summands(kernel)])
    heads *= np.where(moves, chain.rates, 0.0)[chain.owners]
    return np.roll(heads, 1) - heads  # ds₀ = (s₁ − s₀) dx


def _rate(term: Any) -> float:
    if type(term) is Constant:
        return 0.0
    if type(term) is White:
        return sys.float_info.max
    return (2 * STATES[type(term)] - 1) ** 0.5 / term.lengthscale


@cache
def _structure(sizes: tuple[int, ...]) -> tuple[Array, Array, Array, Array]:
    """A chain's `observed`, `depths` and `owners`, and its P∞ where every amplitude is 1."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    depths = np.concatenate([np.arange(size)[::-1] for size in sizes])
    observed = np.concatenate([np.eye(size)[0] for size in sizes])
    return observed, depths, owners, block_diag(*map(_correlation, sizes))


def _correlation(size: int) -> Array:
    depths = range(size)[::-1]
    moments = np.array([[comb(a + b, a) / 2 ** (a + b) for b in depths] for a in depths])
    return moments / moments[0, 0]
