"""The one source of derivatives: the user's functions, a recording, or finite differences."""

from numopt.derivatives.differenced import Differenced
from numopt.derivatives.given import FromValues, Given, checked_matrix, checked_vector, complex_step
from numopt.derivatives.groups import Groups
from numopt.derivatives.interface import UNDEFINED, Derivatives, Hessian
from numopt.derivatives.recorded import Recorded

__all__ = [
    "UNDEFINED",
    "Derivatives",
    "Differenced",
    "FromValues",
    "Given",
    "Groups",
    "Hessian",
    "Recorded",
    "checked_matrix",
    "checked_vector",
    "complex_step",
]
