"""Paths that unfold, one iteration at a time."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from numopt.plot.canvas import Function, Limits, axes
from numopt.plot.contours import draw_tracks, tracks_of
from numopt.plot.runs import Runs


class Replay(FuncAnimation):
    """A matplotlib animation that a notebook shows as a player. ``save("run.gif")`` writes it."""

    def _repr_html_(self) -> str:
        player = self.to_jshtml(default_mode="once")
        # The player's own icons come from a font on the web.
        for icon, sign in _ICONS.items():
            player = player.replace(f'<i class="fa {icon}"></i>', sign)
        return player[player.index("<script") :]


_ICONS = {
    "fa-minus": "−",
    "fa-fast-backward": "|«",
    "fa-step-backward": "|‹",
    "fa-play fa-flip-horizontal": "◄",
    "fa-pause": "‖",
    "fa-play": "►",
    "fa-step-forward": "›|",
    "fa-fast-forward": "»|",
    "fa-plus": "+",
}


def animate(
    fun: Function,
    runs: Runs,
    ax: Axes | None = None,
    limits: Limits | None = None,
    frames: int = 40,
) -> Replay:
    """`paths` in motion.

    Parameters
    ----------
    fun : callable
        A function of two variables.
    runs : run, or dict of runs
    ax : Axes, optional
        Where to draw. Default: a new figure.
    limits : array_like, shape (2, 2), optional
        The lowest and highest value of each variable. By default they take in every path.
    frames : int
        The most frames. Runs with more iterations speed up as they go.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        A notebook shows it as a player, and ``save("run.gif")`` writes it.
    """
    tracks, own_axes, ax = tracks_of(runs), ax is None, axes(ax)
    lines, longest = draw_tracks(fun, tracks, ax, limits), max(map(len, tracks.values()))
    heads = [ax.plot([], [], "o", color=line.get_color(), mec="k", zorder=4)[0] for line in lines]
    shown = np.arange(min(longest, frames))
    if longest > frames:
        shown = np.maximum(shown, np.geomspace(1, longest, frames).round().astype(int) - 1)

    def draw(iteration: int) -> list[Artist]:
        for line, head, track in zip(lines, heads, tracks.values(), strict=True):
            line.set_data(*track[: iteration + 1].T)
            head.set_data(*track[: iteration + 1][-1:].T)
        ax.set_title(f"iteration {iteration}")
        return [*lines, *heads]

    figure = ax.get_figure(root=True)
    assert figure
    if own_axes and "inline" in plt.get_backend():  # or a notebook would show a still as well
        plt.close(figure)
    return Replay(figure, draw, shown.tolist(), interval=200)
