"""Pooling."""

from collections.abc import Sequence
from dataclasses import dataclass

from nn.kernels import Kernels
from nn.kernels.selection import max_pool
from nn.layers.base import Layer, Linearization, SelectionLinearization, Shape, check_image
from numopt.backend import Array
from numopt.options import check_count


@dataclass(frozen=True)
class _Pool2D(Layer):
    size: int = 2
    stride: int | None = None  # by default `size`, so that windows do not overlap

    def __post_init__(self) -> None:
        check_count("size", self.size)
        check_count("stride", self.step)

    @property
    def step(self) -> int:
        return self.size if self.stride is None else self.stride

    def output_shape(self, shape: Shape) -> Shape:
        check_image(self, shape)
        height, width, channels = shape
        if min(height, width) < self.size:
            raise ValueError(f"{self} has a window larger than its {height}×{width} input")
        return *((side - self.size) // self.step + 1 for side in (height, width)), channels


class MaxPool2D(_Pool2D):
    """The maximum of each `size` × `size` window. A ragged last row or column is dropped.

    Parameters
    ----------
    size : int
        The side of a window.
    stride : int, optional
        The distance between windows. By default it is `size`, so that they do not overlap.
    """

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        y, selection = max_pool(x, self.size, self.step)
        return y, SelectionLinearization(selection)


class AvgPool2D(_Pool2D):
    """The mean of each `size` × `size` window. A ragged last row or column is dropped.

    Parameters
    ----------
    size : int
        The side of a window.
    stride : int, optional
        The distance between windows. By default it is `size`, so that they do not overlap.
    """

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        means = kernels.Means(x.shape, self.size, self.step)
        return means.select(x), SelectionLinearization(means)
