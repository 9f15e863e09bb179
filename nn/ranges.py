"""Bringing image files to the range of inputs that a model was trained on."""

from collections.abc import Callable

import numpy as np

from nn.notices import notify
from nn.storage import Model
from numopt.backend import Array

FAINT = 1 / 50  # of the range in training; images with less contrast are likely in other units


def pixel_mapping(model: Model) -> Callable[[Array], Array]:
    """The function that takes pixels in [0, 1] to the model's units. Any guess is stated.

    Parameters
    ----------
    model : Model

    Returns
    -------
    callable
    """
    if model.input_range is None:
        notify("The model does not record the range of its inputs, so pixels are taken in [0, 1].")
        return lambda pixels: pixels
    low, high = model.input_range
    if low == 0 and np.isclose(high, 1 / 255):  # a mask, whose files may hold 1 or 255 for "on"
        return lambda pixels: np.minimum(pixels, high)
    if low >= 0 and high <= 1:
        return lambda pixels: pixels
    if low >= 0 and 255 / 4 < high <= 65535:  # the very numbers in files of 8 or 16 bits
        black, white = 0.0, 255.0 if high <= 255 else 65535.0
    else:
        black, white = low, high

    def stretched(pixels: Array) -> Array:
        # Files of floating-point or signed numbers that leave [0, 1] have their own units.
        is_plain = np.all((pixels >= 0) & (pixels <= 1), axis=(1, 2, 3), keepdims=True)
        if is_plain.any():
            notify(
                f"The model's inputs range from {low:g} to {high:g}, "
                f"so black is read as {black:g} and white as {white:g}."
            )
        return np.where(is_plain, black + (white - black) * pixels, pixels)

    return stretched


def count_unfamiliar(model: Model, x: Array) -> int:
    """How many inputs lie far outside the model's range, or are images far too faint for it."""
    if model.input_range is None or not len(x):
        return 0
    low, high = model.input_range
    rows = model.net.check_inputs(x).reshape(len(x), -1)
    least, greatest = rows.min(axis=1).astype(float), rows.max(axis=1).astype(float)
    is_unfamiliar = (least < low - (high - low)) | (greatest > high + (high - low))
    if len(model.net.input_shape) == 3:
        is_unfamiliar |= (least < greatest) & (greatest - least < FAINT * (high - low))
    return int(is_unfamiliar.sum())


def report_unfamiliar(unfamiliar: int, count: int, model: Model) -> None:
    """Say how many of `count` inputs were unfamiliar, if any were."""
    if unfamiliar and model.input_range:
        low, high = model.input_range
        notify(
            f"{unfamiliar:,} of {count:,} inputs do not fit the range that the model was trained "
            f"on, {low:g} to {high:g}. Are they in the same units?"
        )
