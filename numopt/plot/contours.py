"""Paths of iterates over the contours of a function of two variables."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from numopt.backend import Array
from numopt.plot.canvas import Function, Limits, axes, grid, legend, marked, sampled
from numopt.plot.feasible import shade_infeasible
from numopt.plot.runs import Runs, named

GRID = 120


def contours(fun: Function, limits: Limits, ax: Axes | None = None) -> Axes:
    """Draw level curves of a function.

    Parameters
    ----------
    fun : callable
        A function of two variables.
    limits : array_like, shape (2, 2)
        The lowest and highest value of each variable.
    ax : Axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    Axes
    """
    points, ax = grid(limits, GRID), axes(ax)
    values = sampled(fun, points)
    # Levels at quantiles suit a valley and a plateau alike.
    levels = np.unique(np.quantile(values.compressed(), np.linspace(0.05, 1, 16) ** 2))
    style: dict[str, Any] = {"colors": "0.8", "linewidths": 0.7, "linestyles": "solid", "zorder": 0}
    ax.contour(points[..., 0], points[..., 1], values, levels=levels, **style)
    ax.set(xlim=limits[0], ylim=limits[1], xlabel="$x_1$", ylabel="$x_2$")
    return ax


def paths(
    fun: Function,
    runs: Runs,
    ax: Axes | None = None,
    limits: Limits | None = None,
    constraints: Any = (),
    bounds: Any = None,
) -> Axes:
    """Draw each run over the contours of `fun`. A square marks the start, and a star the end.

    Parameters
    ----------
    fun : callable
        A function of two variables.
    runs : run, or dict of runs
        A result without a history shows only its end.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    limits : array_like, shape (2, 2), optional
        The lowest and highest value of each variable. By default they take in every path.
    constraints, bounds : optional
        As for `minimize`. What they exclude is shaded, and an equality is a heavy line.

    Returns
    -------
    Axes
    """
    tracks, ax = tracks_of(runs), axes(ax)
    for line in draw_tracks(fun, tracks, ax, limits):
        end = np.asarray(line.get_xydata())[-1]
        ax.plot(*end, "*", color=line.get_color(), markersize=13, mec="k", zorder=3)
    shade_infeasible(ax, constraints, bounds)
    return ax


def tracks_of(runs: Runs) -> dict[str, Array]:
    """The points of each run, one for each iteration."""
    tracks = {name: run["x"] for name, run in named(runs, with_points=True).items()}
    if any(track.shape[1:] != (2,) for track in tracks.values()):
        raise ValueError("a path can be drawn only for two variables")
    return tracks


def draw_tracks(
    fun: Function, tracks: dict[str, Array], ax: Axes, limits: Limits | None
) -> list[Line2D]:
    lines = [
        ax.plot(*track.T, **marked(k, len(track)))[0] for k, track in enumerate(tracks.values())
    ]
    for track in tracks.values():
        if len(track) > 1:
            ax.plot(*track[0], "ks", zorder=3)
    contours(fun, _around(np.concatenate(list(tracks.values()))) if limits is None else limits, ax)
    legend(ax, zip(lines, tracks, strict=True))
    return lines


def _around(points: Array) -> Limits:
    points = points[np.isfinite(points).all(axis=1)]
    span, size = np.ptp(points, axis=0), np.maximum(abs(points).max(axis=0), 1e-300)
    margin = np.where(span > 1e-6 * size, 0.15 * span, np.maximum(size, 1.0))
    return np.c_[points.min(axis=0) - margin, points.max(axis=0) + margin].tolist()
