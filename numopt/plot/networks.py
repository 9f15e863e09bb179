"""Pictures of networks: learning curves, filters and the spectrum of the curvature."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from numopt.backend import Array, like, to_numpy
from numopt.models import Model
from numopt.plot.canvas import axes, legend
from numopt.plot.runs import column
from numopt.steps.subspace import Subspace

Training = Mapping[str, Any]  # a result of `nn.train`, or just its history


def learning_curves(
    runs: Training | Sequence[Training] | Mapping[Any, Training | Sequence[Training]],
    ax: Axes | None = None,
    y: str = "fun",
    against: str = "epoch",
) -> Axes:
    """Draw one column of training histories against another, as mean ± standard deviation.

    Parameters
    ----------
    runs : result, list or dict
        A result of `nn.train`, a list of them with different seeds, or a dict of either. The seeds
        are interpolated to the points of the first, as far as all of them go.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    y, against : str
        The columns for the vertical and the horizontal axis.

    Returns
    -------
    Axes
    """
    is_several = isinstance(runs, Mapping) and not {"history", against} & runs.keys()
    groups: Any = runs if is_several else {"": runs}
    ax, lines, is_loss = axes(ax), [], y == "fun" or y.endswith("loss")
    for name, group in groups.items():
        seeds = [group] if isinstance(group, Mapping) else group
        curves = [_curve(run.get("history", run), against, y, name) for run in seeds]
        at = curves[0][0][curves[0][0] <= min(x[-1] for x, _ in curves)]
        values = np.array([np.interp(at, *curve) for curve in curves])
        mean, spread = values.mean(axis=0), values.std(axis=0, ddof=min(len(curves) - 1, 1))
        lines += ax.plot(at, mean, lw=1.3)
        lower = np.maximum(mean - spread, values.min(axis=0)) if is_loss else mean - spread
        ax.fill_between(at, lower, mean + spread, color=lines[-1].get_color(), alpha=0.2, lw=0)
    label = "loss" if y == "fun" else y.replace("_", " ")
    ax.set(xlabel=against, ylabel=label, yscale="log" if is_loss else "linear")
    ax.grid(alpha=0.3)
    legend(ax, zip(lines, groups, strict=True))
    return ax


def filters(kernel: Array, ax: Axes | None = None) -> Axes:
    """Draw a convolution's weights.

    Three input channels are drawn as colours. Otherwise red is positive and blue negative, and with
    several inputs each gets a row.

    Parameters
    ----------
    kernel : Array, shape (kh, kw, in, out)
        For example, ``net.unflatten(w)[0]``.
    ax : Axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    Axes
    """
    kernel = to_numpy(kernel)
    if kernel.ndim != 4:
        raise ValueError(f"a kernel has shape (kh, kw, in, out), not {kernel.shape}")
    (height, width, inputs, outputs), ax = kernel.shape, axes(ax)
    depth = 3 if inputs == 3 else 1
    tiles = kernel.transpose(3, 0, 1, 2) if inputs == 3 else kernel.transpose(2, 3, 0, 1)
    tiles = tiles.reshape(-1, height, width, depth) / (abs(kernel).max() or 1.0)
    across = outputs if inputs not in (1, 3) else min(outputs, math.ceil(math.sqrt(2 * outputs)))
    gaps = (0, -len(tiles) % across), (0, 1), (0, 1), (0, 0)
    tiles = np.pad(tiles, gaps, constant_values=math.nan)
    sheet = tiles.reshape(-1, across, height + 1, width + 1, depth).swapaxes(1, 2)
    sheet = sheet.reshape(-1, across * (width + 1), depth)[:-1, :-1]
    if depth == 3:
        ax.imshow(np.nan_to_num((sheet + 1) / 2, nan=1.0), interpolation="nearest")
    else:
        ax.imshow(sheet[..., 0], cmap="coolwarm", vmin=-1, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    return ax


def spectrum(operators: Any, ax: Axes | None = None, products: int = 60, probes: int = 2) -> Axes:
    """Draw a histogram of the eigenvalues of a symmetric matrix or operator.

    It is estimated by Lanczos quadrature. Outlying eigenvalues come out in the right place, but
    their counts are rough.

    Parameters
    ----------
    operators : matrix or operator, or a dict of them
    ax : Axes, optional
        Where to draw. Default: a new figure.
    products : int
        The number of products with each random vector.
    probes : int
        The number of random vectors.

    Returns
    -------
    Axes

    References
    ----------
    Golub & Meurant (2010).
    """
    named = operators if isinstance(operators, Mapping) else {"": operators}
    rules = [_quadrature(operator, products, probes) for operator in named.values()]
    edges, ax = np.histogram_bin_edges(np.concatenate([nodes for nodes, _ in rules]), 60), axes(ax)
    stairs = [
        ax.stairs(np.histogram(nodes, edges, weights=counts)[0], edges, fill=True, alpha=0.55)
        for nodes, counts in rules
    ]
    ax.axvline(0, color="k", lw=0.6)
    ax.set(yscale="log", xlabel="eigenvalue", ylabel="estimated count")
    legend(ax, zip(stairs, named, strict=True))
    return ax


def _curve(history: Mapping[str, Any], against: str, y: str, name: Any) -> tuple[Array, Array]:
    x, values = (np.asarray(column(dict(history), key, name), float) for key in (against, y))
    return x[np.isfinite(values)], values[np.isfinite(values)]


def _quadrature(operator: Any, products: int, probes: int) -> tuple[Array, Array]:
    """Ritz values, and about how many eigenvalues each stands for."""
    n, rng, nodes, counts = operator.shape[0], np.random.default_rng(0), [], []
    prototype = operator @ np.ones(n)  # in the operator's own library and precision
    for _ in range(probes):
        direction = like(rng.choice([-1.0, 1.0], n), prototype)
        space = Subspace(Model(direction, lambda: operator), min(products, n))
        space.lanczos(direction)
        values, vectors = np.linalg.eigh(to_numpy(space.matrix()))
        nodes.append(values)
        counts.append(vectors[0] ** 2 * n / probes)
    return np.concatenate(nodes), np.concatenate(counts)
