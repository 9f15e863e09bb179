"""The fully connected layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nn.kernels import Kernels
from nn.layers.base import BilinearLinearization, Layer, Linearization, Shape
from numopt.backend import Array, column_sums, namespace
from numopt.options import check_count


@dataclass(frozen=True)
class Dense(Layer):
    """y = xW + b, with W of shape (inputs, units). An image is flattened in HWC order first.

    Parameters
    ----------
    units : int
        The number of outputs.
    """

    units: int

    def __post_init__(self) -> None:
        check_count("units", self.units)

    def output_shape(self, shape: Shape) -> Shape:
        return (self.units,)

    def parameter_shapes(self, shape: Shape) -> list[Shape]:
        return [(math.prod(shape), self.units), (self.units,)]

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        weights, bias = parameters
        product = _MatrixProduct(x.shape)
        return product.apply(x, weights, bias), BilinearLinearization(product, x, weights)


@dataclass(frozen=True, slots=True)
class _MatrixProduct:
    input_shape: Shape

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        y = _rows(x) @ weights
        if bias is not None:
            y += bias
        return y

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        inputs = _rows(x).T  # for one example, NumPy's matmul would not use BLAS
        of_weights = inputs @ error if x.shape[0] > 1 else inputs * error
        return of_weights, column_sums(error)

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        return namespace(error).reshape(error @ weights.T, self.input_shape)

    def output_errors(self, error: Array) -> Array:
        return error

    def input_rows(self, x: Array, most: int, rng: np.random.Generator) -> Array:
        return _rows(x)


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else namespace(x).reshape(x, (x.shape[0], -1))
