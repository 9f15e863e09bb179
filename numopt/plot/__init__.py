"""Pictures of solvers at work. Needs the `plot` extra; each function takes `ax` and returns it."""

from numopt.plot.contours import paths
from numopt.plot.fitting import fit

__all__ = ["fit", "paths"]
