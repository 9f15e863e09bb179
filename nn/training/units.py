"""Finding the standard units of the inputs and the targets."""

import math
from collections.abc import Callable

from nn.arrays import Scaling, as_numbers, extremes, row_slices
from nn.chunks import take_rows
from nn.layers import Conv2D, Dense
from nn.losses import SquaredError
from nn.network import Sequential
from nn.objective import Objective
from nn.training.standardization import Standardization, linear_stage
from nn.training.start import some_rows
from numopt.backend import Array, column_sums, epsilon, namespace

SPREADS_IN_RANGE = 8  # at most, so that a feature which is seldom on is not blown up
SPREADS_IN_IMAGE = 5  # from black to white, which become 0 and 1 as the methods' defaults expect


def standard_units(objective: Objective, w0: Array | None) -> Standardization:
    """The standard units of these data, as far as the network can absorb them.

    Parameters
    ----------
    objective : Objective
        The data as given.
    w0 : Array or None
        The user's own first weights, whose origin must stay.

    Returns
    -------
    Standardization
    """
    return Standardization(
        objective.net, _input_scaling(objective, w0), _target_scaling(objective), True
    )


def given_units(net: Sequential, w0: Array | None) -> Standardization:
    """No change of variables, but for the origin that w0 may have."""
    if w0 is None or w0.shape[0] == net.size:
        return Standardization(net)
    origin = _origin(net, w0)
    return Standardization(net, Scaling(origin, namespace(origin).ones_like(origin)))


def _input_scaling(objective: Objective, w0: Array | None) -> Scaling | None:
    net, x, xp = objective.net, objective.x, namespace(objective.x)
    first = linear_stage(net.stages, range(len(net.stages)))
    if first is None:  # the layer that comes first gives the units a meaning of its own
        return None
    is_by_entry = isinstance(net.stages[0], Dense)
    shape = net.input_shape if is_by_entry else net.input_shape[-1:]
    low, high = _pooled(*objective.input_extremes, math.prod(shape))
    shift, scale = _moments(x, lambda rows: as_numbers(take_rows(x, rows), xp.float32), low, high)
    if len(net.input_shape) > 1:
        contrast = xp.minimum(high - low, SPREADS_IN_IMAGE * scale)
        scale = xp.where(high - low > scale, contrast, scale)  # a constant has no contrast
    if net.origin_size:
        # The padding stands for a value too. Zero will do unless it lies far outside the data.
        gap = xp.maximum(low, -high)
        is_far = (gap > high - low) & (high > low)
        origin = shift if xp.any(is_far) else 0 * shift
        shift = origin if w0 is None else _origin(net, w0)
    return Scaling(xp.reshape(shift, shape), xp.reshape(scale, shape))


def _target_scaling(objective: Objective) -> Scaling | None:
    """Only the squared error is known to keep its meaning in other units."""
    net, targets = objective.net, objective.targets
    is_linear = isinstance(net.layers[-1], Dense | Conv2D)
    if targets.is_classes or objective.loss is not SquaredError or not is_linear:
        return None
    y, units = targets.values, net.output_shape[-1]
    # The pixels of an image share the units of their channel, even if a dense layer gives them.
    is_image = len(net.input_shape) == 3 and net.input_shape in (y.shape[1:], (*y.shape[1:], 1))
    channels = net.input_shape[-1] if is_image and len(net.output_shape) == 1 else units
    each = extremes(map(targets.numbers, row_slices(y.shape[0], y)))
    xp, (low, high) = namespace(y), _pooled(*each, channels)
    shift, scale = _moments(y, targets.numbers, low, high)
    scale = xp.where(high > low, scale, scale / 500)  # so that a constant is met closely
    return Scaling(*(xp.tile(part, (units // channels,)) for part in (shift, scale)))


def _pooled(low: Array, high: Array, channels: int) -> tuple[Array, Array]:
    """The extremes of each channel, from those of each entry."""
    xp = namespace(low)
    low, high = (xp.reshape(part, (-1, channels)) for part in (low, high))
    return xp.min(low, axis=0), xp.max(high, axis=0)


def _moments(data: Array, numbers: Callable[[Array], Array], low: Array, high: Array) -> Scaling:
    """The mean and the spread of each channel, from a sample of the rows and the range of all."""
    xp, rows = namespace(data), some_rows(data)
    size = xp.maximum(abs(low), abs(high))
    is_constant = high - low <= 4 * epsilon(numbers(rows[:1])) * size  # or differs only by rounding
    width = xp.where(is_constant, xp.where(size > 0, size, xp.ones_like(size)), high - low)
    mean = mean_square = xp.zeros_like(low)
    for part in row_slices(rows.shape[0], data):
        values = xp.reshape(xp.astype(numbers(rows[part]), xp.float64), (-1, low.shape[0]))
        u = (values - low) / width  # in [0, 1], where squares lose no digits to an offset
        share = (part.stop - part.start) / rows.shape[0] / u.shape[0]
        mean = mean + share * column_sums(u)
        mean_square = mean_square + share * column_sums(u * u)
    pixels = math.prod(data.shape[1:]) // low.shape[0]
    least = xp.full_like(mean, 1 / SPREADS_IN_RANGE / math.sqrt(pixels))
    spread = xp.maximum(abs(mean_square - mean**2) ** 0.5, least)
    return Scaling(low + width * mean, xp.where(is_constant, width, width * spread))


def _origin(net: Sequential, w: Array) -> Array:
    xp = namespace(w)
    if w.shape[0] == net.size:
        return xp.zeros(net.origin_size, dtype=xp.float64, device=w.device)
    return xp.astype(w[net.size :], xp.float64)
