"""Activation functions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from nn.kernels import Kernels
from nn.kernels.selection import relu
from nn.layers.base import Layer, Linearization, SelectionLinearization, Shape
from numopt.backend import Array, namespace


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


class Activation(Layer):
    """y = a(x), entry by entry. A subclass gives a and its two derivatives."""

    is_increasing: ClassVar[bool] = False  # if so, a max pool may go first and leave it less to do

    @abstractmethod
    def value(self, x: Array) -> Array:
        """The function a(x).

        Parameters
        ----------
        x : Array

        Returns
        -------
        Array
        """

    @abstractmethod
    def slope(self, x: Array, y: Array) -> Array:
        """The first derivative a′(x).

        Parameters
        ----------
        x, y : Array
            The input, and y = a(x).

        Returns
        -------
        Array
        """

    @abstractmethod
    def bend(self, x: Array, y: Array) -> Array:
        """The second derivative a″(x), which only the exact Hessian needs.

        Parameters
        ----------
        x, y : Array
            The input, and y = a(x).

        Returns
        -------
        Array
        """

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        y = self.value(x)
        return y, _Elementwise(self, x, y)


@dataclass(frozen=True)
class Tanh(Activation):
    """tanh(x)."""

    is_increasing = True

    def value(self, x: Array) -> Array:
        return namespace(x).tanh(x)

    def slope(self, x: Array, y: Array) -> Array:
        return 1 - y * y

    def bend(self, x: Array, y: Array) -> Array:
        return -2 * y * (1 - y * y)


@dataclass(frozen=True)
class Sigmoid(Activation):
    """1/(1 + e⁻ˣ)."""

    is_increasing = True

    def value(self, x: Array) -> Array:
        return namespace(x).tanh(x / 2) / 2 + 0.5  # the same, and it cannot overflow

    def slope(self, x: Array, y: Array) -> Array:
        return y * (1 - y)

    def bend(self, x: Array, y: Array) -> Array:
        return y * (1 - y) * (1 - 2 * y)


@dataclass
class _Elementwise:
    function: Activation
    x: Array
    y: Array

    @cached_property
    def _slope(self) -> Array:
        return self.function.slope(self.x, self.y)

    def tangent(self, direction: Sequence[Array], r_x: Array) -> Array:
        return self._slope * r_x

    def backward(self, error: Array, to_input: bool) -> tuple[list[Array], Array]:
        return [], self._slope * error

    def r_backward(
        self, error: Array, r_error: Array, direction: Sequence[Array], r_x: Array
    ) -> tuple[list[Array], Array]:
        return [], self._slope * r_error + self.function.bend(self.x, self.y) * r_x * error


ACTIVATIONS: dict[str, type[Layer]] = {"relu": ReLU, "sigmoid": Sigmoid, "tanh": Tanh}
