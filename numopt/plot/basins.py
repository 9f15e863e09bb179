"""Basins of attraction: which minimum each start leads to."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from numopt.api.minimize_batch import minimize_batch
from numopt.plot.canvas import Function, Limits, axes, grid, legend

SAME = 1e-3  # of the picture's size: ends that are closer count as one minimum


def basins(
    fun: Function, limits: Limits, ax: Axes | None = None, size: int = 150, **arguments: Any
) -> Axes:
    """Colour a grid of starts by the minimum that each one reaches.

    A dot marks each minimum, and a star the lowest. Starts that fail are black.

    Parameters
    ----------
    fun : callable
        As for `minimize_batch`, in two variables.
    limits : array_like, shape (2, 2)
        The lowest and highest value of each variable.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    size : int
        The number of starts along each axis.
    **arguments
        Those of `minimize_batch`. With a `method`, each start takes a millisecond or more.

    Returns
    -------
    Axes
    """
    starts, ax = grid(limits, size), axes(ax)
    found = minimize_batch(fun, starts.reshape(-1, 2), **arguments)
    ends, tolerance = found.x[found.success], SAME * np.ptp(starts, axis=(0, 1))
    labels, minima = np.full(len(ends), -1), list[Any]()
    for k in np.argsort(found.fun[found.success]):
        if labels[k] < 0:
            labels[(labels < 0) & (abs(ends - ends[k]) <= tolerance).all(axis=1)] = len(minima)
            minima.append(ends[k])

    colours = np.zeros((size * size, 3))
    colours[found.success] = colormaps["hsv"](labels * 0.618034 % 1)[:, :3] * 0.55 + 0.4
    ax.pcolormesh(starts[..., 0], starts[..., 1], colours.reshape(size, size, 3), rasterized=True)
    if minima:
        ax.plot(*np.transpose(minima), "k.", markersize=4)
        ax.plot(*minima[0], "w*", markersize=13, mec="k")
    if not found.success.all():
        legend(ax, [(Patch(color="k"), "no minimum found")])
    ax.set(xlim=limits[0], ylim=limits[1], xlabel="$x_1$", ylabel="$x_2$")
    return ax
