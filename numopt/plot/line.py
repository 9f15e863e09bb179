"""One line search, with the step lengths that the Wolfe conditions allow."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from numopt.backend import to_numpy
from numopt.plot.canvas import Function, axes, legend, sampled
from numopt.plot.runs import transition
from numopt.state import State

POINTS = 600


def line_search(
    fun: Function,
    run: Iterable[State],
    iteration: int = 1,
    ax: Axes | None = None,
    c1: float = 1e-4,
    c2: float = 0.9,
) -> Axes:
    """Draw φ(t) = f(x + tp) for one iteration of a run.

    The shading shows where Armijo's condition holds, and where the curvature condition does too.
    The line is straight, even if the run had bounds.

    Parameters
    ----------
    fun : callable
    run : iterable of State
        From `iterate`.
    iteration : int
        It counts from 1.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    c1, c2 : float
        The constants of the Wolfe conditions. Give those of the run.

    Returns
    -------
    Axes
    """
    before, after = transition(run, iteration)
    if after.step is None or after.step_length is None:
        raise ValueError(f"iteration {iteration} of this run made no line search")
    x, p, taken, ax = to_numpy(before.x), to_numpy(after.step.p), after.step_length, axes(ax)
    slope0, t = float(to_numpy(before.jac) @ p), np.linspace(0, 2.5 * taken, POINTS)
    phi, bound = sampled(fun, x + t[:, None] * p).filled(np.nan), before.fun + c1 * t * slope0
    armijo = phi <= bound
    wolfe = armijo & (abs(np.gradient(phi, t)) <= -c2 * slope0)

    def band(where: np.ndarray, alpha: float) -> object:
        place = ax.get_xaxis_transform()
        return ax.fill_between(t, 0, 1, where, transform=place, color="C2", alpha=alpha, lw=0)

    entries = [
        (ax.plot(t, phi)[0], "φ(t)"),
        (ax.plot(t, before.fun + t * slope0, ":", color="0.4")[0], "tangent"),
        (ax.plot(t, bound, "--", color="C1")[0], f"Armijo's bound, c₁ = {c1:g}"),
        (band(armijo, 0.12), "enough decrease"),
        (band(wolfe, 0.3), f"and flat enough, c₂ = {c2:g}"),
        (ax.plot(taken, after.fun, "ko")[0], f"taken: t = {taken:.3g}"),
    ]
    depth = (before.fun - np.nanmin(phi)) or abs(before.fun) or 1.0
    top = max(before.fun + depth, after.fun + depth / 5)
    ax.set(xlim=t[[0, -1]], ylim=(before.fun - 1.3 * depth, top), xlabel="t", ylabel="f(x + tp)")
    legend(ax, entries, loc="upper left", ncols=2)
    return ax
