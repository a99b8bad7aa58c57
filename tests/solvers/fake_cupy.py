"""A stand-in for the part of CuPy that the dense solver uses, on NumPy.

Its arrays refuse to mix with NumPy's, as CuPy's do, and its cuBLAS and cuSOLVER read column-major
matrices from addresses. The three kernels in CUDA C are replaced by their formulas, so only a GPU
tests that code.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack


def unwrap(value, strict=True):
    if isinstance(value, DeviceArray):
        return value.values
    if isinstance(value, list | tuple):
        return type(value)(unwrap(one, strict) for one in value)
    if isinstance(value, dict):
        return {name: unwrap(one, strict) for name, one in value.items()}
    if strict and isinstance(value, np.ndarray):
        raise TypeError("A host array was given where CuPy needs one on the device.")
    return value


def wrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function):
    return lambda *arguments, **options: wrap(function(*unwrap(arguments), **unwrap(options)))


def to_device(values):
    return values if isinstance(values, DeviceArray) else wrap(np.array(values))


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = values

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return on_device(getattr(ufunc, method))(*arguments, **options)

    def __array_function__(self, function, _, arguments, options):
        if function is np.asarray:  # called with like=
            return to_device(*arguments, **options)
        return on_device(function)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("_") or name == "values":
            raise AttributeError(name)
        found = getattr(self.values, name)
        return on_device(found) if callable(found) else wrap(found)

    def __getitem__(self, index):
        return wrap(self.values[unwrap(index, strict=False)])

    def __setitem__(self, index, value):
        self.values[unwrap(index, strict=False)] = unwrap(value)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.values)

    def __float__(self):
        return float(self.values)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.values.ctypes.data)


def at(address, rows, columns, leading):
    """The column-major matrix at an address."""
    assert leading >= max(rows, 1)
    memory = (ctypes.c_double * (leading * max(columns - 1, 0) + rows)).from_address(address)
    return np.ndarray((rows, columns), float, memory, strides=(8, 8 * leading))


def scalar(address):
    return ctypes.c_double.from_address(address).value


def dgemm(_, turn_a, turn_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    A = at(a, k, m, lda).T if turn_a else at(a, m, k, lda)
    B = at(b, n, k, ldb).T if turn_b else at(b, k, n, ldb)
    C = at(c, m, n, ldc)
    assert not any(np.shares_memory(C, factor) for factor in (A, B))
    C[:] = scalar(alpha) * A @ B + (scalar(beta) * C if scalar(beta) else 0)


def dsyrk(_, fill, turn, n, k, alpha, a, lda, beta, c, ldc):
    A, C = at(a, k, n, lda).T if turn else at(a, n, k, lda), at(c, n, n, ldc)
    C[:] = blas.dsyrk(scalar(alpha), A, scalar(beta), C, lower=fill == 0)


def dtrsm(_, side, fill, turn, unit, m, n, alpha, a, lda, b, ldb):
    size, B = n if side else m, at(b, m, n, ldb)
    options = {"side": side, "lower": fill == 0, "trans_a": turn, "diag": unit}
    B[:] = blas.dtrsm(scalar(alpha), at(a, size, size, lda), B, **options)


def dpotrf(_, fill, n, a, lda, work, work_size, info):
    A = at(a, n, n, lda)
    A[:], ctypes.c_int32.from_address(info).value = lapack.dpotrf(A, lower=fill == 0, clean=0)


def solve_triangular(A, B, **options):
    if A.ndim == 3:
        return np.array([solve_triangular(*pair, **options) for pair in zip(A, B, strict=True)])
    return linalg.solve_triangular(A, B, check_finite=False, **options)


def squared_gaps(X, Zt, height, width, columns):
    return (X.reshape(height, columns, 1) - Zt.reshape(columns, width)) ** 2


def distance(X, Zt, height, width, columns, weights, out, size):
    assert size == -(-height // 8) * width
    out[:] = (weights @ squared_gaps(X, Zt, height, width, columns)).ravel()


def distance_gradient(X, Zt, height, width, columns, G, totals):
    terms = squared_gaps(X, Zt, height, width, columns) * G.reshape(height, 1, width)
    totals[:] = np.add.reduceat(terms, range(0, height, 128))


def subtract_outer(u, v, size, A):
    assert A.shape == (size, size)
    A -= np.triu(np.outer(u, v) + np.outer(v, u)) / 2


def modules():
    """What `sys.modules` must hold for CuPy's imports to succeed."""
    kernels = {f"gpframe_{f.__name__}": f for f in (distance, distance_gradient, subtract_outer)}
    constants = {"FILL_MODE_LOWER": 0, "OP_N": 0, "OP_T": 1, "SIDE_RIGHT": 1, "DIAG_NON_UNIT": 0}
    constants = {f"CUBLAS_{name}": value for name, value in constants.items()}
    cuda = SimpleNamespace(
        cublas=SimpleNamespace(dgemm=dgemm, dsyrk=dsyrk, dtrsm=dtrsm, **constants),
        cusolver=SimpleNamespace(dpotrf=dpotrf, dpotrf_bufferSize=lambda *_: 1),
        device=SimpleNamespace(get_cublas_handle=int, get_cusolver_handle=int),
        runtime=SimpleNamespace(memGetInfo=lambda: (8 * 10**9, 8 * 10**9)),
    )
    same = ("zeros", "eye", "tile", "triu", "ascontiguousarray")
    cupy = SimpleNamespace(
        **{name: on_device(getattr(np, name)) for name in same},
        cuda=cuda,
        empty=lambda shape: wrap(np.full(shape, np.nan)),
        asarray=to_device,
        asnumpy=lambda one: np.array(unwrap(one, strict=False), order="C"),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=int),
        ElementwiseKernel=lambda inputs, outputs, code, name: on_device(kernels[name]),
    )
    solves = SimpleNamespace(solve_triangular=on_device(solve_triangular))
    return {"cupy": cupy, "cupy.cuda": cuda, "cupyx.scipy.linalg": solves}
