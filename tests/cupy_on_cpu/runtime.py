"""The CUDA runtime and driver, replaced. The device's memory is the host's, and nothing queues."""

import collections
import contextlib
import ctypes as C
import os
import re
from typing import NamedTuple

from cupy_backends.cuda.api import driver, runtime

counts = collections.Counter()  # of launches, library calls, uploads and waits; clear it at will
modules = []  # each maps names to Kernels. A module's handle is its index plus one
_kernels, _records, _waits = {}, [], []


class Kernel(NamedTuple):
    name: str
    run: object
    input_index: int | None  # of a reduction, the argument that starts with its input's size


class Launch(NamedTuple):
    name: str
    blocks: int
    threads: int
    reduced: int  # the elements that a reduction reads; 0 for any other kernel


@contextlib.contextmanager
def recording():
    """Yield a list that collects a Launch for each kernel."""
    _records.append(launches := [])
    try:
        yield launches
    finally:
        _records.pop()


@contextlib.contextmanager
def waiting():
    """Yield a list that collects the bytes of each transfer for which the host would wait."""
    _waits.append(sizes := [])
    try:
        yield sizes
    finally:
        _waits.pop()


def nothing(*arguments):
    pass


_libc, _api = C.CDLL(None), C.pythonapi
_libc.aligned_alloc.restype, _libc.aligned_alloc.argtypes = C.c_ssize_t, [C.c_size_t] * 2
_libc.free.argtypes = [C.c_ssize_t]
_api.PyCapsule_GetName.restype, _api.PyCapsule_GetName.argtypes = C.c_char_p, [C.py_object]
_api.PyCapsule_New.restype = C.py_object
_api.PyCapsule_New.argtypes = [C.c_void_p, C.c_char_p, C.c_void_p]
_C_TYPES = {"PyObject *": C.py_object, "int": C.c_int, "unsigned int": C.c_uint}


def _replace(module, name, function):
    """Cython modules take each other's C functions from capsules, when they are imported."""
    setattr(module, name, function)
    if name not in module.__pyx_capi__:
        return
    signature = _api.PyCapsule_GetName(module.__pyx_capi__[name])
    result, given = re.fullmatch(r"(.*?) ?\((.*)\)", signature.decode()).groups()
    given = [kind for kind in given.split(", ") if kind != "void"]
    n = next((k for k, kind in enumerate(given) if "skip_dispatch" in kind), len(given))
    prototype = C.PYFUNCTYPE(*(_C_TYPES.get(kind, C.c_ssize_t) for kind in [result, *given]))
    pointer = prototype(lambda *arguments: function(*arguments[:n]))
    _api.Py_IncRef(C.py_object((pointer, signature)))  # CuPy still frees memory while Python exits
    module.__pyx_capi__[name] = _api.PyCapsule_New(C.cast(pointer, C.c_void_p), signature, None)


def _malloc(size, *_):
    address = _libc.aligned_alloc(512, -(-max(size, 1) // 512) * 512)
    C.memset(address, 0xFF, size)  # so that a number which was never written reads as NaN
    return address


def _free(address):
    _libc.free(address)


def _memset(address, value, size, *_):
    C.memset(address, value, size)


def _memcpy(target, source, size, kind, *_):
    direction = {1: "uploads", 2: "waits"}.get(kind, "copies")  # by cudaMemcpyKind
    counts[direction] += 1
    if direction == "waits":
        for sizes in _waits:
            sizes.append(size)
    C.memmove(target, source, size)


def _get_function(module, name):
    kernel = modules[module - 1][name]
    _kernels[id(kernel)] = kernel
    return id(kernel)


def _launch(handle, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra):
    assert gy == gz == by == bz == 1, "only grids and blocks of one dimension can run"
    kernel = _kernels[handle]
    counts["launches"] += 1
    for launches in _records:
        addresses, k = C.cast(arguments, C.POINTER(C.POINTER(C.c_ssize_t))), kernel.input_index
        launches.append(Launch(kernel.name, gx, bx, 0 if k is None else addresses[k][0]))
    kernel.run(C.c_void_p(arguments), gx, bx)


_IDLE = """setDevice deviceSynchronize streamSynchronize eventRecord eventSynchronize eventDestroy
    streamDestroy streamWaitEvent _ensure_context"""
_ZERO = "getDevice eventQuery streamQuery streamIsCapturing pointerGetMemoryType"
_ONE = "getDeviceCount eventCreate eventCreateWithFlags streamCreate streamCreateWithFlags"
_ATTRIBUTES = {75: 9, 76: 0, 10: 32}  # compute capability 9.0, and the size of a warp
_RUNTIME = {
    **dict.fromkeys(_IDLE.split(), nothing),
    **dict.fromkeys(_ZERO.split(), lambda *_: 0),
    **dict.fromkeys(_ONE.split(), lambda *_: 1),
    "runtimeGetVersion": lambda: 13000,
    "driverGetVersion": lambda: 13000,
    "_getCUDAMajorVersion": lambda: 13,
    "deviceGetAttribute": lambda attribute, device: _ATTRIBUTES.get(attribute, 1024),
    "getDeviceProperties": lambda device: {"warpSize": 32, "name": b"CPU"},
    "memGetInfo": lambda: (2**32, 2**33),
    "malloc": _malloc,
    "hostAlloc": _malloc,
    "free": _free,
    "freeHost": _free,
    "memcpy": _memcpy,
    "memcpyAsync": _memcpy,
    "memset": _memset,
    "memsetAsync": _memset,
}
_DRIVER = {
    "launchKernel": _launch,
    "moduleGetFunction": _get_function,
    "moduleLoadData": int,
    "moduleUnload": nothing,
}


def install():
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is device code
    for module, functions in (runtime, _RUNTIME), (driver, _DRIVER):
        for name, function in functions.items():
            _replace(module, name, function)
