"""The `hess_inv` of a result: the inverse of the true Hessian, solved for when it is used."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.sparse.linalg import LinearOperator

from numopt.api.linear import cg
from numopt.backend import (
    Array,
    all_finite,
    as_product,
    check_dense_fits,
    cholesky,
    cholesky_solve,
    eigh,
    epsilon,
    identity,
    is_numpy,
    like,
    max_abs,
    namespace,
    on_face,
    symmetric_part,
)
from numopt.fitting.covariance import Deferred
from numopt.models import Model
from numopt.problems import Objective
from numopt.verdict import limits


class Inverse:
    """H⁻¹ at the end of a run. It keeps the objective until it has formed the matrix."""

    def __init__(self, objective: Objective, x: Array, hessian: Array = None) -> None:
        self.x = x
        self._objective: Objective | None = objective
        self._matrix: Array = None
        # These show later whether the function has changed. Its least value alone may not: a sum
        # of squares is zero there under any weights.
        self._values = [(point, objective.value(point)) for point in (x, objective.x0)]
        if hessian is not None:
            self._invert(hessian)

    def __getstate__(self) -> dict[str, Any]:
        """The function cannot be pickled, so a matrix that exact gradients can give is formed."""
        is_exact = self._objective and self._objective.derivatives.name != "differences"
        if is_exact and self.x.shape[0] <= limits.MOST_DENSE:
            with suppress(ValueError):  # The data have changed, and the rest is still worth saving.
                self.matrix()
        return {**vars(self), "_objective": None}

    def __deepcopy__(self, memo: Any) -> "Inverse":
        return self

    def matrix(self) -> Array:
        """The whole inverse."""
        if self._matrix is None:
            n = self.x.shape[0]
            check_dense_fits(n, n, "multiply hess_inv by the vectors that you need")
            with np.errstate(all="ignore"):
                self._invert(self._model().matrix())
        return self._matrix

    def solve(self, v: Array) -> Array:
        """H⁻¹v, by CG if the matrix is large and CG converges."""
        if self._matrix is None and self.x.shape[0] > limits.MOST_DENSE and v.ndim == 1:
            units = self._checked_objective().units(self.x, None)[0]
            H = as_product(self._model().B)
            z, info = cg(lambda z: units * H(units * z), units * v, rtol=1e-5, maxiter=10_000)
            if info == 0:
                return units * z
        return self.matrix() @ v

    def _checked_objective(self) -> Objective:
        if self._objective is None:
            raise ValueError(
                "this hess_inv was pickled without the function that it needs; "
                "call its todense() before you pickle the result"
            )
        return self._objective

    def _model(self) -> Model:
        objective, x = self._checked_objective(), self.x
        for point, f in self._values:
            change = abs(float(objective.function.at_nearby(point)[0]) - f) - 1e-9 * abs(f)
            if change > 0 and change > limits.MARGIN * objective.noise(point):
                raise ValueError(
                    "hess_inv is computed when it is first used, and fun or its data have changed "
                    "since the run; call its todense() before you change them"
                )
        g = objective.gradient(x)
        return Model(g, lambda: objective.hessian(x, g))

    def _invert(self, H: Array) -> None:
        xp, x, box, free = namespace(H), self.x, self._checked_objective().box, 1.0
        self._objective = None
        factor = cholesky(H)
        if factor is None and box:  # At a bound, only the other variables need curve upward.
            free = xp.astype((box.lower < x) & (x < box.upper), x.dtype)
            H = on_face(xp.where(free[:, None] * free > 0, H, 0.0), free)
            factor = cholesky(H)
        if factor is not None:
            self._matrix = symmetric_part(cholesky_solve(factor, identity(x))) * free
        elif all_finite(H) and max_abs(H) > 0:
            # A direction without curvature is undetermined: its variance must be huge, not zero.
            values, vectors = eigh(H)
            floor = epsilon(H) * max_abs(values)
            self._matrix = vectors / xp.maximum(values, floor) @ vectors.T * free
        else:
            self._matrix = np.nan * H


class InverseOperator(LinearOperator):
    """A symmetric operator, with the `todense` of SciPy's L-BFGS-B."""

    def __init__(self, inverse: Inverse) -> None:
        super().__init__(float, 2 * inverse.x.shape)
        self._inverse = inverse

    def _matvec(self, v: Array) -> Array:
        return self._inverse.solve(np.asarray(v, float).reshape(-1))

    def _adjoint(self) -> "InverseOperator":
        return self

    def todense(self) -> Array:
        """The matrix."""
        return self._inverse.matrix()


class InverseArray(NDArrayOperatorsMixin):
    """Acts as the array that SciPy's BFGS gives, which it forms for any use but a product."""

    def __init__(self, inverse: Inverse | Deferred) -> None:
        self._inverse, self.shape = inverse, 2 * inverse.x.shape

    def todense(self) -> Array:
        """The matrix."""
        return self._inverse.matrix()

    def __matmul__(self, v: Any) -> Array:
        return self._inverse.solve(like(v, self._inverse.x))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.todense(), dtype, copy=copy)

    def __array_ufunc__(
        self, ufunc: Callable[..., Any], method: str, *inputs: Any, **kw: Any
    ) -> Any:
        def formed(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(v.todense() if isinstance(v, InverseArray) else v for v in values)

        kw |= {"out": formed(kw["out"])} if "out" in kw else {}
        return getattr(ufunc, method)(*formed(inputs), **kw)

    def __getitem__(self, index: Any) -> Any:
        return self.todense()[index]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.todense(), name)

    def __repr__(self) -> str:
        return repr(self.todense())

    dot = matvec = __matmul__


def inverse_hessian(objective: Objective, x: Array, hessian: Array, is_array: bool) -> Any:
    """What a result holds: an array where SciPy's BFGS would give one, and else an operator."""
    inverse = Inverse(objective, x, hessian)
    if is_array and hessian is not None:
        return inverse.matrix()
    return InverseOperator(inverse) if is_numpy(x) and not is_array else InverseArray(inverse)
