"""One call to test a layer or a loss of your own, against differences and adjoint identities."""

from collections.abc import Callable, Sequence

import numpy as np

from nn.kernels import im2col
from nn.layers import Layer
from nn.losses import Loss
from numopt.backend import Array

STEP, TOLERANCE, BATCH = 1e-6, 1e-5, 3


def check_layer(layer: Layer, input_shape: Sequence[int], seed: int = 0) -> None:
    """Test the derivatives of a layer against differences and the adjoint identity.

    Parameters
    ----------
    layer : Layer
    input_shape : sequence of int
        The shape of one example.
    seed : int
        Fixes the random point and direction.

    Raises
    ------
    ValueError
        It names the first derivative that is wrong.

    Examples
    --------
    >>> from nn import Conv2D
    >>> check_layer(Conv2D(2, stride=2), (5, 5, 3))
    """
    rng, shape = np.random.default_rng(seed), tuple(input_shape)
    shapes = [*layer.parameter_shapes(shape), (BATCH, *shape)]
    point, move = ([rng.normal(size=part) for part in shapes] for _ in range(2))

    def at(t: float) -> tuple[Array, Array]:
        *parameters, x = (a + t * d for a, d in zip(point, move, strict=True))
        return layer.forward(parameters, x, im2col)

    def flat(gradients: tuple[Sequence[Array], Array], name: str) -> Array:
        parts = [*gradients[0], gradients[1]]
        if (got := [np.shape(part) for part in parts]) != shapes:
            raise ValueError(f"{name} of {layer} gives the shapes {got}, not {shapes}")
        return np.concatenate([np.ravel(part) for part in parts])

    y, derivatives = at(0)
    if y.shape != (expected := (BATCH, *layer.output_shape(shape))):
        raise ValueError(f"{layer} gives shape {y.shape}, but its output_shape promises {expected}")
    _compare(
        f"the first row of {layer} alone",
        layer.forward(point[:-1], point[-1][:1], im2col)[0],
        y[:1],
    )
    error, r_error = rng.normal(size=(2, *y.shape))
    tangent = derivatives.tangent(move[:-1], move[-1])
    _compare(f"the tangent (or slope) of {layer}", tangent, _difference(lambda t: at(t)[0]))
    gradient = flat(derivatives.backward(error, True), "backward")
    along = np.concatenate([np.ravel(part) for part in move])
    _compare(f"backward of {layer}", gradient @ along, np.vdot(error, tangent))
    _compare(
        f"the second derivative (curvature or bend) of {layer}",
        flat(derivatives.r_backward(error, r_error, move[:-1], move[-1]), "curvature"),
        _difference(lambda t: flat(at(t)[1].backward(error + t * r_error, True), "backward")),
    )


def check_loss(loss: type[Loss], outputs: int = 4, seed: int = 0) -> None:
    """Test the derivatives of a loss against differences, and that it is convex.

    Parameters
    ----------
    loss : subclass of Loss
    outputs : int
        The length of z and y. The targets are probabilities.
    seed : int
        Fixes the random point and direction.

    Raises
    ------
    ValueError
        It names what is wrong.
    """
    rng = np.random.default_rng(seed)
    (z, u), y = rng.normal(size=(2, 20, outputs)), rng.dirichlet(np.ones(outputs), 20)
    here, name = loss(z, y), loss.__name__
    if (shape := np.shape(here.values())) != (len(z),):
        raise ValueError(f"values of {name} has shape {shape}, not one number for each example")
    slopes = _difference(lambda t: loss(z + t * u, y).values())
    _compare(f"the gradient of {name}", np.sum(here.gradient() * u, axis=1), slopes)
    products = here.curvature(u)
    _compare(
        f"the curvature of {name}", products, _difference(lambda t: loss(z + t * u, y).gradient())
    )
    if np.sum(products * u, axis=1).min() < -TOLERANCE:
        raise ValueError(f"{name} is not convex in z, so its Gauss-Newton matrix is indefinite")


def _difference(function: Callable[[float], Array]) -> Array:
    return (function(STEP) - function(-STEP)) / (2 * STEP)


def _compare(what: str, given: Array, expected: Array) -> None:
    if np.shape(given) != np.shape(expected):
        raise ValueError(f"{what} has shape {np.shape(given)}, not {np.shape(expected)}")
    error = np.linalg.norm(np.ravel(given - expected)) / (np.linalg.norm(np.ravel(expected)) + 1e-4)
    if not error < TOLERANCE:
        raise ValueError(f"{what} is wrong: its relative error is {error:.1e}")
