"""A fit over its data, with its confidence band and its residuals."""

import numpy as np
from matplotlib.axes import Axes

from numopt.backend import like, to_numpy
from numopt.fitting import Fit
from numopt.fitting.tables import is_labelled
from numopt.plot.canvas import axes

_POINTS = 400


def fit(result: Fit, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw the data, the fitted curve and its confidence band, with the residuals below.

    Parameters
    ----------
    result : Fit
        From `numopt.fit`, on one predictor.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    level : float
        The confidence level of the band.

    Returns
    -------
    Axes
    """
    data = result.data
    if data.form:
        raise ValueError("plot.fit needs one real curve; draw others from result.predict")
    x, y = to_numpy(data.x), to_numpy(data.y)
    if x.shape != y.shape:
        raise ValueError(f"plot.fit needs one predictor, but xdata has shape {x.shape}")
    ax = axes(ax)
    if (place := ax.get_subplotspec()) is None:
        raise ValueError("ax must be a subplot, since the residuals share its place")
    rows = place.subgridspec(2, 1, height_ratios=[3, 1], hspace=0.05)
    ax.set_subplotspec(rows[0])
    below = ax.figure.add_subplot(rows[1], sharex=ax)

    grid = np.linspace(x.min(), x.max(), _POINTS)
    if x.min() > 0 and np.median(x) < x.max() / 30:  # the points are spread over decades
        grid = np.geomspace(x.min(), x.max(), _POINTS)
        ax.set_xscale("log")
    at = type(data.x)(grid) if is_labelled(data.x) else like(grid, data.y)
    curve = to_numpy(result.predict(at))
    lower, upper = (to_numpy(limit) + 0 * grid for limit in result.band(at, level))
    errors = None if data.sigma is None else to_numpy(data.sigma)
    ax.errorbar(x, y, errors, fmt="o", color="0.3", markersize=3, elinewidth=0.6, label="data")
    (line,) = ax.plot(grid, curve + 0 * grid, label="fit", zorder=3)
    if np.isfinite(upper).any():
        label = f"{100 * level:g}% confidence"
        ax.fill_between(grid, lower, upper, color=line.get_color(), alpha=0.25, lw=0, label=label)
    ax.legend(fontsize="small")
    ax.set_ylabel("y")
    ax.tick_params(labelbottom=False)

    below.axhline(0, color=line.get_color(), linewidth=1)
    below.plot(x, -to_numpy(result.residuals), "o", color="0.3", markersize=3)
    label = "data - fit" if errors is None else "(data - fit) / σ"
    below.set(xlabel="x", ylabel="± √deviance" if result.noise == "poisson" else label)
    return ax
