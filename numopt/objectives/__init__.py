"""The user's functions, as the solvers see them: counted, checked, copied and completed."""

from numopt.objectives.base import Objective, OutOfBudget
from numopt.objectives.rescaled import Rescaled, gross_units, natural_units
from numopt.objectives.residuals import Residuals
from numopt.objectives.smooth import Smooth
from numopt.objectives.sum_of_squares import SumOfSquares

__all__ = [
    "Objective",
    "OutOfBudget",
    "Rescaled",
    "Residuals",
    "Smooth",
    "SumOfSquares",
    "gross_units",
    "natural_units",
]
