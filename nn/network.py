"""A network: a list of layers, and the layout of their weights in one flat vector."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice, pairwise, starmap
from numbers import Integral
from typing import Any

import numpy as np

from nn import kernels as kernel_sets
from nn.arrays import as_data, as_numbers, is_real
from nn.chunks import Chunks
from nn.layers import Activation, AvgPool2D, Conv2D, Layer, MaxPool2D
from nn.layers.base import Shape
from nn.passes import Parameters, Pass
from numopt.backend import Array, check_together, is_numpy, namespace
from numopt.options import check_count

SHORT = 10**8  # multiplications, below which BLAS's own threads beat waking ours


class Sequential:
    """Layers applied in turn to inputs of one shape. Images are (height, width, channels).

    A network holds no weights. They are one flat vector `w`, which is what optimizers work on.

    Parameters
    ----------
    layers : iterable of Layer
    input_shape : int or sequence of int
        The number of features, or (height, width, channels). A grey image may lack the channels.

    Examples
    --------
    >>> from nn import Conv2D, Dense, MaxPool2D, ReLU
    >>> net = Sequential([Conv2D(4), ReLU(), MaxPool2D(), Dense(3)], input_shape=(6, 6, 1))
    >>> [part.shape for part in net.unflatten(net.init())]
    [(3, 3, 1, 4), (4,), (36, 3), (3,)]
    """

    def __init__(self, layers: Iterable[Layer], input_shape: Sequence[int] | int) -> None:
        self.layers, self.input_shape = tuple(layers), _shape(input_shape)
        self.stages: list[Layer] = []  # the layers after fusing
        self._inputs: list[Shape] = []  # of each stage
        outputs: list[Shape] = []
        shape = self.input_shape
        for layer in _pooling_first(self.layers):
            output = tuple(layer.output_shape(shape))
            if self.stages and (fused := self.stages[-1].fused_with(layer)):
                self.stages[-1], outputs[-1] = fused, output
            else:
                self.stages.append(layer)
                self._inputs.append(shape)
                outputs.append(output)
            shape = output
        self.weight_shapes = [
            a.parameter_shapes(b) for a, b in zip(self.stages, self._inputs, strict=True)
        ]
        self.outputs = math.prod(shape)
        self.output_shape = shape
        parts = [part for shapes in self.weight_shapes for part in shapes]
        ends = list(accumulate(map(math.prod, parts), initial=0))
        self._layout = list(zip(starmap(slice, pairwise(ends)), parts, strict=True))
        self.size = ends[-1]
        self._is_dense = not any(isinstance(stage, Conv2D) for stage in self.stages)
        self.activations = sum(map(math.prod, [self.input_shape, *outputs]))  # kept per example
        if self.size == 0:
            raise ValueError("a network needs at least one layer with weights")
        first = next(s for s in self.stages if not isinstance(s, AvgPool2D | MaxPool2D))
        is_padded = isinstance(first, Conv2D) and first.stage.padding > 0
        self.origin_size = self.input_shape[-1] if is_padded else 0

    def __repr__(self) -> str:
        return f"Sequential({list(self.layers)}, input_shape={self.input_shape})"

    def init(self, seed: int | np.random.Generator = 0, dtype: Any = np.float32) -> Array:
        """The first weights of each layer: by default He's, which keep ReLU activations level.

        Parameters
        ----------
        seed : int or numpy.random.Generator
        dtype : {float32, float64}

        Returns
        -------
        ndarray, shape (size,)
        """
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        rng, w = np.random.default_rng(seed), np.zeros(self.size, dtype)
        for stage, shape, parts in zip(self.stages, self._inputs, self.by_layer(w), strict=True):
            for part, values in zip(parts, stage.initial(shape, rng), strict=True):
                part[...] = values
        return w

    def unflatten(self, w: Array) -> list[Array]:
        """Views [W1, b1, W2, b2, …] of w. Kernels are (kh, kw, in, out), dense (in, out).

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        list of Array
        """
        if tuple(w.shape) not in ((self.size,), (self.size + self.origin_size,)):
            raise ValueError(f"this network has {self.size} weights, but got shape {w.shape}")
        reshape = np.ndarray.reshape if is_numpy(w) else namespace(w).reshape  # thrice as fast
        return [reshape(w[place], shape) for place, shape in self._layout]

    def by_layer(self, w: Array) -> Parameters:
        """The views of `unflatten`, grouped as `forward` and a `Pass` take them.

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        list of list of Array
        """
        parts = iter(self.unflatten(w))
        return [list(islice(parts, len(shapes))) for shapes in self.weight_shapes]

    def origin(self, w: Array) -> Array | None:
        """The value of each channel that is subtracted from the images before they are padded.

        No bias can absorb an offset, since it would not reach the padding. So for images whose
        values lie far from zero, `train` puts their mean after the `size` weights of w.

        Parameters
        ----------
        w : Array
            The weights.

        Returns
        -------
        Array or None
            None if w has just `size` entries, and so the origin is zero.
        """
        return w[self.size :] if w.shape[0] > self.size else None

    def forward(
        self,
        parameters: Parameters,
        x: Array,
        kernels: kernel_sets.Kernels,
        origin: Array | None = None,
    ) -> Pass:
        """Run one chunk of inputs, in the precision of the weights.

        Parameters
        ----------
        parameters : sequence
            As `by_layer` gives them.
        x : Array
            A batch of inputs.
        kernels : Kernels
        origin : Array, optional
            As `origin` gives it.

        Returns
        -------
        Pass
            The output, and all its derivatives.
        """
        xp, dtype = namespace(x), next(part for parts in parameters for part in parts).dtype
        inputs = as_numbers(x, dtype)
        inputs = inputs if origin is None else inputs - origin
        return Pass(self.stages, parameters, xp.astype(inputs, dtype, copy=False), kernels)

    def predict(self, w: Array, x: Array, kernels: str | None = None) -> Array:
        """The outputs, before any softmax.

        Parameters
        ----------
        w : Array
            The weights.
        x : Array, shape ``(N, *input_shape)``
        kernels : {"cpu", "im2col", "cuda"}, optional
            By default "cpu" for NumPy arrays, and "im2col" for any other.

        Returns
        -------
        Array, shape ``(N, *output_shape)``
        """
        x = self.check_inputs(x)
        w, chosen = self.check_weights(w, x), kernel_sets.select(kernels, x)
        xp, parameters, chunks = namespace(x), self.by_layer(w), self.chunks(x)
        if x.shape[0] == 0:
            return xp.zeros((0, *self.output_shape), dtype=w.dtype, device=x.device)
        origin = self.origin(w)
        outputs = chunks.map(
            lambda i: self.forward(parameters, x[chunks.slices[i], ...], chosen, origin).output
        )
        return outputs[0] if len(outputs) == 1 else xp.concat(outputs)

    def chunks(self, x: Array) -> Chunks:
        """How the examples of `x` are divided among passes.

        Parameters
        ----------
        x : Array
            A batch of inputs.

        Returns
        -------
        Chunks
        """
        is_short = self._is_dense and x.shape[0] * self.size < SHORT
        return Chunks(x, 4 * self.activations, leave_to_blas=is_short)

    def check_inputs(self, x: Any) -> Array:
        """`x` as a batch of inputs: any real numbers, of which bytes stand for [0, 1].

        Parameters
        ----------
        x : array_like

        Returns
        -------
        Array, shape ``(N, *input_shape)``
        """
        x, shape = as_data(x, "x"), self.input_shape
        xp, given = namespace(x), tuple(x.shape[1:])
        is_flattened = len(shape) == 1 and math.prod(given) == shape[0]
        if x.ndim == 0 or not (given == shape or (*given, 1) == shape or is_flattened):
            expected = ", ".join(map(str, ("N", *shape)))
            raise ValueError(
                f"x has shape {x.shape}, but this network takes ({expected}): "
                "examples first and channels last"
            )
        if x.dtype != xp.float32 and not is_real(x):
            raise ValueError(
                f"x must hold real numbers, not {x.dtype}; "
                "encode text and dates, and fill in missing values"
            )
        return x if given == shape else xp.reshape(x, (x.shape[0], *shape))

    def check_weights(self, w: Any, x: Array) -> Array:
        """`w` as an array in the library and on the device of `x`.

        Parameters
        ----------
        w : array_like
        x : Array
            A batch of inputs.

        Returns
        -------
        Array
        """
        xp = namespace(x)
        if is_numpy(x):  # the other way round, weights are simply uploaded
            check_together(x=x, w=w)
        w = xp.asarray(w, device=x.device)
        if w.dtype not in (xp.float32, xp.float64):
            raise ValueError(f"the weights must be float32 or float64, not {w.dtype}")
        return w


def _shape(given: Sequence[int] | int) -> Shape:
    """A number is a vector of that length, and (height, width) a grey image."""
    sides = (given,) if isinstance(given, Integral | int) else tuple(given)
    for side in sides:
        check_count("each entry of input_shape", side)
    return (*map(int, sides), 1) if len(sides) == 2 else tuple(map(int, sides))


def _pooling_first(layers: Sequence[Layer]) -> list[Layer]:
    """A max pool commutes with an increasing activation, and a convolution can then absorb it."""
    ordered: list[Layer] = []
    for layer in layers:
        if not isinstance(layer, Layer):
            raise TypeError(f"layers must be instances such as nn.ReLU(), not {layer!r}")
        last = ordered[-1] if ordered else None
        commutes = type(layer) is MaxPool2D and isinstance(last, Activation) and last.is_increasing
        ordered.insert(len(ordered) - commutes, layer)
    return ordered
