"""Finding an array's library, and making arrays in it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any  # a NumPy, CuPy or other array-API array

_NUMPY = np.ndarray, np.generic
_NORMALS = np.random.default_rng(0).standard_normal(2000)
_DOUBLE = np.dtype(np.float64)
_DOUBLE_EPSILON = float(np.finfo(np.float64).eps)


def is_numpy(x: Any) -> bool:
    """Whether `x` is a plain NumPy array.

    Parameters
    ----------
    x : object

    Returns
    -------
    bool
    """
    return type(x) is np.ndarray


def is_cupy(x: Any) -> bool:
    """Whether `x` is a CuPy array.

    Parameters
    ----------
    x : object

    Returns
    -------
    bool
    """
    return bool(array_api_compat.is_cupy_array(x))


def is_array(x: Any) -> bool:
    """Whether `x` is a dense array of any library.

    Parameters
    ----------
    x : object

    Returns
    -------
    bool
    """
    return isinstance(x, np.ndarray) or bool(array_api_compat.is_array_api_obj(x))


def namespace(x: Array) -> Any:
    """The array-API namespace of `x`. NumPy is used unwrapped, which is faster.

    Parameters
    ----------
    x : Array

    Returns
    -------
    module
    """
    return (
        np
        if type(x) is np.ndarray or isinstance(x, _NUMPY)
        else array_api_compat.array_namespace(x)
    )


def as_array(x: Any) -> Array:
    """`x` in its own library. Lists, scalars and NumPy's subclasses become plain NumPy arrays.

    Parameters
    ----------
    x : array_like

    Returns
    -------
    Array
        Not a copy, if `x` is an array already.
    """
    if type(x) is np.ndarray or (is_array(x) and namespace(x) is not np):
        return x
    if isinstance(x, list | tuple) and x and is_cupy(x[0]):  # such as residuals written one by one
        return namespace(x[0]).stack([namespace(x[0]).asarray(entry) for entry in x])
    return np.asarray(x)


def as_floats(x: Any) -> Array:
    """`as_array`, with integers converted to floating point.

    Parameters
    ----------
    x : array_like

    Returns
    -------
    Array
    """
    if type(x) is np.ndarray and x.dtype.kind == "f":  # the general test costs a microsecond
        return x
    x = as_array(x)
    xp = namespace(x)
    return xp.astype(x, xp.float64) if xp.isdtype(x.dtype, ("integral", "bool")) else x


def like(values: Any, x: Array) -> Array:
    """A copy of `values` in the library, precision and device of `x`.

    Parameters
    ----------
    values : array_like
    x : Array

    Returns
    -------
    Array
    """
    if type(x) is np.ndarray:
        try:
            return np.array(values, dtype=x.dtype)
        except (TypeError, RuntimeError, ValueError):
            if not is_array(values) or namespace(values) is np:
                raise
            raise ValueError(
                "an array on a device met one on the host; move the start and the data to one "
                "place with cupy.asarray or cupy.asnumpy"
            ) from None
    return namespace(x).asarray(values, dtype=x.dtype, device=x.device, copy=True)


def to_numpy(x: Any) -> Array:
    """`x` on the host, for drawing or saving.

    Parameters
    ----------
    x : array_like

    Returns
    -------
    numpy.ndarray
    """
    x = as_array(x)
    if is_cupy(x):
        return x.get()
    return x if is_numpy(x) else np.from_dlpack(x, device="cpu")


def random_like(x: Array) -> Array:
    """Normal random numbers shaped like `x`. Always the same ones, so that runs repeat.

    Parameters
    ----------
    x : Array

    Returns
    -------
    Array
    """
    if x.ndim == 1 and x.shape[0] <= _NORMALS.size:  # starting a generator costs 15 µs
        return like(_NORMALS[: x.shape[0]], x)
    return like(np.random.default_rng(0).standard_normal(x.shape), x)


def zeros_like(x: Array) -> Array:
    """Zeros in the shape, precision and place of `x`.

    Parameters
    ----------
    x : Array

    Returns
    -------
    Array
    """
    return np.zeros(x.shape, x.dtype) if type(x) is np.ndarray else namespace(x).zeros_like(x)


def new_empty(shape: tuple[int, ...], x: Array) -> Array:
    """An array with no values yet, in the precision and place of `x`.

    Parameters
    ----------
    shape : tuple of int
    x : Array

    Returns
    -------
    Array
    """
    return namespace(x).empty(shape, dtype=x.dtype, device=x.device)


def stack(vectors: Sequence[Array]) -> Array:
    """The matrix with these rows.

    Parameters
    ----------
    vectors : sequence of Array

    Returns
    -------
    Array
    """
    return np.array(vectors) if is_numpy(vectors[0]) else namespace(vectors[0]).stack(vectors)


def copy(x: Array) -> Array:
    """A copy of `x`.

    Parameters
    ----------
    x : Array

    Returns
    -------
    Array
    """
    return x.copy() if type(x) is np.ndarray else namespace(x).asarray(x, copy=True)


def epsilon(x: Array) -> float:
    """The spacing of the floating-point numbers near 1, in the precision of `x`.

    Parameters
    ----------
    x : Array

    Returns
    -------
    float
    """
    if type(x) is np.ndarray and x.dtype is _DOUBLE:
        return _DOUBLE_EPSILON
    return float(namespace(x).finfo(x.dtype).eps)


def max_abs(x: Array) -> float:
    """The largest magnitude in `x`; NaN if it holds one.

    Parameters
    ----------
    x : Array

    Returns
    -------
    float
    """
    if type(x) is np.ndarray:
        return float(np.maximum.reduce(abs(x), None, initial=0))  # max() costs a microsecond more
    return float(namespace(x).max(abs(x)))


def all_finite(x: Array) -> bool:
    """Whether `x` is free of NaN and infinity.

    Parameters
    ----------
    x : Array

    Returns
    -------
    bool
    """
    if type(x) is np.ndarray:
        return bool(np.count_nonzero(np.isfinite(x)) == x.size)
    xp = namespace(x)
    return bool(xp.all(xp.isfinite(x)))
