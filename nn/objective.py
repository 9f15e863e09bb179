"""The training objective, with its gradient and its two kinds of curvature product."""

import copy as shallow
from collections.abc import Callable
from typing import Any, TypeAlias

from nn import kernels as kernel_sets
from nn.losses import LOSSES, Loss
from nn.network import Sequential
from nn.passes import Parameters, Pass
from numopt.backend import Array, all_finite, copy, dot, namespace
from numopt.options import check_range, choose

CACHE_BYTES = 2**29  # of activations that an operator keeps; with their patterns, about 1.5 GiB

ChunkProduct: TypeAlias = Callable[[Pass, Loss, Parameters], list[Array]]


class Objective:
    """f(w) = (1/N) Σ L(zᵢ, yᵢ) + (l2/2)‖w‖², where zᵢ is the network's output for example i.

    Parameters
    ----------
    net : Sequential
    x : Array, shape (N, *net.input_shape)
        Floating-point inputs. Their library and device are those of all results.
    y : Array, shape (N,)
        Integer labels, from 0 to classes - 1.
    loss : {"cross_entropy", "mse"}
        "mse" is ‖z - one-hot(y)‖².
    l2 : float
        The weight of the penalty, which covers the biases too.
    kernels : {"cpu", "im2col"}, optional
        By default "cpu" for NumPy arrays, and "im2col" for any other.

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
        loss: str = "cross_entropy",
        l2: float = 0.0,
        kernels: str | None = None,
    ) -> None:
        check_range("l2", l2, 0)
        self.net, self.x, self.l2 = net, net.check_inputs(x), float(l2)
        self.y = _checked_labels(y, self.x, net)
        self._loss, self._kernels = (
            choose("loss", loss, LOSSES),
            kernel_sets.select(kernels, self.x),
        )
        self._chunks = net.chunks(self.x)
        if not all(all_finite(self.x[chunk, ...]) for chunk in self._chunks.slices):
            raise ValueError("x must be finite, but it holds NaN or infinity")

    def subset(self, indices: Any) -> "Objective":
        """The same objective on some of the examples."""
        xp, part = namespace(self.x), shallow.copy(self)
        indices = xp.asarray(indices, device=self.x.device)
        part.x, part.y = xp.take(self.x, indices, axis=0), xp.take(self.y, indices, axis=0)
        part._chunks = self.net.chunks(part.x)
        return part

    def value(self, w: Array) -> float:
        """f(w)."""
        w = self.net.check_weights(w, self.x)
        parameters = self.net.by_layer(w)
        (total,) = self._chunks.sum(lambda i: [_total(self._forward(parameters, i)[1])])
        return self._regularised_value(total, w)

    def value_and_grad(self, w: Array) -> tuple[float, Array]:
        """f(w) and its gradient, by backpropagation."""
        w = self.net.check_weights(w, self.x)
        parameters = self.net.by_layer(w)

        def of_chunk(i: int) -> list[Array]:
            forward, loss = self._forward(parameters, i)
            return [_total(loss), *forward.backward(loss.gradient())]

        total, *gradients = self._chunks.sum(of_chunk)
        return self._regularised_value(total, w), self._regularised(gradients, w)

    def gauss_newton(self, w: Array) -> "Curvature":
        """G = (1/N) Σ JᵢᵀH_L Jᵢ + l2·I, which is never indefinite (Schraudolph 2002)."""

        def product(forward: Pass, loss: Loss, v: Parameters) -> list[Array]:
            return forward.backward(loss.curvature(forward.tangents(v)[-1]))

        return self._operator(w, product)

    def hessian(self, w: Array) -> "Curvature":
        """The exact Hessian: the derivative of backpropagation along v (Pearlmutter 1994)."""

        def product(forward: Pass, loss: Loss, v: Parameters) -> list[Array]:
            tangents = forward.tangents(v)
            return forward.r_backward(loss.gradient(), loss.curvature(tangents[-1]), v, tangents)

        return self._operator(w, product)

    def _operator(self, w: Array, of_chunk: ChunkProduct) -> "Curvature":
        """All products at one w share the forward passes, as far as they fit in the cache."""
        w = copy(self.net.check_weights(w, self.x))
        xp, parameters = namespace(w), self.net.by_layer(w)
        room = CACHE_BYTES // (self.net.activations * xp.finfo(w.dtype).bits // 8)
        stride = -(-self.x.shape[0] // max(room, 1))  # every thread gets its part of the cache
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
        xp, chunk = namespace(self.x), self._chunks.slices[i]
        forward = self.net.forward(parameters, self.x[chunk, ...], self._kernels)
        z = forward.output
        one_hot = self.y[chunk][:, None] == xp.arange(z.shape[1], device=z.device)
        return forward, self._loss(z, xp.astype(one_hot, z.dtype))

    def _regularised_value(self, total: Array, w: Array) -> float:
        return float(total) / self.x.shape[0] + (self.l2 * dot(w, w) / 2 if self.l2 else 0.0)

    def _regularised(self, totals: list[Array], v: Array) -> Array:
        """The mean over the examples as one flat vector, plus l2·v."""
        xp = namespace(v)
        mean = xp.concat([xp.reshape(part, (-1,)) for part in totals])
        mean /= self.x.shape[0]
        if self.l2:
            mean += self.l2 * v
        return mean


class Curvature:
    """A symmetric matrix known only by its product, ``operator @ v``. SciPy's solvers take it."""

    def __init__(self, product: Callable[[Array], Array], w: Array) -> None:
        self.matvec, self.shape, self.dtype = product, (w.shape[0], w.shape[0]), w.dtype

    def __matmul__(self, v: Array) -> Array:
        return self.matvec(v)


def _total(loss: Loss) -> Array:
    """Summed in double precision, so that a line search can see small decreases."""
    values = loss.values()
    xp = namespace(values)
    return xp.sum(values, dtype=xp.float64)


def _checked_labels(y: Any, x: Array, net: Sequential) -> Array:
    if len(net.output_shape) != 1:
        raise ValueError(f"the network's output has shape {net.output_shape}; end it with Dense")
    if x.shape[0] == 0:
        raise ValueError("x holds no examples")
    xp, (classes,) = namespace(x), net.output_shape
    y = xp.asarray(y, device=x.device)
    if tuple(y.shape) != (x.shape[0],):
        raise ValueError(f"y must hold one label per example, shape ({x.shape[0]},), not {y.shape}")
    whole = xp.isdtype(y.dtype, "real floating") and bool(xp.all(y == xp.round(y)))
    if not (whole or xp.isdtype(y.dtype, ("integral", "bool"))):
        raise ValueError(f"labels must be integers from 0 to {classes - 1}, but y is {y.dtype}")
    low, high = float(xp.min(xp.astype(y, xp.float64))), float(xp.max(xp.astype(y, xp.float64)))
    if low < 0 or high >= classes:
        raise ValueError(
            f"labels must be from 0 to {classes - 1} for a network with {classes} classes, "
            f"but y ranges from {low:g} to {high:g}"
        )
    return xp.astype(y, xp.int64)
