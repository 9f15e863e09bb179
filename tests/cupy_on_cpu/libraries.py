"""cuBLAS, cuSOLVER and Thrust's sort, backed by NumPy and LAPACK.

The arguments are those of the C libraries: addresses, and matrices by columns. `t` is a dtype.
"""

import ctypes as C
import math
import sys
import types
import zlib

import numpy as np
import scipy.linalg
from cupy_backends.cuda import libs

from .runtime import counts, nothing

DTYPES = {0: "f", 1: "d", 4: "F", 5: "D"}  # by cudaDataType


def view(address, t, rows, columns=None, pitch=None):
    """The vector or the matrix at an address."""
    size = np.dtype(t).itemsize
    if columns is None:
        return np.frombuffer((C.c_char * (rows * size)).from_address(address), t)
    assert pitch >= max(rows, 1), "cuBLAS would refuse this leading dimension"
    memory = view(address, t, pitch * (columns - 1) + rows)
    return np.ndarray((rows, columns), t, memory, strides=(size, pitch * size))


def vector(address, t, n, step):
    return view(address, t, max(0, step * (n - 1) + 1))[::step]


def scalar(address, t):
    return view(address, t, 1)[0]


def addresses(table, count):
    return view(table, "q", count).tolist()


def blas(name, a):
    return scipy.linalg.get_blas_funcs(name, [a])


def lapack(name, a):
    return scipy.linalg.get_lapack_funcs(name, [a])


# cuBLAS


def dot(t, handle, n, x, incx, y, incy, result):
    view(result, t, 1)[0] = vector(x, t, n, incx) @ vector(y, t, n, incy)


def axpy(t, handle, n, alpha, x, incx, y, incy):
    vector(y, t, n, incy)[:] += scalar(alpha, t) * vector(x, t, n, incx)


def gemv(t, handle, trans, m, n, alpha, A, lda, x, incx, beta, y, incy):
    a = view(A, t, m, n, lda).T if trans else view(A, t, m, n, lda)
    out, beta = vector(y, t, a.shape[0], incy), scalar(beta, t)
    product = scalar(alpha, t) * (a @ vector(x, t, a.shape[1], incx))
    out[:] = product + beta * out if beta else product  # with beta = 0, y is not read


def trsm(t, handle, is_right, is_upper, trans, is_unit, m, n, alpha, A, lda, B, ldb):
    k = n if is_right else m
    a, b = view(A, t, k, k, lda), view(B, t, m, n, ldb)
    flags = {"side": is_right, "lower": not is_upper, "trans_a": trans, "diag": is_unit}
    b[...] = blas("trsm", a)(scalar(alpha, t), a, b, **flags)


def trsmBatched(t, handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, count):
    for a, b in zip(addresses(A, count), addresses(B, count), strict=True):
        trsm(t, handle, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb)


def _multiply(t, ta, tb, m, n, k, A, lda, B, ldb, out, ldc):
    """CuPy's matmul always has alpha = 1 and beta = 0."""
    a = view(A, t, k, m, lda).T if ta else view(A, t, m, k, lda)
    b = view(B, t, n, k, ldb).T if tb else view(B, t, k, n, ldb)
    view(out, t, m, n, ldc)[...] = a @ b


def gemmEx(handle, ta, tb, m, n, k, alpha, A, kind, lda, B, _b, ldb, beta, out, _c, ldc, *_):
    _multiply(DTYPES[kind], ta, tb, m, n, k, A, lda, B, ldb, out, ldc)


def gemmStridedBatchedEx(
    handle, ta, tb, m, n, k, alpha, A, kind, lda, sa, B, _b, ldb, sb, beta, out, _c, ldc, sc,
    count, *_,
):  # fmt: skip
    t = DTYPES[kind]
    size = np.dtype(t).itemsize
    for i in range(0, count * size, size):
        _multiply(t, ta, tb, m, n, k, A + i * sa, lda, B + i * sb, ldb, out + i * sc, ldc)


def gemmBatched(t, handle, ta, tb, m, n, k, alpha, A, lda, B, ldb, beta, out, ldc, count):
    for a, b, c in zip(*(addresses(table, count) for table in (A, B, out)), strict=True):
        _multiply(t, ta, tb, m, n, k, a, lda, b, ldb, c, ldc)


def getrfBatched(t, handle, n, A, lda, pivots, info, count):
    for i, a in enumerate(addresses(A, count)):
        getrf(t, handle, n, n, a, lda, None, pivots + 4 * n * i, info + 4 * i)


def getrsBatched(t, handle, trans, n, k, A, lda, pivots, B, ldb, info, count):
    for i, (a, b) in enumerate(zip(addresses(A, count), addresses(B, count), strict=True)):
        getrs(t, handle, trans, n, k, a, lda, pivots + 4 * n * i, b, ldb, info)


# cuSOLVER


def potrf(t, handle, is_upper, n, A, lda, work, size, info):
    a = view(A, t, n, n, lda)
    a[...], view(info, "i", 1)[0] = lapack("potrf", a)(a, lower=not is_upper, clean=False)


def potrfBatched(t, handle, is_upper, n, A, lda, info, count):
    for i, a in enumerate(addresses(A, count)):
        potrf(t, handle, is_upper, n, a, lda, None, 0, info + 4 * i)


def getrf(t, handle, m, n, A, lda, work, pivots, info):
    a = view(A, t, m, n, lda)
    a[...], view(pivots, "i", min(m, n))[:], view(info, "i", 1)[0] = lapack("getrf", a)(a)


def getrs(t, handle, trans, n, k, A, lda, pivots, B, ldb, info):
    a, b = view(A, t, n, n, lda), view(B, t, n, k, ldb)
    b[...], view(info, "i", 1)[0] = lapack("getrs", a)(a, view(pivots, "i", n).copy(), b, trans)


def gesvd(t, handle, job_u, job_v, m, n, A, lda, S, U, ldu, V, ldv, work, size, rwork, info):
    a, is_full = view(A, t, m, n, lda), job_u == ord("A")
    u, s, v = np.linalg.svd(a, is_full) if np.isfinite(a).all() else (np.nan,) * 3
    view(S, t, n)[:] = s
    if job_u != ord("N"):
        view(U, t, m, m if is_full else n, ldu)[...] = u
        view(V, t, n, n, m if job_v == ord("O") else ldv)[...] = v


def geqrf(t, handle, m, n, A, lda, tau, work, size, info):
    a = view(A, t, m, n, lda)
    a[...], view(tau, t, min(m, n))[:], *_ = lapack("geqrf", a)(a)


def orgqr(t, handle, m, n, k, A, lda, tau, work, size, info):
    a = view(A, t, m, n, lda)
    a[...] = lapack("orgqr", a)(a, view(tau, t, k))[0]


def xsyevd(handle, parameters, job, is_upper, n, kind, A, lda, _w, W, *_):
    a = view(A, DTYPES[kind], n, n, lda)
    pair = np.linalg.eigh(a, "LU"[is_upper]) if np.isfinite(a).all() else (np.nan,) * 2
    view(W, DTYPES[kind], n)[:], a[...] = pair


# Thrust


def sort(t, data, keys, shape, *_):
    view(data, t, math.prod(shape)).reshape(shape).sort(kind="stable")


def argsort(t, index, data, keys, shape, *_, **__):
    n = math.prod(shape)
    view(index, "q", n)[:] = view(data, t, n).reshape(shape).argsort(kind="stable").ravel()


def _counted(routine, *t):
    def call(*arguments):
        counts.update(["library calls", routine.__name__])
        with np.errstate(all="ignore"):
            routine(*t, *arguments)

    call.__name__ = routine.__name__
    return call


def _in_both_precisions(*routines):
    return {p + f.__name__: _counted(f, t) for p, t in ("sf", "dd") for f in routines}


def _library(name, **members):
    def others(attribute):
        if attribute.startswith("CUBLAS_"):
            return zlib.crc32(attribute.encode()) >> 8  # a constant that only has to be distinct
        if attribute.endswith("bufferSize"):
            return lambda *_: 1
        raise AttributeError(f"cupy_on_cpu has no {name}.{attribute}")

    module = types.ModuleType(f"{libs.__name__}.{name}")
    vars(module).update(members, __getattr__=others, destroy=nothing, setStream=nothing)
    vars(module).update(create=lambda: 1, getVersion=lambda handle: 130000)
    sys.modules[module.__name__] = module
    setattr(libs, name, module)


def install():
    """Put the libraries in place, and then import CuPy."""
    enumerations = (
        ("OP_N", "OP_T", "OP_C"),
        ("FILL_MODE_LOWER", "FILL_MODE_UPPER"),
        ("SIDE_LEFT", "SIDE_RIGHT"),
        ("DIAG_NON_UNIT", "DIAG_UNIT"),
    )
    _library(
        "cublas",
        **{f"CUBLAS_{name}": k for names in enumerations for k, name in enumerate(names)},
        **_in_both_precisions(dot, axpy, gemv, trsm),
        **_in_both_precisions(gemmBatched, trsmBatched, getrfBatched, getrsBatched),
        gemmEx=_counted(gemmEx),
        gemmStridedBatchedEx=_counted(gemmStridedBatchedEx),
        getPointerMode=lambda handle: 0,
        setPointerMode=nothing,
    )
    _library(
        "cusolver",
        **_in_both_precisions(potrf, potrfBatched, getrf, getrs, gesvd, geqrf, orgqr),
        CUSOLVER_EIG_MODE_NOVECTOR=0,
        CUSOLVER_EIG_MODE_VECTOR=1,
        createParams=lambda: 1,
        destroyParams=nothing,
        xsyevd=_counted(xsyevd),
        xsyevd_bufferSize=lambda *_: (8, 8),
        _getVersion=lambda: (12, 0, 0),
    )
    stacks = sys.modules["cupyx.cusolver"] = types.ModuleType("cupyx.cusolver")
    stacks.check_availability = lambda name: name == "potrfBatched"

    import cupyx
    from cupy.cuda import thrust

    cupyx.cusolver = stacks
    thrust.sort, thrust.argsort = sort, argsort
