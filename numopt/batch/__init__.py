"""Many independent problems at once, by a masked Levenberg-Marquardt loop.

Inside, the batch is the last axis of every array. The user's functions see it as the first.
"""

from numopt.batch.driver import solve_regular
from numopt.batch.fits import BatchData, Fits
from numopt.batch.independence import check_independent
from numopt.batch.minima import BatchFunction, Minima

__all__ = ["BatchData", "BatchFunction", "Fits", "Minima", "check_independent", "solve_regular"]
