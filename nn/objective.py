"""The training objective, with its gradient and its two kinds of curvature product."""

import copy as shallow
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nn import kernels as kernel_sets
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
    is_numpy,
    namespace,
    read,
    to_device,
)
from numopt.options import check_range

CACHE_BYTES = 2**29  # of activations that an operator keeps; with their patterns, about 1.5 GiB

T = TypeVar("T")
ChunkProduct: TypeAlias = Callable[[Pass, Loss, Parameters], list[Array]]


class Measures(NamedTuple):
    value: Scalar
    gradient: Array
    accuracy: Scalar  # NaN for regression


class Objective:
    """f(w) = (1/N) Σ L(zᵢ, yᵢ) + (l2/2)‖w‖², where zᵢ is the network's output for example i.

    Parameters
    ----------
    net : Sequential
    x : Array, shape ``(N, *net.input_shape)``
        Floating point, or uint8 for pixels. Their library and device are those of all results.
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
        self.prepare: Callable[[Array], Array] | None = None  # applied to each chunk of x
        is_float = namespace(self.x).isdtype(self.x.dtype, "real floating")
        if is_float and not all(all_finite(self.x[chunk, ...]) for chunk in self._chunks.slices):
            raise ValueError("x must be finite, but it holds NaN or infinity")

    def __len__(self) -> int:
        return (self.x if self._rows is None else self._rows).shape[0]

    def subset(self, indices: Any) -> "Objective":
        """The same objective on some examples, by index or by mask. It does not copy them."""
        xp, part = namespace(self.x), shallow.copy(self)
        indices = xp.asarray(indices, device=self.x.device)
        if indices.dtype == xp.bool:
            if indices.shape != (len(self),):
                raise ValueError(f"a mask must have shape ({len(self)},), not {indices.shape}")
            indices = xp.nonzero(indices)[0]
        part._rows = indices if self._rows is None else xp.take(self._rows, indices)
        part._chunks = self.net.chunks(part._rows)
        return part

    def value(self, w: Array) -> float:
        """f(w)."""
        return self.measure(w, with_gradient=False).value

    def value_and_grad(self, w: Array) -> tuple[float, Array]:
        """f(w) and its gradient, by backpropagation."""
        return self.measure(w)[:2]

    def measure(self, w: Array, with_gradient: bool = True) -> Measures:
        """All that one pass over the data shows."""
        value, gradient, accuracy = self.measure_lazily(w, with_gradient)
        value, accuracy = read(value, accuracy)
        return Measures(value, gradient, accuracy)

    def measure_lazily(self, w: Array, with_gradient: bool = True) -> Measures:
        """`measure`, with the scalars left on the device so that the host does not wait."""
        w = self.net.check_weights(w, self.x)
        parameters, is_classes = self.net.by_layer(w), self.targets.is_classes

        def of_chunk(i: int) -> list[Array]:
            forward, loss = self._forward(parameters, i)
            hits = self.targets.hits(self._rows_of(i), loss.z) if is_classes else math.nan
            gradients = forward.backward(forward.shaped(loss.gradient())) if with_gradient else []
            return [_total(loss), hits, *gradients]

        total, hits, *gradients = self._chunks.sum(of_chunk)
        value = total / len(self) + (self.l2 * inner(w, w) / 2 if self.l2 else 0.0)
        gradient = self._regularised(gradients, w) if with_gradient else None
        return Measures(value, gradient, hits / len(self))

    def gauss_newton(self, w: Array) -> "Curvature":
        """G = (1/N) Σ JᵢᵀH_L Jᵢ + l2·I, which is never indefinite (Schraudolph 2002)."""

        def product(forward: Pass, loss: Loss, v: Parameters) -> list[Array]:
            return forward.backward(_bent(forward, loss, forward.tangents(v)[-1]))

        return self._operator(w, product)

    def hessian(self, w: Array) -> "Curvature":
        """The exact Hessian: the derivative of backpropagation along v (Pearlmutter 1994)."""

        def product(forward: Pass, loss: Loss, v: Parameters) -> list[Array]:
            tangents, error = forward.tangents(v), forward.shaped(loss.gradient())
            return forward.r_backward(error, _bent(forward, loss, tangents[-1]), v, tangents)

        return self._operator(w, product)

    def by_chunk(self, w: Array, function: Callable[[Pass, Loss, int], T]) -> list[T]:
        """``function(forward pass, loss, index)`` for each chunk of the data."""
        parameters = self.net.by_layer(self.net.check_weights(w, self.x))
        return self._chunks.map(lambda i: function(*self._forward(parameters, i), i))

    def sum_by_chunk(self, w: Array, function: Callable[[Pass, Loss, int], Tree]) -> Tree:
        """The sum of what `by_chunk` lists, added up as it comes so that memory stays bounded."""
        parameters = self.net.by_layer(self.net.check_weights(w, self.x))
        return self._chunks.sum(lambda i: function(*self._forward(parameters, i), i))

    def _operator(self, w: Array, of_chunk: ChunkProduct) -> "Curvature":
        """All products at one w share the forward passes, as far as they fit in the cache."""
        w = copy(self.net.check_weights(w, self.x))
        xp, parameters = namespace(w), self.net.by_layer(w)
        room = (CACHE_BYTES if is_numpy(w) else free_bytes(w) // 8) // (
            self.net.activations * xp.finfo(w.dtype).bits // 8
        )
        stride = -(-len(self) // max(room, 1))  # every thread gets its part of the cache
        passes: dict[int, tuple[Pass, Loss]] = {}

        def product(v: Array) -> Array:
            v = xp.asarray(v, dtype=w.dtype, device=w.device)
            direction = self.net.by_layer(v)

            def term(i: int) -> list[Array]:
                at_w = passes.get(i) or self._forward(parameters, i)
                if i % stride == 0:
                    passes[i] = at_w
                return of_chunk(*at_w, direction)

            return self._regularised(self._chunks.sum(term), v)

        return Curvature(product, w)

    def _forward(self, parameters: Parameters, i: int) -> tuple[Pass, Loss]:
        xp, rows = namespace(self.x), self._rows_of(i)
        x = take_rows(self.x, rows)
        x = self.prepare(xp.astype(x, xp.float64)) if self.prepare else x
        forward = self.net.forward(parameters, x, self._kernels)
        z = xp.reshape(forward.output, (forward.output.shape[0], -1))
        return forward, self.loss(z, self.targets.rows(rows, z))

    def _rows_of(self, i: int) -> slice | Array:
        chunk = self._chunks.slices[i]
        return chunk if self._rows is None else self._rows[chunk]

    def _regularised(self, totals: list[Array], v: Array) -> Array:
        """The mean over the examples as one flat vector, plus l2·v."""
        mean = flatten(totals)
        mean /= len(self)
        if self.l2:
            mean += self.l2 * v
        return mean


class Curvature:
    """A symmetric matrix known only by its product, ``operator @ v``. SciPy's solvers take it."""

    def __init__(self, product: Callable[[Array], Array], w: Array) -> None:
        self.matvec, self.shape, self.dtype = product, (w.shape[0], w.shape[0]), w.dtype

    def __matmul__(self, v: Array) -> Array:
        return self.matvec(v)


def _bent(forward: Pass, loss: Loss, tangent: Array) -> Array:
    """H_L·Jv."""
    return forward.shaped(loss.curvature(namespace(tangent).reshape(tangent, loss.z.shape)))


def _total(loss: Loss) -> Array:
    """Summed in double precision, so that a line search can see small decreases."""
    values = loss.values()
    xp = namespace(values)
    return xp.sum(values, dtype=xp.float64)
