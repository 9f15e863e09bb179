"""Many independent problems at once, by a masked Levenberg-Marquardt loop.

Inside, the batch is the last axis of every array. The user's functions see it as the first.
"""

from numopt.batch.data import BatchData
from numopt.batch.driver import Budget, Ending, solve
from numopt.batch.fits import Fits, FusedFits
from numopt.batch.independence import check_independent
from numopt.batch.minima import BatchFunction, Minima

__all__ = [
    "BatchData",
    "BatchFunction",
    "Budget",
    "Ending",
    "Fits",
    "FusedFits",
    "Minima",
    "check_independent",
    "solve",
]
