"""The one reading of constraints, in all of SciPy's forms."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint, OptimizeWarning

from numopt.api import arguments
from numopt.api.sources import derivatives_of
from numopt.api.structure import Structure
from numopt.backend import Array, is_sparse
from numopt.box import Box, inside
from numopt.problems.constraints import ConstraintFunction, Constraints, Linear, Nonlinear, NoValues


class Stated(NamedTuple):
    """One constraint, lb ≤ fun(x) ≤ ub, with the names that SciPy gives its parts."""

    fun: Any  #: a function of x alone, or the matrix of a linear constraint
    lb: Any
    ub: Any
    jac: Any = None
    hess: Any = None
    keep_feasible: Any = False

    def for_scipy(self) -> LinearConstraint | NonlinearConstraint:
        """The same as an object of SciPy's."""
        if not callable(self.fun):
            return LinearConstraint(self.fun, self.lb, self.ub, self.keep_feasible)
        jac = self.jac or "2-point"
        return NonlinearConstraint(self.fun, self.lb, self.ub, jac, self.hess, self.keep_feasible)

    def on_vectors(self, structure: Structure) -> "Stated":
        """The same for a vector x, if its functions take a dict. So may the rows of `jac` be."""
        fun, jac, hess = self.fun, self.jac, self.hess

        def jacobian(x: Array) -> Any:
            J = jac(structure.unflatten(x))
            rows = J if isinstance(J, list | tuple) else None
            source = "the jac of a constraint"
            return (
                [structure.flatten(row, source) for row in rows]
                if rows
                else structure.flatten(J, source)
            )

        return self._replace(
            fun=(lambda x: fun(structure.unflatten(x))) if callable(fun) else fun,
            jac=jacobian if callable(jac) else jac,
            hess=hess and (lambda x, weights: hess(structure.unflatten(x), weights)),
        )


def stated(constraints: Any) -> list[Stated]:
    """The user's constraints, or single constraint, in one form."""
    if type(constraints) is tuple and not constraints:
        return []
    if isinstance(constraints, Mapping | LinearConstraint | NonlinearConstraint | Stated):
        constraints = [constraints]
    try:
        listed = [] if constraints is None else list(constraints)
    except TypeError:
        listed = [constraints]
    return [_stated(constraint, f"constraints[{k}]") for k, constraint in enumerate(listed)]


def constraints_of(
    listed: list[Stated], x0: Array, box: Box | None, own_steps: Callable[[Array], Array] | None
) -> Constraints:
    """Check the constraints at the start, and find their derivatives."""
    parts, ends, kept, start = [], [], [np.zeros(0, bool)], inside(box, x0)
    for k, constraint in enumerate(listed):
        name = f"constraints[{k}]"
        part = _part(constraint, name, x0, box, own_steps)
        values = part.values(part.function.x0 if isinstance(part, Nonlinear) else start)
        limits = _limits(constraint, name, values.size)
        keeps = np.broadcast_to(constraint.keep_feasible, values.shape) & (
            limits.lower < limits.upper
        )
        if np.any(keeps & (is_outside := limits.project(values) != values)):
            message = f"x0 violates {name}, so keep_feasible is ignored for the values that it does"
            warnings.warn(message, OptimizeWarning, stacklevel=4)
        parts.append(part)
        ends.append(limits)
        kept.append(keeps & ~is_outside)
    return Constraints(parts, ends, np.concatenate(kept))


def _stated(constraint: Any, name: str) -> Stated:
    if isinstance(constraint, Stated):
        return constraint
    if isinstance(constraint, LinearConstraint):
        return Stated(
            constraint.A, constraint.lb, constraint.ub, keep_feasible=constraint.keep_feasible
        )
    if isinstance(constraint, NonlinearConstraint):
        # SciPy's defaults are "2-point" and a BFGS object, so neither shows a choice of the user's.
        jac = (
            None
            if isinstance(constraint.jac, str) and constraint.jac == "2-point"
            else constraint.jac
        )
        hess = constraint.hess if callable(constraint.hess) else None
        return Stated(
            constraint.fun, constraint.lb, constraint.ub, jac, hess, constraint.keep_feasible
        )
    if not isinstance(constraint, Mapping):
        raise TypeError(
            f"{name} must be a dict, a LinearConstraint or a NonlinearConstraint, "
            f"not {constraint!r}"
        )
    kind = str(constraint.get("type")).lower()
    if kind not in ("eq", "ineq"):
        raise ValueError(f"{name}['type'] must be 'eq' or 'ineq', not {constraint.get('type')!r}")
    if not callable(constraint.get("fun")):
        raise ValueError(f"{name}['fun'] must be a function, not {constraint.get('fun')!r}")
    args = constraint.get("args", ())
    args = tuple(args) if isinstance(args, list | np.ndarray) else arguments.as_tuple(args)
    fun, jac = (arguments.bound(constraint.get(key), args) for key in ("fun", "jac"))
    return Stated(fun, 0.0, 0.0 if kind == "eq" else math.inf, jac)


def _part(
    constraint: Stated,
    name: str,
    x0: Array,
    box: Box | None,
    own_steps: Callable[[Array], Array] | None,
) -> Linear | Nonlinear:
    if not callable(A := constraint.fun):
        A = scipy.sparse.csr_array(A, dtype=float) if is_sparse(A) else np.array(A, float, ndmin=2)
        if A.shape[1] != x0.size:
            raise ValueError(f"{name} has {A.shape[1]} columns, but x0 has {x0.size} variables")
        if not np.all(np.isfinite(A.data if is_sparse(A) else A)):
            raise ValueError(f"the matrix of {name} must be finite")
        return Linear(A)
    try:
        function = ConstraintFunction(constraint.fun, x0, box, name)
    except NoValues:
        return Linear(np.zeros((0, x0.size)))
    derivatives = derivatives_of(
        function, constraint.jac, True, own_steps, records_second=constraint.hess is None
    )
    part = Nonlinear(function, derivatives, constraint.hess)
    if callable(constraint.jac):
        try:
            part.matrix(function.x0)
        except ValueError as error:
            error.add_note(f"This came from the jac of {name}.")
            raise
    return part


def _limits(constraint: Stated, name: str, size: int) -> Box:
    try:
        lower, upper = (
            np.broadcast_to(np.ravel(np.asarray(end, float)), size)
            for end in (constraint.lb, constraint.ub)
        )
    except ValueError:
        raise ValueError(f"{name} has {size} values, so lb and ub must have 1 or {size}") from None
    wrong = np.flatnonzero(~((lower <= upper) & (lower < math.inf) & (upper > -math.inf)))
    if wrong.size:
        raise ValueError(
            f"the limits of {name} hold no number: {lower[wrong[0]]} to {upper[wrong[0]]}"
        )
    return Box(lower, upper)
