"""One trust-region iteration taken apart, in two variables."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from numopt.api.subproblem import solve_subproblem
from numopt.backend import Array, to_numpy
from numopt.models import Model
from numopt.plot.canvas import MARKERS, Function, axes, grid, legend
from numopt.plot.contours import contours
from numopt.plot.runs import transition
from numopt.state import State
from numopt.steps import ConjugateGradients, cauchy_point

Entries = list[tuple[Any, str]]

VIEW = 1.6  # radii from the centre to the edge of the picture
_BELOW = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.13),
    "ncols": 2,
    "markerscale": 0.8,
    "frameon": False,
}


def trust_region(
    fun: Function, run: Iterable[State], iteration: int = 1, ax: Axes | None = None
) -> Axes:
    """Draw one iteration of a trust-region method.

    It shows f and the model, the region, the Cauchy and Newton points, the path of CG and the step.
    The title gives ρ, whether the step was accepted, and the next radius.

    Parameters
    ----------
    fun : callable
        A function of two variables.
    run : iterable of State
        From `iterate`.
    iteration : int
        It counts from 1.
    ax : Axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    Axes
    """
    before, after = transition(run, iteration)
    if before.radius is None or after.step is None or after.rho is None:
        raise ValueError(f"iteration {iteration} of this run is not one of a trust region")
    if (model := before.model) is None or model.metric is not None or model.preconditioner:
        raise ValueError(
            "this picture needs two variables, a Hessian and a round region: name a method such "
            "as 'trust-ncg', and give it no preconditioner"
        )
    x, ax, colour = to_numpy(before.x), axes(ax), "C2" if after.accepted else "C3"
    contours(fun, _view(x, before.radius), ax)
    entries = [(Line2D([], [], color="0.8"), "f")]
    entries += _anatomy(ax, x, to_numpy(model.matrix()), to_numpy(model.g), before.radius)
    trial = x + to_numpy(after.step.p)
    ax.annotate("", trial, x, arrowprops={"arrowstyle": "-|>", "color": colour, "lw": 2})
    entries.append((Line2D([], [], color=colour, lw=2), f"step ({after.step.kind})"))
    verdict = "accepted" if after.accepted else "rejected"
    ax.set_title(f"ρ = {after.rho:.2f}, {verdict}; Δ: {before.radius:.3g} → {after.radius:.3g}")
    legend(ax, entries, **_BELOW)
    return ax


def subproblem(
    H: Any,
    g: Any,
    radius: float,
    methods: Sequence[str] = ("steihaug", "exact"),
    ax: Axes | None = None,
) -> Axes:
    """Draw the model gᵀp + ½pᵀHp in its region, with the step that each method takes.

    Parameters
    ----------
    H : array_like, shape (2, 2)
    g : array_like, shape (2,)
    radius : float
    methods : sequence of str
        Those of `solve_subproblem`.
    ax : Axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    Axes
    """
    H, g = to_numpy(H).astype(float), to_numpy(g).astype(float)
    if (H.shape, g.shape) != ((2, 2), (2,)):
        raise ValueError(f"this picture needs two variables, but H is {H.shape} and g {g.shape}")
    solutions, ax = [solve_subproblem(H, g, radius, method) for method in methods], axes(ax)
    entries = _anatomy(ax, np.zeros(2), H, g, radius)
    for k, (method, found) in enumerate(zip(methods, solutions, strict=True)):
        style: dict[str, Any] = {"color": f"C{k + 2}", "ms": 12, "mfc": "none", "mew": 2}
        (mark,) = ax.plot(*found.step, MARKERS[k % len(MARKERS)], **style)
        entries.append((mark, f"{method}: Q = {found.model_value:.4g}"))
    ax.set(xlabel="$p_1$", ylabel="$p_2$")
    legend(ax, entries, **_BELOW)
    return ax


def _view(centre: Array, radius: float) -> list[list[float]]:
    return [[c - VIEW * radius, c + VIEW * radius] for c in centre]


def _anatomy(ax: Axes, x: Array, B: Array, g: Array, radius: float) -> Entries:
    """The model around x, the region, and the points that every step is measured against."""
    model, view = Model(g, lambda: B), _view(x, radius)
    p = (points := grid(view, 100)) - x
    values = p @ g + np.vecdot(p @ B, p) / 2
    levels = np.unique(np.quantile(values, np.linspace(0.1, 0.95, 9) ** 2))
    style: dict[str, Any] = {
        "colors": "C0",
        "linewidths": 0.7,
        "linestyles": "dashed",
        "alpha": 0.7,
    }
    ax.contour(points[..., 0], points[..., 1], values, levels=levels, **style)
    entries: Entries = [
        (Line2D([], [], color="C0", lw=0.7, ls="--"), "model"),
        (ax.add_patch(Circle(x, radius, fc=("C0", 0.07), ec="C0")), "region"),
        (ax.plot(*(x + _cg_path(B, g, radius)).T, ".-", color="C1", lw=1.2)[0], "CG path"),
        (ax.plot(*x + cauchy_point(model, radius).p, "ks", ms=5, zorder=4)[0], "Cauchy point"),
    ]
    if (eigenvalues := np.linalg.eigvalsh(B)).all():
        newton = np.linalg.solve(B, -g)
        notes = ["not a minimum"] * bool(eigenvalues[0] < 0)
        notes += ["out of view"] * bool(abs(newton).max() > VIEW * radius)
        (mark,) = ax.plot(*x + newton, "k*", ms=11, zorder=4)
        entries.append((mark, ", ".join(["Newton point", *notes])))
    ax.plot(*x, "ko", ms=4)
    ax.set(xlim=view[0], ylim=view[1], aspect="equal")
    ax.locator_params(nbins=5)
    return entries


def _cg_path(B: Array, g: Array, radius: float) -> Array:
    """Where CG would go with no region. Along negative curvature it leaves the picture."""
    cg, path = ConjugateGradients(B.dot, -g), [0 * g]
    for p, _, alpha in cg.moves(0.0, limit=2):
        far = 4 * radius / np.linalg.norm(p)
        path.append(cg.x + (alpha if alpha < math.inf else far) * p)
    return np.array(path)
