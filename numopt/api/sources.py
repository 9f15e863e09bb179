"""Choosing the source of a function's derivatives from the user's `jac`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numopt.api import arguments
from numopt.backend import Array, all_finite
from numopt.derivatives import (
    Derivatives,
    Differenced,
    FromValues,
    Given,
    Groups,
    Recorded,
    complex_step,
)
from numopt.derivatives.stencils import AXES
from numopt.problems import OutOfBudget, Residuals, ScalarFunction


def derivatives_of(
    function: ScalarFunction | Residuals,
    jac: Any,
    is_central: bool = False,
    own_steps: Callable[[Array], Array] | None = None,
    pattern: Any = None,
    records_second: bool = False,
) -> Derivatives:
    """`jac` is a function of x alone, or any other value that SciPy takes for it.

    Without one the function is recorded, unless the user has said how to take differences.
    `records_second` asks for a recording of the second derivatives beside a given `jac`.
    """
    if jac is True and isinstance(function, ScalarFunction):
        return FromValues(function, function.gradient, "given")
    if arguments.derivative("jac", jac):
        given = Given(function, jac, function.vector(function.x0).shape[0])
        return _recorded(function, given, is_second_only=True) if records_second else given
    if jac == "cs" and pattern is None:
        return FromValues(function, lambda x: complex_step(function.of_complex, x), "differences")
    axes = AXES if pattern is None else Groups(pattern)
    differences = Differenced(function, axes, is_central, own_steps)
    if isinstance(jac, str) or own_steps or pattern is not None:
        return differences
    return _recorded(function, differences)


def _recorded(
    function: ScalarFunction | Residuals, fallback: Derivatives, is_second_only: bool = False
) -> Derivatives:
    with suppress(OutOfBudget):  # The run will meet the same cap, and report it.
        if all_finite(function.vector(function.x0)):
            return Recorded(function, fallback, is_second_only)
    return fallback
