"""Paths of iterates over the contours of a function of two variables."""

from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from numopt.state import State

_GRID = 150
_MOST_MARKERS = 60


def paths(
    fun: Callable[[Any], Any], runs: Mapping[str, Iterable[State]], ax: Axes | None = None
) -> Axes:
    """Draw each named run of `iterate` over the contours of `fun`.

    A square marks the start, and a star each end.
    """
    tracks = {
        name: np.array([[float(value) for value in state.x] for state in run if state.accepted])
        for name, run in runs.items()
    }
    if not tracks or any(track.ndim != 2 or track.shape[1] != 2 for track in tracks.values()):
        raise ValueError("paths needs at least one run, and each must have two variables")
    ax = ax or plt.subplots()[1]

    points = np.concatenate(list(tracks.values()))
    margin = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _GRID).T
    values = np.ma.masked_invalid([[float(fun(np.array([x, y]))) for x in xs] for y in ys])
    # Levels at quantiles suit a valley and a plateau alike.
    levels = np.unique(np.quantile(values.compressed(), np.linspace(0.05, 1, 16) ** 2))
    ax.contour(xs, ys, values, levels=levels, colors="0.8", linewidths=0.7)

    lines = []
    for track, marker in zip(tracks.values(), cycle("o^vD<>p"), strict=False):
        every = -(-len(track) // _MOST_MARKERS)
        (line,) = ax.plot(*track.T, marker=marker, markersize=3.5, markevery=every, linewidth=1.2)
        ax.plot(*track[0], "ks", zorder=3)
        ax.plot(*track[-1], "*", color=line.get_color(), markersize=13, mec="k", zorder=3)
        lines.append(line)
    for text in ax.legend(lines, list(tracks), fontsize="small").get_texts():
        text.set_parse_math(False)  # a name is text, even with dollar signs in it
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    return ax
