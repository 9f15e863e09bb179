"""The two networks of Wang, Tan & Lin (2020), named for their layers with weights; and an MLP."""

from collections.abc import Callable, Sequence
from numbers import Integral

from nn.layers import Conv2D, Dense, Layer, MaxPool2D, ReLU
from nn.layers.activation import ACTIVATIONS
from nn.network import Sequential
from numopt.options import choose


def cnn4(input_shape: Sequence[int], classes: int = 10) -> Sequential:
    """Three pooled convolutions and a dense layer, for images of at least 8×8.

    Parameters
    ----------
    input_shape : (height, width, channels)
        A grey image may lack the channels.
    classes : int
        The number of outputs.

    Returns
    -------
    Sequential

    References
    ----------
    Wang, Tan & Lin (2020), Newton methods for convolutional neural networks.

    Examples
    --------
    >>> cnn4((28, 28, 1)).size
    62026
    """
    layers = [*_pooled(32, size=5), *_pooled(64), *_pooled(64), Dense(classes)]
    return Sequential(layers, input_shape)


def cnn7(input_shape: Sequence[int], classes: int = 10) -> Sequential:
    """Six convolutions, every second one pooled, and a dense layer, for images of at least 8×8.

    Parameters
    ----------
    input_shape : (height, width, channels)
        A grey image may lack the channels.
    classes : int
        The number of outputs.

    Returns
    -------
    Sequential

    References
    ----------
    Wang, Tan & Lin (2020), Newton methods for convolutional neural networks.
    """
    layers = [
        *(Conv2D(32, size=5), ReLU(), *_pooled(32)),
        *(Conv2D(64), ReLU(), *_pooled(64)),
        *(Conv2D(64), ReLU(), *_pooled(128)),
        Dense(classes),
    ]
    return Sequential(layers, input_shape)


def mlp(
    input_shape: Sequence[int] | int,
    classes: int = 10,
    hidden: Sequence[int] = (256, 128),
    activation: str = "relu",
) -> Sequential:
    """A multilayer perceptron: dense layers, with an activation between each two.

    Parameters
    ----------
    input_shape : int or sequence of int
        The number of features, or the shape of an image.
    classes : int
        The number of outputs, whether they are classes or regression targets.
    hidden : sequence of int
        The units of each hidden layer.
    activation : {"relu", "sigmoid", "tanh"}

    Returns
    -------
    Sequential
    """
    if not isinstance(classes, Integral):
        raise ValueError(f"classes must be a number, not {classes!r}; pass widths as hidden=")
    nonlinearity = choose("activation", activation, ACTIVATIONS)
    layers = [layer for units in hidden for layer in (Dense(units), nonlinearity())]
    return Sequential([*layers, Dense(classes)], input_shape)


def _pooled(filters: int, size: int = 3) -> list[Layer]:
    return [Conv2D(filters, size), ReLU(), MaxPool2D()]


ARCHITECTURES: dict[str, Callable[[Sequence[int], int], Sequential]] = {
    "cnn4": cnn4,
    "cnn7": cnn7,
    "mlp": mlp,
}
