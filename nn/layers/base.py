"""What a layer is, and how bilinear and piecewise linear layers are differentiated."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from nn.kernels import Bilinear, Kernels
from nn.kernels.selection import Selection
from numopt.backend import Array

Shape: TypeAlias = tuple[int, ...]  # of one example


class Linearization(Protocol):
    """The derivatives of a layer y(parameters, x), at the point of one forward pass.

    R{·} is the derivative along a direction in weight space (Pearlmutter 1994). An error is the
    gradient of the loss with respect to an activation. Below the first layer with weights, R{x}
    is zero and is passed as None, and no error is wanted.
    """

    def tangent(self, direction: Sequence[Array], r_x: Array | None) -> Array:
        """The R-operator: R{y}."""

    def backward(self, error: Array, to_input: bool) -> tuple[list[Array], Array | None]:
        """Backpropagation: the gradients of the parameters, and the error of x."""

    def r_backward(
        self, error: Array, r_error: Array, direction: Sequence[Array], r_x: Array | None
    ) -> tuple[list[Array], Array | None]:
        """R{backward}, which is the exact Hessian product."""


class Layer(ABC):
    """A function of a batch and some parameters."""

    @abstractmethod
    def output_shape(self, shape: Shape) -> Shape:
        """The shape of the output for this input. A ValueError if the input does not fit.

        Parameters
        ----------
        shape : tuple of int
            The shape of one input.

        Returns
        -------
        tuple of int
        """

    def parameter_shapes(self, shape: Shape) -> list[Shape]:
        """The shapes of the weights and the bias for this input, if it has any.

        Parameters
        ----------
        shape : tuple of int
            The shape of one input.

        Returns
        -------
        list of tuple of int
        """
        return []

    def initial(self, shape: Shape, rng: np.random.Generator) -> list[Array]:
        """The first parameters: zero biases, and weights from N(0, 2/fan-in).

        Parameters
        ----------
        shape : tuple of int
            The shape of one input.
        rng : numpy.random.Generator

        Returns
        -------
        list of ndarray

        References
        ----------
        He, Zhang, Ren & Sun (2015), Delving deep into rectifiers.
        """
        return [
            rng.normal(0, math.sqrt(2 / math.prod(part[:-1])), part) if part[1:] else np.zeros(part)
            for part in self.parameter_shapes(shape)
        ]

    def fused_with(self, following: "Layer") -> "Layer | None":
        """One layer that does the work of this one and the next, if there is such a layer."""
        return None

    @abstractmethod
    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        """The output for a batch, and the derivatives there.

        Parameters
        ----------
        parameters : sequence of Array
            In the shapes of `parameter_shapes`.
        x : Array
            A batch of inputs.
        kernels : Kernels

        Returns
        -------
        y : Array
        derivatives : Linearization
        """


@dataclass(frozen=True, slots=True)
class BilinearLinearization:
    """y = A(x, W) + b. Every rule below is the product rule."""

    map: Bilinear
    x: Array
    weights: Array

    def tangent(self, direction: Sequence[Array], r_x: Array | None) -> Array:
        r_weights, r_bias = direction
        r_y = self.map.apply(self.x, r_weights, r_bias)
        if r_x is not None:
            r_y += self.map.apply(r_x, self.weights, None)
        return r_y

    def backward(self, error: Array, to_input: bool) -> tuple[list[Array], Array | None]:
        gradients = list(self.map.parameter_adjoint(self.x, error))
        return gradients, self.map.input_adjoint(self.weights, error) if to_input else None

    def r_backward(
        self, error: Array, r_error: Array, direction: Sequence[Array], r_x: Array | None
    ) -> tuple[list[Array], Array | None]:
        gradients, below = self.backward(r_error, to_input=r_x is not None)
        if r_x is not None:  # the cross-layer terms, which the Gauss-Newton matrix leaves out
            gradients[0] += self.map.parameter_adjoint(r_x, error)[0]
            below += self.map.input_adjoint(direction[0], error)
        return gradients, below


@dataclass(frozen=True, slots=True)
class SelectionLinearization:
    """y = Sx, for a frozen selection S. It has no parameters, and no curvature."""

    selection: Selection

    def tangent(self, direction: Sequence[Array], r_x: Array | None) -> Array:
        return self.selection.select(r_x)

    def backward(self, error: Array, to_input: bool) -> tuple[list[Array], Array | None]:
        return [], self.selection.scatter(error)

    def r_backward(
        self, error: Array, r_error: Array, direction: Sequence[Array], r_x: Array | None
    ) -> tuple[list[Array], Array | None]:
        return self.backward(r_error, to_input=True)


def check_image(layer: Layer, shape: Shape) -> None:
    """Refuse an input that is not an image."""
    if len(shape) != 3:
        raise ValueError(f"{layer} needs an input of shape (height, width, channels), not {shape}")
