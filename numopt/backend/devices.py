"""Where arrays live: moving them to a GPU, sizing work to memory, and explaining errors."""

import importlib
from collections.abc import Callable
from types import ModuleType, TracebackType
from typing import Any

import numpy as np
import scipy.special

from numopt.backend.arrays import (
    Array,
    as_array,
    is_array,
    is_cupy,
    is_numpy,
    like,
    namespace,
    to_numpy,
)

OTHER_DEVICE_BYTES = 2**32  # taken to be free where the library cannot say


def to_device(x: Any, device: str | None) -> Array:
    """`x` on "cpu", on "cuda" or on "cuda:k". With None it stays where it is.

    Parameters
    ----------
    x : array_like
    device : str or None
        With an index, that GPU also becomes CuPy's current device.

    Returns
    -------
    Array
    """
    if device is None:
        return x
    kind, _, index = str(device).lower().partition(":")
    if kind == "cpu" and not index:
        return to_numpy(x) if is_array(x) and not isinstance(x, np.ndarray) else x
    if kind != "cuda" or not (index.isdigit() or not index):
        raise ValueError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {device!r}")
    cupy = _cupy()
    if index:
        if int(index) >= (count := cupy.cuda.runtime.getDeviceCount()):
            raise ValueError(f"there is no {device}: this machine has {count} GPUs, from cuda:0")
        cupy.cuda.Device(int(index)).use()  # CuPy computes on its current device
    return cupy.asarray(as_array(x))


def by_numpy(function: Callable[..., Any], *arrays: Array) -> Any:
    """Call a function on NumPy copies of small arrays, and move the arrays that it returns back.

    A device would spend a launch on each tiny operation, and a wait on each decision.

    Parameters
    ----------
    function : callable
        It returns an array, or a tuple of arrays and other things.
    *arrays : Array

    Returns
    -------
    Array or tuple
    """
    if is_numpy(arrays[0]):
        return function(*arrays)

    def moved(result: Any) -> Any:
        return like(result, arrays[0]) if is_numpy(result) else result

    results = function(*map(to_numpy, arrays))
    return tuple(map(moved, results)) if isinstance(results, tuple) else moved(results)


def free_bytes(x: Array) -> int:
    """The free memory of x's device, down to a power of two so that plans seldom change.

    Parameters
    ----------
    x : Array

    Returns
    -------
    int
    """
    if not is_cupy(x):
        return OTHER_DEVICE_BYTES
    pool = _cupy().get_default_memory_pool()
    free = int(x.device.mem_info[0] + pool.free_bytes())
    free = min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free
    return 1 << max(free, 2**20).bit_length() - 1


def cupy_modules() -> tuple[Any, Any]:
    """What stands in for `numpy` and `scipy.special` on a GPU.

    Returns
    -------
    cupy, special : module
    """
    return _cupy(), importlib.import_module("cupyx.scipy.special")


def check_together(**arrays: Any) -> None:
    """Refuse arrays of which some are on the host and some on a device.

    Parameters
    ----------
    **arrays : object
        By the names to use in the message of the ValueError. What is not an array is ignored.
    """
    on_host = {name: namespace(a) is np for name, a in arrays.items() if is_array(a)}
    if len(set(on_host.values())) > 1:
        host, device = (next(n for n in on_host if on_host[n] is side) for side in (True, False))
        raise ValueError(
            f"{host} is on the host, but {device} is on a device; "
            "move them to one place with cupy.asarray or cupy.asnumpy"
        )


def on_host(value: Any) -> Any:
    """NumPy's or SciPy's counterpart of CuPy's module, ufunc or array. Anything else stays."""
    if isinstance(value, ModuleType):
        name = value.__name__.removeprefix("array_api_compat.")
        return {"cupy": np, "cupyx.scipy.special": scipy.special}.get(name, value)
    if not type(value).__module__.startswith("cupy"):
        return value
    if type(value).__name__ == "ufunc":
        return getattr(np, value.__name__, None) or getattr(scipy.special, value.__name__, value)
    return to_numpy(value) if is_cupy(value) else value


class DeviceAdvice:
    """A context that adds what to do to CuPy's two commonest errors."""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        advice = None
        if isinstance(error, MemoryError) and type(error).__module__.startswith("cupy"):
            advice = (
                "The GPU is out of memory. Free other arrays on it, or use less data, a smaller "
                "batch_size or sample_size, a method that keeps no matrix, or the CPU."
            )
        elif isinstance(error, TypeError) and any(sign in str(error) for sign in _MIXED):
            advice = (
                "NumPy and CuPy arrays were mixed. Your function gets arrays like its start or its "
                "data, so move all that it uses to the same place with cupy.asarray or asnumpy."
            )
        if error and advice and advice not in getattr(error, "__notes__", ()):
            error.add_note(advice)


_MIXED = "Unsupported type <class 'numpy.ndarray'>", "Implicit conversion to a NumPy array"


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ModuleNotFoundError(
            'a GPU needs CuPy: in the clone, run pip install ".[cuda13]", or ".[cuda12]" if '
            "nvidia-smi shows CUDA 12"
        ) from error
    try:
        is_available = cupy.cuda.is_available()
    except cupy.cuda.runtime.CUDARuntimeError:  # the driver is missing or too old
        is_available = False
    if not is_available:
        raise OSError(
            "CuPy is installed, but finds no GPU. Check that nvidia-smi runs, and shows a CUDA "
            "version at least that of CuPy's build; or use device='cpu'."
        )
    return cupy
