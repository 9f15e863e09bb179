"""Pooling."""

from collections.abc import Sequence
from dataclasses import dataclass

from nn.kernels import Kernels
from nn.kernels.selection import max_pool
from nn.layers.base import (
    Layer,
    Linearization,
    SelectionLinearization,
    Shape,
    check_image,
)
from numopt.backend import Array
from numopt.options import check_count


@dataclass(frozen=True)
class MaxPool2D(Layer):
    """The maximum of each `size` × `size` window. A ragged last row or column is dropped."""

    size: int = 2

    def __post_init__(self) -> None:
        check_count("size", self.size)

    def output_shape(self, shape: Shape) -> Shape:
        check_image(self, shape)
        height, width, channels = shape
        if min(height, width) < self.size:
            raise ValueError(f"{self} has a window larger than its {height}×{width} input")
        return height // self.size, width // self.size, channels

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        y, selection = max_pool(x, self.size)
        return y, SelectionLinearization(selection)
