"""Convolution as one matrix product, on the array API. These kernels are the definition.

im2col, φ, copies every patch of the input into a row of a matrix. Then a convolution is φ(X)·W,
and its derivatives are those of a matrix product (Chellapilla, Puri & Simard 2006).
"""

from nn.kernels.interface import Stage
from nn.kernels.selection import Selection, max_pool, relu
from numopt.backend import Array, namespace


def im2col(x: Array, size: int, padding: int) -> Array:
    """φ: images (N, H, W, C) to patches (N, H′, W′, size·size·C).

    Examples
    --------
    >>> im2col(np.arange(1.0, 10.0).reshape(1, 3, 3, 1), size=2, padding=0)[0, 0]
    array([[1., 2., 4., 5.],
           [2., 3., 5., 6.]])
    """
    xp = namespace(x)
    images, height, width, depth = x.shape
    shape = (images, height + 2 * padding, width + 2 * padding, depth)
    padded = xp.zeros(shape, dtype=x.dtype, device=x.device)
    padded[:, padding : padding + height, padding : padding + width, :] = x
    rows, columns = shape[1] - size + 1, shape[2] - size + 1
    shifted = [
        padded[:, u : u + rows, v : v + columns, :] for u in range(size) for v in range(size)
    ]
    return xp.concat(shifted, axis=3)


def col2im(patches: Array, size: int, padding: int) -> Array:
    """φᵀ, the adjoint of `im2col`: add every patch back where it came from, and crop."""
    images, rows, columns, length = patches.shape
    depth, height, width = length // size**2, rows + size - 1, columns + size - 1
    padded = namespace(patches).zeros(
        (images, height, width, depth), dtype=patches.dtype, device=patches.device
    )
    for k in range(size * size):
        u, v = divmod(k, size)
        padded[:, u : u + rows, v : v + columns, :] += patches[..., k * depth : (k + 1) * depth]
    return padded[:, padding : height - padding, padding : width - padding, :]


def convolve(x: Array, weights: Array, bias: Array, stage: Stage) -> tuple[Array, "FrozenStage"]:
    """Run a stage on NHWC images. Returns its output, and the stage frozen at this input."""
    frozen = FrozenStage(weights.shape, stage.padding)
    y = frozen.apply(x, weights, bias)  # nothing is selected yet, so this is the convolution
    if stage.pool > 1:  # pooling commutes with ReLU, and going first leaves it less to do
        y, pooled = max_pool(y, stage.pool)
        frozen.selections.append(pooled)
    if stage.relu:
        y, rectified = relu(y)
        frozen.selections.append(rectified)
    return y, frozen


class FrozenStage:
    """y = S(φ(X)·W + b), where S is the frozen selection made by pooling and ReLU."""

    def __init__(self, weight_shape: tuple[int, ...], padding: int) -> None:
        self.weight_shape, self.size, self.padding = weight_shape, weight_shape[0], padding
        self.selections: list[Selection] = []

    def apply(self, x: Array, weights: Array, bias: Array | None) -> Array:
        patches = im2col(x, self.size, self.padding)
        y = namespace(x).reshape(_matrix(patches) @ _matrix(weights), (*patches.shape[:3], -1))
        if bias is not None:
            y += bias
        for selection in self.selections:
            y = selection.select(y)
        return y

    def parameter_adjoint(self, x: Array, error: Array) -> tuple[Array, Array]:
        xp, error = namespace(x), _matrix(self._scatter(error))
        patches = _matrix(im2col(x, self.size, self.padding))
        return xp.reshape(patches.T @ error, self.weight_shape), xp.sum(error, axis=0)

    def input_adjoint(self, weights: Array, error: Array) -> Array:
        error = self._scatter(error)
        patches = _matrix(error) @ _matrix(weights).T
        patches = namespace(error).reshape(patches, (*error.shape[:3], -1))
        return col2im(patches, self.size, self.padding)

    def _scatter(self, error: Array) -> Array:
        for selection in reversed(self.selections):
            error = selection.scatter(error)
        return error


def _matrix(array: Array) -> Array:
    """All axes but the last as rows, so that a product is one large 2-D product."""
    return namespace(array).reshape(array, (-1, array.shape[-1]))
