"""`minimize` and `iterate`."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult

from numopt import methods
from numopt.api import arguments
from numopt.backend import Array, check_dense_fits, copy, max_abs, norm
from numopt.driver import Run, observer_for
from numopt.objectives import Objective, Smooth, SumOfSquares
from numopt.options import check_range
from numopt.state import State
from numopt.verdict import Judge, Status, Tolerance

_RUN_OPTIONS = {"maxiter", "gtol", "xtol", "safeguards", "disp"}
_NEWTON_LIMIT = 100  # beyond this many variables, products are cheaper than a factorization


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Find a local minimum of ``fun(x, *args)``.

    Parameters
    ----------
    fun : callable
        Returns one number.
    x0 : array_like, shape (n,)
        The start. Its library and device are those of the run, and it is never changed.
    args : tuple
        Passed on to `fun` and its derivatives.
    method : str, optional
        A name from `numopt.methods.METHODS`, in any letter case. The default is ``newton`` for up
        to 100 variables, and ``trust-ncg`` for more or when only `hessp` is given.
    jac : callable or True, optional
        The gradient. True means that `fun` returns (f, gradient). Default: finite differences.
    hess, hessp : callable, optional
        ``hess(x, *args)`` is the Hessian: dense, sparse or an operator. ``hessp(x, v, *args)`` is
        its product with v. Default: finite differences of the gradient.
    bounds, constraints
        Refused, since no method honours them.
    tol : float, optional
        Sets ``xtol`` for ``newton-cg`` and ``gtol`` for the other methods.
    callback : callable, optional
        ``callback(xk)`` or ``callback(intermediate_result)``, after each iteration. It may raise
        StopIteration.
    options : dict, optional
        ``maxiter``, ``gtol``, ``xtol``, ``safeguards``, ``disp`` and the method's own.

    Returns
    -------
    OptimizeResult
        `x`, `fun`, `jac`, `success`, `status`, `message`, `nit`, `nfev`, `njev` and `nhev`.
        `success` means that x is stationary and that a probe found no way down from it.

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + np.cosh(x[1] - 2), [0.0, 0.0])
    >>> result.success, result.x.round(6)
    (True, array([1., 2.]))
    """
    options = {"safeguards": True, **(options or {})}
    run, objective = _prepare(
        fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, options
    )
    outcome = run.finish(observer_for(callback, _summarise))
    result = _summarise(run.state)
    result.update(
        success=outcome.status == Status.CONVERGED,
        status=int(outcome.status),
        message=outcome.message,
        nfev=objective.nfev,
        njev=objective.njev,
        nhev=objective.nhev,
    )
    if options.get("disp"):
        print(result)
    return result


def iterate(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[State]:
    """Yield the start and then each iteration of a method, as a `State`.

    The arguments are those of `minimize`. The method runs unaltered, so it ends wherever the
    textbook's would, at a saddle too. ``options={"safeguards": True}`` adds `minimize`'s probe.

    Examples
    --------
    >>> from numopt.functions import rosenbrock as f
    >>> states = iterate(f, [-1.2, 1.0], method="newton", jac=f.grad, hess=f.hess)
    >>> [state.step_length for state in states][:4]
    [None, 1.0, 0.125, 1.0]
    """
    options = {"safeguards": False, **(options or {})}
    run, _ = _prepare(fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, options)
    return (state._replace(x=copy(state.x), jac=copy(state.jac)) for state in run)


def _prepare(
    fun: Callable[..., Any],
    x0: Any,
    args: Any,
    name: str | None,
    jac: Any,
    hess: Any,
    hessp: Any,
    bounds: Any,
    constraints: Any,
    tol: float | None,
    options: dict[str, Any],
) -> tuple[Run, Objective]:
    x = arguments.starting_point(x0)
    n, args = x.shape[0], args if isinstance(args, tuple) else (args,)
    if bounds is not None or constraints:
        raise ValueError("no method honours bounds or constraints; change variables to remove them")
    jac = jac if jac is True else arguments.derivative("jac", jac)
    hess, hessp = arguments.derivative("hess", hess), arguments.derivative("hessp", hessp)
    if name is None:
        name = "newton" if n <= _NEWTON_LIMIT and (hess or not hessp) else "trust-ncg"
    method = methods.find(name)
    arguments.warn_of_unknown(options, method.option_names | _RUN_OPTIONS)
    if method.needs == "matrix":
        check_dense_fits(n, n, "use the method 'trust-ncg' or 'newton-cg', which need no matrix")
    objective: Objective = (
        _residual_form(fun, x, args, method.name)
        if method.needs == "residuals"
        else Smooth(fun, x, args, jac, hess, hessp)
    )
    if tol is not None:
        options.setdefault("xtol" if method.name == "newton-cg" else "gtol", tol)
    maxiter = options.get("maxiter")
    maxiter = method.defaults.get("maxiter", max(1000, 200 * n)) if maxiter is None else maxiter
    check_range("maxiter", maxiter, 0)
    judge = Judge(objective, _tolerance(options.get("gtol"), options.get("xtol")))
    loop = partial(method.start, objective, options)
    return Run(loop, x, maxiter, judge, options["safeguards"]), objective


def _residual_form(fun: Any, x: Array, args: tuple[Any, ...], name: str) -> SumOfSquares:
    """f = Σ rⱼ² as half a sum of squares."""
    if not hasattr(fun, "residuals"):
        raise ValueError(
            f"the method {name!r} needs residuals: call least_squares, or give fun a "
            "residuals(x) attribute, as those in numopt.functions have"
        )

    def scaled(function: Callable[..., Any]) -> Callable[[Array], Array]:
        return lambda x: math.sqrt(2) * function(x, *args)

    jacobian = scaled(fun.jacobian) if hasattr(fun, "jacobian") else None
    objective = SumOfSquares(scaled(fun.residuals), x, jacobian)
    f, squares = float(fun(copy(x), *args)), objective.value(x)
    if abs(f - squares) > 1e-5 * squares:
        raise ValueError(f"fun(x0) is {f:g}, but the sum of its squared residuals is {squares:g}")
    return objective


def _tolerance(gtol: float | None, xtol: float | None) -> Tolerance | None:
    if gtol is None and xtol is None:
        return None
    for name, value in ("gtol", gtol), ("xtol", xtol):
        check_range(name, value or 0, 0)

    def met(previous: State | None, state: State) -> str | None:
        if gtol is not None and norm(state.jac) <= gtol:
            return "gtol"
        if xtol is not None and previous and max_abs(state.x - previous.x) <= xtol:
            return "xtol"
        return None

    return met


def _summarise(state: State) -> OptimizeResult:
    return OptimizeResult(x=copy(state.x), fun=state.fun, jac=copy(state.jac), nit=state.nit)
