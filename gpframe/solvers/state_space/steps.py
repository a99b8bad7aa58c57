"""One step of the chain, on arrays small enough for registers. Importing this imports numba.

A and Q are banded, and held as (d, 3): entry [i, k] is the matrix's [i, i + k]. Every function
takes the chain, from whose type it knows d.
"""

import zlib
from collections.abc import Callable
from math import factorial
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gpframe.foundation.compiling import compile_once
from gpframe.foundation.linalg import Array
from gpframe.solvers.state_space.chain import FAR, Chain

# Nothing here allocates, so reference counting (_nrt) would only slow the loops down.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
SOURCES = [Path(__file__), Path(__file__).with_name("chain.py")]
SERIES = tuple(1 / factorial(5 + j) for j in range(14, -1, -1))

inlined = numba.njit(**OPTIONS, **INLINED)


def compiled(loop: Callable[..., Any]) -> Any:
    """Compile a loop, once per install.

    numba's cache watches only the loop's own file, so the other sources go into the cache's name.
    """
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in SOURCES))
    loop.__qualname__ += f"_{checksum:x}"
    return compile_once(loop, nogil=True, **OPTIONS)


def _zeros(_: Any, shape: Any) -> Any:
    """np.zeros on the stack, where the compiler can take the array apart. Never return one."""
    kind = numba.types.Array(numba.float64, len(shape), "C")

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        sizes = cgutils.unpack_tuple(builder, arguments[0])
        strides = [cgutils.intp_t(8)]
        for size in sizes[::-1]:
            strides.insert(0, builder.mul(strides[0], size))
        memory = builder.alloca(cgutils.int8_t, strides[0])
        memory.align = 8
        cgutils.memset(builder, memory, strides[0], 0)
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(memory, array.data.type)
        populate_array(array, data, sizes, strides[1:], strides[-1], None)
        return array._getvalue()

    return kind(shape), build


zeros: Any = intrinsic(_zeros)


# For a kernel of one term these three are known when compiling, which shortens every step.


@inlined
def owner(chain: Chain, state: int) -> int:
    return 0 if len(chain.rates) == 1 else chain.owners[state]


@inlined
def depth(chain: Chain, state: int) -> int:
    return len(chain.observed) - 1 - state if len(chain.rates) == 1 else chain.depths[state]


@inlined
def add_observed(chain: Chain, state: int, total: float, value: float) -> float:
    """total + value, if the state is a part of f; otherwise total."""
    if len(chain.rates) == 1:
        return total if state else total + value
    return total + chain.observed[state] * value


@inlined
def step_length(chain: Chain, state: int, row: int) -> float:
    x = chain.rates[owner(chain, state)] * chain.gaps[row]
    return x if x < FAR else FAR


@inlined
def fill_transition(chain: Chain, row: int, A: Array) -> None:
    for i in range(len(chain.observed)):
        x, decay = step_length(chain, i, row), chain.decays[owner(chain, i), row]
        A[i, 0] = decay
        A[i, 1] = decay * x if depth(chain, i) > 0 else 0.0
        A[i, 2] = decay * x * x * 0.5 if depth(chain, i) > 1 else 0.0


@inlined
def fill_disturbance(chain: Chain, row: int, Q: Array, gammas: Array) -> None:
    """`gammas` is room for γ(k + 1, z) / k! = e⁻ᶻ Σ zʲ / j!, over j > k, for k up to 4."""
    size = len(chain.observed)
    for i in range(size):
        if i == 0 or owner(chain, i) != owner(chain, i - 1):
            z, weight = 2 * step_length(chain, i, row), chain.decays[owner(chain, i), row] ** 2
            z2 = z * z
            first, second = weight * z, weight * z2 * 0.5
            third, fourth = first * z2 * (1 / 6), second * z2 * (1 / 12)
            even, odd = 0.0, 0.0
            for j in range(0, len(SERIES) - 1, 2):
                even, odd = even * z2 + SERIES[j], odd * z2 + SERIES[j + 1]
            series = first * z2 * z2 * (even * z2 + SERIES[-1] + odd * z)
            gammas[4] = series if z < 1 else 1 - (weight + first + second + third + fourth)
            gammas[3] = gammas[4] + fourth
            gammas[2] = gammas[3] + third
            gammas[1] = gammas[2] + second
            gammas[0] = gammas[1] + first
        for k in range(3):
            if i + k < size:
                Q[i, k] = chain.stationary[i, i + k] * gammas[max(2 * depth(chain, i) - k, 0)]


@inlined
def dot(chain: Chain, left: Array, right: Array) -> float:
    size = len(chain.observed)
    total = left[0] * right[0]
    for i in range(1, size):
        total += left[i] * right[i]
    return total


@inlined
def observe(chain: Chain, state: Array) -> float:
    """f, from the state. The first state is always a part of it."""
    total = state[0]
    for i in range(1, len(chain.observed)):
        total = add_observed(chain, i, total, state[i])
    return total


@inlined
def advance(chain: Chain, A: Array, state: Array) -> None:
    """state ← A state."""
    size = len(chain.observed)
    for i in range(size):
        total = A[i, 0] * state[i]
        for k in range(1, 3):
            if i + k < size:
                total += A[i, k] * state[i + k]
        state[i] = total


@inlined
def retreat(chain: Chain, A: Array, adjoint: Array) -> None:
    """adjoint ← Aᵀ adjoint."""
    size = len(chain.observed)
    for i in range(size - 1, -1, -1):
        total = A[i, 0] * adjoint[i]
        for k in range(1, 3):
            if i >= k:
                total += A[i - k, k] * adjoint[i - k]
        adjoint[i] = total


@inlined
def advance_covariance(chain: Chain, A: Array, Q: Array, P: Array) -> None:
    """P ← A P Aᵀ + Q."""
    size = len(chain.observed)
    for i in range(size):
        advance(chain, A, P[i])
    for i in range(size):
        for j in range(i, size):
            total = Q[i, j - i] + A[i, 0] * P[i, j] if j < i + 3 else A[i, 0] * P[i, j]
            for k in range(1, 3):
                if i + k < size:
                    total += A[i, k] * P[i + k, j]
            P[i, j] = total
    mirror(chain, P)


@inlined
def retreat_information(chain: Chain, A: Array, N: Array) -> None:
    """N ← Aᵀ N A."""
    size = len(chain.observed)
    for i in range(size):
        retreat(chain, A, N[i])
    transpose(chain, N)
    for i in range(size):
        retreat(chain, A, N[i])
    mirror(chain, N)


@inlined
def transpose(chain: Chain, M: Array) -> None:
    for i in range(len(chain.observed)):
        for j in range(i):
            M[i, j], M[j, i] = M[j, i], M[i, j]


@inlined
def mirror(chain: Chain, M: Array) -> None:
    size = len(chain.observed)
    for i in range(size):
        for j in range(i):
            M[i, j] = M[j, i]


@inlined
def absorb(chain: Chain, cross: Array, precision: float, innovation: float, r: Array) -> float:
    """Add a row to the adjoint r of the predicted state. Gives the row's entry of C⁻¹ y."""
    weight = precision * (innovation - dot(chain, cross, r))
    for i in range(len(chain.observed)):
        r[i] = add_observed(chain, i, r[i], weight)
    return weight


@inlined
def absorb_information(chain: Chain, cross: Array, precision: float, N: Array) -> None:
    """N ← Lᵀ N L + precision h hᵀ, with L = I − precision cross hᵀ.

    One side at a time: multiplied out, it would cancel where the noise is small.
    """
    size = len(chain.observed)
    for i in range(size):
        absorb(chain, cross, precision, 0.0, N[i])
    transpose(chain, N)
    for i in range(size):
        absorb(chain, cross, precision, add_observed(chain, i, 0.0, 1.0), N[i])
    mirror(chain, N)


@inlined
def quadratic_form(chain: Chain, M: Array, vector: Array) -> float:
    size = len(chain.observed)
    total = 0.0
    for i in range(size):
        total += vector[i] * dot(chain, M[i], vector)
    return total
