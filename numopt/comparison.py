"""`compare`: several methods on one problem."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

from numopt.api.arguments import as_tuple
from numopt.api.minimize import minimize
from numopt.api.scipy_bridge import is_for_scipy
from numopt.backend import norm
from numopt.methods import Method
from numopt.result import Result, brief, html_table, text_table

_HEADER = "method", "success", "iterations", "values", "gradients", "Hessians", "ms", "f", "‖g‖"
_FIELDS = "success", "nit", "nfev", "njev", "nhev"
_METHODS = "cg", "bfgs", "newton-cg", "trust-ncg"


class Comparison(Mapping[str, Result]):
    """The result of each method, by name. It prints as a table, and `plot` draws it.

    Parameters
    ----------
    fun : callable
        The function of x alone, for the contours.
    results : dict of Result
    **feasible_set
        The `constraints` and `bounds` of the runs, for the picture of their paths.
    """

    def __init__(
        self, fun: Callable[[Any], Any], results: Mapping[str, Result], **feasible_set: Any
    ) -> None:
        self._fun, self._results, self._feasible_set = fun, results, feasible_set

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        failures = [f"{name}: {run.message}" for name, run in self.items() if not run.success]
        return "\n".join([text_table([_HEADER, *self._rows()]), *failures])

    def _repr_html_(self) -> str:
        failures = [(name, run.message) for name, run in self.items() if not run.success]
        return html_table(self._rows(), _HEADER) + (html_table(failures) if failures else "")

    def plot(self, against: str = "evaluations") -> Any:
        """Draw the convergence, beside the paths if there are two variables.

        A method that was handed to SciPy has no history, so only its end is drawn.

        Parameters
        ----------
        against : {"evaluations", "iterations", "seconds"}

        Returns
        -------
        ndarray of Axes
        """
        plot, pyplot = import_module("numopt.plot"), import_module("matplotlib.pyplot")
        panels = 2 if next(iter(self.values())).x.shape == (2,) else 1
        figure = pyplot.figure(figsize=(5 * panels, 4), layout="constrained")
        axes = figure.subplots(1, panels, squeeze=False)[0]
        if panels == 2:
            plot.paths(self._fun, self, axes[0], **self._feasible_set)
        ours = {name: run for name, run in self.items() if "history" in run}
        has_gradients = all("gradient_norm" in run.history for run in ours.values())
        plot.convergence(ours, axes[-1], against, "gradient" if has_gradients else "fun")
        return axes

    def _rows(self) -> list[list[str]]:
        return [
            [
                name,
                *(brief(run.get(field, "")) for field in _FIELDS),
                f"{1e3 * run.seconds:.1f}",
                f"{float(run.fun):.6g}",
                f"{norm(run.jac):.1e}" if run.get("jac") is not None else "",
            ]
            for name, run in self.items()
        ]


def compare(
    fun: Callable[..., Any],
    x0: Any,
    methods: Iterable[str | Method] | Mapping[str, Mapping[str, Any]] = _METHODS,
    **arguments: Any,
) -> Comparison:
    """Run `minimize` with each of several methods, and keep their histories.

    Parameters
    ----------
    fun, x0
        As for `minimize`.
    methods : list or dict
        Names or `Method` rows. Or a dict from a label to that run's own arguments of `minimize`,
        whose method is the label unless they name one.
    **arguments
        The arguments of `minimize` that all runs share.

    Returns
    -------
    Comparison
        The result of each method by its name, with the time of the run as `seconds`.

    Examples
    --------
    >>> from numopt.functions import rosenbrock as f
    >>> runs = compare(f, [-1.2, 1.0], ["newton", "bfgs"], jac=f.grad, hess=f.hess)
    >>> runs["newton"].nit < runs["bfgs"].nit
    True
    """
    runs: Any = methods
    if not isinstance(methods, Mapping):
        listed = [methods] if isinstance(methods, str | Method) else methods
        runs = {getattr(method, "name", str(method)): {"method": method} for method in listed}
    if not runs:
        raise ValueError("compare needs at least one method")
    results = {}
    for label, own in runs.items():
        call = {"method": label, **arguments, **own}
        call["options"] = {**(arguments.get("options") or {}), **own.get("options", {})}
        if not is_for_scipy(call["method"], call.get("constraints", ())):
            call["options"].setdefault("history", True)
        started = time.perf_counter()
        result = minimize(fun, x0, **call)
        results[str(label)] = Result(result, seconds=time.perf_counter() - started)
    args = as_tuple(arguments.get("args", ()))
    has_pair = arguments.get("jac") is True
    feasible_set = {name: arguments.get(name) for name in ("constraints", "bounds")}
    return Comparison(
        lambda x: fun(x, *args)[0] if has_pair else fun(x, *args), results, **feasible_set
    )
