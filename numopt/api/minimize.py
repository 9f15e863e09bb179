"""`minimize` and `iterate`."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from numopt import loops
from numopt.api import arguments, scipy_bridge
from numopt.api.constrained import prepare_constrained
from numopt.api.constraints import stated
from numopt.api.frameworks import on_numpy
from numopt.api.inverse_hessian import inverse_hessian
from numopt.api.outcomes import carrying_result, provenance, with_failures
from numopt.api.problem import Problem, prepare
from numopt.api.structure import Structure
from numopt.backend import copy, dot
from numopt.derivatives.check import contradicts
from numopt.interop import autodiff_for
from numopt.methods import Method
from numopt.models import QuasiNewton
from numopt.observers import Progress, Recorder, observer_for
from numopt.result import Result
from numopt.state import State
from numopt.verdict import Outcome, Status
from numopt.verdict.outcome import DIVERGED, INTERRUPTED


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | Method | Callable[..., Any] | None = None,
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
    x0 : array_like, shape (n,), or dict
        The start. Its library and device are those of the run, and it is never changed. With a
        PyTorch tensor or a JAX array, missing derivatives come from that framework. A dict of
        numbers and arrays reaches `fun`, and comes back as `x`, in the same form.
    args : tuple
        Passed on to `fun` and its derivatives.
    method : str or Method, optional
        A name from `numopt.methods.METHODS`, in any letter case. The default suits the size and
        the derivatives given. SciPy's other methods, and callables, are handed to SciPy.
    jac : callable, True or {"2-point", "3-point", "cs"}, optional
        The gradient. True means that `fun` returns (f, gradient), and a string asks for
        finite differences. By default `fun` is recorded, or differenced if it cannot be.
    hess, hessp : callable, optional
        ``hess(x, *args)`` is the Hessian: dense, sparse or an operator. ``hessp(x, v, *args)`` is
        its product with v. Default: the recording, or else differences of the gradient.
    bounds : sequence of (lower, upper) pairs, Bounds or dict, optional
        They hold for every evaluation. A method that cannot honour them refuses them. If `x0` is a
        dict, they may be a dict of pairs by the same names.
    constraints : constraint or list of constraints, optional
        A `LinearConstraint`, a `NonlinearConstraint` or a dict in SciPy's form, or a list of them.
        The methods "sqp" and "interior-point" honour them, and the default chooses between those.
    tol : float, optional
        A tolerance with SciPy's meaning for the method. By default the run goes on to working
        accuracy, whatever the units.
    callback : callable, optional
        ``callback(xk)`` or ``callback(intermediate_result)``, after each iteration. It may raise
        StopIteration.
    options : dict, optional
        ``maxiter``, ``maxfev``, ``maxtime``, ``noise_level``, ``history``, ``progress``,
        ``safeguards``, ``step``, SciPy's options and the method's own.

    Returns
    -------
    Result
        `x`, `fun`, `jac`, `success`, `status`, `message`, `nit`, `nfev`, `njev` and `nhev`.
        `success` means that x is stationary and that a probe found no way down from it.
        `derivatives` names the source of the gradient, `why_not_recorded` says what prevented a
        recording, and `nfail` counts the calls at which `fun` was not finite or raised.
        With constraints x is feasible too, and there are `multipliers` and `constr_violation`.

    Raises
    ------
    BaseException
        Whatever ends the run, Ctrl-C included, has the best point so far as its `result`. An
        ArithmeticError or ValueError from `fun` at a trial point only rejects that step.

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + np.cosh(x[1] - 2), [0.0, 0.0])
    >>> result.success, result.x.round(6)
    (True, array([1., 2.]))
    """
    if isinstance(x0, Mapping):
        structure = Structure(x0)
        call = _on_vectors(structure, fun, jac, hess, hessp, bounds, constraints, callback)
        if scipy_bridge.is_for_scipy(method, constraints):
            call["constraints"] = [constraint.for_scipy() for constraint in call["constraints"]]
        with carrying_result(lambda error: structure.in_result(getattr(error, "result", None))):
            result = minimize(**call, args=args, method=method, tol=tol, options=options)
        return structure.in_result(result)
    if bridge := autodiff_for(fun, x0):
        args = arguments.as_tuple(args)
        call = on_numpy(bridge, x0, args, method, jac, hess, hessp, bounds, constraints, callback)
        with carrying_result(lambda error: bridge.in_framework(getattr(error, "result", None))):
            result = minimize(**call, tol=tol, options=options)
        if "derivatives" in result and call["jac"] == bridge.gradient:
            result.derivatives = bridge.name
        return bridge.in_framework(result)
    if scipy_bridge.is_for_scipy(method, constraints):
        return scipy_bridge.hand_over(
            fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, callback, options
        )
    assert not callable(method)
    prepared = _preparation(method, constraints)
    problem = prepared(fun, x0, args, method, jac, hess, hessp, bounds, tol, options, probes=True)
    options = problem.options
    recorder = Recorder(options)
    with (
        carrying_result(lambda _: _result(problem, INTERRUPTED, recorder)),
        Progress(options.get("progress")) as progress,
    ):
        report = observer_for(callback, _summarise)
        outcome = problem.run.finish(*recorder.observers(problem.objective), progress, report)
    outcome = with_failures(outcome, problem.objective)
    if callable(jac) or jac is True:
        outcome = _with_likely_cause(problem, outcome)
    result = _result(problem, outcome, recorder)
    if options.get("disp"):
        counts = f"{result.nit} iterations, {result.nfev} values and {result.njev} gradients"
        print(f"{result.message}\nf = {result.fun:.9g} after {counts}.")
        if not result.success:
            warnings.warn(result.message, OptimizeWarning, stacklevel=2)
    return result


def iterate(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | Method | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[State]:
    """Yield the start and then each iteration of a method.

    The method runs unaltered, so it ends wherever the textbook's would, at a saddle too.
    ``options={"safeguards": True}`` adds `minimize`'s probe.

    Parameters
    ----------
    fun, x0, args, method, jac, hess, hessp, bounds, constraints, tol, callback, options
        As for `minimize`, but PyTorch and JAX supply no derivatives, and ``history``,
        ``return_all``, ``progress`` and ``disp`` have no effect.

    Yields
    ------
    State
        The start, and then one for each trial, rejected ones included.

    Examples
    --------
    >>> from numopt.functions import rosenbrock as f
    >>> states = iterate(f, [-1.2, 1.0], method="newton", jac=f.grad, hess=f.hess)
    >>> [state.step_length for state in states][:4]
    [None, 1.0, 0.125, 1.0]
    """
    if isinstance(x0, Mapping):
        structure = Structure(x0)
        call = _on_vectors(structure, fun, jac, hess, hessp, bounds, constraints, callback)
        flat = iterate(**call, args=args, method=method, tol=tol, options=options)
        return (state._replace(x=structure.unflatten(state.x)) for state in flat)
    if scipy_bridge.is_for_scipy(method, constraints):
        raise ValueError("iterate shows only numopt's own methods, and not SciPy's")
    prepared = _preparation(method, constraints)
    problem = prepared(fun, x0, args, method, jac, hess, hessp, bounds, tol, options, probes=False)
    report = observer_for(callback, _summarise)

    def states() -> Iterator[State]:
        started = time.perf_counter()
        for state in problem.run:
            yield _for_user(problem, state, seconds := time.perf_counter() - started)
            try:
                if report:
                    report(state)
            except StopIteration:
                return
            started = time.perf_counter() - seconds  # the caller's time does not count

    return states()


def as_scipy_method(method: str | Method | None = None) -> Callable[..., OptimizeResult]:
    """One of our methods, in the form that SciPy's `minimize` and `basinhopping` take.

    Parameters
    ----------
    method : str or Method, optional
        As for `minimize`.

    Returns
    -------
    callable
        To pass as SciPy's `method`.

    Examples
    --------
    >>> import scipy.optimize
    >>> scipy.optimize.minimize(np.cosh, [1.0], method=as_scipy_method("trust-ncg")).success
    True
    """

    def call(fun: Callable[..., Any], x0: Any, **keywords: Any) -> OptimizeResult:
        named = "args", "jac", "hess", "hessp", "bounds", "constraints", "tol", "callback"
        given = {name: keywords.pop(name) for name in named if name in keywords}
        return minimize(fun, x0, method=method, options=keywords, **given)

    return call


def _preparation(method: Any, constraints: Any) -> Callable[..., Problem]:
    listed = stated(constraints)
    is_constrained = listed or scipy_bridge.constrained_row(method)
    return partial(prepare_constrained, listed) if is_constrained else prepare


def _on_vectors(
    structure: Structure,
    fun: Any,
    jac: Any,
    hess: Any,
    hessp: Any,
    bounds: Any,
    constraints: Any,
    callback: Any,
) -> dict[str, Any]:
    """The arguments of a call whose x0 is a dict, as those of one whose x0 is a vector."""
    return {
        "fun": structure.on_vectors(fun, "fun"),
        "x0": structure.start,
        "jac": structure.on_vectors(jac, "jac"),
        "hess": structure.on_vectors(hess, "hess"),
        "hessp": structure.on_vectors(hessp, "hessp", vectors=2),
        "bounds": Bounds(*structure.ends(bounds)) if isinstance(bounds, Mapping) else bounds,
        "constraints": [c.on_vectors(structure) for c in stated(constraints)],
        "callback": structure.callback(callback),
    }


def _with_likely_cause(problem: Problem, outcome: Outcome) -> Outcome:
    """A run that fails to end on the default budget often has a wrong gradient."""
    objective, is_capped = problem.objective, {"maxiter", "maxfev", "maxtime"} & {*problem.options}
    if outcome.status != Status.OUT_OF_BUDGET or is_capped or problem.run.judge is None:
        return outcome
    x, g = objective.x0, objective.gradient(objective.x0)  # at the end, g may be too small to test
    if not contradicts(objective.peek, partial(dot, g), x, objective.scale.start, objective.box):
        return outcome
    cause = "The likely cause: jac disagrees with differences of fun; see check_derivatives."
    return outcome._replace(message=f"{outcome.message} {cause}")


def _for_user(problem: Problem, state: State, seconds: float) -> State:
    """The model stays only where it can be drawn: small, unchanging and in the user's units."""
    is_drawable = state.x.shape == (2,) and not problem.is_rescaled
    return state._replace(
        x=copy(state.x),
        jac=None if state.jac is None else copy(state.jac),
        model=state.model if is_drawable and not isinstance(state.model, QuasiNewton) else None,
        evaluations=problem.objective.evaluations,
        seconds=seconds,
        memory=None,
    )


def _summarise(state: State) -> OptimizeResult:
    jac = math.nan * state.x if state.jac is None else copy(state.jac)
    result = Result(x=copy(state.x), fun=state.fun, jac=jac, nit=state.nit)
    if state.multipliers is not None:
        result.update(multipliers=state.multipliers, constr_violation=state.violation)
    return result


def _result(problem: Problem, outcome: Outcome, recorder: Recorder) -> OptimizeResult:
    run, objective = problem.run, problem.objective
    is_astray = outcome is DIVERGED or outcome is INTERRUPTED or outcome.status == Status.NOT_FINITE
    state = run.best._replace(nit=run.state.nit) if is_astray else run.state
    result = _summarise(state)
    objective.function.lift_caps()
    if outcome is not INTERRUPTED:
        if problem.convention in ("bfgs", "l-bfgs-b"):
            is_array = problem.convention == "bfgs"
            result.hess_inv = inverse_hessian(objective, state.x, run.hessian, is_array)
        elif problem.method.loop is loops.trust_region and objective.has_hessian:
            result.hess = objective.hessian(state.x, state.jac)
    result.update(
        success=outcome.status == Status.CONVERGED,
        status=int(outcome.status),
        message=outcome.message,
        nfev=objective.function.calls,
        njev=objective.derivatives.counts.jacobians,
        nhev=objective.nhev,
        **provenance(objective),
        **recorder.fields(),
    )
    return result
