"""What a set of kernels provides. Layers, backprop and training are written above this."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nn.kernels.selection import Means
from numopt.backend import Array

DROPPED = -1  # in a fused stage, the winner of a window that the ReLU set to zero


@dataclass(frozen=True, slots=True)
class Stage:
    """A convolution, with the ReLU and max pooling that directly follow it.

    Parameters
    ----------
    padding : int
        The zeros on each side.
    relu : bool
    pool : int
        The side and the stride of the pooling window; 1 is no pooling.
    stride, dilation : int
        Of the convolution.
    """

    padding: int
    relu: bool = False
    pool: int = 1
    stride: int = 1
    dilation: int = 1

    def pixels(self, side: int, size: int) -> int:
        """The outputs of the convolution along a side of the input, for a filter of this size."""
        return (side + 2 * self.padding - self.dilation * (size - 1) - 1) // self.stride + 1


class Bilinear(Protocol):
    """A map y = A(x, W) + b that is linear in x and in W, and its two adjoints.

    A dense layer is one. So is a whole `Stage` once a forward pass has frozen which entries
    win their pooling window and pass the ReLU. Every derivative of a network, first or second,
    is a sum of these three products.
    """

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        """A(x, W) + b."""

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        """The gradients of <error, A(x, W) + b> in W and in b."""

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        """The gradient of <error, A(x, W)> in x."""

    def output_errors(self, error: Array) -> Array:
        """The error of φ(x)·W, before any selection: its rows in any order, or those not zero."""

    def input_rows(self, x: Array, most: int, rng: np.random.Generator) -> Array:
        """A sample of the rows of φ(x). With the errors, they give K-FAC its two factors."""


class Kernels(Protocol):
    """An implementation of convolution; the modules `im2col`, `cpu` and `cuda` are three."""

    Means: type[Means]  # average pooling

    def convolve(
        self, x: Array, weights: Array, bias: Array, stage: Stage
    ) -> tuple[Array, Bilinear]:
        """Run a stage on NHWC images. Returns its output, and the stage frozen at this input."""
