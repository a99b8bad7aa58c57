"""One step of the filter. Importing this imports numba.

A and Q are banded, as `transitions.discretise` writes them. Every function takes the state's
shape. A small state's loops are unrolled, and a large one's run along rows, in vector lanes.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gpframe.foundation.compiling import compile_once
from gpframe.foundation.linalg import Array
from gpframe.solvers.state_space.chain import UNROLLED_STATES, Shape

# Nothing here allocates, so reference counting (_nrt) would only slow the loops down.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
INNER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
SUMMING: dict[str, Any] = INNER | {"fastmath": {"contract", "reassoc"}}
SOURCES = [Path(__file__), Path(__file__).with_name("chain.py")]

inlined = numba.njit(**INNER, forceinline=True)
summing = numba.njit(**SUMMING, forceinline=True)
apart = numba.njit(**INNER)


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


@inlined
def small(shape: Shape) -> int:
    """The state's size, if its matrices belong on the stack; otherwise 0."""
    return len(shape.observed) if len(shape.observed) <= UNROLLED_STATES else 0


@inlined
def copy(shape: Shape, M: Array, out: Array) -> None:
    for i in range(len(shape.observed)):
        for j in range(len(shape.observed)):
            out[i, j] = M[i, j]


@summing
def dot(shape: Shape, left: Array, right: Array) -> float:
    total = -0.0  # adding to which costs nothing
    for i in range(len(shape.observed)):
        total += left[i] * right[i]
    return total


@inlined
def linked(shape: Shape, i: int, j: int) -> bool:
    """Whether the state j exists, and may belong to the process of the state i."""
    block = len(shape.block)
    return 0 <= j < len(shape.observed) and (block == 0 or i // block == j // block)


@summing
def observe(shape: Shape, state: Array) -> float:
    """f, from the state."""
    total = state[0]
    if len(shape.block):
        for i in range(len(shape.block), len(shape.observed), len(shape.block)):
            total += state[i]
    else:
        for i in range(1, len(shape.observed)):
            total += shape.observed[i] * state[i]
    return total


@inlined
def add_multiple(shape: Shape, scale: float, vector: Array, out: Array) -> None:
    for i in range(len(shape.observed)):
        out[i] += scale * vector[i]


@inlined
def advance(shape: Shape, A: Array, row: int, transposed: bool, state: Array, out: Array) -> None:
    """out ← A state, or Aᵀ state."""
    size, below = len(shape.observed), len(shape.below)
    for i in range(size):
        total = -0.0
        for band in range(below + 1 + len(shape.above)):
            j = i + below - band if transposed else i + band - below
            if linked(shape, i, j):
                total += A[band, j if transposed else i, row] * state[j]
        out[i] = total


@inlined
def transform(shape: Shape, A: Array, row: int, transposed: bool, M: Array, half: Array) -> None:
    """The symmetric M ← A M Aᵀ, by way of `half` = M Aᵀ; or the same with Aᵀ for A."""
    size, below = len(shape.observed), len(shape.below)
    if not small(shape):
        _transform_large(A, row, below, bool(transposed), M, half)
        return
    for i in range(size):
        advance(shape, A, row, transposed, M[i], half[i])
    for i in range(size):
        for j in range(i, size):
            total = -0.0
            for band in range(below + 1 + len(shape.above)):
                k = i + below - band if transposed else i + band - below
                if linked(shape, i, k):
                    total += A[band, k if transposed else i, row] * half[k, j]
            M[i, j] = M[j, i] = total


@apart
def _transform_large(
    A: Array, row: int, below: int, transposed: bool, M: Array, half: Array
) -> None:
    """Along rows, three diagonals at once. `half` may have just the few rows that are in use."""
    size, width = len(M), max(below, len(A) - 1 - below, 1)
    bands = zeros((2 * width + 1, size))
    for band in range(len(A)):
        k = band - below
        for i in range(max(0, -k), size - max(0, k)):
            bands[(width - k, i + k) if transposed else (width + k, i)] = A[band, i, row]
    before, main, after = bands[width - 1], bands[width], bands[width + 1]
    for i in range(size + width):
        if i < size:
            x, out = M[i], half[i % len(half)]
            out[0] = main[0] * x[0] + after[0] * x[1]
            for j in range(size - 2):
                out[j + 1] = before[j + 1] * x[j] + main[j + 1] * x[j + 1] + after[j + 1] * x[j + 2]
            out[-1] = before[-1] * x[-2] + main[-1] * x[-1]
            for k in range(2, width + 1):
                _add_products(bands[width + k], x[k:], out)
                _add_products(bands[width - k, k:], x[:-k], out[k:])
        if i >= width:
            done = i - width
            out, a, b, c = M[done], before[done], main[done], after[done]
            x, y = half[max(done - 1, 0) % len(half)], half[done % len(half)]
            z = half[min(done + 1, size - 1) % len(half)]
            for j in range(size):
                out[j] = a * x[j] + b * y[j] + c * z[j]
            for k in range(-width, width + 1):
                a = bands[width + k, done]
                if a and abs(k) > 1:
                    x = half[(done + k) % len(half)]
                    for j in range(size):
                        out[j] += a * x[j]
    if row % 16 == 0:  # no observation would correct an asymmetry, so it must not build up
        for i in range(size):
            for j in range(i):
                M[i, j] = M[j, i]


@inlined
def _add_products(left: Array, right: Array, out: Array) -> None:
    for i in range(len(right)):
        out[i] += left[i] * right[i]


@inlined
def absorb(shape: Shape, cross: Array, precision: float, innovation: float, r: Array) -> float:
    """Add a row to the adjoint r of the predicted state. Gives the row's entry of C⁻¹ y."""
    weight = precision * (innovation - dot(shape, cross, r))
    if len(shape.block):
        for i in range(0, len(shape.observed), len(shape.block)):
            r[i] += weight
    else:
        for i in range(len(shape.observed)):
            r[i] += shape.observed[i] * weight
    return weight


@inlined
def quadratic_form(shape: Shape, N: Array, vector: Array, product: Array) -> float:
    """vectorᵀ N vector, by way of the `product` N vector."""
    for i in range(len(shape.observed)):
        product[i] = dot(shape, N[i], vector)
    return dot(shape, product, vector)


@inlined
def absorb_information(
    shape: Shape, cross: Array, precision: float, product: Array, N: Array
) -> None:
    """N ← Lᵀ N L + precision h hᵀ, with L = I − precision cross hᵀ, given the product N cross.

    One side at a time: multiplied out, it would cancel where the noise is small.
    """
    for i in range(len(shape.observed)):
        seen = i % len(shape.block) == 0 if len(shape.block) else shape.observed[i] != 0
        if seen:
            add_multiple(shape, -precision, product, N[i])
        absorb(shape, cross, precision, 1.0 if seen else 0.0, N[i])
