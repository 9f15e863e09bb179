"""`check_derivatives`: test the user's derivatives against finite differences."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numopt.api import arguments
from numopt.api.sources import derivatives_of
from numopt.backend import Array, as_matrix, check_dense_fits, namespace
from numopt.derivatives import Differenced
from numopt.derivatives.check import estimate
from numopt.problems import ScalarFunction, Smooth

_LISTED = 10


class Mismatch(NamedTuple):
    name: str  # "jac", "hess" or "hessp"
    entry: tuple[int, ...]
    given: float
    estimated: float

    def __str__(self) -> str:
        entry = ", ".join(map(str, self.entry))
        return (
            f"{self.name}[{entry}] is {self.given:.8g}, but differences give {self.estimated:.8g}"
        )


@dataclass(frozen=True)
class DerivativeReport:
    """True if every entry agrees. Printed, it names those that do not."""

    checked: tuple[str, ...]
    mismatches: tuple[Mismatch, ...]

    def __bool__(self) -> bool:
        return not self.mismatches

    def __repr__(self) -> str:
        if self:
            return f"No wrong entry in {' or '.join(self.checked)}."
        unlisted = len(self.mismatches) - _LISTED
        lines = [*map(str, self.mismatches[:_LISTED]), *[f"and {unlisted} more"] * (unlisted > 0)]
        return "\n".join(lines)


@np.errstate(all="ignore")  # The differences may leave the domain of f.
def check_derivatives(
    fun: Callable[..., Any],
    x: Any,
    jac: Any = None,
    hess: Callable[..., Any] | None = None,
    hessp: Callable[..., Any] | None = None,
    args: Any = (),
    rtol: float = 1e-5,
) -> DerivativeReport:
    """Compare each entry of the derivatives given, at x, with finite differences.

    The Hessian is compared with differences of `jac` if that is right, and of `fun` otherwise.

    Parameters
    ----------
    fun : callable
    x : array_like, shape (n,)
        Choose a point with no special symmetry, since a mistake can vanish at zero or at a minimum.
    jac, hess, hessp, args
        As for `minimize`. At least one derivative must be given.
    rtol : float
        An entry is wrong if it is off by more than this share of its size, plus the estimate's
        own error.

    Returns
    -------
    DerivativeReport
        It is true if every entry agrees. Printed, it names those that do not.

    Examples
    --------
    >>> check_derivatives(lambda x: x[0] ** 2 + x[1] ** 3, [1.0, 2.0], jac=lambda x: 2 * x)
    jac[1] is 4, but differences give 12
    """
    x, args = arguments.starting_point(x), arguments.as_tuple(args)
    given = {"jac": jac, "hess": hess, "hessp": hessp}
    checked = tuple(name for name, value in given.items() if value)
    if not checked or any(
        not callable(given[name]) and given[name] is not True for name in checked
    ):
        raise ValueError("give at least one of jac, hess and hessp, as minimize would take it")
    function = ScalarFunction(arguments.bound(fun, args), x, gives_gradient=jac is True)
    if not abs(function(x)) < float("inf"):
        raise ValueError(f"fun(x) is {function(x)}; choose an x where it is finite")
    differences, mismatches = Differenced(function), []
    source = derivatives_of(function, arguments.bound(jac, args)) if jac else differences
    if jac:
        # No wrong gradient agrees with even the roughest estimate by chance.
        g, rough = source.jacobian(x), differences.jacobian(x)
        if _compare("jac", g, rough, 0 * rough, rtol):
            rows, errors = estimate(function.at_nearby, x, function.vector(x))
            mismatches += _compare("jac", g, rows[:, 0], errors[:, 0], rtol)
    if hess or hessp:
        check_dense_fits(x.shape[0], x.shape[0], "check the Hessian of a smaller instance")
        if mismatches or not jac:
            Smooth(function, differences).calibrate(x)
            source = differences
        H, errors = estimate(source.jacobian, x, source.jacobian(x))
        for name in checked[bool(jac) :]:
            second = {name: arguments.bound(given[name], args)}
            B = Smooth(function, source, **second).hessian(x, x)
            mismatches += _compare(name, as_matrix(B, x), H.T, errors.T, rtol)
    return DerivativeReport(checked, tuple(mismatches))


def _compare(
    name: str, given: Array, estimated: Array, error: Array, rtol: float
) -> list[Mismatch]:
    xp = namespace(given)
    if given.ndim == 2:  # a Hessian is symmetric, so each estimate has a second witness
        error = error + abs(estimated - estimated.T)
    wrong = xp.nonzero(~(abs(given - estimated) <= rtol * abs(estimated) + error))
    entries = [tuple(int(axis[k]) for axis in wrong) for k in range(wrong[0].shape[0])]
    return [
        Mismatch(name, entry, float(given[entry]), float(estimated[entry])) for entry in entries
    ]
