"""The passes through a network: forward, the R-operator, backpropagation and its R-derivative."""

from collections.abc import Sequence
from typing import TypeAlias

from nn.kernels import Kernels
from nn.layers import Layer, Linearization
from nn.layers.base import BilinearLinearization
from numopt.backend import Array, namespace

Parameters: TypeAlias = Sequence[Sequence[Array]]  # a weight vector, as the arrays of each layer


class Pass:
    """One forward pass of a batch, and all derivatives of its output z in the weights.

    J stands for ∂z/∂w. The results are lists of arrays, in the order of `Sequential.unflatten`.

    Parameters
    ----------
    layers : sequence of Layer
    parameters : sequence
        The arrays of each layer.
    x : Array
        A batch of inputs.
    kernels : Kernels

    References
    ----------
    Pearlmutter (1994), Fast exact multiplication by the Hessian.
    """

    def __init__(
        self, layers: Sequence[Layer], parameters: Parameters, x: Array, kernels: Kernels
    ) -> None:
        self._tape: list[tuple[int, Linearization]] = []
        for i, layer in enumerate(layers):
            x, linearization = layer.forward(parameters[i], x, kernels)
            if self._tape or parameters[i]:  # nothing below the first weights depends on w
                self._tape.append((i, linearization))
        self.output = x

    def shaped(self, rows: Array) -> Array:
        """Rows from a loss, in the shape of the output."""
        return namespace(rows).reshape(rows, self.output.shape)

    def tangents(self, direction: Parameters) -> list[Array]:
        """The R-operator: R{y} of each layer along a direction v. The last is Jv."""
        tangents: list[Array] = []
        for i, layer in self._tape:
            tangents.append(layer.tangent(direction[i], tangents[-1] if tangents else None))
        return tangents

    def backward(self, error: Array) -> list[Array]:
        """Backpropagation: Jᵀe. With e = ∂L/∂z, this is the gradient of the loss."""
        gradients: list[Array] = []
        for depth, (_, layer) in reversed(list(enumerate(self._tape))):
            of_layer, error = layer.backward(error, to_input=depth > 0)
            gradients[:0] = of_layer
        return gradients

    def errors(self, error: Array) -> list[tuple[int, Linearization, Array]]:
        """Each layer's index and derivatives, with the error that backpropagation brings to it."""
        found = []
        for depth, (i, layer) in reversed(list(enumerate(self._tape))):
            found.append((i, layer, error))
            error = _below(layer, error) if depth > 0 else None
        return found

    def r_backward(
        self, error: Array, r_error: Array, direction: Parameters, tangents: list[Array]
    ) -> list[Array]:
        """R{Jᵀe}. With e = ∂L/∂z, this is the exact Hessian times v (Pearlmutter 1994)."""
        gradients: list[Array] = []
        for depth, (i, layer) in reversed(list(enumerate(self._tape))):
            r_x = tangents[depth - 1] if depth > 0 else None
            of_layer, r_error = layer.r_backward(error, r_error, direction[i], r_x)
            gradients[:0] = of_layer
            if depth > 0:
                error = _below(layer, error)
        return gradients


def _below(layer: Linearization, error: Array) -> Array:
    """The error of a layer's input, without the gradients of its weights if it can skip them."""
    if isinstance(layer, BilinearLinearization):
        return layer.map.input_adjoint(layer.weights, error)
    return layer.backward(error, to_input=True)[1]
