"""A network: a list of layers, and the layout of their weights in one flat vector."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nn import kernels as kernel_sets
from nn.chunks import Chunks
from nn.layers import Layer
from nn.layers.base import Shape
from nn.passes import Parameters, Pass
from numopt.backend import Array, as_array, namespace
from numopt.options import check_count


class Sequential:
    """Layers applied in turn to inputs of one shape. Images are (height, width, channels).

    A network holds no weights. They are one flat vector `w`, which is what optimizers work on.

    Examples
    --------
    >>> from nn import Conv2D, Dense, MaxPool2D, ReLU
    >>> net = Sequential([Conv2D(4), ReLU(), MaxPool2D(), Dense(3)], input_shape=(6, 6, 1))
    >>> [part.shape for part in net.unflatten(net.init())]
    [(3, 3, 1, 4), (4,), (36, 3), (3,)]
    """

    def __init__(self, layers: Iterable[Layer], input_shape: Sequence[int]) -> None:
        self.layers, self.input_shape = tuple(layers), tuple(input_shape)
        for side in self.input_shape:
            check_count("each entry of input_shape", side)
        self._stages: list[Layer] = []  # the layers after fusing
        self._shapes: list[list[Shape]] = []  # of each stage's parameters
        outputs: list[Shape] = []
        shape = self.input_shape
        for layer in self.layers:
            if not isinstance(layer, Layer):
                raise TypeError(f"layers must be instances such as nn.ReLU(), not {layer!r}")
            output = layer.output_shape(shape)
            if self._stages and (fused := self._stages[-1].fused_with(layer)):
                self._stages[-1], outputs[-1] = fused, output
            else:
                self._stages.append(layer)
                self._shapes.append(layer.parameter_shapes(shape))
                outputs.append(output)
            shape = output
        self.output_shape = shape
        self.size = sum(math.prod(part) for shapes in self._shapes for part in shapes)
        self.activations = sum(map(math.prod, [self.input_shape, *outputs]))  # kept per example
        if self.size == 0:
            raise ValueError("a network needs at least one layer with weights")

    def __repr__(self) -> str:
        return f"Sequential({list(self.layers)}, input_shape={self.input_shape})"

    def init(self, seed: int | np.random.Generator = 0, dtype: Any = np.float32) -> Array:
        """Weights from N(0, 2/fan-in), which keeps ReLU activations level (He et al. 2015)."""
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        rng, w = np.random.default_rng(seed), np.zeros(self.size, dtype)
        for part in self.unflatten(w):
            if part.ndim > 1:  # biases stay zero
                part[...] = rng.normal(0, math.sqrt(2 / math.prod(part.shape[:-1])), part.shape)
        return w

    def unflatten(self, w: Array) -> list[Array]:
        """Views [W1, b1, W2, b2, …] of w. Kernels are (kh, kw, in, out), dense (in, out)."""
        if tuple(w.shape) != (self.size,):
            raise ValueError(f"this network has {self.size} weights, but got shape {w.shape}")
        xp, parts, start = namespace(w), [], 0
        for shapes in self._shapes:
            for shape in shapes:
                parts.append(xp.reshape(w[start : start + math.prod(shape)], shape))
                start += math.prod(shape)
        return parts

    def by_layer(self, w: Array) -> Parameters:
        """The views of `unflatten`, grouped as `forward` and a `Pass` take them."""
        parts = iter(self.unflatten(w))
        return [list(islice(parts, len(shapes))) for shapes in self._shapes]

    def forward(self, parameters: Parameters, x: Array, kernels: kernel_sets.Kernels) -> Pass:
        """Run one chunk of inputs, in the precision of the weights."""
        dtype = next(part for parts in parameters for part in parts).dtype
        return Pass(self._stages, parameters, namespace(x).astype(x, dtype, copy=False), kernels)

    def predict(self, w: Array, x: Array, kernels: str | None = None) -> Array:
        """The outputs, of shape (N, classes), before any softmax."""
        x = self.check_inputs(x)
        w, chosen = self.check_weights(w, x), kernel_sets.select(kernels, x)
        xp, parameters, chunks = namespace(x), self.by_layer(w), self.chunks(x)
        if x.shape[0] == 0:
            return xp.zeros((0, *self.output_shape), dtype=w.dtype, device=x.device)
        return xp.concat(
            chunks.map(lambda i: self.forward(parameters, x[chunks.slices[i], ...], chosen).output)
        )

    def chunks(self, x: Array) -> Chunks:
        """How the examples of `x` are divided among passes."""
        return Chunks(x, 4 * self.activations)

    def check_inputs(self, x: Any) -> Array:
        """`x` as an array, if it is a batch of floating-point inputs of the right shape."""
        x = as_array(x)
        if x.ndim == 0 or tuple(x.shape[1:]) != self.input_shape:
            expected = ", ".join(map(str, ("N", *self.input_shape)))
            raise ValueError(
                f"x has shape {x.shape}, but this network takes ({expected}): "
                "examples first and channels last"
            )
        if not namespace(x).isdtype(x.dtype, "real floating"):
            raise ValueError(f"x must be floating point, not {x.dtype}; divide 8-bit pixels by 255")
        return x

    def check_weights(self, w: Any, x: Array) -> Array:
        """`w` as an array in the library and on the device of `x`."""
        xp = namespace(x)
        w = xp.asarray(w, device=x.device)
        if w.dtype not in (xp.float32, xp.float64):
            raise ValueError(f"the weights must be float32 or float64, not {w.dtype}")
        return w
