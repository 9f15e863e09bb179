"""Activation functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from nn.kernels import Kernels
from nn.kernels.selection import relu
from nn.layers.base import Layer, Linearization, SelectionLinearization, Shape
from numopt.backend import Array


@dataclass(frozen=True)
class ReLU(Layer):
    """max(x, 0), with the derivative at 0 taken as 0."""

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        y, selection = relu(x)
        return y, SelectionLinearization(selection)
