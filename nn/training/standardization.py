"""Training in standard units, with weights that apply to the data as given.

The optimizer sees inputs and regression targets with zero mean and unit spread, and tanh in the
place of each hidden sigmoid (LeCun, Bottou, Orr & Müller 1998, "Efficient BackProp", sections 4.3
and 4.4). These are affine changes of variables, so the layers beside them can absorb them exactly.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from nn.arrays import Scaling
from nn.layers import AvgPool2D, Conv2D, Dense, Layer, MaxPool2D, Sigmoid, Tanh
from nn.network import Sequential
from nn.objective import Objective
from nn.trees import flatten
from numopt.backend import Array, like, namespace

FLOAT32_OFFSET = 1000  # spreads from zero, beyond which float32 keeps under four digits of them
FLOAT32_SCALE = 1e15  # the product of two such scales still fits in float32


@dataclass(frozen=True)
class Standardization:
    """The change of variables between the user's network and the one that is trained.

    Parameters
    ----------
    net : Sequential
        The user's network.
    inputs, targets : Scaling, optional
        What takes the data to standard units. Without one, they are used as given.
    centres_sigmoids : bool
        Whether hidden sigmoids are trained as tanh.
    """

    net: Sequential
    inputs: Scaling | None = None
    targets: Scaling | None = None
    centres_sigmoids: bool = False

    def objective(self, given: Objective) -> Objective:
        """The objective that is minimised in the place of the given one."""
        return given.rescaled(self._trained_net, self.inputs, self.targets)

    def given_weights(self, w: Array) -> Array:
        """The weights that do to the data as given what w does to them in standard units."""
        xp = namespace(w)
        w = xp.astype(w, xp.float64 if self._needs_float64 else w.dtype, copy=False)
        layers = list(self.net.by_layer(w))
        for i, scaling in self._of_inputs(w):
            weights, bias = layers[i]
            layers[i] = _taking(weights, bias, scaling)
        for i, scaling in self._of_outputs(w):
            weights, bias = layers[i]
            layers[i] = [weights * scaling.scale, bias * scaling.scale + scaling.shift]
        origin = [like(self.inputs.shift, w)] if self.inputs and self._has_origin else []
        return flatten([*(part for parts in layers for part in parts), *origin])

    def standard_weights(self, w: Array) -> Array:
        """The inverse of `given_weights`."""
        xp, precision = namespace(w), w.dtype
        w = xp.astype(w[: self.net.size], xp.float64)
        layers = list(self.net.by_layer(w))
        for i, scaling in self._of_outputs(w):
            weights, bias = layers[i]
            layers[i] = [weights / scaling.scale, (bias - scaling.shift) / scaling.scale]
        for i, (shift, scale) in self._of_inputs(w):
            weights, bias = layers[i]
            layers[i] = _taking(weights, bias, Scaling(-shift / scale, 1 / scale))
        return xp.astype(flatten([part for parts in layers for part in parts]), precision)

    @cached_property
    def loss_unit(self) -> float:
        """What takes a loss in standard units to the user's: the mean square of the scales."""
        if self.targets is None:
            return 1.0
        return float(namespace(self.targets.scale).mean(self.targets.scale**2))

    def _of_inputs(self, w: Array) -> list[tuple[int, Scaling]]:
        """The stages that are trained on scaled inputs. A shift would not reach any padding."""
        stages = self.net.stages
        found = [(after, Scaling(like([0.5], w), like([0.5], w))) for _, _, after in self._sigmoids]
        if self.inputs:
            first = next(i for i, shapes in enumerate(self.net.weight_shapes) if shapes)
            found.append((first, Scaling(*(like(part, w) for part in self.inputs))))
        return [
            (i, s._replace(shift=0 * s.shift) if _is_padded(stages[i]) else s) for i, s in found
        ]

    def _of_outputs(self, w: Array) -> list[tuple[int, Scaling]]:
        """The stages that are trained to give scaled outputs."""
        found = [(i, Scaling(like([0.0], w), like([2.0], w))) for i, _, _ in self._sigmoids]
        if self.targets:
            last = len(self.net.stages) - 1
            found.append((last, Scaling(*(like(part, w) for part in self.targets))))
        return found

    @cached_property
    def _sigmoids(self) -> list[tuple[int, int, int]]:
        """Each stage σ(z) = ½ + ½·tanh(z/2), between the two that can absorb its halves."""
        stages, found = self.net.stages, []
        for i, stage in enumerate(stages):
            before = linear_stage(stages, reversed(range(i)))
            after = linear_stage(stages, range(i + 1, len(stages)))
            if type(stage) is Sigmoid and before is not None and after is not None:
                found.append((before, i, after))
        return found if self.centres_sigmoids else []

    @cached_property
    def _trained_net(self) -> Sequential:
        stages = list(self.net.stages)
        for _, i, after in self._sigmoids:
            stages[i] = _RaisedTanh() if _is_padded(stages[after]) else Tanh()
        return Sequential(stages, self.net.input_shape) if self._sigmoids else self.net

    @cached_property
    def _has_origin(self) -> bool:
        if self.inputs is None or not self.net.origin_size:
            return False
        return bool(namespace(self.inputs.shift).any(self.inputs.shift != 0))

    @cached_property
    def _needs_float64(self) -> bool:
        def is_extreme(shift: Array, scale: Array) -> bool:
            is_far = abs(shift) > FLOAT32_OFFSET * scale
            is_vast = (scale > FLOAT32_SCALE) | (scale < 1 / FLOAT32_SCALE)
            return bool(namespace(scale).any(is_far | is_vast))

        return any(is_extreme(*scaling) for scaling in (self.inputs, self.targets) if scaling)


def _taking(weights: Array, bias: Array, scaling: Scaling) -> list[Array]:
    """The layer that does to x what this one does to (x - shift) / scale."""
    xp = namespace(weights)
    shift, scale = xp.reshape(scaling.shift, (-1,)), xp.reshape(scaling.scale, (-1, 1))
    scaled = xp.reshape(weights, (-1, scale.shape[0], bias.shape[0])) / scale
    return [xp.reshape(scaled, weights.shape), bias - xp.sum(shift @ scaled, axis=0)]


def linear_stage(stages: list[Layer], order: Iterable[int]) -> int | None:
    """The first of these stages, if it is linear. Pools are passed, since they keep the units."""
    first = next((i for i in order if not isinstance(stages[i], AvgPool2D | MaxPool2D)), None)
    return first if first is not None and isinstance(stages[first], Dense | Conv2D) else None


def _is_padded(stage: Layer) -> bool:
    return isinstance(stage, Conv2D) and stage.stage.padding > 0


class _RaisedTanh(Tanh):
    """1 + tanh(x), which is 2σ(2x) and so keeps the zero that the next layer pads with."""

    def value(self, x: Array) -> Array:
        return 1 + super().value(x)

    def slope(self, x: Array, y: Array) -> Array:
        return super().slope(x, y - 1)

    def bend(self, x: Array, y: Array) -> Array:
        return super().bend(x, y - 1)
