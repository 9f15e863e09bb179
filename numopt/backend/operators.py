"""Linear maps, given as matrices, operators or functions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from numopt.backend.arrays import (
    Array,
    is_array,
    like,
    namespace,
    stack,
)

Operator: TypeAlias = Any  # a dense or sparse matrix, anything else with `@`, or a function
Product: TypeAlias = Callable[[Array], Array]

DIAGONAL_PROBES = 10
MAX_DENSE_ENTRIES = 2**28  # 2 GiB in double precision; a factorization needs a few copies


def as_product(operator: Operator) -> Product:
    """The function v ↦ operator·v.

    Parameters
    ----------
    operator : matrix, sparse matrix, operator or callable

    Returns
    -------
    callable
    """
    if type(operator) is np.ndarray:
        return operator.dot
    if hasattr(operator, "__matmul__"):
        return lambda v: operator @ v
    return operator


def as_matrix(operator: Operator, x: Array) -> Array:
    """An operator on vectors like `x` as a dense matrix, by n products if need be.

    Parameters
    ----------
    operator : matrix, sparse matrix, operator or callable
    x : Array, shape (n,)

    Returns
    -------
    Array, shape (n, n)
    """
    if hasattr(operator, "toarray"):
        return like(operator.toarray(), x)
    if is_array(operator):
        return operator
    product, units = as_product(operator), identity(x)
    return stack([product(units[i, :]) for i in range(x.shape[0])]).T


def diagonal_magnitudes(operator: Operator, x: Array) -> Array:
    """The magnitudes of a symmetric operator's diagonal, for at most ten products.

    Parameters
    ----------
    operator : matrix, sparse matrix, operator or callable
    x : Array
        A vector that it acts on.

    Returns
    -------
    Array
        Exact if that is affordable, and otherwise an estimate of the norm of each row.
    """
    xp, n = namespace(x), x.shape[0]
    if is_array(operator) or n <= DIAGONAL_PROBES:
        return abs(xp.linalg.diagonal(as_matrix(operator, x)))
    if hasattr(operator, "diagonal"):
        return abs(operator.diagonal())
    # For random signs v, the mean of v ⊙ Bv is the diagonal (Bekas, Kokiopoulou & Saad 2007).
    # Its root mean square is the norm of the row instead, which is never near zero by chance.
    product, rng = as_product(operator), np.random.default_rng(0)
    signs = (like(rng.choice([-1.0, 1.0], n), x) for _ in range(DIAGONAL_PROBES))
    return xp.sqrt(sum(product(v) ** 2 for v in signs) / DIAGONAL_PROBES)


def check_dense_fits(rows: int, columns: int, remedy: str) -> None:
    """Refuse a dense matrix that is past the limit, before any of it is computed.

    Parameters
    ----------
    rows, columns : int
    remedy : str
        What to do instead, for the message of the ValueError.
    """
    if rows * columns > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"a dense {rows} × {columns} matrix takes {rows * columns / 2**27:,.1f} GiB, "
            f"over the limit of {MAX_DENSE_ENTRIES // 2**27} GiB; {remedy}"
        )


def identity(x: Array) -> Array:
    """The identity matrix that acts on `x`.

    Parameters
    ----------
    x : Array, shape (n,)

    Returns
    -------
    Array, shape (n, n)
    """
    return namespace(x).eye(x.shape[-1], dtype=x.dtype, device=x.device)
