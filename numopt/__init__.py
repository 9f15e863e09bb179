"""Second-order optimization: a solver is a model, a step and a loop."""

from importlib import import_module
from typing import Any

import scipy.optimize
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from numopt import backend, functions, interop, loops, models, steps
from numopt.api.check_derivatives import check_derivatives
from numopt.api.curve_fit import curve_fit, fit
from numopt.api.curve_fit_batch import curve_fit_batch
from numopt.api.least_squares import least_squares
from numopt.api.linear import cg
from numopt.api.minimize import as_scipy_method, iterate, minimize
from numopt.api.minimize_batch import minimize_batch
from numopt.api.mle import mle
from numopt.api.subproblem import solve_subproblem
from numopt.comparison import Comparison, compare
from numopt.fitting import Estimate, Fit
from numopt.listing import source
from numopt.methods import Method
from numopt.recording import NotRecordable, Recording, record
from numopt.result import Result
from numopt.state import State

__version__ = "0.3.0.dev0"

__all__ = [
    "Bounds",
    "Comparison",
    "Estimate",
    "Fit",
    "Method",
    "NotRecordable",
    "OptimizeResult",
    "OptimizeWarning",
    "Recording",
    "Result",
    "State",
    "as_scipy_method",
    "backend",
    "cg",
    "check_derivatives",
    "compare",
    "curve_fit",
    "curve_fit_batch",
    "fit",
    "functions",
    "interop",
    "iterate",
    "least_squares",
    "loops",
    "minimize",
    "minimize_batch",
    "mle",
    "models",
    "record",
    "solve_subproblem",
    "source",
    "steps",
]


def __getattr__(name: str) -> Any:
    if name == "plot":  # on first use, since matplotlib is optional and slow to import
        return import_module("numopt.plot")
    if name in scipy.optimize.__all__:
        return getattr(scipy.optimize, name)
    raise AttributeError(f"module 'numopt' has no attribute {name!r}")
