"""The user's functions as the solvers see them: counted, checked, copied and completed."""

from numopt.problems.function import OutOfBudget, Residuals, ScalarFunction
from numopt.problems.objective import Objective, Smooth
from numopt.problems.rescaled import Rescaled
from numopt.problems.sum_of_squares import SumOfSquares

__all__ = [
    "Objective",
    "OutOfBudget",
    "Rescaled",
    "Residuals",
    "ScalarFunction",
    "Smooth",
    "SumOfSquares",
]
