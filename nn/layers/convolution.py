"""The convolutional layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nn.kernels import Kernels, Stage
from nn.layers.activation import ReLU
from nn.layers.base import (
    BilinearLinearization,
    Layer,
    Linearization,
    Shape,
    check_image,
)
from nn.layers.pooling import MaxPool2D
from numopt.backend import Array
from numopt.options import check_count, choose


@dataclass(frozen=True)
class Conv2D(Layer):
    """Cross-correlation with square filters, plus a bias.

    The weights have shape (size, size, input channels, filters).

    Parameters
    ----------
    filters : int
        The channels of the output.
    size : int
        The side of each filter.
    padding : int or {"same", "valid", "full"}
        The zeros on each side. "valid" is none. "same" and "full" are half and all of
        dilation·(size - 1), which for "same" must be even.
    stride : int
        The distance between the places where a filter is applied.
    dilation : int
        The distance between the pixels that a filter reads.
    """

    filters: int
    size: int = 3
    padding: int | str = "same"
    stride: int = 1
    dilation: int = 1
    # What it has absorbed from the layers that follow it; see `fused_with`.
    _relu: bool = field(default=False, repr=False, kw_only=True)
    _pool: int = field(default=1, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        check_count("filters", self.filters)
        check_count("size", self.size)
        check_count("stride", self.stride)
        check_count("dilation", self.dilation)
        check_count("padding", self.stage.padding, least=0)
        if str(self.padding).lower() == "same" and self.dilation * (self.size - 1) % 2:
            raise ValueError(f"padding='same' needs an odd size, not {self.size}; give a number")

    @cached_property
    def stage(self) -> Stage:
        """The work that it hands to the kernels."""
        zeros = self.padding
        if isinstance(zeros, str):
            reach = self.dilation * (self.size - 1)
            named = {"same": reach // 2, "valid": 0, "full": reach}
            zeros = choose("padding", zeros, named)
        return Stage(zeros, self._relu, self._pool, self.stride, self.dilation)

    def output_shape(self, shape: Shape) -> Shape:
        check_image(self, shape)
        height, width = (self.stage.pixels(side, self.size) for side in shape[:2])
        if min(height, width) < 1:
            raise ValueError(f"{self} has a kernel larger than its {shape[0]}×{shape[1]} input")
        return height // self._pool, width // self._pool, self.filters

    def parameter_shapes(self, shape: Shape) -> list[Shape]:
        return [(self.size, self.size, shape[2], self.filters), (self.filters,)]

    def fused_with(self, following: Layer) -> Layer | None:
        """Absorb a ReLU and a max pool, so that the kernels can skip the outputs they discard."""
        if type(following) is ReLU:
            return replace(self, _relu=True)
        if type(following) is MaxPool2D and self._pool == 1 and following.step == following.size:
            return replace(self, _pool=following.size)
        return None

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        weights, bias = parameters
        y, frozen = kernels.convolve(x, weights, bias, self.stage)
        return y, BilinearLinearization(frozen, x, weights)
