"""The training objective, with its gradient and its two kinds of curvature product."""

import copy as shallow
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nn import kernels as kernel_sets
from nn.arrays import Scaling, as_numbers, check_finite, extremes, row_slices
from nn.chunks import take_rows
from nn.losses import CrossEntropy, Loss, SquaredError, loss_class
from nn.network import Sequential
from nn.passes import Parameters, Pass
from nn.targets import targets
from nn.trees import Tree, flatten
from numopt.backend import (
    Array,
    Scalar,
    all_finite,
    copy,
    free_bytes,
    inner,
    is_cupy,
    is_numpy,
    namespace,
    read,
    to_device,
    to_numpy,
)
from numopt.options import check_range

CACHE_BYTES = 2**29  # of activations that an operator keeps; with their patterns, about 1.5 GiB

T = TypeVar("T")
ChunkProduct: TypeAlias = Callable[[Pass, Loss, Parameters], list[Array]]


class Measures(NamedTuple):
    """What one pass over the data shows."""

    value: Scalar
    gradient: Array
    accuracy: Scalar  # NaN for regression


class Objective:
    """f(w) = (1/N) Σ L(zᵢ, yᵢ) + (l2/2)‖w‖², where zᵢ is the network's output for example i.

    Parameters
    ----------
    net : Sequential
    x : Array, shape ``(N, *net.input_shape)``
        Real numbers; uint8 stands for [0, 1]. Their library and device are those of all results.
    y : Array
        Labels of shape (N,): integers from 0, or strings. Or a target for each output: one-hot
        rows, probabilities, or any numbers for regression.
    loss : {"cross_entropy", "mse"} or a subclass of Loss, optional
        "mse" is ‖z - y‖², with labels one-hot. By default, "cross_entropy" for classes and "mse"
        for regression.
    l2 : float
        The weight of the penalty, which covers the biases too.
    kernels : {"cpu", "im2col", "cuda"}, optional
        By default "cpu" for NumPy arrays, and "im2col" for any other.
    classes : sequence, optional
        The label that each output stands for. By default, strings are sorted.
    device : {"cpu", "cuda"}, optional
        Where to move the data. By default they stay where `x` is.

    Examples
    --------
    >>> from nn import Dense
    >>> f = Objective(Sequential([Dense(2)], (1,)), [[1.0], [3.0]], [0, 1], loss="mse")
    >>> f.value_and_grad(np.zeros(4))
    (1.0, array([-1., -3., -1., -1.]))
    """

    def __init__(
        self,
        net: Sequential,
        x: Any,
        y: Any,
        loss: str | type[Loss] | None = None,
        l2: float = 0.0,
        kernels: str | None = None,
        classes: Sequence[Any] | None = None,
        device: str | None = None,
    ) -> None:
        check_range("l2", l2, 0)
        self.net, self.x, self.l2 = net, to_device(net.check_inputs(x), device), float(l2)
        self.targets = targets(
            to_device(y, "cpu") if is_numpy(self.x) and device else y, self.x, net.outputs, classes
        )
        default = CrossEntropy if self.targets.is_classes else SquaredError
        self.loss, self._kernels = loss_class(loss or default), kernel_sets.select(kernels, self.x)
        if self.loss is CrossEntropy and not self.targets.is_classes:
            raise ValueError(
                "cross_entropy needs at least two outputs, and labels or rows of probabilities; "
                "for regression, pass loss='mse'"
            )
        self._chunks = net.chunks(self.x)
        self._rows: Array = None  # of x, in a subset
        self._scaling: Scaling | None = None
        single = namespace(self.x).float32
        parts = (as_numbers(self.x[rows, ...], single) for rows in row_slices(len(self), self.x))
        self.input_extremes = extremes(parts)  # of each entry of an example
        if not all(map(all_finite, self.input_extremes)):
            check_finite("x", self.x)

    def __len__(self) -> int:
        return (self.x if self._rows is None else self._rows).shape[0]

    def subset(self, indices: Any) -> "Objective":
        """The same objective on some examples, by index or by mask. It does not copy them.

        Parameters
        ----------
        indices : array_like of int or bool

        Returns
        -------
        Objective
        """
        xp, part = namespace(self.x), shallow.copy(self)
        if not is_cupy(indices):  # CuPy would wrap around, and checking there would cost a wait.
            _check_indices(to_numpy(indices), len(self))
        indices = xp.asarray(indices, device=self.x.device)
        if indices.dtype == xp.bool:
            if indices.shape != (len(self),):
                raise ValueError(f"a mask must have shape ({len(self)},), not {indices.shape}")
            indices = xp.nonzero(indices)[0]
        part._rows = indices if self._rows is None else xp.take(self._rows, indices)
        part._chunks = self.net.chunks(part._rows)
        return part

    def rescaled(
        self, net: Sequential, inputs: Scaling | None, targets: Scaling | None
    ) -> "Objective":
        """The same examples in other units, for a network of the same shapes. Nothing is copied.

        Parameters
        ----------
        net : Sequential
        inputs, targets : Scaling or None

        Returns
        -------
        Objective
        """
        other = shallow.copy(self)
        other.net, other._scaling = net, None
        if inputs:  # NumPy is several times slower if it broadcasts along a few channels
            zeros = namespace(self.x).zeros_like(self.input_extremes[0])
            other._scaling = Scaling(zeros + inputs.shift, zeros + inputs.scale)
        other.targets = replace(self.targets, scaling=targets)
        return other

    def examples(self) -> Iterator[tuple[Array, Array]]:
        """The inputs and the targets of each chunk, as the network and loss see them.

        Yields
        ------
        x, y : Array
        """
        for rows in map(self._rows_of, range(len(self._chunks.slices))):
            x = self._inputs(rows, namespace(self.x).float32)
            yield x, self.targets.rows(rows, x)

    def value(self, w: Array) -> float:
        """The value f(w).

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        float
        """
        return self.measure(w, with_gradient=False).value

    def value_and_grad(self, w: Array) -> tuple[float, Array]:
        """f(w) and its gradient, by backpropagation.

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        value : float
        gradient : Array
        """
        return self.measure(w)[:2]

    def measure(self, w: Array, with_gradient: bool = True) -> Measures:
        """All that one pass over the data shows.

        Parameters
        ----------
        w : Array
            The weights.
        with_gradient : bool

        Returns
        -------
        Measures
            `value`, `gradient` (or None) and `accuracy` (NaN for regression).
        """
        value, gradient, accuracy = self.measure_lazily(w, with_gradient)
        value, accuracy = read(value, accuracy)
        return Measures(value, gradient, accuracy)

    def measure_lazily(self, w: Array, with_gradient: bool = True) -> Measures:
        """`measure`, with the scalars left on the device so that the host does not wait.

        Parameters
        ----------
        w : Array
            The weights.
        with_gradient : bool

        Returns
        -------
        Measures
            `value`, `gradient` (or None) and `accuracy` (NaN for regression).
        """
        w = self.net.check_weights(w, self.x)
        forward_pass, is_classes = self._forward_at(w), self.targets.is_classes

        def of_chunk(i: int) -> list[Array]:
            forward, loss = forward_pass(i)
            hits = self.targets.hits(self._rows_of(i), loss.z) if is_classes else math.nan
            gradients = forward.backward(forward.shaped(loss.gradient())) if with_gradient else []
            return [_total(loss), hits, *gradients]

        total, hits, *gradients = self._chunks.sum(of_chunk)
        weights = w[: self.net.size]
        value = total / len(self) + (self.l2 * inner(weights, weights) / 2 if self.l2 else 0.0)
        gradient = self._regularised(gradients, w) if with_gradient else None
        return Measures(value, gradient, hits / len(self))

    def gauss_newton(self, w: Array) -> "Curvature":
        """The Gauss-Newton matrix G = (1/N) Σ JᵢᵀH_L Jᵢ + l2·I, which is never indefinite.

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        Curvature
            An operator: ``operator @ v`` is the product with v.

        References
        ----------
        Schraudolph (2002), Fast curvature matrix-vector products for second-order gradient descent.
        """

        def product(forward: Pass, loss: Loss, v: Parameters) -> list[Array]:
            return forward.backward(_loss_curvature(forward, loss, forward.tangents(v)[-1]))

        return self._operator(w, product)

    def hessian(self, w: Array) -> "Curvature":
        """The exact Hessian, whose product with v is the derivative of backpropagation along v.

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        Curvature
            An operator: ``operator @ v`` is the product with v.

        References
        ----------
        Pearlmutter (1994), Fast exact multiplication by the Hessian.
        """

        def product(forward: Pass, loss: Loss, v: Parameters) -> list[Array]:
            tangents, error = forward.tangents(v), forward.shaped(loss.gradient())
            return forward.r_backward(
                error, _loss_curvature(forward, loss, tangents[-1]), v, tangents
            )

        return self._operator(w, product)

    def by_chunk(self, w: Array, function: Callable[[Pass, Loss, int], T]) -> list[T]:
        """``function(forward pass, loss, index)`` for each chunk of the data.

        Parameters
        ----------
        w : Array
            The weights.
        function : callable

        Returns
        -------
        list
        """
        forward_pass = self._forward_at(self.net.check_weights(w, self.x))
        return self._chunks.map(lambda i: function(*forward_pass(i), i))

    def sum_by_chunk(self, w: Array, function: Callable[[Pass, Loss, int], Tree]) -> Tree:
        """The sum of what `by_chunk` lists, added up as it comes so that memory stays bounded.

        Parameters
        ----------
        w : Array
            The weights.
        function : callable
            It returns new arrays, which may be nested in lists and dicts.

        Returns
        -------
        Tree
        """
        forward_pass = self._forward_at(self.net.check_weights(w, self.x))
        return self._chunks.sum(lambda i: function(*forward_pass(i), i))

    def _operator(self, w: Array, of_chunk: ChunkProduct) -> "Curvature":
        """All products at one w share the forward passes, as far as they fit in the cache."""
        w = copy(self.net.check_weights(w, self.x))
        xp, forward_pass = namespace(w), self._forward_at(w)
        room = (CACHE_BYTES if is_numpy(w) else free_bytes(w) // 8) // (
            self.net.activations * xp.finfo(w.dtype).bits // 8
        )
        stride = -(-len(self) // max(room, 1))  # every thread gets its part of the cache
        passes: dict[int, tuple[Pass, Loss]] = {}

        def product(v: Array) -> Array:
            v = xp.asarray(v, dtype=w.dtype, device=w.device)
            direction = self.net.by_layer(v)

            def term(i: int) -> list[Array]:
                at_w = passes.get(i) or forward_pass(i)
                if i % stride == 0:
                    passes[i] = at_w
                return of_chunk(*at_w, direction)

            return self._regularised(self._chunks.sum(term), v)

        return Curvature(product, w)

    def _forward_at(self, w: Array) -> Callable[[int], tuple[Pass, Loss]]:
        """The function that takes chunk i through the network and the loss."""
        parameters, origin = self.net.by_layer(w), self.net.origin(w)

        def forward_pass(i: int) -> tuple[Pass, Loss]:
            rows = self._rows_of(i)
            x = self._inputs(rows, w.dtype)
            forward = self.net.forward(parameters, x, self._kernels, origin)
            z = namespace(x).reshape(forward.output, (x.shape[0], -1))
            return forward, self.loss(z, self.targets.rows(rows, z))

        return forward_pass

    def _inputs(self, rows: slice | Array, precision: Any) -> Array:
        x = as_numbers(take_rows(self.x, rows), precision)
        return self._scaling.apply(x) if self._scaling else x

    def _rows_of(self, i: int) -> slice | Array:
        chunk = self._chunks.slices[i]
        return chunk if self._rows is None else self._rows[chunk]

    def _regularised(self, totals: list[Array], v: Array) -> Array:
        """The mean over the examples as one flat vector, plus l2·v."""
        mean = flatten(totals)
        mean /= len(self)
        if self.l2:
            mean += self.l2 * v[: self.net.size]
        origin = self.net.origin(v)  # which is no variable, so nothing moves it
        return mean if origin is None else flatten([mean, 0 * origin])


class Curvature:
    """A symmetric matrix known only by its product, ``operator @ v``. SciPy's solvers take it.

    Parameters
    ----------
    product : callable
        The function v → Av.
    w : Array
        It gives the size and the precision.
    """

    def __init__(self, product: Callable[[Array], Array], w: Array) -> None:
        self.matvec, self.shape, self.dtype = product, (w.shape[0], w.shape[0]), w.dtype

    def __matmul__(self, v: Array) -> Array:
        return self.matvec(v)


def _loss_curvature(forward: Pass, loss: Loss, tangent: Array) -> Array:
    """H_L·Jv."""
    return forward.shaped(loss.curvature(namespace(tangent).reshape(tangent, loss.z.shape)))


def _total(loss: Loss) -> Array:
    """Summed in double precision, so that a line search can see small decreases."""
    values = loss.values()
    xp = namespace(values)
    return xp.sum(values, dtype=xp.float64)


def _check_indices(indices: Array, count: int) -> None:
    is_integer = indices.size and indices.dtype.kind in "iu"
    if is_integer and not -count <= indices.min() <= indices.max() < count:
        raise IndexError(f"an index is out of range for {count} examples")
