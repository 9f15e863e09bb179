"""A recorded function, and its derivatives."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from numopt.backend import Array, is_cupy
from numopt.recording.cost import CALL_OVERHEAD, GENERATION, MATRIX_OVERHEAD, cost
from numopt.recording.errors import OtherBranch
from numopt.recording.evaluation import Program, Trace
from numopt.recording.graph import Node, ancestors, lift, ravel, reshape, variable
from numopt.recording.matrices import Jacobian
from numopt.recording.sweeps import forward, reverse

_ROUNDINGS = {"floor", "ceil", "trunc", "rint", "floor_divide", "as_int", "searchsorted"}


class Recording:
    """The operations of one call of a function f, from which its exact derivatives follow.

    `record` makes one. Calling it with x returns f(x). The code for each derivative is generated
    when it is first asked for. No method calls f, and the data that f read are those of the
    recorded call. Where f would take another branch, each method raises `NotRecordable`.

    The value, the gradient and the products also run on CuPy arrays.

    Attributes
    ----------
    n : int
        The number of variables.
    shape : tuple of int
        The shape of f(x). Jacobians and weights refer to its m entries, flattened.
    value : float or ndarray
        What f returned in the recorded call.
    """

    def __init__(self, trace: Trace, value: Any) -> None:
        self.n = trace.x.size
        self.shape = trace.y.shape
        self.value = value
        self._trace = trace
        self._x = trace.x
        self._y = trace.y
        self._w = variable("w", (trace.y.size,), trace.x)
        self._p = variable("p", trace.x.shape, trace.x)
        self._programs: dict[Any, Program] = {}
        self._hessians: dict[bool, Jacobian] = {}

    def __del__(self) -> None:
        # The nodes and their table form a cycle, in which copies of large data would linger.
        if self._x.table is not None:
            self._x.table.clear()

    def __repr__(self) -> str:
        operations = len(ancestors([self._y])) - 1
        return f"<Recording of {operations} operations on {self.n} variables>"

    def __call__(self, x: Array) -> Any:
        return self._program("value", lambda: [self._y]).plain(self._point(x))

    def holds(self, x: Array) -> bool:
        """Whether f takes the recorded path at x. This costs nothing if f has no branches.

        Parameters
        ----------
        x : array_like, shape (n,)

        Returns
        -------
        bool
        """
        if not self._trace.guards:
            return True
        try:
            self._program("check", lambda: [lift(True)]).plain(self._point(x))
        except OtherBranch:
            return False
        return True

    @property
    def rounds(self) -> bool:
        """Whether f rounds something to a whole number or to a bin, so that it may jump."""
        operations = {node.op for node in ancestors([self._y, *self._trace.guards])}
        return bool(operations & _ROUNDINGS)

    @property
    def program(self) -> str:
        """The generated code for the value and the gradient; for an array, for Jᵀw instead."""
        if self._y.size == 1:
            return self._value_and_grad.source.text
        outputs = [self._y, self._gradient_of(weighted=True)]
        return Program(self._trace, "value_and_vjp", [self._x, self._w], outputs).source.text

    # First derivatives

    def grad(self, x: Array) -> Array:
        """The gradient of a scalar f, by one reverse sweep.

        Parameters
        ----------
        x : array_like, shape (n,)

        Returns
        -------
        ndarray, shape (n,)
        """
        return self._value_and_grad(self._point(x))[1]

    def value_and_grad(self, x: Array) -> tuple[Any, Array]:
        """f(x) and its gradient, for the cost of the gradient.

        Parameters
        ----------
        x : array_like, shape (n,)

        Returns
        -------
        value : float
        gradient : ndarray, shape (n,)
        """
        return self._value_and_grad(self._point(x))

    def jvp(self, x: Array, v: Array) -> Array:
        """The product Jv, by one forward sweep.

        Parameters
        ----------
        x, v : array_like, shape (n,)

        Returns
        -------
        ndarray, shape (m,)
        """
        program = self._program("jvp", lambda: [forward(ravel(self._y), self._x, self._p)], self._p)
        return program(self._point(x), self._point(v, "v"))

    def vjp(self, x: Array, w: Array) -> Array:
        """The product Jᵀw, by one reverse sweep.

        Parameters
        ----------
        x : array_like, shape (n,)
        w : array_like, shape (m,)

        Returns
        -------
        ndarray, shape (n,)
        """
        program = self._program("vjp", lambda: [self._gradient_of(weighted=True)], self._w)
        return program(*self._inputs(x, w))

    def jacobian(self, x: Array, sparse: bool = False) -> Any:
        """The Jacobian J.

        Parameters
        ----------
        x : array_like, shape (n,)
        sparse : bool
            Whether to return a `scipy.sparse.csr_array`.

        Returns
        -------
        ndarray or csr_array, shape (m, n)
        """
        return self.value_and_jacobian(x, sparse)[1]

    def value_and_jacobian(self, x: Array, sparse: bool = False) -> tuple[Any, Any]:
        """f(x) and its Jacobian, for the cost of the Jacobian.

        Parameters
        ----------
        x : array_like, shape (n,)
        sparse : bool
            Whether to return a `scipy.sparse.csr_array`.

        Returns
        -------
        value : float or ndarray
        jacobian : ndarray or csr_array, shape (m, n)
        """
        if 2 * self._y.size > self.n:
            return self._jacobian([self._point(x)], sparse)
        # With few rows, it takes fewer directions to differentiate Jᵀw with respect to w.
        value, transposed = self._transposed(self._inputs(x, np.zeros(self._y.size)), sparse)
        return value, transposed.T.tocsr() if sparse else transposed.T

    def jacobian_pattern(self) -> csr_array | None:
        """Where J can be other than zero.

        Returns
        -------
        csr_array or None
            None if J is essentially dense.
        """
        return _copy(self._jacobian.pattern)

    # Second derivatives

    def hessp(self, x: Array, v: Array, weights: Array = None) -> Array:
        """The product of the Hessian with v.

        Parameters
        ----------
        x, v : array_like, shape (n,)
        weights : array_like, shape (m,), optional
            With weights w, the Hessian is that of w·f.

        Returns
        -------
        ndarray, shape (n,)
        """
        weighted = weights is not None
        inputs = [self._w] * weighted + [self._p]
        program = self._program(("hessp", weighted), lambda: [self._product(weighted)], *inputs)
        return program(*self._inputs(x, weights), self._point(v, "v"))

    def hessp_at(self, x: Array, weights: Array = None) -> Callable[[Array], Array]:
        """`hessp` as a function of v alone, which repeats none of the work that x determines.

        Parameters
        ----------
        x : array_like, shape (n,)
        weights : array_like, shape (m,), optional
            With weights w, the Hessian is that of w·f.

        Returns
        -------
        callable
            It maps v to the product.
        """
        weighted = weights is not None
        key = ("hessp_at", weighted)
        if key not in self._programs:
            inputs, outputs = [self._x] + [self._w] * weighted, [self._product(weighted)]
            self._programs[key] = Program(self._trace, "hessp_at", inputs, outputs, self._p)
        product = self._programs[key].at(*self._inputs(x, weights))
        return lambda v: product(self._point(v, "v"))

    def hess(self, x: Array, sparse: bool = False, weights: Array = None) -> Any:
        """The Hessian.

        Parameters
        ----------
        x : array_like, shape (n,)
        sparse : bool
            Whether to return a `scipy.sparse.csr_array`.
        weights : array_like, shape (m,), optional
            With weights w, the Hessian is that of w·f.

        Returns
        -------
        ndarray or csr_array, shape (n, n)
        """
        return self._hessian(weights is not None)(self._inputs(x, weights), sparse)[1]

    def hessian_pattern(self) -> csr_array | None:
        """Where the Hessian of f, or of any w·f, can be other than zero.

        Returns
        -------
        csr_array or None
            None if the Hessian is essentially dense.
        """
        return _copy(self._hessian(self._y.size > 1).pattern)

    def hessian_cost(self) -> float:
        """An estimate of the time of one Hessian, in gradients, that depends on no clock.

        Where there is a `hessian_pattern`, it leaves out the filling of a dense array.

        Returns
        -------
        float
        """
        weighted = self._y.size > 1
        gradient = cost(ancestors([self._y, self._gradient_of(weighted)]))
        return (self._hessian(weighted).cost() + MATRIX_OVERHEAD) / (gradient + CALL_OVERHEAD)

    def generation_cost(self, overhead: float = 0.0) -> float:
        """An estimate of the time to generate the code for second derivatives, in gradients.

        Parameters
        ----------
        overhead : float
            The nanoseconds of other work that come with each gradient.

        Returns
        -------
        float
        """
        nodes = ancestors([self._y, self._gradient_of(self._y.size > 1)])
        return GENERATION * len(nodes) / (cost(nodes) + CALL_OVERHEAD + overhead)

    # The graphs and programs behind these, each built once

    def _gradient_of(self, weighted: bool) -> Node:
        return self._weighted_gradient if weighted else self._gradient

    @cached_property
    def _gradient(self) -> Node:
        if self._y.size != 1:
            raise ValueError(
                f"f returns an array of shape {self.shape}: use jacobian, or give weights"
            )
        return reverse(self._y, self._x, reshape(lift(1.0), self.shape))

    @cached_property
    def _weighted_gradient(self) -> Node:
        return reverse(self._y, self._x, reshape(self._w, self.shape))

    def _product(self, weighted: bool) -> Node:
        return forward(self._gradient_of(weighted), self._x, self._p)

    @cached_property
    def _value_and_grad(self) -> Program:
        return Program(self._trace, "value_and_grad", [self._x], [self._y, self._gradient])

    @cached_property
    def _jacobian(self) -> Jacobian:
        return Jacobian(self._trace, ravel(self._y), self._x, [self._x], self._y)

    @cached_property
    def _transposed(self) -> Jacobian:
        inputs = [self._x, self._w]
        return Jacobian(self._trace, self._weighted_gradient, self._w, inputs, self._y)

    def _hessian(self, weighted: bool) -> Jacobian:
        if weighted not in self._hessians:
            gradient, inputs = self._gradient_of(weighted), [self._x] + [self._w] * weighted
            hessian = Jacobian(self._trace, gradient, self._x, inputs, lift(0.0), symmetric=True)
            self._hessians[weighted] = hessian
        return self._hessians[weighted]

    def _program(self, key: Any, outputs: Callable[[], list[Node]], *inputs: Node) -> Program:
        if key not in self._programs:
            self._programs[key] = Program(self._trace, "run", [self._x, *inputs], outputs())
        return self._programs[key]

    def _point(self, x: Array, name: str = "x") -> Array:
        x = _doubles(x)
        if x.shape != self._x.shape:
            raise ValueError(f"{name} must have the shape {self._x.shape}, not {x.shape}")
        return x

    def _inputs(self, x: Array, weights: Array) -> list[Array]:
        if weights is None:
            return [self._point(x)]
        w = _doubles(weights).ravel()
        if w.size != self._y.size:
            raise ValueError(f"there must be {self._y.size} weights, not {w.size}")
        return [self._point(x), w]


def _doubles(values: Any) -> Array:
    return values.astype(float, copy=False) if is_cupy(values) else np.asarray(values, float)


def _copy(pattern: csr_array | None) -> csr_array | None:
    return None if pattern is None else pattern.copy()
