"""From a call of `minimize` with constraints to a run that is ready to start."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from numopt.api import arguments, conventions
from numopt.api.bounds import box_of, ends_of_pairs
from numopt.api.constraints import Stated, constraints_of
from numopt.api.problem import RUN_OPTIONS, Problem, limit, set_caps
from numopt.api.scipy_bridge import constrained_row
from numopt.api.sources import derivatives_of
from numopt.backend import check_dense_fits, is_numpy
from numopt.constrained_run import Attempt, ConstrainedRun
from numopt.methods import BY_NAME, Method
from numopt.problems import Program, ScalarFunction, Smooth
from numopt.problems.constraints import Confined

# Up to this many variables, and ten times as many constraints, dense quadratic programs are cheap.
MOST_FOR_SQP = 100
# With no more variables than this, a second method is worth trying where the first has failed.
MOST_FOR_RETRIES = 500
_SLSQP_OPTIONS = {"ftol", "eps", "finite_diff_rel_step", "disp", "iprint", "workers", "return_all"}
_SQP, _INTERIOR = BY_NAME["sqp"], BY_NAME["interior-point"]


def prepare_constrained(
    listed: list[Stated],
    fun: Callable[..., Any],
    x0: Any,
    args: Any,
    method: str | Method | None,
    jac: Any,
    hess: Any,
    hessp: Any,
    bounds: Any,
    tol: float | None,
    options: Mapping[str, Any] | None,
    probes: bool,
) -> Problem:
    """Check the arguments and assemble the run. `probes` says whether to rescue by default."""
    x, args, row = arguments.starting_point(x0), arguments.as_tuple(args), constrained_row(method)
    if not is_numpy(x):
        raise TypeError("constraints need NumPy arrays; for a CuPy array, pass x0.get()")
    options = {name: value for name, value in (options or {}).items() if value is not None}
    known = (RUN_OPTIONS - {"step"}) | _SLSQP_OPTIONS | (row.option_names if row else set())
    arguments.warn_of_unknown(options, known)
    options = {"ftol": tol} | {name: value for name, value in options.items() if name in known}
    tolerance = None if options["ftol"] is None else max(limit(options, "ftol", 0), 1e-300)

    box, own_steps = box_of(ends_of_pairs(bounds), x), conventions.difference_steps(options)
    constraints = constraints_of(listed, x, box, own_steps)
    if row is _SQP and constraints.kept.any():
        raise ValueError("the method 'sqp' cannot honour keep_feasible; use 'interior-point'")
    kind = partial(Confined, constraints.admits) if constraints.kept.any() else ScalarFunction
    function = kind(arguments.bound(fun, args), x, box, jac is True)
    hess = None if hasattr(hess, "get_matrix") else arguments.derivative("hess", hess)
    hess, hessp = (
        arguments.bound(hess, args),
        arguments.bound(arguments.derivative("hessp", hessp), args),
    )
    derivatives = derivatives_of(
        function, arguments.bound(jac, args), True, own_steps, records_second=not (hess or hessp)
    )
    objective = Smooth(function, derivatives, hess, hessp, limit(options, "noise_level", 0.0))
    objective.serve_newton(is_factorized=True)
    program = Program(objective, constraints)
    set_caps(function, options)  # The calls that find the units are not to be cut short.
    if row is _SQP or not program.has_hessian or options.get("quasi_newton"):
        remedy = "use the method 'interior-point' with sparse Hessians, given or recorded"
        check_dense_fits(x.size + (row is _SQP) * constraints.lower.size, x.size, remedy)

    attempts = [Attempt(partial(row.assemble, program, options))] if row else _default(program)
    maxiter, rescues = limit(options, "maxiter", 3000), bool(options.get("safeguards", probes))
    run = ConstrainedRun(program, attempts, maxiter, tolerance, rescues)
    return Problem(run, objective, row or _SQP, "slsqp", options, is_rescaled=True)


def _default(program: Program) -> list[Attempt]:
    """SQP needs the fewest calls, and the interior-point method the least linear algebra.

    Each solves some problems that the other does not, and so does each kind of Hessian: an estimate
    copes with kinks, and the true one with poor conditioning.
    """
    n, m, is_exact = program.x0.size, program.c_units.size, program.has_hessian
    is_small = n <= MOST_FOR_SQP and m <= 10 * MOST_FOR_SQP
    if n > MOST_FOR_RETRIES:
        return [Attempt(partial(_INTERIOR.assemble, program, {}))]
    first, second = (_SQP, _INTERIOR) if is_small else (_INTERIOR, _SQP)
    if program.constraints.kept.any() or m > 10 * MOST_FOR_SQP:
        first = second = _INTERIOR
    exact, estimated = 150, 300 + 5 * n  # iterations, several times what a smooth problem takes
    return [
        Attempt(partial(first.assemble, program, {}), exact if is_exact else estimated),
        Attempt(
            partial(first.assemble, program, {"quasi_newton": is_exact}),
            estimated if is_exact else exact,
            True,
        ),
        Attempt(partial(second.assemble, program, {"quasi_newton": False}), 500),
        Attempt(partial(first.assemble, program, {"quasi_newton": True}), estimated, True),
        Attempt(partial(first.assemble, program, {"quasi_newton": False}), 500, True),
    ]
