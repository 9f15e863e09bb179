"""Convolution as one matrix product, on the array API. These kernels are the definition.

im2col, φ, copies every patch of the input into a row of a matrix. Then a convolution is φ(X)·W,
and its derivatives are those of a matrix product (Chellapilla, Puri & Simard 2006).
"""

import numpy as np

from nn.kernels.interface import Stage
from nn.kernels.selection import Means, Selection, max_pool, places, relu
from numopt.backend import Array, column_sums, namespace

__all__ = ["Means", "col2im", "convolve", "im2col", "some_patches"]


def im2col(x: Array, size: int, stage: Stage) -> Array:
    """φ: images (N, H, W, C) to patches (N, H′, W′, size·size·C).

    Parameters
    ----------
    x : Array
    size : int
        The side of a filter.
    stage : Stage
        It gives the padding, the stride and the dilation.

    Returns
    -------
    Array

    References
    ----------
    Chellapilla, Puri & Simard (2006), High performance convolutional neural networks for document
    processing.

    Examples
    --------
    >>> im2col(np.arange(1.0, 10.0).reshape(1, 3, 3, 1), 2, Stage(padding=0))[0, 0]
    array([[1., 2., 4., 5.],
           [2., 3., 5., 6.]])
    """
    padded = _padded(x, stage.padding)
    shifted = [padded[place] for place in places(padded.shape, size, stage.stride, stage.dilation)]
    return namespace(x).concat(shifted, axis=3)


def col2im(patches: Array, shape: tuple[int, ...], size: int, stage: Stage) -> Array:
    """φᵀ, the adjoint of `im2col` on images of this shape: add every patch back, and crop.

    Parameters
    ----------
    patches : Array
    shape : (N, H, W, C)
    size, stage
        As for `im2col`.

    Returns
    -------
    Array
    """
    (images, height, width, depth), padding = shape, stage.padding
    padded = namespace(patches).zeros(
        (images, height + 2 * padding, width + 2 * padding, depth),
        dtype=patches.dtype,
        device=patches.device,
    )
    for k, place in enumerate(places(padded.shape, size, stage.stride, stage.dilation)):
        padded[place] += patches[..., k * depth : (k + 1) * depth]
    return padded[:, padding : padding + height, padding : padding + width, :]


def some_patches(x: Array, size: int, stage: Stage, most: int, rng: np.random.Generator) -> Array:
    """Up to `most` rows of φ(X), drawn at random."""
    xp, padded = namespace(x), _padded(x, stage.padding)
    images, height, width, depth = padded.shape
    grid = images, stage.pixels(x.shape[1], size), stage.pixels(x.shape[2], size)
    count = grid[0] * grid[1] * grid[2]
    n, i, j = np.unravel_index(rng.choice(count, min(most, count), replace=False), grid)
    corners = (n * height + i * stage.stride) * width + j * stage.stride
    taps = stage.dilation * (np.arange(size)[:, None] * width + np.arange(size)).ravel()
    pixels = xp.asarray((corners[:, None] + taps).ravel(), device=x.device)
    return xp.reshape(xp.take(_matrix(padded), pixels, axis=0), (-1, size * size * depth))


def convolve(x: Array, weights: Array, bias: Array, stage: Stage) -> tuple[Array, "FrozenStage"]:
    """Run a stage on images.

    Parameters
    ----------
    x : Array, shape (N, H, W, C)
    weights : Array, shape (size, size, C, filters)
    bias : Array, shape (filters,)
    stage : Stage

    Returns
    -------
    y : Array
        The output.
    frozen : FrozenStage
        The stage, with the choices that its ReLU and pooling made at this input.
    """
    frozen = FrozenStage(x.shape, weights.shape, stage)
    y = frozen.apply(x, weights, bias)  # nothing is selected yet, so this is the convolution
    if stage.pool > 1:  # pooling commutes with ReLU, and going first leaves it less to do
        y, pooled = max_pool(y, stage.pool, stage.pool)
        frozen.selections.append(pooled)
    if stage.relu:
        y, rectified = relu(y)
        frozen.selections.append(rectified)
    return y, frozen


class FrozenStage:
    """y = S(φ(X)·W + b), where S is the frozen selection made by pooling and ReLU."""

    def __init__(
        self, input_shape: tuple[int, ...], weight_shape: tuple[int, ...], stage: Stage
    ) -> None:
        self.input_shape, self.weight_shape, self.stage = input_shape, weight_shape, stage
        self.size = weight_shape[0]
        self.selections: list[Selection] = []

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        patches = im2col(x, self.size, self.stage)
        y = namespace(x).reshape(_matrix(patches) @ _matrix(weights), (*patches.shape[:3], -1))
        if bias is not None:
            y += bias
        for selection in self.selections:
            y = selection.select(y)
        return y

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        xp, error = namespace(x), self.output_errors(error)
        patches = _matrix(im2col(x, self.size, self.stage))
        return xp.reshape(patches.T @ error, self.weight_shape), column_sums(error)

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        error = self._scatter(error)
        patches = _matrix(error) @ _matrix(weights).T
        patches = namespace(error).reshape(patches, (*error.shape[:3], -1))
        return col2im(patches, self.input_shape, self.size, self.stage)

    def output_errors(self, error: Array) -> Array:
        return _matrix(self._scatter(error))

    def input_rows(self, x: Array, most: int, rng: np.random.Generator) -> Array:
        return some_patches(x, self.size, self.stage, most, rng)

    def _scatter(self, error: Array) -> Array:
        for selection in reversed(self.selections):
            error = selection.scatter(error)
        return error


def _padded(x: Array, padding: int) -> Array:
    images, height, width, depth = x.shape
    shape = (images, height + 2 * padding, width + 2 * padding, depth)
    padded = namespace(x).zeros(shape, dtype=x.dtype, device=x.device)
    padded[:, padding : padding + height, padding : padding + width, :] = x
    return padded


def _matrix(array: Array) -> Array:
    """All axes but the last as rows, so that a product is one large 2-D product."""
    return namespace(array).reshape(array, (-1, array.shape[-1]))
