"""The profile likelihood of one parameter, and the confidence region of two."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from numopt.backend import to_numpy
from numopt.fitting import Estimate
from numopt.plot.canvas import axes

_POINTS = 41
_MARGIN = 0.25  # beyond each limit, as a share of its distance from the estimate


def profile(result: Estimate, name: Any, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw the profile of a parameter, its interval, and the parabola of its standard error.

    The error bar is a good summary where the two curves agree.

    Parameters
    ----------
    result : Estimate
        From `numopt.fit` or `numopt.mle`.
    name : str
        That of one number, such as "width" or "centre[2]".
    ax : Axes, optional
        Where to draw. Default: a new figure.
    level : float
        The confidence level of the interval.

    Returns
    -------
    Axes
    """
    i = result._index(name)
    value, error, box = float(result.x[i]), float(result.stderr[i]), result._host_box()
    if box.lower[i] == box.upper[i]:
        raise ValueError(f"{result.names[i]} is fixed, so it has no profile")
    limits = np.array(result.interval(i, level))
    reaches = abs(limits - value)
    open_reach = 5 * reaches[np.isfinite(reaches)].max(initial=0.0) or abs(value) or 1.0
    reaches = np.where(np.isfinite(reaches), (1 + _MARGIN) * reaches, open_reach)
    ends = np.clip(value + reaches * [-1, 1], box.lower[i], box.upper[i])
    grid = np.unique(np.linspace(value, ends, _POINTS // 2 + 1))
    threshold = result._threshold(level)

    ax = axes(ax)
    (line,) = ax.plot(grid, result.profile(i, grid), label="profile")
    if 0 < error < math.inf:
        ax.plot(grid, ((grid - value) / error) ** 2, "--", color="0.4", label="from the error bar")
    label = f"{100 * level:g}% interval"
    ax.axvspan(*np.clip(limits, *ends), color=line.get_color(), alpha=0.15, lw=0, label=label)
    if threshold < math.inf:
        ax.axhline(threshold, color="0.6", linewidth=0.8)
        ax.set_ylim(0, 2 * threshold)
    ax.set_xlim(*ends)
    ax.set_xlabel(result.names[i], parse_math=False)
    ax.set_ylabel("-2 Δ log L")
    ax.legend(fontsize="small", loc="upper center")
    return ax


def confidence_region(
    result: Estimate,
    first: Any,
    second: Any,
    ax: Axes | None = None,
    levels: Sequence[float] = (0.68, 0.95),
) -> Axes:
    """Draw the joint confidence regions of two parameters, by profile likelihood.

    Parameters
    ----------
    result : Estimate
        From `numopt.fit` or `numopt.mle`.
    first, second : str
        Each is the name of one number.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    levels : sequence of float
        The confidence level of each region.

    Returns
    -------
    Axes
    """
    i, j = result._index(first), result._index(second)
    levels = sorted(np.atleast_1d(levels), reverse=True)
    outlines = [result.region(i, j, level) for level in levels]
    ax = axes(ax)
    (point,) = ax.plot(*to_numpy(result.x)[[i, j]], "o", markersize=4, label="estimate", zorder=3)
    for k, (level, outline) in enumerate(zip(levels, outlines, strict=True), 1):
        shade, label = (point.get_color(), 0.4 * k / len(levels)), f"{100 * level:g}% confidence"
        ax.fill(*outline.T, facecolor=shade, edgecolor=point.get_color(), lw=0.8, label=label)
    ax.set_xlabel(result.names[i], parse_math=False)
    ax.set_ylabel(result.names[j], parse_math=False)
    ax.legend(fontsize="small")
    return ax
