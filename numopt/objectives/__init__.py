"""The user's functions, as the solvers see them: counted, checked, copied and completed."""

from numopt.objectives.base import Objective, OutOfEvaluations
from numopt.objectives.smooth import Smooth
from numopt.objectives.sum_of_squares import SumOfSquares

__all__ = ["Objective", "OutOfEvaluations", "Smooth", "SumOfSquares"]
