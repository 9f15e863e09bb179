"""The noise of a function that rounds its values, or gets them from an inner solver."""

from collections.abc import Callable

import numpy as np

from numopt.backend import Array, like, namespace, to_numpy
from numopt.box import Box, inside

POINTS = 8  # in each table of values
SPACINGS = 1e-3, 1e-4  # relative to x
MOST_NOISE = 1e-4  # More than this is the shape of the function, seen from too far.


def relative_noise(call: Callable[[Array], Array], x: Array, box: Box | None) -> float:
    """The noise beside the point x, of shape (n, 1), as a share of the values; or 0.

    `call` evaluates its problem at points (n, b). Fourth differences of a smooth function fall ten
    thousandfold with a tenth of the spacing, and those of noise stay.
    """
    levels = []
    for spacing in SPACINGS:
        points = x * like(1 + spacing * np.arange(POINTS), x)
        if box and namespace(x).any(inside(box, points) != points):
            points = inside(box, x * like(1 - spacing * np.arange(POINTS), x))
        values = np.asarray(to_numpy(call(points)), float)
        differences = np.diff(values, 4, axis=0) if len(values) == POINTS else 0 * values
        levels.append(np.sqrt(np.nanmean(differences**2) / 70 / np.nanmean(values**2)))
    wide, narrow = levels
    return float(narrow) if wide < 10 * narrow < 10 * MOST_NOISE else 0.0
