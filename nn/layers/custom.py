"""A base for layers of the user's own, which need only a function and its two first derivatives."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from nn.kernels import Kernels
from nn.layers.base import Layer, Linearization, Shape
from numopt.backend import Array, epsilon, max_abs, namespace


class CustomLayer(Layer):
    """y = f(parameters, x) for a batch x. Test a subclass with `nn.check_layer`.

    Override `parameter_shapes`, `initial` and `output_shape` as needed.
    """

    @abstractmethod
    def value(self, parameters: Sequence[Array], x: Array) -> Array:
        """The output y.

        Parameters
        ----------
        parameters : sequence of Array
            In the shapes of `parameter_shapes`.
        x : Array
            A batch of inputs.

        Returns
        -------
        Array
        """

    @abstractmethod
    def tangent(
        self, parameters: Sequence[Array], x: Array, direction: Sequence[Array], r_x: Array
    ) -> Array:
        """The derivative of y as the parameters move along `direction`, and x along `r_x`.

        Parameters
        ----------
        parameters : sequence of Array
            In the shapes of `parameter_shapes`.
        x : Array
            A batch of inputs.
        direction : sequence of Array
            The change of each parameter.
        r_x : Array
            The change of x.

        Returns
        -------
        Array
        """

    @abstractmethod
    def backward(
        self, parameters: Sequence[Array], x: Array, error: Array
    ) -> tuple[Sequence[Array], Array]:
        """The gradients of <error, y> in the parameters and in x.

        Parameters
        ----------
        parameters : sequence of Array
            In the shapes of `parameter_shapes`.
        x : Array
            A batch of inputs.
        error : Array
            The gradient of the loss in y.

        Returns
        -------
        of_parameters : sequence of Array
        of_x : Array
        """

    def curvature(
        self,
        parameters: Sequence[Array],
        x: Array,
        error: Array,
        direction: Sequence[Array],
        r_x: Array,
    ) -> tuple[Sequence[Array], Array]:
        """The derivative of `backward` along the same move, which only the exact Hessian needs.

        Unless this is overridden, it is a central difference.

        Parameters
        ----------
        parameters : sequence of Array
            In the shapes of `parameter_shapes`.
        x : Array
            A batch of inputs.
        error : Array
            The gradient of the loss in y.
        direction : sequence of Array
            The change of each parameter.
        r_x : Array
            The change of x.

        Returns
        -------
        of_parameters : sequence of Array
        of_x : Array
        """
        point, move = [*parameters, x], [*direction, r_x]
        size, length = (max(map(max_abs, arrays)) or 1.0 for arrays in (point, move))
        h = epsilon(x) ** (1 / 3) * min(size, 1.0) / length

        def gradients(t: float) -> list[Array]:
            *moved, moved_x = (a + t * d for a, d in zip(point, move, strict=True))
            of_parameters, of_x = self.backward(moved, moved_x, error)
            return [*of_parameters, of_x]

        *changes, of_x = (
            (a - b) / (2 * h) for a, b in zip(gradients(h), gradients(-h), strict=True)
        )
        return changes, of_x

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def forward(
        self, parameters: Sequence[Array], x: Array, kernels: Kernels
    ) -> tuple[Array, Linearization]:
        return self.value(parameters, x), _At(self, parameters, x)


@dataclass(frozen=True, slots=True)
class _At:
    layer: CustomLayer
    parameters: Sequence[Array]
    x: Array

    def tangent(self, direction: Sequence[Array], r_x: Array | None) -> Array:
        r_x = namespace(self.x).zeros_like(self.x) if r_x is None else r_x
        return self.layer.tangent(self.parameters, self.x, direction, r_x)

    def backward(self, error: Array, to_input: bool) -> tuple[list[Array], Array]:
        gradients, below = self.layer.backward(self.parameters, self.x, error)
        return list(gradients), below

    def r_backward(
        self, error: Array, r_error: Array, direction: Sequence[Array], r_x: Array | None
    ) -> tuple[list[Array], Array]:
        r_x = namespace(self.x).zeros_like(self.x) if r_x is None else r_x
        gradients, below = self.backward(r_error, to_input=True)
        changes, of_x = self.layer.curvature(self.parameters, self.x, error, direction, r_x)
        return [a + b for a, b in zip(gradients, changes, strict=True)], below + of_x
