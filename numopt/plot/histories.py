"""How a run went: its error, its radius and its damping, iteration by iteration."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from numopt.backend import Array
from numopt.options import choose
from numopt.plot.canvas import axes, legend, marked
from numopt.plot.runs import Columns, Runs, column, named

_COSTS = {name: name for name in ("iterations", "evaluations", "seconds")} | {"time": "seconds"}
_ERRORS = {"gradient": r"$\|\nabla f\|$", "fun": "$f - f^*$", "x": r"$\|x - x^*\|$"}


def convergence(
    runs: Runs,
    ax: Axes | None = None,
    against: str = "iterations",
    error: str = "gradient",
    minimum: Any = None,
) -> Axes:
    """Draw the error of each run on a log scale. The legend gives its measured `order`.

    Parameters
    ----------
    runs : run, or dict of runs
    ax : Axes, optional
    against : {"iterations", "evaluations", "seconds"}
        Evaluations are calls of f and of its derivatives, all counted alike.
    error : {"gradient", "fun", "x"}
        ‖∇f‖, or the distance of f or of x from `minimum`.
    minimum : float or array_like, optional
        The true f or x. By default, that of the lowest point of all runs. An error of exactly
        zero has no place on the scale, and is left out.

    Returns
    -------
    Axes
    """
    against, ylabel = choose("against", against, _COSTS), choose("error", error, _ERRORS)
    error = error.lower()
    found, ax, entries = named(runs, with_points=error == "x"), axes(ax), []
    values = {name: column(run, "fun", name) for name, run in found.items()}
    if minimum is None and error != "gradient":
        best = min(found, key=lambda name: np.nanmin(values[name]))
        minimum = found[best][error][-1] if error == "x" else np.nanmin(values[best])
    for k, (name, run) in enumerate(found.items()):
        errors = _errors(run, error, minimum, name)
        costs = np.arange(len(errors)) if against == "iterations" else column(run, against, name)
        shown = np.where(errors > 0, errors, math.nan)
        (line,) = ax.plot(costs, shown, **marked(k, len(errors)))
        measured = order(errors[_own_steps(run)]) if "gradient_norm" in run else math.nan
        note = f"order {measured:.1f}" if math.isfinite(measured) else ""
        entries.append((line, ", ".join(filter(None, [str(name), note]))))
    ax.set(yscale="log", xlabel=against, ylabel=ylabel)
    lengths = [np.nanmax(line.get_xdata()) for line, _ in entries]
    if max(lengths) > 20 * min(lengths) > 0:  # or the short runs would vanish in a corner
        ax.set_xscale("log", nonpositive="mask")
    elif against == "iterations":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.grid(alpha=0.3)
    legend(ax, entries)
    return ax


def order(errors: Any) -> float:
    """The q in eₖ₊₁ ≈ C·eₖ^q that fits the end of a sequence, or NaN if that is too short.

    At order q, each step gains q times as many digits as the one before. Single steps are
    erratic, so this compares the last few with as many before them, on the lowest error so far.
    Errors at the level of rounding are left out.

    Parameters
    ----------
    errors : array_like
        The error after each step.

    Returns
    -------
    float
        1 for linear convergence, and 2 for quadratic.

    Examples
    --------
    >>> round(order([1e-1, 1e-2, 1e-4, 1e-8]), 6), round(order(0.5 ** np.arange(30)), 6)
    (2.0, 1.0)
    """
    errors = np.fmin.accumulate(np.asarray(errors, float))
    digits = -np.log10(errors[errors > 1e-15 * errors[:1]])
    if digits.size < 3 or digits[-1] < digits[0] + 2:  # it has hardly converged
        return math.nan
    digits = digits[: digits.argmax() + 1]
    late = int(np.sum(digits > (2 * digits[0] + digits[-1]) / 3))
    span = min(max(late // 2, 2), (digits.size - 1) // 2)
    last, before = digits[-1] - digits[-1 - span], digits[-1 - span] - digits[-1 - 2 * span]
    return float((last / before) ** (1 / span)) if before > 0 else math.nan


def radius(runs: Runs, ax: Axes | None = None) -> Axes:
    """Draw the trust radius after each iteration. A cross marks a rejected step.

    Parameters
    ----------
    runs : run, or dict of runs
    ax : Axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    Axes
    """
    return _control(runs, axes(ax), "radius", "radius Δ")


def damping(runs: Runs, ax: Axes | None = None) -> Axes:
    """Draw the damping λ after each iteration. A cross marks a rejected step.

    Parameters
    ----------
    runs : run, or dict of runs
    ax : Axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    Axes
    """
    return _control(runs, axes(ax), "damping", "damping λ")


def _own_steps(run: Columns) -> Array:
    """The steps that were taken, less the certificate's, which is Newton's in every method."""
    return (run["accepted"] > 0) & (run.get("certified") != 1)


def _errors(run: Columns, error: str, minimum: Any, name: Any) -> Array:
    if error == "gradient":
        return column(run, "gradient_norm", name)
    if error == "fun":
        return run["fun"] - minimum
    if len(run["x"]) != len(run["fun"]):
        raise ValueError("error='x' needs the iterates; pass options={'return_all': True} too")
    return np.linalg.norm(run["x"] - minimum, axis=1)


def _control(runs: Runs, ax: Axes, field: str, ylabel: str) -> Axes:
    entries, crosses = [], []
    for k, (name, run) in enumerate(named(runs).items()):
        values = column(run, field, name)
        entries.append((ax.plot(values, **marked(k, len(values)))[0], name))
        if (rejected := np.flatnonzero(run["accepted"] == 0)).size:
            crosses = [(ax.plot(rejected, values[rejected], "kx")[0], "rejected step")]
    ax.set(yscale="log", xlabel="iterations", ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.grid(alpha=0.3)
    legend(ax, entries + crosses)
    return ax
