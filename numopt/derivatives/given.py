"""Derivatives from functions of the user's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import Array, Operator, is_array, is_sparse, like, namespace
from numopt.derivatives.interface import UNDEFINED, Derivatives, Function


class Given(Derivatives):
    """First derivatives from ``jac(x)``.

    Parameters
    ----------
    function : Function
    jac : callable
        The user's gradient or Jacobian, as a function of x alone.
    rows : int
        The number of residuals.
    """

    name = "given"

    def __init__(self, function: Function, jac: Callable[[Array], Any], rows: int = 1) -> None:
        super().__init__(function)
        self._jac, self._rows = jac, rows

    def jacobian(self, x: Array) -> Operator:
        self.counts.jacobians += 1
        self.counts.user_calls += 1
        returned = self.function.guarded(self._jac, x)
        if self.function.is_scalar:
            return math.nan * x if returned is UNDEFINED else checked_vector(returned, x, "jac")
        shape = self._rows, x.shape[0]
        if returned is UNDEFINED:
            return namespace(x).broadcast_to(math.nan * x, shape)
        J = checked_matrix(returned, shape, x, "jac")
        return J.tocsr(copy=True) if is_sparse(J) else J


class FromValues(Derivatives):
    """First derivatives that calls of the function itself yield exactly, as ``jac(x)``.

    They come paired with its values, or from a complex step.

    Parameters
    ----------
    function : Function
    jac : callable
        It calls `function`, which counts and checks the calls.
    name : str
        What a result reports as its `derivatives`.
    """

    def __init__(self, function: Function, jac: Callable[[Array], Array], name: str) -> None:
        super().__init__(function)
        self._jac, self._name = jac, name

    @property
    def name(self) -> str:
        return self._name

    def jacobian(self, x: Array) -> Operator:
        self.counts.jacobians += 1
        return self._jac(x)


def complex_step(fun: Callable[[Array], Any], x: Array) -> Array:
    """∂F/∂xᵢ = Im F(x + iheᵢ) / h. Nothing cancels, so it is exact for an analytic F.

    Parameters
    ----------
    fun : callable
        F, which must carry complex numbers through.
    x : Array, shape (n,)

    Returns
    -------
    Array, shape (n,) or (m, n)
        The gradient, or the Jacobian.

    References
    ----------
    Squire & Trapp (1998).
    """
    xp, slopes = namespace(x), []
    for i in range(x.shape[0]):
        h = 1e-20 * (abs(float(x[i])) or 1.0)
        moved = xp.astype(x, xp.complex128)
        moved[i] += 1j * h
        value = xp.asarray(fun(moved))
        if not xp.isdtype(value.dtype, "complex floating"):
            raise ValueError("'cs' needs a function that carries complex numbers through")
        slopes.append(xp.imag(value) / h)
    return xp.stack(slopes, axis=-1)


def checked_vector(value: Any, x: Array, source: str) -> Array:
    """A copy of a vector that should have the shape of x. A row or a column will do.

    Parameters
    ----------
    value : object
        What a function of the user's returned.
    x : Array, shape (n,)
    source : str
        That function's name, to use in the message.

    Returns
    -------
    Array, shape (n,)
    """
    if type(value) is np.ndarray is type(x) and value.shape == x.shape and value.dtype is x.dtype:
        return value.copy()
    vector = like(value, x)
    if vector.shape == x.shape:
        return vector
    if [side for side in vector.shape if side != 1] != [side for side in x.shape if side != 1]:
        raise ValueError(f"{source} returned shape {vector.shape}, but x has shape {x.shape}")
    return namespace(x).reshape(vector, x.shape)


def checked_matrix(value: Any, shape: tuple[int, int], x: Array, source: str) -> Operator:
    """A copy of a dense matrix or a data frame, or a sparse matrix or operator as it is.

    Parameters
    ----------
    value : object
        What a function of the user's returned.
    shape : tuple of int
        The shape that it must have.
    x : Array
        A dense matrix takes its library and precision.
    source : str
        That function's name, to use in the message.

    Returns
    -------
    Operator
    """
    if is_array(value) or hasattr(value, "to_numpy") or not hasattr(value, "shape"):
        value = like(value, x)
        if value.ndim < 2 and 1 in shape and math.prod(value.shape) == math.prod(shape):
            value = namespace(x).reshape(value, shape)
    if tuple(value.shape) != shape:
        raise ValueError(f"{source} returned shape {tuple(value.shape)}, but should give {shape}")
    return value
