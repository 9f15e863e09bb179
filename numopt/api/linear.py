"""`cg`: linear systems."""

import math
from collections.abc import Callable
from typing import Any

from numopt.api.arguments import square_operator
from numopt.backend import (
    Array,
    DeviceAdvice,
    as_array,
    as_floats,
    as_product,
    check_together,
    like,
    namespace,
    norm,
)
from numopt.options import check_range
from numopt.steps import ConjugateGradients


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Solve Ax = b for a symmetric or Hermitian positive definite A, by conjugate gradients.

    Parameters
    ----------
    A : matrix, sparse matrix, operator or callable
    b : array_like, shape (n,) or (n, 1)
    x0 : array_like or "Mb", optional
        The start; zero by default.
    rtol, atol : float
        Stop when ‖b - Ax‖ ≤ max(rtol·‖b‖, atol).
    maxiter : int, optional
        Default: 10n.
    M : matrix, sparse matrix, operator or callable, optional
        A positive definite approximation of the *inverse* of A.
    callback : callable, optional
        Called with a copy of x after each iteration.

    Returns
    -------
    x : Array, shape (n,)
    info : int
        0 if the true residual meets the tolerance. Positive, the iterations made, if they ran out
        or rounding keeps the tolerance out of reach. -1 if A or M is not positive definite.

    Examples
    --------
    >>> cg(np.array([[4.0, 1.0], [1.0, 3.0]]), np.array([5.0, 4.0]))
    (array([1., 1.]), 0)
    """
    b = _vector("b", b)
    xp, n = namespace(b), b.shape[0]
    A = square_operator("A", A, n)
    check_together(A=A, b=b, M=M)
    preconditioner = None if M is None else as_product(square_operator("M", M, n))
    maxiter = 10 * n if maxiter is None else maxiter
    for name, value in ("rtol", rtol), ("atol", atol), ("maxiter", maxiter):
        check_range(name, value, 0)
    if isinstance(x0, str) and x0 == "Mb":
        x0 = preconditioner(b) if preconditioner else b
    elif x0 is not None and (x0 := _vector("x0", x0)).shape != b.shape:
        raise ValueError(f"x0 has shape {x0.shape}, but b has shape {b.shape}")
    dtypes = [part.dtype for part in (A, M, x0, b) if hasattr(part, "dtype")]
    dtypes += [] if hasattr(A, "dtype") else [as_array(as_product(A)(0 * b)).dtype]  # complex?
    b = xp.astype(b, xp.result_type(*dtypes), copy=False)

    size = norm(b)
    if size == 0:
        return xp.zeros_like(b), 0
    unit = 2.0 ** math.frexp(size)[1]  # dividing by it is exact, and keeps rᵀr within range
    with DeviceAdvice():
        x, info = _solve(
            as_product(A),
            b / unit,
            None if x0 is None else like(x0, b) / unit,
            preconditioner,
            max(rtol * size, atol) / unit,
            maxiter,
            (lambda x: callback(unit * x)) if callback else None,
        )
    return unit * x, info


def _solve(
    A: Callable[[Array], Array],
    b: Array,
    x: Array | None,
    preconditioner: Callable[[Array], Array] | None,
    tolerance: float,
    maxiter: int,
    callback: Callable[[Array], Any] | None,
) -> tuple[Array, int]:
    """CG's own residual drifts from b - Ax, so restart it until the true one is small."""
    nit, best = 0, math.inf
    while True:
        solver = ConjugateGradients(A, b, x, preconditioner)
        residual, setup = norm(solver.r), solver.nproducts
        if residual <= tolerance:
            return solver.x, 0
        if nit >= maxiter or residual > best / 2:
            return solver.x, max(nit, 1)
        best, reported = residual, nit
        for _, curvature, _ in solver.moves(tolerance, maxiter - nit + setup):
            if callback and nit > reported:
                callback(solver.x)
            if not curvature > 0:
                return solver.x, -1
            nit += 1
        if callback and nit > reported:
            callback(solver.x)
        if not solver.converged and nit < maxiter:
            return solver.x, -1
        x = solver.x


def _vector(name: str, value: Any) -> Array:
    v = as_floats(value)
    if 0 in v.shape or not (v.ndim == 1 or (v.ndim == 2 and v.shape[1] == 1)):
        raise ValueError(f"{name} must have shape (n,) or (n, 1), not {v.shape}")
    v = namespace(v).reshape(v, (-1,))
    if not math.isfinite(norm(v)):
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    return v
