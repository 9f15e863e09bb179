"""The user's functions as the solvers see them: counted, checked, copied and completed."""

from numopt.problems.function import OutOfBudget, Residuals, ScalarFunction
from numopt.problems.objective import Objective, Smooth
from numopt.problems.program import Program
from numopt.problems.rescaled import Rescaled
from numopt.problems.sum_of_squares import SumOfSquares

__all__ = [
    "Objective",
    "OutOfBudget",
    "Program",
    "Rescaled",
    "Residuals",
    "ScalarFunction",
    "Smooth",
    "SumOfSquares",
]
