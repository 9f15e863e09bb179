"""Second-order optimization: a solver is a model, a step and a loop."""

from scipy.optimize import OptimizeResult, OptimizeWarning

from numopt import functions
from numopt.api.least_squares import least_squares
from numopt.api.linear import cg
from numopt.api.minimize import iterate, minimize
from numopt.api.subproblem import solve_subproblem
from numopt.state import State

__version__ = "0.1.0"

__all__ = [
    "OptimizeResult",
    "OptimizeWarning",
    "State",
    "cg",
    "functions",
    "iterate",
    "least_squares",
    "minimize",
    "solve_subproblem",
]
