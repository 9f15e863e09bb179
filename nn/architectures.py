"""The two networks of Wang, Tan & Lin (2020), named for their number of layers with weights."""

from collections.abc import Callable, Sequence

from nn.layers import Conv2D, Dense, Layer, MaxPool2D, ReLU
from nn.network import Sequential


def cnn4(input_shape: Sequence[int], classes: int = 10) -> Sequential:
    """Three pooled convolutions and a dense layer, for images of at least 8×8.

    Examples
    --------
    >>> cnn4((28, 28, 1)).size
    62026
    """
    layers = [*_pooled(32, size=5), *_pooled(64), *_pooled(64), Dense(classes)]
    return Sequential(layers, input_shape)


def cnn7(input_shape: Sequence[int], classes: int = 10) -> Sequential:
    """Six convolutions, every second one pooled, and a dense layer, for images of at least 8×8."""
    layers = [
        *(Conv2D(32, size=5), ReLU(), *_pooled(32)),
        *(Conv2D(64), ReLU(), *_pooled(64)),
        *(Conv2D(64), ReLU(), *_pooled(128)),
        Dense(classes),
    ]
    return Sequential(layers, input_shape)


def _pooled(filters: int, size: int = 3) -> list[Layer]:
    return [Conv2D(filters, size), ReLU(), MaxPool2D()]


ARCHITECTURES: dict[str, Callable[[Sequence[int], int], Sequential]] = {"cnn4": cnn4, "cnn7": cnn7}
