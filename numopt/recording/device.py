"""The names that let a generated program run on CuPy arrays, with its text unchanged."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from numopt.backend import Array, cupy_modules


class _CuPyAsNumPy:
    """CuPy, with the few constructors that it would otherwise run on the host."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cupy, name)

    def float64(self, a: Array) -> Array:
        return self._cupy.asarray(a, np.float64)

    def int64(self, a: Array) -> Array:
        return self._cupy.asarray(a, np.int64)

    def array(self, items: Any, dtype: type | None = None) -> Array:
        if isinstance(items, list):
            return self._cupy.stack([self._cupy.asarray(item, dtype) for item in items])
        return self._cupy.array(items, dtype)


def names_on_device(constants: dict[str, Any]) -> dict[str, Any]:
    """CuPy in place of NumPy and SciPy, and the constants moved to the current GPU."""
    cupy, special = cupy_modules()
    if any(map(issparse, constants.values())):
        raise TypeError("a recording with a sparse matrix needs NumPy arrays; see cupy.asnumpy")

    def broadcast(a: Array, shape: tuple[int, ...]) -> Array:
        return cupy.broadcast_to(cupy.asarray(a), shape).copy()

    moved = {name: cupy.asarray(value) for name, value in constants.items()}
    return moved | {"np": _CuPyAsNumPy(cupy), "special": special, "broadcast": broadcast}
